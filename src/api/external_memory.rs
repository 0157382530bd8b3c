//! The commands of `cl_khr_external_memory`. An import is a property of a buffer or image.

use super::prelude::*;
use crate::command::OwnershipDirection;

/// Defines the acquire or the release entry point.
macro_rules! define_ownership_transfer {
    ($name:ident, $command_type:ident, $direction:ident) => {
        pub unsafe extern "C" fn $name(
            command_queue: Handle<Queue>,
            num_mem_objects: cl_uint,
            mem_objects: *const Handle<Memory>,
            num_events_in_wait_list: cl_uint,
            event_wait_list: *const Handle<Event>,
            event: OutPointer<cl_event>,
        ) -> cl_int {
            let event_args =
                // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
                unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
            let mem_objects =
                // SAFETY: `mem_objects` is null or has `num_mem_objects` elements.
                unsafe { resolve_handles("mem_objects", mem_objects, num_mem_objects) };
            run_enqueue_entry_point(
                stringify!($name),
                command_queue,
                event_args,
                $command_type,
                |builder| {
                    builder
                        .enqueue_ownership_transfer(OwnershipDirection::$direction, &mem_objects?)
                },
            )
        }
    };
}

define_ownership_transfer!(
    clEnqueueAcquireExternalMemObjectsKHR,
    CL_COMMAND_ACQUIRE_EXTERNAL_MEM_OBJECTS_KHR,
    Acquire
);
define_ownership_transfer!(
    clEnqueueReleaseExternalMemObjectsKHR,
    CL_COMMAND_RELEASE_EXTERNAL_MEM_OBJECTS_KHR,
    Release
);
