/* Quicksort that recurses on the device: the host launches one work-item and waits. */

#include "common.h"

enum { ELEMENT_COUNT = 1 << 18 };

static const char *SOURCE =
    "void sort(global uint *keys, uint count, global int *failed) {\n"
    "    if (count <= 64) {\n"
    "        for (uint i = 1; i < count; i++) {\n"
    "            uint key = keys[i], j = i;\n"
    "            for (; j > 0 && keys[j - 1] > key; j--)\n"
    "                keys[j] = keys[j - 1];\n"
    "            keys[j] = key;\n"
    "        }\n"
    "        return;\n"
    "    }\n"
    "    uint pivot = keys[(count - 1) / 2];\n"
    "    int low = -1, high = count;\n"
    "    for (;;) {\n"
    "        while (keys[++low] < pivot) {}\n"
    "        while (keys[--high] > pivot) {}\n"
    "        if (low >= high)\n"
    "            break;\n"
    "        uint key = keys[low];\n"
    "        keys[low] = keys[high];\n"
    "        keys[high] = key;\n"
    "    }\n"
    "    uint split = high + 1;\n"
    "    /* One child, with a work-item for each half. */\n"
    "    if (enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(2, 1), ^{\n"
    "            bool is_upper = get_global_id(0);\n"
    "            sort(is_upper ? keys + split : keys, is_upper ? count - split : split, failed);\n"
    "        }) != CLK_SUCCESS)\n"
    "        *failed = 1;\n"
    "}\n"
    "\n"
    "kernel void quicksort(global uint *keys, uint count, global int *failed) {\n"
    "    sort(keys, count, failed);\n"
    "}\n";

static int compare_keys(const void *left, const void *right) {
    cl_uint a = *(const cl_uint *)left, b = *(const cl_uint *)right;
    return (a > b) - (a < b);
}

int main(void) {
    static cl_uint keys[ELEMENT_COUNT], expected[ELEMENT_COUNT];
    for (int i = 0; i < ELEMENT_COUNT; i++)
        keys[i] = expected[i] = rand();
    qsort(expected, ELEMENT_COUNT, sizeof *expected, compare_keys);

    struct session s = open_device();
    cl_uint queue_count = 0;
    if (clGetDeviceInfo(s.device, CL_DEVICE_MAX_ON_DEVICE_QUEUES, sizeof queue_count, &queue_count, NULL) || !queue_count) {
        fputs("the device has no device-side enqueue; run this on Clutch, with clang installed\n", stderr);
        return EXIT_FAILURE;
    }
    build_program(&s, SOURCE, "-cl-std=CL3.0");
    const cl_queue_properties properties[] = {
        CL_QUEUE_PROPERTIES,
        CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_int code, failed = 0;
    cl_command_queue device_queue = clCreateCommandQueueWithProperties(s.context, s.device, properties, &code);
    check_status(code, "clCreateCommandQueueWithProperties");

    cl_mem device_keys = create_buffer(&s, sizeof keys, keys);
    cl_mem device_failed = create_buffer(&s, sizeof failed, &failed);
    cl_kernel kernel = create_kernel(&s, "quicksort");
    const cl_uint count = ELEMENT_COUNT;
    CHECK(clSetKernelArg(kernel, 0, sizeof device_keys, &device_keys));
    CHECK(clSetKernelArg(kernel, 1, sizeof count, &count));
    CHECK(clSetKernelArg(kernel, 2, sizeof device_failed, &device_failed));
    const size_t work_size = 1;
    CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &work_size, &work_size, 0, NULL, NULL));
    /* A kernel is complete only when all its descendants are. */
    CHECK(clEnqueueReadBuffer(s.queue, device_keys, CL_TRUE, 0, sizeof keys, keys, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(s.queue, device_failed, CL_TRUE, 0, sizeof failed, &failed, 0, NULL, NULL));
    check_status(failed ? CL_OUT_OF_RESOURCES : CL_SUCCESS, "enqueue_kernel");

    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(device_keys));
    CHECK(clReleaseMemObject(device_failed));
    CHECK(clReleaseCommandQueue(device_queue));
    close_session(&s);

    int mismatch_count = 0;
    for (int i = 0; i < ELEMENT_COUNT; i++)
        mismatch_count += keys[i] != expected[i];
    printf("result:   %d of %d keys are sorted correctly\n", ELEMENT_COUNT - mismatch_count, ELEMENT_COUNT);
    return mismatch_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
