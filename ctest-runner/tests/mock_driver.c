/* An ICD that only describes itself: one platform with one GPU. Define DRIVER_VERSION. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <string.h>

struct _cl_platform_id {
    const cl_icd_dispatch *dispatch;
};
struct _cl_device_id {
    const cl_icd_dispatch *dispatch;
};

static const cl_icd_dispatch dispatch;
static struct _cl_platform_id mock_platform = {&dispatch};
static struct _cl_device_id mock_device = {&dispatch};

static cl_int write_info(const void *value, size_t size, size_t capacity, void *out, size_t *size_out) {
    if (out && capacity < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

static cl_int get_platform_ids(cl_uint capacity, cl_platform_id *out, cl_uint *count) {
    if (capacity > 0) *out = &mock_platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int get_platform_info(cl_platform_id platform, cl_platform_info name, size_t capacity, void *out,
                            size_t *size) {
    const char *text = name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "Mock";
    return platform ? write_info(text, strlen(text) + 1, capacity, out, size) : CL_INVALID_PLATFORM;
}

static cl_int get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                         cl_device_id *out, cl_uint *count) {
    if (!platform || !(type & CL_DEVICE_TYPE_GPU)) return CL_DEVICE_NOT_FOUND;
    if (capacity > 0) *out = &mock_device;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t capacity, void *out,
                          size_t *size) {
    const cl_device_type type = CL_DEVICE_TYPE_GPU;
    const char *text = name == CL_DRIVER_VERSION ? DRIVER_VERSION : "Mock GPU";
    if (!device) return CL_INVALID_DEVICE;
    if (name == CL_DEVICE_TYPE) return write_info(&type, sizeof type, capacity, out, size);
    return write_info(text, strlen(text) + 1, capacity, out, size);
}

static const cl_icd_dispatch dispatch = {
    .clGetPlatformInfo = get_platform_info,
    .clGetDeviceIDs = get_device_ids,
    .clGetDeviceInfo = get_device_info,
};

void *clGetExtensionFunctionAddress(const char *name) {
    if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0) return get_platform_ids;
    if (strcmp(name, "clGetPlatformInfo") == 0) return get_platform_info;
    return NULL;
}
