/* The mock's device, contexts, streams, events and controls. */

#include "libcuda.h"
#include <time.h>
#include <unistd.h>

int fault;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local Object *context_stack[8];
static _Thread_local int stack_depth;
static struct { char name[64]; long value; } counters[256];
static struct { char function[64]; long skip_count; int status; } injection;

int lock_mock(void) { return pthread_mutex_lock(&lock); }
void unlock_mock(int *) { pthread_mutex_unlock(&lock); }

long *get_counter(const char *name) {
    int index = 0;
    while (counters[index].name[0] && strcmp(counters[index].name, name)) index++;
    if (!counters[index].name[0]) strcpy(counters[index].name, name);
    return &counters[index].value;
}

/* A function's name counts its calls. */
long mock_get_counter(const char *name) { LOCK; return *get_counter(name); }
void mock_set_counter(const char *name, long value) { LOCK; *get_counter(name) = value; }
int mock_get_stack_depth(void) { return stack_depth; }

/* After `skip_count` more calls, `function` fails once. */
void mock_inject_error(const char *function, long skip_count, int status) {
    LOCK;
    strcpy(injection.function, function);
    injection.skip_count = skip_count;
    injection.status = status;
}

int enter_function(const char *name) {
    if (!stack_depth) fprintf(stderr, "mock libcuda: %s has no current context\n", name), abort();
    ++*get_counter(name);
    if (!strcmp(injection.function, name) && injection.skip_count-- == 0) return injection.status;
    return fault;
}

void *create_object(Kind kind, size_t size) {
    Object *object = calloc(1, size);
    *object = (Object){kind, context_stack[stack_depth - 1], 0};
    object->context->child_count++;
    return object;
}

void *check_object(const void *handle, Kind kind) {
    Object *object = (Object *)handle;
    REQUIRE(stack_depth && object && object->kind == kind);
    REQUIRE(object->context == context_stack[stack_depth - 1]);
    return object;
}

int destroy_object(void *handle, Kind kind) {
    Object *object = check_object(handle, kind);
    REQUIRE(object->child_count == 0);
    object->kind = DESTROYED;
    object->context->child_count--;
    return fault;
}

/* Devices and contexts. Only the second device has the vendor's UUID. */

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
int cuDeviceGetCount(int *count) { return *count = getenv("MOCK_HIDES_DEVICE") ? 1 : 2, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }

int cuGetErrorName(int status, const char **name) {
    *name = status == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return *name ? 0 : INVALID_VALUE;
}

int cuDeviceGetUuid_v2(char *uuid, int device) {
    memcpy(uuid, device == 1 ? "mock-device-uuid" : "some-other-uuid.", 16);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
    const char *major = getenv("MOCK_COMPUTE_MAJOR");
    switch (attribute) {
    case 8: return *value = 48 << 10, 0;            /* MAX_SHARED_MEMORY_PER_BLOCK */
    case 11: return *value = INT32_MAX, 0;          /* MAX_PITCH */
    case 16: return *value = 4, 0;                  /* MULTIPROCESSOR_COUNT */
    case 39: return *value = 2048, 0;               /* MAX_THREADS_PER_MULTIPROCESSOR */
    case 41: case 89: return *value = 1, 0;         /* UNIFIED_ADDRESSING, CONCURRENT_MANAGED_ACCESS */
    case 75: return *value = major ? atoi(major) : 9, 0; /* COMPUTE_CAPABILITY_MAJOR */
    case 76: return *value = 0, 0;                  /* COMPUTE_CAPABILITY_MINOR */
    }
    return INVALID_VALUE;
}

int cuCtxPushCurrent_v2(Object *context) {
    REQUIRE(context->kind == CONTEXT && stack_depth < 8);
    return context_stack[stack_depth++] = context, 0;
}

int cuCtxPopCurrent_v2(Object **context) {
    REQUIRE(stack_depth > 0);
    return *context = context_stack[--stack_depth], 0;
}

int cuCtxCreate_v2(Object **context, unsigned, int device) {
    REQUIRE(device == 1);
    *context = calloc(1, sizeof **context);
    (*context)->kind = CONTEXT;
    return cuCtxPushCurrent_v2(*context);
}

int cuCtxDestroy_v2(Object *context) {
    LOCK;
    REQUIRE(context->kind == CONTEXT && context->child_count == 0);
    return context->kind = DESTROYED, 0;
}

/* Streams and events */

typedef struct Operation {
    struct Operation *next;
    void (*execute)(void *);
    _Alignas(16) char data[];
} Operation;

struct Stream {
    Object object;
    Operation *first, *last;
    long enqueued_count, executed_count;
    Stream *next;
};

typedef struct {
    Stream *stream;
    long count;
} Position;

typedef struct {
    Object object;
    bool has_timing, was_queried;
    Position position;
    double milliseconds;
} Event;

static Stream *streams;

void enqueue_operation(Stream *stream, void (*execute)(void *), const void *data, size_t size) {
    check_object(stream, STREAM);
    Operation *operation = malloc(sizeof *operation + size);
    *operation = (Operation){NULL, execute};
    memcpy(operation->data, data, size);
    *(stream->first ? &stream->last->next : &stream->first) = operation;
    stream->last = operation;
    stream->enqueued_count++;
}

static void advance_to_position(void *data) {
    Position position = *(Position *)data;
    for (Stream *stream = position.stream; stream->executed_count < position.count;) {
        Operation *operation = stream->first;
        if (!fault) operation->execute(operation->data);
        stream->first = operation->next;
        stream->executed_count++;
        free(operation);
    }
}

void drain_stream(Stream *stream) { advance_to_position(&(Position){stream, stream->enqueued_count}); }

int cuStreamCreate(Stream **stream, unsigned flags) {
    ENTER;
    REQUIRE(flags == 1); /* CU_STREAM_NON_BLOCKING */
    *stream = create_object(STREAM, sizeof **stream);
    (*stream)->next = streams;
    return streams = *stream, 0;
}

int cuCtxGetStreamPriorityRange(int *lowest, int *highest) { ENTER; return *lowest = 0, *highest = -5, 0; }

int cuStreamCreateWithPriority(Stream **stream, unsigned flags, int priority) {
    mock_set_counter("stream_priority", priority);
    return cuStreamCreate(stream, flags);
}

int cuStreamDestroy_v2(Stream *stream) {
    LOCK;
    drain_stream(check_object(stream, STREAM));
    return destroy_object(stream, STREAM);
}

int cuStreamSynchronize(Stream *stream) {
    ENTER;
    return drain_stream(check_object(stream, STREAM)), fault;
}

int cuCtxSynchronize(void) {
    ENTER;
    for (Stream *stream = streams; stream; stream = stream->next)
        if (stream->object.context == context_stack[stack_depth - 1]) drain_stream(stream);
    return fault;
}

int cuEventCreate(Event **event, unsigned flags) {
    ENTER;
    *event = create_object(EVENT, sizeof **event);
    return (*event)->has_timing = !(flags & 2), 0; /* CU_EVENT_DISABLE_TIMING */
}

int cuEventDestroy_v2(Event *event) { LOCK; return destroy_object(event, EVENT); }

static void store_event_time(void *event) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    (*(Event **)event)->milliseconds = time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int cuEventRecord(Event *event, Stream *stream) {
    ENTER;
    check_object(event, EVENT);
    enqueue_operation(stream, store_event_time, &event, sizeof event);
    event->position = (Position){stream, stream->enqueued_count};
    return event->was_queried = false, 0;
}

int cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
    ENTER;
    REQUIRE(check_object(event, EVENT) && event->position.stream && flags == 0);
    return enqueue_operation(stream, advance_to_position, &event->position, sizeof(Position)), 0;
}

static bool is_complete(const Event *event) {
    check_object(event, EVENT);
    return event->position.stream->executed_count >= event->position.count;
}

/* The first query of a pending event finds it incomplete. */
int cuEventQuery(Event *event) {
    ENTER;
    if (!is_complete(event) && !event->was_queried) return event->was_queried = true, NOT_READY;
    return advance_to_position(&event->position), fault;
}

int cuEventSynchronize(Event *event) {
    ENTER;
    check_object(event, EVENT);
    return advance_to_position(&event->position), fault;
}

int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    ENTER;
    REQUIRE(is_complete(start) && is_complete(end) && start->has_timing && end->has_timing);
    return *milliseconds = end->milliseconds - start->milliseconds, 0;
}

typedef struct { void (*function)(void *), *data; } HostCall;

static void execute_host_call(void *data) { ((HostCall *)data)->function(((HostCall *)data)->data); }

int cuLaunchHostFunc(Stream *stream, void (*function)(void *), void *data) {
    ENTER;
    return enqueue_operation(stream, execute_host_call, &(HostCall){function, data}, sizeof(HostCall)), 0;
}

/* An imported semaphore only counts its operations. */

int cuImportExternalSemaphore(Object **semaphore, const int *description) {
    ENTER;
    REQUIRE(description[0] == 1 && close(description[2]) == 0);
    return *semaphore = create_object(EXTERNAL, sizeof(Object)), 0;
}

int cuSignalExternalSemaphoresAsync(Object **semaphores, const void *, unsigned count, Stream *stream) {
    ENTER;
    REQUIRE(count == 1 && check_object(*semaphores, EXTERNAL) && check_object(stream, STREAM));
    return 0;
}

int cuWaitExternalSemaphoresAsync(Object **semaphores, const void *, unsigned count, Stream *stream) {
    ENTER;
    REQUIRE(count == 1 && check_object(*semaphores, EXTERNAL) && check_object(stream, STREAM));
    return 0;
}

int cuDestroyExternalSemaphore(Object *semaphore) { LOCK; return destroy_object(semaphore, EXTERNAL); }
