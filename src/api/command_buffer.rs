//! Command buffer objects, and remapping from `cl_khr_command_buffer_multi_device`.

use super::prelude::*;

pub unsafe extern "C" fn clCreateCommandBufferKHR(
    num_queues: cl_uint,
    queues: *const Handle<Queue>,
    properties: PropertiesPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_command_buffer_khr {
    run_create_entry_point("clCreateCommandBufferKHR", errcode_ret, || {
        CommandBuffer::new(
            // SAFETY: `queues` is null or has `num_queues` elements.
            &unsafe { resolve_nonempty_handles("queues", queues, num_queues) }?,
            properties.read_pairs(CL_INVALID_VALUE)?,
        )
    })
}

define_retain_release!(CommandBuffer, clRetainCommandBufferKHR, clReleaseCommandBufferKHR);

pub unsafe extern "C" fn clFinalizeCommandBufferKHR(
    command_buffer: Handle<CommandBuffer>,
) -> cl_int {
    run_entry_point("clFinalizeCommandBufferKHR", || command_buffer.get()?.finalize())
}

pub unsafe extern "C" fn clEnqueueCommandBufferKHR(
    num_queues: cl_uint,
    queues: *const Handle<Queue>,
    command_buffer: Handle<CommandBuffer>,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    run_entry_point("clEnqueueCommandBufferKHR", || {
        let command_buffer = command_buffer.get()?;
        // SAFETY: `queues` is null or has `num_queues` elements.
        let queues = command_buffer
            .resolve_queues(&unsafe { resolve_handles("queues", queues, num_queues) }?)?;
        event_args.enqueue_command(queues[0], CL_COMMAND_COMMAND_BUFFER_KHR, |builder| {
            command_buffer.enqueue_graph(builder, &queues[1..])
        })
    })
}

define_info_query!(clGetCommandBufferInfoKHR(command_buffer: Handle<CommandBuffer>, param_name: cl_command_buffer_info_khr) => command_buffer.get()?.get_info(param_name));

pub unsafe extern "C" fn clRemapCommandBufferKHR(
    command_buffer: Handle<CommandBuffer>,
    automatic: cl_bool,
    num_queues: cl_uint,
    queues: *const Handle<Queue>,
    num_handles: cl_uint,
    handles: *const Handle<MutableCommand>,
    handles_ret: *mut cl_mutable_command_khr,
    errcode_ret: OutPointer<cl_int>,
) -> cl_command_buffer_khr {
    run_create_entry_point("clRemapCommandBufferKHR", errcode_ret, || {
        let command_buffer = command_buffer.get()?;
        // SAFETY: each array is null or has as many elements as its count parameter specifies.
        let (queues, handles, output) = unsafe {
            (
                resolve_nonempty_handles("queues", queues, num_queues)?,
                resolve_handles("handles", handles, num_handles),
                OutArray::new(num_handles, handles_ret, OutPointer::NULL),
            )
        };
        ensure!(
            handles_ret.is_null() == (num_handles == 0),
            CL_INVALID_VALUE,
            "handles_ret {handles_ret:p} must be NULL if and only if num_handles {num_handles} is 0"
        );
        let (remapped, new_handles) = command_buffer.remap_queues(
            automatic != CL_FALSE,
            &queues,
            &handles.map_err(|error| error.with_code(CL_INVALID_VALUE))?,
        )?;
        output.write_elements(new_handles.into_iter().map(|handle| Address(handle).as_pointer()));
        Ok(remapped)
    })
}
