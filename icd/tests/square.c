/* Squares a number on the first platform, and prints its driver version if the result is right. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static void check_status(cl_int status, const char *call_text) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s: error %d\n", call_text, status);
        exit(1);
    }
}
#define CHECK(call) check_status(call, #call)

int main(void) {
    const char *source = "kernel void square(global int *x) { *x *= *x; }";
    const size_t global_size = 1;
    cl_int status, value = 12;
    cl_platform_id platform;
    cl_device_id device;
    char version[256];

    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK(clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version, version, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check_status(status, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check_status(status, "clCreateCommandQueue");
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check_status(status, "clCreateProgramWithSource");
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "square", &status);
    check_status(status, "clCreateKernel");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, &status);
    check_status(status, "clCreateBuffer");
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    if (value != 144) {
        fprintf(stderr, "12 squared came out as %d\n", value);
        return 1;
    }
    puts(version);
    return 0;
}
