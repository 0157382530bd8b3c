/* Shared by the examples: error checks, choosing a device, and building a program. */

#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check_status(call, #call)

static void check_status(cl_int code, const char *call_text) {
    if (code != CL_SUCCESS) {
        fprintf(stderr, "%s failed with error %d\n", call_text, code);
        exit(EXIT_FAILURE);
    }
}

struct session {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

/* Finds the first device of this type on any platform. */
static int find_device(cl_device_type type, struct session *session) {
    enum { MAX_PLATFORMS = 16 };
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS)
        return 0;
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        session->platform = platforms[i];
        if (clGetDeviceIDs(platforms[i], type, 1, &session->device, NULL) == CL_SUCCESS)
            return 1;
    }
    return 0;
}

/* Selects a GPU if there is one and otherwise any device, and prints its name. */
static struct session select_device(void) {
    struct session s = {0};
    if (!find_device(CL_DEVICE_TYPE_GPU, &s) && !find_device(CL_DEVICE_TYPE_ALL, &s)) {
        fputs("no OpenCL device was found\n", stderr);
        exit(EXIT_FAILURE);
    }
    char name[1024];
    CHECK(clGetPlatformInfo(s.platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    printf("platform: %s\n", name);
    CHECK(clGetDeviceInfo(s.device, CL_DEVICE_NAME, sizeof name, name, NULL));
    printf("device:   %s\n", name);
    CHECK(clGetDeviceInfo(s.device, CL_DRIVER_VERSION, sizeof name, name, NULL));
    printf("driver:   %s\n", name);
    return s;
}

static void create_context(struct session *s, const cl_context_properties *properties) {
    cl_int code;
    s->context = clCreateContext(properties, 1, &s->device, NULL, NULL, &code);
    check_status(code, "clCreateContext");
    s->queue = clCreateCommandQueue(s->context, s->device, 0, &code);
    check_status(code, "clCreateCommandQueue");
}

static inline struct session open_device(void) {
    struct session s = select_device();
    create_context(&s, NULL);
    return s;
}

static void build_program(struct session *s, const char *source, const char *options) {
    cl_int code;
    s->program = clCreateProgramWithSource(s->context, 1, &source, NULL, &code);
    check_status(code, "clCreateProgramWithSource");
    code = clBuildProgram(s->program, 1, &s->device, options, NULL, NULL);
    if (code == CL_BUILD_PROGRAM_FAILURE) {
        static char log[1 << 16];
        CHECK(clGetProgramBuildInfo(s->program, s->device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
        fputs(log, stderr);
    }
    check_status(code, "clBuildProgram");
}

static void close_session(struct session *s) {
    CHECK(clReleaseProgram(s->program));
    CHECK(clReleaseCommandQueue(s->queue));
    CHECK(clReleaseContext(s->context));
}

static cl_kernel create_kernel(const struct session *s, const char *name) {
    cl_int code;
    cl_kernel kernel = clCreateKernel(s->program, name, &code);
    check_status(code, "clCreateKernel");
    return kernel;
}

/* A buffer that starts as a copy of `data`. */
static inline cl_mem create_buffer(const struct session *s, size_t size, void *data) {
    cl_int code;
    cl_mem buffer = clCreateBuffer(s->context, CL_MEM_COPY_HOST_PTR, size, data, &code);
    check_status(code, "clCreateBuffer");
    return buffer;
}

#endif
