/* The few entry points of cl_khr_command_buffer that the solver needs. They are declared here
 * because distributions still ship headers with older drafts, whose signatures differ. */

#ifndef EXAMPLES_COMMAND_BUFFER_H
#define EXAMPLES_COMMAND_BUFFER_H

#include <string.h>

#include "common.h"

typedef struct _cl_command_buffer_khr *command_buffer;
typedef struct _cl_mutable_command_khr *mutable_command;

struct command_buffer_api {
    command_buffer (*create)(cl_uint num_queues, const cl_command_queue *queues,
                             const cl_properties *properties, cl_int *errcode_ret);
    cl_int (*record_launch)(command_buffer commands, cl_command_queue queue,
                            const cl_properties *properties, cl_kernel kernel, cl_uint work_dim,
                            const size_t *offset, const size_t *global_size,
                            const size_t *local_size, cl_uint num_sync_points,
                            const cl_uint *sync_points, cl_uint *sync_point,
                            mutable_command *mutable_handle);
    cl_int (*finalize)(command_buffer commands);
    cl_int (*enqueue)(cl_uint num_queues, cl_command_queue *queues, command_buffer commands,
                      cl_uint num_events, const cl_event *events, cl_event *event);
    cl_int (*release)(command_buffer commands);
};

/* Whether the device has the extension with the signatures above, which date from 0.9.5. */
static int has_command_buffers(cl_device_id device) {
    static cl_name_version extensions[1024];
    size_t size;
    if (clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof extensions, extensions,
                        &size) != CL_SUCCESS)
        return 0;
    for (size_t i = 0; i < size / sizeof *extensions; i++)
        if (strcmp(extensions[i].name, "cl_khr_command_buffer") == 0)
            return extensions[i].version >= CL_MAKE_VERSION(0, 9, 5);
    return 0;
}

static struct command_buffer_api load_command_buffer_api(cl_platform_id platform) {
    return (struct command_buffer_api){
        .create = clGetExtensionFunctionAddressForPlatform(platform, "clCreateCommandBufferKHR"),
        .record_launch =
            clGetExtensionFunctionAddressForPlatform(platform, "clCommandNDRangeKernelKHR"),
        .finalize = clGetExtensionFunctionAddressForPlatform(platform, "clFinalizeCommandBufferKHR"),
        .enqueue = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR"),
        .release = clGetExtensionFunctionAddressForPlatform(platform, "clReleaseCommandBufferKHR"),
    };
}

#endif
