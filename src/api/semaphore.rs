//! `cl_khr_semaphore`, and `cl_khr_external_semaphore` with its file descriptors.

use std::ffi::c_int;

use super::prelude::*;
use crate::command::SemaphoreAction;
use crate::info::Info;

pub unsafe extern "C" fn clCreateSemaphoreWithPropertiesKHR(
    context: Handle<Context>,
    sema_props: PropertiesPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_semaphore_khr {
    run_create_entry_point("clCreateSemaphoreWithPropertiesKHR", errcode_ret, || {
        Semaphore::new(
            context.get()?,
            // SAFETY: the specification defines the nested lists of `sema_props`.
            unsafe { sema_props.read_with_nested_lists() }?,
        )
    })
}

define_retain_release!(Semaphore, clRetainSemaphoreKHR, clReleaseSemaphoreKHR);

define_info_query!(clGetSemaphoreInfoKHR(sema_object: Handle<Semaphore>, param_name: cl_semaphore_info_khr) => sema_object.get()?.get_info(param_name));

/// Defines the signal or the wait entry point. Binary semaphores have no payloads.
macro_rules! define_semaphore_command {
    ($name:ident, $command_type:ident, $action:ident) => {
        pub unsafe extern "C" fn $name(
            command_queue: Handle<Queue>,
            num_sema_objects: cl_uint,
            sema_objects: *const Handle<Semaphore>,
            _sema_payload_list: *const cl_semaphore_payload_khr,
            num_events_in_wait_list: cl_uint,
            event_wait_list: *const Handle<Event>,
            event: OutPointer<cl_event>,
        ) -> cl_int {
            let event_args =
                // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
                unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
            let sema_objects =
                // SAFETY: `sema_objects` is null or has `num_sema_objects` elements.
                unsafe { resolve_nonempty_handles("sema_objects", sema_objects, num_sema_objects) };
            run_enqueue_entry_point(
                stringify!($name),
                command_queue,
                event_args,
                $command_type,
                |builder| {
                    builder.enqueue_semaphore_command(SemaphoreAction::$action, &sema_objects?)
                },
            )
        }
    };
}

define_semaphore_command!(clEnqueueSignalSemaphoresKHR, CL_COMMAND_SEMAPHORE_SIGNAL_KHR, Signal);
define_semaphore_command!(clEnqueueWaitSemaphoresKHR, CL_COMMAND_SEMAPHORE_WAIT_KHR, Wait);

pub unsafe extern "C" fn clGetSemaphoreHandleForTypeKHR(
    sema_object: Handle<Semaphore>,
    device: Handle<Device>,
    handle_type: cl_external_semaphore_handle_type_khr,
    handle_size: usize,
    handle_ptr: *mut c_void,
    handle_size_ret: OutPointer<usize>,
) -> cl_int {
    // SAFETY: `handle_ptr` is null or writable for `handle_size` bytes.
    let writer = unsafe { InfoWriter::new(handle_size, handle_ptr, handle_size_ret) };
    run_entry_point("clGetSemaphoreHandleForTypeKHR", || {
        let export_handle = sema_object.get()?.prepare_export(device.get()?, handle_type)?;
        // An export opens a file descriptor and may consume the signal, so it runs only if the
        // result can be written.
        writer.report_size(size_of::<c_int>())?;
        if handle_ptr.is_null() {
            Ok(())
        } else {
            writer.write_info(&Info::from_value(export_handle()?))
        }
    })
}

pub unsafe extern "C" fn clReImportSemaphoreSyncFdKHR(
    sema_object: Handle<Semaphore>,
    reimport_props: PropertiesPointer,
    fd: c_int,
) -> cl_int {
    run_entry_point("clReImportSemaphoreSyncFdKHR", || {
        let (sema_object, reimport_props) =
            (sema_object.get()?, reimport_props.read_pairs(CL_INVALID_VALUE)?);
        ensure!(
            reimport_props.len() <= 1,
            CL_INVALID_VALUE,
            "reimport_props must be empty, but is {reimport_props:x?}"
        );
        sema_object.import_sync_file(fd)
    })
}
