//! Events.

use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateUserEvent(
    context: Handle<Context>,
    errcode_ret: OutPointer<cl_int>,
) -> cl_event {
    run_create_entry_point("clCreateUserEvent", errcode_ret, || {
        context.get().map(Event::new_user_event)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetUserEventStatus(
    event: Handle<Event>,
    execution_status: cl_int,
) -> cl_int {
    // Holds a reference, because a callback that this triggers may release the event.
    run_entry_point("clSetUserEventStatus", || event.get()?.to_arc().set_status(execution_status))
}

define_retain_release!(Event, clRetainEvent, clReleaseEvent);

define_info_query!(clGetEventInfo(event: Handle<Event>, param_name: cl_event_info) => event.get()?.get_info(param_name));

define_info_query!(clGetEventProfilingInfo(event: Handle<Event>, param_name: cl_profiling_info) => event.get()?.get_profiling_info(param_name));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clWaitForEvents(
    num_events: cl_uint,
    event_list: *const Handle<Event>,
) -> cl_int {
    run_entry_point("clWaitForEvents", || {
        // SAFETY: `event_list` is null or has `num_events` elements.
        let events = unsafe { resolve_nonempty_handles("event_list", event_list, num_events) }?;
        Event::wait_for_events(&events)
    })
}

type EventCallback = Option<unsafe extern "C" fn(cl_event, cl_int, *mut c_void)>;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetEventCallback(
    event: Handle<Event>,
    command_exec_callback_type: cl_int,
    pfn_notify: EventCallback,
    user_data: Address,
) -> cl_int {
    run_entry_point("clSetEventCallback", || {
        let event = event.get()?.to_arc();
        let pfn_notify = require_callback(pfn_notify)?;
        // SAFETY: the application registered the callback for these arguments, on any thread.
        event.add_status_callback(command_exec_callback_type, move |event, status| unsafe {
            pfn_notify(
                Address(event.get_handle_address()).as_pointer(),
                status,
                user_data.as_pointer(),
            )
        })
    })
}
