//! The queue, wait list and event handling shared by all `clEnqueue…` entry points.

use std::ffi::c_void;

use super::boundary::run_entry_point;
use super::pointers::{Handle, OutPointer, to_checked_slice};
use crate::cl::*;
use crate::command::Command;
use crate::error::Result;
use crate::objects::{CommandBuilder, Enqueued, Event, Queue};

/// The wait list and output event of an enqueue call.
pub struct EventArgs<'a> {
    event_wait_list: Result<&'a [Handle<'a, Event>]>,
    event: OutPointer<*mut c_void>,
}

impl<'a> EventArgs<'a> {
    /// # Safety
    /// `event_wait_list` is null or points at `num_events_in_wait_list` handles.
    pub unsafe fn new(
        num_events_in_wait_list: cl_uint,
        event_wait_list: *const Handle<'a, Event>,
        event: OutPointer<*mut c_void>,
    ) -> Self {
        Self {
            // SAFETY: guaranteed by the caller.
            event_wait_list: unsafe {
                to_checked_slice(
                    "event_wait_list",
                    event_wait_list,
                    num_events_in_wait_list,
                    CL_INVALID_EVENT_WAIT_LIST,
                )
            },
            event,
        }
    }

    pub fn from_slice(wait_list: &'a [Handle<'a, Event>], event: OutPointer<*mut c_void>) -> Self {
        Self { event_wait_list: Ok(wait_list), event }
    }

    pub fn without_wait_list(event: OutPointer<*mut c_void>) -> Self {
        Self::from_slice(&[], event)
    }

    pub fn has_empty_wait_list(&self) -> bool {
        self.event_wait_list.as_ref().is_ok_and(|event_wait_list| event_wait_list.is_empty())
    }

    /// Calls `enqueue_fn` to enqueue a command of `command_type`, and returns its event to the
    /// application if one was requested.
    pub fn enqueue_command(
        self,
        queue: &Queue,
        command_type: cl_command_type,
        enqueue_fn: impl FnOnce(CommandBuilder) -> Result<Enqueued>,
    ) -> Result<()> {
        let mut builder = CommandBuilder::new(queue, self.event.is_requested())?;
        for handle in self.event_wait_list? {
            builder.add_event_dependency(
                handle.get().map_err(|error| error.with_code(CL_INVALID_EVENT_WAIT_LIST))?,
            )?;
        }
        if let Some(completion) = enqueue_fn(builder)?.filter(|_| self.event.is_requested()) {
            self.event.set(Handle::into_raw(Event::from_command(queue, command_type, completion)));
        }
        Ok(())
    }
}

pub fn run_enqueue_entry_point(
    function_name: &'static str,
    queue: Handle<Queue>,
    event_args: EventArgs,
    command_type: cl_command_type,
    enqueue_fn: impl FnOnce(CommandBuilder) -> Result<Enqueued>,
) -> cl_int {
    run_entry_point(function_name, || {
        event_args.enqueue_command(queue.get()?, command_type, enqueue_fn)
    })
}

pub fn build_and_enqueue_command(
    function_name: &'static str,
    queue: Handle<Queue>,
    event_args: EventArgs,
    command_type: cl_command_type,
    blocking: cl_bool,
    build: impl FnOnce(&mut CommandBuilder) -> Result<Command>,
) -> cl_int {
    run_enqueue_entry_point(function_name, queue, event_args, command_type, |mut builder| {
        let command = build(&mut builder)?;
        builder.enqueue_command(command, blocking != CL_FALSE)
    })
}
