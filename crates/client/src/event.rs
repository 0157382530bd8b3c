//! Events, user events and their callbacks.

use std::ffi::c_void;
use std::ops::Deref;

use crate::ffi::{
    define_handle, impl_info, impl_sync, register_callback, take_callback, to_raw_list,
};
use crate::sys::*;
use crate::{Context, Info, Result, call, create};

define_handle!(Event, clGetEventInfo, clRetainEvent, clReleaseEvent);
impl_sync!(Event);

struct ProfilingInfo<'a>(&'a Event);
impl_info!(ProfilingInfo<'_>, |this| clGetEventProfilingInfo(this.0.0));

impl Event {
    #[inline]
    pub fn wait(&self) -> Result<()> {
        // SAFETY: a list of one live event.
        unsafe { call!(clWaitForEvents(1, &self.0)) }
    }

    pub fn wait_all(events: &[Event]) -> Result<()> {
        let (count, events) = to_raw_list(events);
        // SAFETY: an `Event` is laid out as its handle.
        unsafe { call!(clWaitForEvents(count, events.cast())) }
    }

    /// `CL_QUEUED` down to `CL_COMPLETE`, or a negative code.
    pub fn get_status(&self) -> Result<cl_int> {
        self.get_info(CL_EVENT_COMMAND_EXECUTION_STATUS)
    }

    /// One of the `CL_PROFILING_COMMAND_*` times, in nanoseconds.
    pub fn get_profiling_time(&self, name: cl_profiling_info) -> Result<u64> {
        ProfilingInfo(self).get_info(name)
    }

    /// Runs `callback` once the event reaches `status`, with the status that the driver passes.
    pub fn set_callback<F>(&self, status: cl_int, callback: F) -> Result<()>
    where
        F: FnOnce(cl_int) + Send + 'static,
    {
        unsafe extern "C" fn invoke_callback<F: FnOnce(cl_int)>(
            _: cl_event,
            status: cl_int,
            data: *mut c_void,
        ) {
            // SAFETY: registered below with the data of `register_callback`, and it is called once.
            let callback = unsafe { take_callback::<F>(data) };
            callback(status);
        }
        // SAFETY: `invoke_callback::<F>` consumes the user data from `register_callback`.
        register_callback(callback, |data| unsafe {
            call!(clSetEventCallback(self.0, status, Some(invoke_callback::<F>), data))
        })
    }
}

/// An event whose status the host sets.
#[derive(Clone, Debug)]
pub struct UserEvent(Event);

impl UserEvent {
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: the context is live.
        unsafe { create!(clCreateUserEvent(context.raw())) }.map(|raw| Self(Event(raw)))
    }

    pub fn set_status(&self, status: cl_int) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(clSetUserEventStatus(self.raw(), status)) }
    }

    pub fn complete(&self) -> Result<()> {
        self.set_status(CL_COMPLETE)
    }
}

impl Deref for UserEvent {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0
    }
}
