/* Spends most of its time on the activity that its argument names. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { TRANSFER_SIZE = 64 << 20 };

static double get_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* The build's callback runs inside clBuildProgram. */
static void CL_CALLBACK kill_process(cl_program program, void *user_data) {
    sleep(3);
    raise(SIGKILL);
}

int main(int argument_count, char **arguments) {
    const char *activity = arguments[1];
    const char *source = "kernel void spin(global uint *x, uint n) { while (n--) *x = *x * *x + n; }";
    const size_t global_size = 1;
    const cl_uint step_count = strcmp(activity, "kernels") ? 0 : 10000000;
    const double start_time = get_seconds();
    cl_platform_id platform;
    cl_device_id device;

    assert(!clGetPlatformIDs(1, &platform, NULL));
    assert(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    assert(!clCreateBuffer(context, 0, 0, NULL, NULL));
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    assert(!clBuildProgram(program, 0, NULL, NULL, strcmp(activity, "builds") ? NULL : kill_process, NULL));
    cl_kernel kernel = clCreateKernel(program, "spin", NULL);
    void *data = calloc(TRANSFER_SIZE, 1);
    cl_mem buffer = clCreateBuffer(context, 0, TRANSFER_SIZE, NULL, NULL);
    assert(!clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    assert(!clSetKernelArg(kernel, 1, sizeof step_count, &step_count));
    assert(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL));
    assert(!clFinish(queue));

    /* The activity outlasts the set-up on a machine of any speed. */
    const double end_time = get_seconds() + 0.5 + 2 * (get_seconds() - start_time);
    while (get_seconds() < end_time) {
        if (!strcmp(activity, "the host")) {
            usleep(1000);
        } else if (!strcmp(activity, "transfers")) {
            assert(!clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, TRANSFER_SIZE, data, 0, NULL, NULL));
        } else {
            assert(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL));
            assert(!clFinish(queue));
        }
    }
    return 0;
}
