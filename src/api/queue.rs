//! Command queues, markers and barriers.

use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateCommandQueue(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: cl_command_queue_properties,
    errcode_ret: OutPointer<cl_int>,
) -> cl_command_queue {
    run_create_entry_point("clCreateCommandQueue", errcode_ret, || {
        Queue::with_flags(context.get()?, device.get()?, properties)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateCommandQueueWithProperties(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: PropertiesPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_command_queue {
    run_create_entry_point("clCreateCommandQueueWithProperties", errcode_ret, || {
        Queue::with_properties(
            context.get()?,
            device.get()?,
            properties.read_pairs(CL_INVALID_VALUE)?,
        )
    })
}

define_retain_release!(Queue, clRetainCommandQueue, clReleaseCommandQueue);

define_info_query!(clGetCommandQueueInfo(command_queue: Handle<Queue>, param_name: cl_command_queue_info) => command_queue.get()?.get_info(param_name));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetCommandQueueProperty(
    command_queue: Handle<Queue>,
    properties: cl_command_queue_properties,
    enable: cl_bool,
    old_properties: OutPointer<cl_command_queue_properties>,
) -> cl_int {
    run_entry_point("clSetCommandQueueProperty", || {
        command_queue
            .get()?
            .update_flags(properties, enable != CL_FALSE)
            .map(|old_flags| old_properties.set(old_flags))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetDefaultDeviceCommandQueue(
    context: Handle<Context>,
    device: Handle<Device>,
    command_queue: Handle<Queue>,
) -> cl_int {
    run_entry_point("clSetDefaultDeviceCommandQueue", || {
        Queue::set_default_device_queue(context.get()?, device.get()?, command_queue.get())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clFlush(command_queue: Handle<Queue>) -> cl_int {
    run_entry_point("clFlush", || {
        command_queue.get()?.get_host_queue().map(|command_queue| command_queue.flush())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clFinish(command_queue: Handle<Queue>) -> cl_int {
    run_entry_point("clFinish", || command_queue.get()?.get_host_queue()?.finish())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMarkerWithWaitList(
    command_queue: Handle<Queue>,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    let waits_for_all = event_args.has_empty_wait_list();
    run_enqueue_entry_point(
        "clEnqueueMarkerWithWaitList",
        command_queue,
        event_args,
        CL_COMMAND_MARKER,
        |builder| builder.enqueue_marker(waits_for_all, false),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueBarrierWithWaitList(
    command_queue: Handle<Queue>,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    let waits_for_all = event_args.has_empty_wait_list();
    run_enqueue_entry_point(
        "clEnqueueBarrierWithWaitList",
        command_queue,
        event_args,
        CL_COMMAND_BARRIER,
        |builder| builder.enqueue_marker(waits_for_all, true),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueMarker(
    command_queue: Handle<Queue>,
    event: OutPointer<cl_event>,
) -> cl_int {
    run_enqueue_entry_point(
        "clEnqueueMarker",
        command_queue,
        EventArgs::without_wait_list(event),
        CL_COMMAND_MARKER,
        |builder| {
            ensure!(event.is_requested(), CL_INVALID_VALUE, "event is NULL");
            builder.enqueue_marker(true, false)
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueBarrier(command_queue: Handle<Queue>) -> cl_int {
    run_enqueue_entry_point(
        "clEnqueueBarrier",
        command_queue,
        EventArgs::without_wait_list(OutPointer::NULL),
        CL_COMMAND_BARRIER,
        |builder| builder.enqueue_marker(true, true),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueWaitForEvents(
    command_queue: Handle<Queue>,
    num_events: cl_uint,
    event_list: *const Handle<Event>,
) -> cl_int {
    run_enqueue_entry_point(
        "clEnqueueWaitForEvents",
        command_queue,
        EventArgs::without_wait_list(OutPointer::NULL),
        CL_COMMAND_BARRIER,
        |mut builder| {
            // SAFETY: `event_list` is null or has `num_events` elements.
            unsafe { resolve_nonempty_handles("event_list", event_list, num_events) }?
                .into_iter()
                .try_for_each(|event| builder.add_event_dependency(event))?;
            builder.enqueue_marker(false, true)
        },
    )
}
