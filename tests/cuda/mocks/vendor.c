/* An ICD that describes an NVIDIA GPU, and compiles every source to the file that MOCK_PTX names.
 * It has no queues and no memory objects, so only the CUDA backend can run commands over it.
 * A build with -DINVALID fails. If MOCK_TRACES_VENDOR is set, some calls are logged. */

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INFO_PARAMETERS size_t capacity, void *value, size_t *size_ret
#define RETURN_BYTES(bytes, size) return write_info(bytes, size, capacity, value, size_ret)
#define RETURN_TEXT(text) RETURN_BYTES(text, strlen(text) + 1)
#define RETURN_VALUES(type, ...) RETURN_BYTES(((type[]){__VA_ARGS__}), sizeof((type[]){__VA_ARGS__}))

enum { COMPUTE_CAPABILITY_MAJOR = 0x4000, COMPUTE_CAPABILITY_MINOR, DEVICE_UUID = 0x106A };
enum { SEMAPHORE_IMPORT_HANDLE_TYPES = 0x204D, SEMAPHORE_EXPORT_HANDLE_TYPES };
enum { OPAQUE_FD = 0x2055, SYNC_FD = 0x2058 };

static const char EXTENSIONS[] =
    "cl_khr_icd cl_khr_device_uuid cl_nv_device_attribute_query cl_nv_create_buffer "
    "cl_khr_3d_image_writes cl_khr_semaphore cl_khr_external_semaphore cl_khr_external_memory "
    "cl_khr_external_semaphore_opaque_fd cl_khr_external_memory_opaque_fd "
    "cl_khr_external_semaphore_sync_fd";

static cl_icd_dispatch table;
/* The platform, the device, and every context and other program. */
static const cl_icd_dispatch *object = &table;
/* Every program that is created from source, so that its binary type can differ from a link's. */
static const cl_icd_dispatch *source_program = &table;

/* Each parameter is a buffer, a 4-byte value, local memory, an image or a sampler. */
static struct Kernel {
    const cl_icd_dispatch *dispatch;
    const char *name, *parameters;
} kernels[] = {
    {&table, "advance", "bv"},    {&table, "write_ids", "b"},      {&table, "measure_local", "bll"},
    {&table, "print_value", "v"}, {&table, "sample_image", "isb"},
};
enum { KERNEL_COUNT = sizeof kernels / sizeof *kernels };

static char ptx[1 << 16];
/* Of the latest build. */
static const char *build_log = "";
static cl_uint source_binary_type = CL_PROGRAM_BINARY_TYPE_EXECUTABLE;

static void trace_call(const char *name) {
    if (getenv("MOCK_TRACES_VENDOR")) fprintf(stderr, "vendor: %s\n", name);
}

static cl_int write_info(const void *bytes, size_t size, INFO_PARAMETERS) {
    if (value && capacity < size) return CL_INVALID_VALUE;
    if (value) memcpy(value, bytes, size);
    if (size_ret) *size_ret = size;
    return CL_SUCCESS;
}

static void *return_object(void *result, cl_int *code) {
    if (code) *code = result ? CL_SUCCESS : CL_INVALID_KERNEL_NAME;
    return result;
}

static cl_int get_platform_info(cl_platform_id, cl_uint name, INFO_PARAMETERS) {
    switch (name) {
    case CL_PLATFORM_PROFILE: RETURN_TEXT("FULL_PROFILE");
    case CL_PLATFORM_VERSION: RETURN_TEXT("OpenCL 3.0 CUDA 13.0.0");
    case CL_PLATFORM_NAME: RETURN_TEXT("NVIDIA CUDA");
    case CL_PLATFORM_VENDOR: RETURN_TEXT("NVIDIA Corporation");
    case CL_PLATFORM_EXTENSIONS: RETURN_TEXT(EXTENSIONS);
    case CL_PLATFORM_HOST_TIMER_RESOLUTION: RETURN_VALUES(cl_ulong, 0);
    case CL_PLATFORM_ICD_SUFFIX_KHR: RETURN_TEXT("NV");
    }
    return CL_INVALID_VALUE;
}

static cl_int get_devices(cl_platform_id, cl_device_type, cl_uint, cl_device_id *devices,
                          cl_uint *count) {
    if (devices) *devices = (void *)&object;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id, cl_uint name, INFO_PARAMETERS) {
    switch (name) {
    case CL_DEVICE_NAME: RETURN_TEXT("Mock GPU");
    case CL_DEVICE_VENDOR: RETURN_TEXT("NVIDIA Corporation");
    case CL_DEVICE_PROFILE: RETURN_TEXT("FULL_PROFILE");
    case CL_DEVICE_VERSION: RETURN_TEXT("OpenCL 3.0 CUDA");
    case CL_DEVICE_OPENCL_C_VERSION: RETURN_TEXT("OpenCL C 1.2 ");
    case CL_DRIVER_VERSION: RETURN_TEXT("580.0");
    case CL_DEVICE_EXTENSIONS: RETURN_TEXT(EXTENSIONS);
    case SEMAPHORE_IMPORT_HANDLE_TYPES:
    case SEMAPHORE_EXPORT_HANDLE_TYPES: RETURN_VALUES(cl_uint, OPAQUE_FD, SYNC_FD);
    case DEVICE_UUID: RETURN_BYTES("mock-device-uuid", 16);
    case CL_DEVICE_TYPE: RETURN_VALUES(cl_ulong, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_VENDOR_ID: RETURN_VALUES(cl_uint, 0x10DE);
    case COMPUTE_CAPABILITY_MAJOR: RETURN_VALUES(cl_uint, 9);
    case COMPUTE_CAPABILITY_MINOR:
    case CL_DEVICE_HOST_UNIFIED_MEMORY: RETURN_VALUES(cl_uint, 0);
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
    case CL_DEVICE_LINKER_AVAILABLE:
    case CL_DEVICE_ENDIAN_LITTLE:
    case CL_DEVICE_IMAGE_SUPPORT: RETURN_VALUES(cl_uint, CL_TRUE);
    case CL_DEVICE_MAX_COMPUTE_UNITS: RETURN_VALUES(cl_uint, 4);
    case CL_DEVICE_ADDRESS_BITS: RETURN_VALUES(cl_uint, 64);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN: RETURN_VALUES(cl_uint, 4096);
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS: RETURN_VALUES(cl_uint, 3);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: RETURN_VALUES(size_t, 1024, 1024, 64);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: RETURN_VALUES(size_t, 1024);
    case CL_DEVICE_LOCAL_MEM_SIZE: RETURN_VALUES(cl_ulong, 48 << 10);
    case CL_DEVICE_GLOBAL_MEM_SIZE: RETURN_VALUES(cl_ulong, 1 << 30);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: RETURN_VALUES(cl_ulong, 1 << 28);
    case CL_DEVICE_SINGLE_FP_CONFIG:
        RETURN_VALUES(cl_ulong, CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST);
    case CL_DEVICE_EXECUTION_CAPABILITIES: RETURN_VALUES(cl_ulong, CL_EXEC_KERNEL);
    case CL_DEVICE_SVM_CAPABILITIES: RETURN_VALUES(cl_ulong, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    case CL_DEVICE_QUEUE_ON_HOST_PROPERTIES:
        RETURN_VALUES(cl_ulong, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE);
    case CL_DEVICE_IMAGE_MAX_ARRAY_SIZE: RETURN_VALUES(size_t, 2048);
    case CL_DEVICE_IMAGE_MAX_BUFFER_SIZE: RETURN_VALUES(size_t, 1 << 27);
    case CL_DEVICE_IMAGE2D_MAX_WIDTH:
    case CL_DEVICE_IMAGE2D_MAX_HEIGHT:
    case CL_DEVICE_IMAGE3D_MAX_WIDTH:
    case CL_DEVICE_IMAGE3D_MAX_HEIGHT:
    case CL_DEVICE_IMAGE3D_MAX_DEPTH: RETURN_VALUES(size_t, 16384);
    }
    return CL_INVALID_VALUE;
}

static cl_context create_context(const cl_context_properties *, cl_uint, const cl_device_id *,
                                 void (*)(const char *, const void *, size_t, void *), void *,
                                 cl_int *code) {
    trace_call("clCreateContext");
    return return_object(&object, code);
}

static cl_int release_context(cl_context) {
    trace_call("clReleaseContext");
    return CL_SUCCESS;
}

static cl_program create_from_source(cl_context, cl_uint, const char **, const size_t *,
                                     cl_int *code) {
    return return_object(&source_program, code);
}

static cl_program create_from_binary(cl_context, cl_uint, const cl_device_id *, const size_t *,
                                     const unsigned char **, cl_int *, cl_int *code) {
    return return_object(&object, code);
}

static cl_int build_program(cl_program, cl_uint, const cl_device_id *, const char *options,
                            void (*)(cl_program, void *), void *) {
    trace_call("clBuildProgram");
    build_log = strstr(options, "-DINVALID") ? "<kernel>:1:1: error: invalid source\n" : "";
    return *build_log ? CL_BUILD_PROGRAM_FAILURE : CL_SUCCESS;
}

static cl_int compile_program(cl_program, cl_uint, const cl_device_id *, const char *, cl_uint,
                              const cl_program *, const char **, void (*)(cl_program, void *),
                              void *) {
    source_binary_type = CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT;
    return CL_SUCCESS;
}

static cl_program link_programs(cl_context, cl_uint, const cl_device_id *, const char *,
                                cl_uint count, const cl_program *inputs,
                                void (*)(cl_program, void *), void *, cl_int *code) {
    if (count != 1 || *inputs != (void *)&source_program) abort();
    return return_object(&object, code);
}

static cl_int get_program_info(cl_program, cl_uint name, INFO_PARAMETERS) {
    switch (name) {
    case CL_PROGRAM_NUM_KERNELS: RETURN_VALUES(size_t, KERNEL_COUNT);
    case CL_PROGRAM_KERNEL_NAMES:
        RETURN_TEXT("advance;write_ids;measure_local;print_value;sample_image");
    case CL_PROGRAM_BINARY_SIZES: RETURN_VALUES(size_t, strlen(ptx) + 1);
    case CL_PROGRAM_BINARIES: strcpy(*(char **)value, ptx); return CL_SUCCESS;
    }
    return CL_INVALID_VALUE;
}

static cl_int get_build_info(cl_program program, cl_device_id, cl_uint name, INFO_PARAMETERS) {
    switch (name) {
    case CL_PROGRAM_BUILD_STATUS: RETURN_VALUES(cl_int, CL_BUILD_SUCCESS);
    case CL_PROGRAM_BINARY_TYPE:
        if (program == (void *)&source_program) RETURN_VALUES(cl_uint, source_binary_type);
        RETURN_VALUES(cl_uint, CL_PROGRAM_BINARY_TYPE_EXECUTABLE);
    case CL_PROGRAM_BUILD_LOG: RETURN_TEXT(build_log);
    case CL_PROGRAM_BUILD_OPTIONS: RETURN_TEXT("");
    }
    return CL_INVALID_VALUE;
}

static cl_kernel create_kernel(cl_program, const char *name, cl_int *code) {
    for (int index = 0; index < KERNEL_COUNT; index++)
        if (!strcmp(kernels[index].name, name)) return return_object(&kernels[index], code);
    return return_object(NULL, code);
}

static cl_int get_kernel_info(cl_kernel handle, cl_uint name, INFO_PARAMETERS) {
    const struct Kernel *kernel = (void *)handle;
    switch (name) {
    case CL_KERNEL_FUNCTION_NAME: RETURN_TEXT(kernel->name);
    case CL_KERNEL_NUM_ARGS: RETURN_VALUES(cl_uint, strlen(kernel->parameters));
    case CL_KERNEL_ATTRIBUTES: RETURN_TEXT("");
    }
    return CL_INVALID_VALUE;
}

static cl_int get_work_group_info(cl_kernel, cl_device_id, cl_uint name, INFO_PARAMETERS) {
    switch (name) {
    case CL_KERNEL_WORK_GROUP_SIZE: RETURN_VALUES(size_t, 256);
    case CL_KERNEL_COMPILE_WORK_GROUP_SIZE: RETURN_VALUES(size_t, 0, 0, 0);
    case CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: RETURN_VALUES(size_t, 32);
    case CL_KERNEL_LOCAL_MEM_SIZE:
    case CL_KERNEL_PRIVATE_MEM_SIZE: RETURN_VALUES(cl_ulong, 0);
    }
    return CL_INVALID_VALUE;
}

static cl_int get_argument_info(cl_kernel, cl_uint, cl_uint, size_t, void *, size_t *) {
    return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
}

static cl_int set_argument(cl_kernel handle, cl_uint index, size_t size, const void *value) {
    char kind = ((struct Kernel *)handle)->parameters[index];
    if (kind == 'l') return value ? CL_INVALID_ARG_VALUE : CL_SUCCESS;
    if (size != (kind == 'v' ? sizeof(cl_uint) : sizeof(cl_mem))) return CL_INVALID_ARG_SIZE;
    if (kind == 'b') return CL_SUCCESS;
    if (!value) return CL_INVALID_ARG_VALUE;
    return kind == 'v' ? CL_SUCCESS : kind == 'i' ? CL_INVALID_MEM_OBJECT : CL_INVALID_SAMPLER;
}

static cl_int release_object(void *) { return CL_SUCCESS; }

static cl_int get_platforms(cl_uint, cl_platform_id *platforms, cl_uint *count) {
    if (platforms) *platforms = (void *)&object;
    if (count) *count = 1;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return get_platforms;
    return strcmp(name, "clGetPlatformInfo") ? NULL : get_platform_info;
}

__attribute__((constructor)) static void initialize(void) {
    FILE *file = fopen(getenv("MOCK_PTX"), "r");
    if (!file || !fread(ptx, 1, sizeof ptx - 1, file)) abort();
    fclose(file);
    table = (cl_icd_dispatch){
        .clGetPlatformInfo = get_platform_info,
        .clGetDeviceIDs = get_devices,
        .clGetDeviceInfo = get_device_info,
        .clCreateContext = create_context,
        .clReleaseContext = release_context,
        .clCreateProgramWithSource = create_from_source,
        .clCreateProgramWithBinary = create_from_binary,
        .clBuildProgram = build_program,
        .clCompileProgram = compile_program,
        .clLinkProgram = link_programs,
        .clGetProgramInfo = get_program_info,
        .clGetProgramBuildInfo = get_build_info,
        .clReleaseProgram = (void *)release_object,
        .clCreateKernel = create_kernel,
        .clGetKernelInfo = get_kernel_info,
        .clGetKernelWorkGroupInfo = get_work_group_info,
        .clGetKernelArgInfo = get_argument_info,
        .clSetKernelArg = set_argument,
        .clReleaseKernel = (void *)release_object,
    };
}
