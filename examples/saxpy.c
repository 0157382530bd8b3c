/* y = a * x + y: an ordinary OpenCL program, with no dependency on Clutch. */

#include "common.h"

enum { ELEMENT_COUNT = 1 << 20 };

static const char *SOURCE = "kernel void saxpy(float a, global const float *x, global float *y) {\n"
                            "    size_t i = get_global_id(0);\n"
                            "    y[i] = a * x[i] + y[i];\n"
                            "}\n";

int main(void) {
    /* Integers below 2^24, so the result is exact. */
    static float x[ELEMENT_COUNT], y[ELEMENT_COUNT];
    const float a = 3;
    for (int i = 0; i < ELEMENT_COUNT; i++) {
        x[i] = i;
        y[i] = 7;
    }

    struct session s = open_device();
    build_program(&s, SOURCE, "");
    cl_mem device_x = create_buffer(&s, sizeof x, x);
    cl_mem device_y = create_buffer(&s, sizeof y, y);
    cl_kernel kernel = create_kernel(&s, "saxpy");
    CHECK(clSetKernelArg(kernel, 0, sizeof a, &a));
    CHECK(clSetKernelArg(kernel, 1, sizeof device_x, &device_x));
    CHECK(clSetKernelArg(kernel, 2, sizeof device_y, &device_y));
    const size_t global_size = ELEMENT_COUNT;
    CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(s.queue, device_y, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL));

    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(device_x));
    CHECK(clReleaseMemObject(device_y));
    close_session(&s);

    int mismatch_count = 0;
    for (int i = 0; i < ELEMENT_COUNT; i++)
        mismatch_count += y[i] != a * i + 7;
    printf("result:   %d of %d values are correct\n", ELEMENT_COUNT - mismatch_count, ELEMENT_COUNT);
    return mismatch_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
