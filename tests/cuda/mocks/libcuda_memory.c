/* The mock's linear memory, arrays, textures and copies. */

#include "libcuda.h"
#include <unistd.h>

enum { MEMORY_SIZE = 1 << 30, MEMORY_TYPE_HOST = 1, MEMORY_TYPE_ARRAY = 3 };

typedef struct Allocation {
    Object object;
    char *start;
    size_t size;
    struct Allocation *next;
} Allocation;

static Allocation *allocations;

static Allocation **find_allocation(const void *address) {
    Allocation **link = &allocations;
    while (*link && (size_t)((char *)address - (*link)->start) >= (*link)->size) link = &(*link)->next;
    return link;
}

bool is_allocated(const void *start, size_t size) {
    Allocation *allocation = *find_allocation(start);
    return allocation && (char *)start + size <= allocation->start + allocation->size;
}

static size_t get_free_size(void) {
    return MEMORY_SIZE - *get_counter("reserved_size") - *get_counter("allocated_size");
}

int allocate_memory(char **address, size_t size, Kind kind) {
    REQUIRE(size > 0);
    if (kind == DEVICE_MEMORY && size > get_free_size()) return OUT_OF_MEMORY;
    if (kind == DEVICE_MEMORY) *get_counter("allocated_size") += size;
    Allocation *allocation = create_object(kind, sizeof *allocation);
    REQUIRE(posix_memalign((void **)address, 512, size) == 0);
    allocation->start = *address;
    allocation->size = size;
    allocation->next = allocations;
    return allocations = allocation, 0;
}

int free_memory(char *address, bool is_pinned) {
    Allocation **link = find_allocation(address), *allocation = *link;
    REQUIRE(allocation && allocation->start == address);
    Kind kind = allocation->object.kind;
    REQUIRE(is_pinned == (kind == PINNED_MEMORY));
    if (kind == DEVICE_MEMORY) *get_counter("allocated_size") -= allocation->size;
    *link = allocation->next;
    free(address);
    return destroy_object(allocation, kind);
}

int cuMemAlloc_v2(char **address, size_t size) { ENTER; return allocate_memory(address, size, DEVICE_MEMORY); }
int cuMemHostAlloc(char **address, size_t size, unsigned) { ENTER; return allocate_memory(address, size, PINNED_MEMORY); }
int cuMemFree_v2(char *address) { LOCK; return free_memory(address, false); }
int cuMemFreeHost(char *address) { LOCK; return free_memory(address, true); }

int cuMemAllocManaged(char **address, size_t size, unsigned flags) {
    ENTER;
    REQUIRE(flags == 1 && size <= get_free_size()); /* CU_MEM_ATTACH_GLOBAL */
    return allocate_memory(address, size, MANAGED_MEMORY);
}

int cuMemPrefetchAsync(char *address, size_t size, int device, Stream *stream) {
    ENTER;
    check_object(stream, STREAM);
    if (!size || !is_allocated(address, size) || (*find_allocation(address))->object.kind != MANAGED_MEMORY)
        return INVALID_VALUE;
    REQUIRE(device == -1 || device == 1); /* CU_DEVICE_CPU, or the mock's device */
    return *get_counter(device == 1 ? "prefetched_to_device" : "prefetched_to_host") += size, 0;
}

int cuMemGetInfo_v2(size_t *free_size, size_t *total_size) {
    ENTER;
    return *free_size = get_free_size(), *total_size = MEMORY_SIZE, 0;
}

int cuPointerGetAttribute(char **value, int attribute, char *address) {
    ENTER;
    REQUIRE(attribute == 3); /* CU_POINTER_ATTRIBUTE_DEVICE_POINTER */
    return *find_allocation(address) ? (*value = address, 0) : INVALID_VALUE;
}

/* Imported memory is a copy of the file's contents. */
typedef struct { Object object; int descriptor; } ExternalMemory;

int cuImportExternalMemory(ExternalMemory **memory, const int *description) {
    ENTER;
    REQUIRE(description[0] == 1);
    *memory = create_object(EXTERNAL, sizeof **memory);
    return (*memory)->descriptor = description[2], 0;
}

int cuExternalMemoryGetMappedBuffer(char **address, ExternalMemory *memory, const uint64_t *range) {
    ENTER;
    check_object(memory, EXTERNAL);
    if (allocate_memory(address, range[1], DEVICE_MEMORY)) return OUT_OF_MEMORY;
    REQUIRE(pread(memory->descriptor, *address, range[1], range[0]) == (ssize_t)range[1]);
    return 0;
}

int cuDestroyExternalMemory(ExternalMemory *memory) {
    LOCK;
    REQUIRE(close(memory->descriptor) == 0);
    return destroy_object(memory, EXTERNAL);
}

/* Arrays and textures */

typedef struct { size_t size[3]; unsigned format, channel_count, flags; } ArrayDescription;
typedef struct { Object object; char *data; size_t element_size, extent[3]; unsigned flags; } Array;

static size_t get_element_size(unsigned format, unsigned channel_count) {
    if (format >= 0xC0 && format <= 0xCB) { /* The normalised formats include the channel count. */
        REQUIRE(channel_count == 1u << (format - 0xC0) % 3);
        return channel_count << (format - 0xC0) / 3 % 2;
    }
    REQUIRE(channel_count == 1 || channel_count == 2 || channel_count == 4);
    bool is_16_bit = format == 2 || format == 9 || format == 0x10;
    return channel_count * (format == 1 || format == 8 ? 1 : is_16_bit ? 2 : 4);
}

int cuArray3DCreate_v2(Array **result, const ArrayDescription *description) {
    ENTER;
    const size_t *size = description->size;
    REQUIRE(description->flags & 1 ? size[2] > 0 : size[1] > 0 || size[2] == 0); /* LAYERED */
    Array *array = *result = create_object(ARRAY, sizeof *array);
    array->element_size = get_element_size(description->format, description->channel_count);
    array->flags = description->flags;
    for (int axis = 0; axis < 3; axis++) array->extent[axis] = size[axis] ? size[axis] : 1;
    array->extent[0] *= array->element_size;
    return array->data = malloc(array->extent[0] * array->extent[1] * array->extent[2]), 0;
}

void *create_rgba8_array(size_t width, size_t height) {
    Array *array = create_object(ARRAY, sizeof *array);
    *array = (Array){array->object, malloc(4 * width * height), 4, {4 * width, height, 1}, 0};
    return array;
}

void *get_array_data(void *array) { return ((Array *)check_object(array, ARRAY))->data; }

int cuArrayDestroy(Array *array) { LOCK; return free(array->data), destroy_object(array, ARRAY); }

typedef struct { int type; void *array_or_address; } ResourceDescription;

static Texture *create_view(Kind kind, const ResourceDescription *resource) {
    Texture *view = create_object(kind, sizeof *view);
    if (resource->type == 0) (view->array = check_object(resource->array_or_address, ARRAY))->child_count++;
    else REQUIRE(kind == TEXTURE && (uintptr_t)resource->array_or_address % 512 == 0);
    return view;
}

static int destroy_view(Texture *view, Kind kind) {
    if (view->array) view->array->child_count--;
    return destroy_object(view, kind);
}

int cuTexObjectCreate(Texture **result, const ResourceDescription *resource, const unsigned *description,
                      const void *) {
    ENTER;
    Texture *texture = *result = create_view(TEXTURE, resource);
    texture->address_mode = description[0];
    texture->filter_mode = description[3];
    texture->flags = description[4];
    REQUIRE(!(texture->filter_mode && texture->flags & 1)); /* CU_TRSF_READ_AS_INTEGER */
    return 0;
}

int cuSurfObjectCreate(Texture **surface, const ResourceDescription *resource) {
    ENTER;
    *surface = create_view(SURFACE, resource);
    REQUIRE(((Array *)(*surface)->array)->flags & 2); /* CUDA_ARRAY3D_SURFACE_LDST */
    return 0;
}

int cuTexObjectDestroy(Texture *texture) { LOCK; return destroy_view(texture, TEXTURE); }
int cuSurfObjectDestroy(Texture *surface) { LOCK; return destroy_view(surface, SURFACE); }

/* Copies */

typedef struct {
    size_t origin[3], level;
    int memory_type;
    char *host, *device;
    Array *array;
    void *reserved;
    size_t pitch, height;
} Endpoint;

typedef struct { Endpoint source, destination; size_t extent[3]; } Copy;

static char *get_row(const Endpoint *endpoint, const size_t *extent, size_t row, size_t slice) {
    size_t pitch = endpoint->pitch, height = endpoint->height;
    const size_t *origin = endpoint->origin;
    char *start = endpoint->memory_type == MEMORY_TYPE_HOST ? endpoint->host : endpoint->device;
    if (endpoint->memory_type == MEMORY_TYPE_ARRAY) {
        const Array *array = check_object(endpoint->array, ARRAY);
        REQUIRE(origin[0] % array->element_size == 0 && extent[0] % array->element_size == 0);
        REQUIRE(origin[2] + extent[2] <= array->extent[2]);
        start = array->data, pitch = array->extent[0], height = array->extent[1];
    }
    REQUIRE(origin[0] + extent[0] <= pitch && origin[1] + extent[1] <= height);
    start += origin[0] + (origin[1] + row + (origin[2] + slice) * height) * pitch;
    if (endpoint->memory_type != MEMORY_TYPE_HOST && endpoint->memory_type != MEMORY_TYPE_ARRAY)
        REQUIRE(is_allocated(start, extent[0]));
    return start;
}

static void execute_copy(void *data) {
    const Copy *copy = data;
    for (size_t slice = 0; slice < copy->extent[2]; slice++)
        for (size_t row = 0; row < copy->extent[1]; row++)
            memcpy(get_row(&copy->destination, copy->extent, row, slice),
                   get_row(&copy->source, copy->extent, row, slice), copy->extent[0]);
}

static bool is_pageable(const Endpoint *endpoint) {
    return endpoint->memory_type == MEMORY_TYPE_HOST && !*find_allocation(endpoint->host);
}

static int enqueue_copy(const Copy *copy, Stream *stream) {
    enqueue_operation(stream, execute_copy, copy, sizeof *copy);
    if (is_pageable(&copy->source) || is_pageable(&copy->destination)) drain_stream(stream);
    return fault;
}

int cuMemcpy3DAsync_v2(const Copy *copy, Stream *stream) { ENTER; return enqueue_copy(copy, stream); }

static Endpoint describe_range(char *start, size_t size) {
    int memory_type = *find_allocation(start) ? 4 : MEMORY_TYPE_HOST; /* CU_MEMORYTYPE_UNIFIED */
    return (Endpoint){.memory_type = memory_type, .host = start, .device = start, .pitch = size, .height = 1};
}

int cuMemcpyAsync(char *destination, char *source, size_t size, Stream *stream) {
    ENTER;
    Copy copy = {describe_range(source, size), describe_range(destination, size), {size, 1, 1}};
    return enqueue_copy(&copy, stream);
}
