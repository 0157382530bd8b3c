/* The state that the parts of the mock libcuda share.
 *
 * Memory is on the host's heap. A stream executes its operations only when something waits for
 * them, so a missing wait gives a wrong result. A call that breaks a rule of the API aborts the
 * process, as does destroying a context that still has objects. Handles are never reused. */

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };

typedef enum {
    DESTROYED, CONTEXT, MODULE, STREAM, EVENT, GRAPH, EXECUTABLE, ARRAY, TEXTURE, SURFACE, EXTERNAL,
    GRAPHICS_RESOURCE, DEVICE_MEMORY, PINNED_MEMORY, MANAGED_MEMORY,
} Kind;

/* The first member of every object. */
typedef struct Object {
    Kind kind;
    struct Object *context;
    long child_count;
} Object;

typedef struct Stream Stream;

/* `flags` and `address_mode` are those of the CUDA_TEXTURE_DESC. */
typedef struct {
    Object object, *array;
    unsigned address_mode, filter_mode, flags;
} Texture;

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "mock libcuda: %s requires %s\n", __func__, #condition), abort()))

/* Begins a function that needs a current context. It returns an injected error, or a kernel's fault. */
#define ENTER \
    LOCK; \
    int entry_status = enter_function(__func__); \
    if (entry_status) return entry_status
#define LOCK __attribute__((cleanup(unlock_mock))) int lock_guard = lock_mock()

int lock_mock(void);
void unlock_mock(int *);
int enter_function(const char *name);
/* The counters are also the mock's settings; tests access them by name. */
long *get_counter(const char *name);

void *create_object(Kind kind, size_t size);
void *check_object(const void *handle, Kind kind);
int destroy_object(void *handle, Kind kind);

int allocate_memory(char **address, size_t size, Kind kind);
int free_memory(char *address, bool is_pinned);
void *create_rgba8_array(size_t width, size_t height);
void *get_array_data(void *array);
/* Whether the range lies in one live allocation. */
bool is_allocated(const void *start, size_t size);

/* Copies `size` bytes of `data`, and passes the copy to `execute` in stream order. */
void enqueue_operation(Stream *stream, void (*execute)(void *), const void *data, size_t size);
void drain_stream(Stream *stream);
/* The sticky error of the process. */
extern int fault;

#pragma GCC visibility pop
