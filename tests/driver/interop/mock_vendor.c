/* An ICD that adds semaphores, external memory and cl_nv_create_buffer to the one that MOCK_WRAPS
 * names. It wraps only the platform object, so the caller must take every function from the
 * platform's dispatch table, as Clutch does.
 *
 * MOCK_EXTENSIONS replaces the list of added extensions. MOCK_REJECTS_MARKERS fails every marker.
 *
 * It is as strict as a vendor may be. A wait blocks its queue. A semaphore that is not shared
 * rejects a wait before its signal, and a second signal before a wait. Imported memory is a copy,
 * which only an acquire and a release synchronize. Every handle is a memfd; a semaphore's
 * holds one int, which is 1 while it is signalled. The mock never frees its own objects. */

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Headers differ in which of these constants they define. */
enum {
    PLATFORM_SEMAPHORE_TYPES = 0x2036,
    PLATFORM_SEMAPHORE_IMPORTS = 0x2037,
    PLATFORM_SEMAPHORE_EXPORTS = 0x2038,
    SEMAPHORE_PAYLOAD = 0x203C,
    SEMAPHORE_TYPE = 0x203D,
    SEMAPHORE_EXPORTS = 0x203F,
    PLATFORM_MEMORY_IMPORTS = 0x2044,
    DEVICE_SEMAPHORE_TYPES = 0x204C,
    DEVICE_SEMAPHORE_IMPORTS = 0x204D,
    DEVICE_SEMAPHORE_EXPORTS = 0x204E,
    DEVICE_MEMORY_IMPORTS = 0x204F,
    MEMORY_DEVICES = 0x2051,
    SEMAPHORE_DEVICES = 0x2053,
    SEMAPHORE_OPAQUE_FD = 0x2055,
    SEMAPHORE_SYNC_FD = 0x2058,
    MEMORY_OPAQUE_FD = 0x2060,
    MEMORY_DMA_BUF = 0x2067,
};

#define WAIT_LIST cl_uint count, const cl_event *wait_list, cl_event *event
#define INFO_PARAMETERS size_t capacity, void *value, size_t *size_ret

static const cl_icd_dispatch *vendor;
static cl_platform_id vendor_platform;
static cl_icd_dispatch table;
static const cl_icd_dispatch *platform = &table;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *set_error(cl_int *code, cl_int error) {
    *code = error;
    return NULL;
}

static cl_int write_info(const void *bytes, size_t size, INFO_PARAMETERS) {
    if (value && capacity < size) return CL_INVALID_VALUE;
    if (value) memcpy(value, bytes, size);
    if (size_ret) *size_ret = size;
    return CL_SUCCESS;
}

/* Queries */

static cl_int write_extensions(char *list, size_t list_capacity, INFO_PARAMETERS) {
    const char *added = getenv("MOCK_EXTENSIONS");
    if (!added)
        added = "cl_khr_semaphore cl_khr_external_semaphore cl_khr_external_semaphore_opaque_fd "
                "cl_khr_external_semaphore_sync_fd cl_khr_external_memory cl_nv_create_buffer "
                "cl_khr_external_memory_opaque_fd cl_khr_external_memory_dma_buf";
    size_t length = strlen(list);
    snprintf(list + length, list_capacity - length, " %s", added);
    return write_info(list, strlen(list) + 1, capacity, value, size_ret);
}

static cl_int write_handle_types(cl_uint name, INFO_PARAMETERS) {
    static const cl_uint binary = 1, semaphores[] = {SEMAPHORE_OPAQUE_FD, SEMAPHORE_SYNC_FD},
                         memories[] = {MEMORY_OPAQUE_FD, MEMORY_DMA_BUF};
    switch (name) {
    case PLATFORM_SEMAPHORE_TYPES:
    case DEVICE_SEMAPHORE_TYPES:
        return write_info(&binary, sizeof binary, capacity, value, size_ret);
    case PLATFORM_SEMAPHORE_IMPORTS:
    case PLATFORM_SEMAPHORE_EXPORTS:
    case DEVICE_SEMAPHORE_IMPORTS:
    case DEVICE_SEMAPHORE_EXPORTS:
        return write_info(semaphores, sizeof semaphores, capacity, value, size_ret);
    case PLATFORM_MEMORY_IMPORTS:
    case DEVICE_MEMORY_IMPORTS:
        return write_info(memories, sizeof memories, capacity, value, size_ret);
    }
    return CL_INVALID_VALUE;
}

static cl_int get_platform_info(cl_platform_id, cl_uint name, INFO_PARAMETERS) {
    char list[8192] = "";
    if (name == CL_PLATFORM_EXTENSIONS) {
        vendor->clGetPlatformInfo(vendor_platform, name, sizeof list, list, NULL);
        return write_extensions(list, sizeof list, capacity, value, size_ret);
    }
    if (write_handle_types(name, capacity, value, size_ret) == CL_SUCCESS) return CL_SUCCESS;
    return vendor->clGetPlatformInfo(vendor_platform, name, capacity, value, size_ret);
}

static cl_int get_device_info(cl_device_id device, cl_uint name, INFO_PARAMETERS) {
    char list[8192] = "";
    if (name == CL_DEVICE_EXTENSIONS) {
        vendor->clGetDeviceInfo(device, name, sizeof list, list, NULL);
        return write_extensions(list, sizeof list, capacity, value, size_ret);
    }
    if (write_handle_types(name, capacity, value, size_ret) == CL_SUCCESS) return CL_SUCCESS;
    return vendor->clGetDeviceInfo(device, name, capacity, value, size_ret);
}

static cl_int get_devices(cl_platform_id, cl_device_type type, cl_uint capacity,
                          cl_device_id *devices, cl_uint *count) {
    return vendor->clGetDeviceIDs(vendor_platform, type, capacity, devices, count);
}

static cl_context create_context(const cl_context_properties *, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *code) {
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)vendor_platform, 0};
    return vendor->clCreateContext(properties, count, devices, notify, data, code);
}

/* Advances *property to a device list's terminator. Checks that each belongs to the wrapped vendor. */
static bool skip_devices(const cl_properties **property) {
    for (; **property; ++*property)
        if (*(const cl_icd_dispatch **)**property != vendor) return false;
    return true;
}

static void *map_file(int descriptor, size_t size) {
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

/* Semaphores */

typedef struct {
    atomic_int *payload;
    int descriptor;
    bool is_shared, has_signal;
} Semaphore;

static void reset_payload(Semaphore *semaphore) {
    semaphore->descriptor = memfd_create("mock semaphore", MFD_CLOEXEC);
    if (ftruncate(semaphore->descriptor, sizeof(int))) abort();
    semaphore->payload = map_file(semaphore->descriptor, sizeof(int));
    semaphore->has_signal = false;
}

static Semaphore *create_semaphore(cl_context, const cl_properties *property, cl_int *code) {
    Semaphore *semaphore = calloc(1, sizeof *semaphore);
    cl_properties imported = 0;
    int descriptor = -1;
    for (; *property; property++) {
        cl_properties name = *property++;
        if (name == SEMAPHORE_DEVICES) {
            if (!skip_devices(&property)) return set_error(code, CL_INVALID_DEVICE);
        } else if (name == SEMAPHORE_EXPORTS) {
            for (; *property; property++) semaphore->is_shared = true;
        } else if (name == SEMAPHORE_OPAQUE_FD || name == SEMAPHORE_SYNC_FD) {
            imported = name, descriptor = (int)*property, semaphore->is_shared = true;
        } else if (name != SEMAPHORE_TYPE) {
            return set_error(code, CL_INVALID_PROPERTY);
        }
    }
    if (!imported || (imported == SEMAPHORE_SYNC_FD && descriptor == -1)) {
        reset_payload(semaphore);
        *semaphore->payload = imported != 0;
    } else {
        semaphore->payload = map_file(descriptor, sizeof(int));
        if (!semaphore->payload) return set_error(code, CL_INVALID_PROPERTY);
        close(descriptor);
    }
    *code = CL_SUCCESS;
    return semaphore;
}

static cl_int release_semaphore(Semaphore *) {
    fputs("mock: a semaphore was released\n", stderr);
    return CL_SUCCESS;
}

static cl_int get_semaphore_info(Semaphore *semaphore, cl_uint name, INFO_PARAMETERS) {
    cl_ulong payload = *semaphore->payload;
    if (name != SEMAPHORE_PAYLOAD) return CL_INVALID_VALUE;
    return write_info(&payload, sizeof payload, capacity, value, size_ret);
}

static cl_int export_semaphore(Semaphore *semaphore, cl_device_id, cl_uint type, INFO_PARAMETERS) {
    if (type == SEMAPHORE_SYNC_FD && !semaphore->has_signal) return CL_INVALID_OPERATION;
    int descriptor = dup(semaphore->descriptor);
    if (type == SEMAPHORE_SYNC_FD) reset_payload(semaphore);
    return write_info(&descriptor, sizeof descriptor, capacity, value, size_ret);
}

typedef struct {
    cl_event start_marker, user_event;
    bool is_wait;
    cl_uint object_count;
    atomic_int *payloads[];
} Operation;

static void *run_operation(void *argument) {
    Operation *operation = argument;
    vendor->clWaitForEvents(1, &operation->start_marker);
    for (cl_uint index = 0; index < operation->object_count; index++) {
        if (!operation->is_wait) *operation->payloads[index] = 1;
        while (operation->is_wait && !atomic_exchange(operation->payloads[index], 0)) usleep(200);
    }
    vendor->clSetUserEventStatus(operation->user_event, CL_COMPLETE);
    vendor->clReleaseEvent(operation->start_marker);
    vendor->clReleaseEvent(operation->user_event);
    return NULL;
}

static cl_int enqueue_operation(bool is_wait, cl_command_queue queue, cl_uint object_count,
                                Semaphore **semaphores, WAIT_LIST) {
    Operation *operation = calloc(1, sizeof *operation + object_count * sizeof(void *));
    operation->is_wait = is_wait, operation->object_count = object_count;
    bool is_valid_order = true;
    pthread_mutex_lock(&lock);
    for (cl_uint index = 0; index < object_count; index++)
        is_valid_order &= semaphores[index]->is_shared || semaphores[index]->has_signal == is_wait;
    for (cl_uint index = 0; is_valid_order && index < object_count; index++) {
        semaphores[index]->has_signal = !is_wait;
        operation->payloads[index] = semaphores[index]->payload;
    }
    pthread_mutex_unlock(&lock);
    if (!is_valid_order) return CL_INVALID_OPERATION;

    cl_context context;
    vendor->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    operation->user_event = vendor->clCreateUserEvent(context, NULL);
    vendor->clEnqueueMarkerWithWaitList(queue, count, wait_list, &operation->start_marker);
    cl_int code = vendor->clEnqueueMarkerWithWaitList(queue, 1, &operation->user_event, event);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_operation, operation)) abort();
    pthread_detach(thread);
    return code;
}

static cl_int enqueue_signal(cl_command_queue queue, cl_uint object_count, Semaphore **semaphores,
                             const cl_ulong *, WAIT_LIST) {
    return enqueue_operation(false, queue, object_count, semaphores, count, wait_list, event);
}

static cl_int enqueue_wait(cl_command_queue queue, cl_uint object_count, Semaphore **semaphores,
                           const cl_ulong *, WAIT_LIST) {
    return enqueue_operation(true, queue, object_count, semaphores, count, wait_list, event);
}

/* Memory */

typedef struct Import {
    struct Import *next;
    cl_mem memory;
    void *bytes;
    /* A buffer has no row pitch. */
    size_t region[3], row_pitch;
} Import;

static Import *imports;

/* Maps the file that the properties name, and closes its descriptor. */
static Import *import_file(const cl_properties *property, size_t size, cl_int *code) {
    int descriptor = -1;
    for (; *property; property++) {
        if (*property++ != MEMORY_DEVICES) descriptor = (int)*property;
        else if (!skip_devices(&property)) return set_error(code, CL_INVALID_DEVICE);
    }
    Import *entry = calloc(1, sizeof *entry);
    if (!(entry->bytes = map_file(descriptor, size))) return set_error(code, CL_INVALID_PROPERTY);
    close(descriptor);
    pthread_mutex_lock(&lock);
    entry->next = imports, imports = entry;
    pthread_mutex_unlock(&lock);
    return entry;
}

static cl_mem import_buffer(cl_context context, const cl_properties *properties, cl_mem_flags flags,
                            size_t size, void *, cl_int *code) {
    Import *entry = import_file(properties, size, code);
    if (!entry) return NULL;
    entry->region[0] = size;
    return entry->memory = vendor->clCreateBuffer(context, flags, size, NULL, code);
}

static cl_mem import_image(cl_context context, const cl_properties *properties, cl_mem_flags flags,
                           const cl_image_format *format, const cl_image_desc *description, void *,
                           cl_int *code) {
    cl_image_desc packed = *description;
    if (packed.image_type != CL_MEM_OBJECT_IMAGE2D || !packed.image_row_pitch)
        return set_error(code, CL_INVALID_IMAGE_DESCRIPTOR);
    Import *entry = import_file(properties, packed.image_row_pitch * packed.image_height, code);
    if (!entry) return NULL;
    memcpy(entry->region, (size_t[]){packed.image_width, packed.image_height, 1},
           sizeof entry->region);
    entry->row_pitch = packed.image_row_pitch, packed.image_row_pitch = 0;
    return entry->memory = vendor->clCreateImage(context, flags, format, &packed, NULL, code);
}

static cl_int transfer_ownership(bool is_acquire, cl_command_queue queue, cl_uint object_count,
                                 const cl_mem *memories,
                        WAIT_LIST) {
    static const size_t origin[3];
    cl_int code = vendor->clEnqueueMarkerWithWaitList(queue, count, wait_list, NULL);
    for (cl_uint index = 0; index < object_count && code == CL_SUCCESS; index++) {
        const Import *entry = imports;
        while (entry && entry->memory != memories[index]) entry = entry->next;
        if (!entry) return CL_INVALID_MEM_OBJECT;
#define BUFFER queue, entry->memory, CL_FALSE, 0, entry->region[0], entry->bytes, 0, NULL, NULL
#define IMAGE queue, entry->memory, CL_FALSE, origin, entry->region, entry->row_pitch, 0, \
    entry->bytes, 0, NULL, NULL
        if (entry->row_pitch)
            code = is_acquire ? vendor->clEnqueueWriteImage(IMAGE)
                : vendor->clEnqueueReadImage(IMAGE);
        else
            code = is_acquire ? vendor->clEnqueueWriteBuffer(BUFFER)
                : vendor->clEnqueueReadBuffer(BUFFER);
    }
    return code ? code : vendor->clEnqueueMarkerWithWaitList(queue, 0, NULL, event);
}

static cl_int enqueue_acquire(cl_command_queue queue, cl_uint object_count, const cl_mem *memories,
                              WAIT_LIST) {
    return transfer_ownership(true, queue, object_count, memories, count, wait_list, event);
}

static cl_int enqueue_release(cl_command_queue queue, cl_uint object_count, const cl_mem *memories,
                              WAIT_LIST) {
    return transfer_ownership(false, queue, object_count, memories, count, wait_list, event);
}

static cl_mem create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                               size_t size, void *host, cl_int *code) {
    if (nv_flags > 3) return set_error(code, CL_INVALID_VALUE);
    fprintf(stderr, "mock: created a buffer with flags_NV %d\n", (int)nv_flags);
    return vendor->clCreateBuffer(context, flags, size, host, code);
}

#include "mock_graphics.c"

/* Initialization */

static cl_int reject_marker(cl_command_queue, cl_uint, const cl_event *, cl_event *) {
    return CL_OUT_OF_HOST_MEMORY;
}

static void *find_function(cl_platform_id, const char *name) {
    static const struct {
        const char *name;
        void *function;
    } added[] = {
        {"clCreateSemaphoreWithPropertiesKHR", create_semaphore},
        {"clReleaseSemaphoreKHR", release_semaphore},
        {"clGetSemaphoreInfoKHR", get_semaphore_info},
        {"clGetSemaphoreHandleForTypeKHR", export_semaphore},
        {"clEnqueueSignalSemaphoresKHR", enqueue_signal},
        {"clEnqueueWaitSemaphoresKHR", enqueue_wait},
        {"clEnqueueAcquireExternalMemObjectsKHR", enqueue_acquire},
        {"clEnqueueReleaseExternalMemObjectsKHR", enqueue_release},
        {"clCreateBufferNV", create_buffer_nv},
    };
    for (size_t index = 0; index < sizeof added / sizeof *added; index++)
        if (!strcmp(name, added[index].name)) return added[index].function;
    return vendor->clGetExtensionFunctionAddressForPlatform(vendor_platform, name);
}

static cl_int get_platforms(cl_uint, cl_platform_id *platforms, cl_uint *count) {
    void *library = dlopen(getenv("MOCK_WRAPS"), RTLD_LAZY | RTLD_LOCAL);
    if (!library) return CL_PLATFORM_NOT_FOUND_KHR;
    void *(*get_address)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    cl_int (*get_platform_ids)(cl_uint, cl_platform_id *, cl_uint *) =
        get_address("clIcdGetPlatformIDsKHR");
    if (get_platform_ids(1, &vendor_platform, NULL) != CL_SUCCESS) return CL_PLATFORM_NOT_FOUND_KHR;
    vendor = *(const cl_icd_dispatch **)vendor_platform;
    table = *vendor;
    table.clGetPlatformInfo = get_platform_info;
    table.clGetDeviceIDs = get_devices;
    table.clGetDeviceInfo = get_device_info;
    install_graphics_functions();
    table.clCreateBufferWithProperties = import_buffer;
    table.clCreateImageWithProperties = import_image;
    table.clGetExtensionFunctionAddressForPlatform = find_function;
    if (getenv("MOCK_REJECTS_MARKERS")) table.clEnqueueMarkerWithWaitList = reject_marker;
    if (platforms) *platforms = (cl_platform_id)&platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : get_platforms;
}
