//! Kernel launches.

use super::prelude::*;
use crate::command::NativeKernelCommand;

/// # Safety
/// Each pointer is null or has `work_dim` elements.
pub unsafe fn read_work_sizes(
    work_dim: cl_uint,
    global_work_offset: *const usize,
    global_work_size: *const usize,
    local_work_size: *const usize,
) -> Result<WorkSizes> {
    ensure!(
        (1..=3).contains(&work_dim),
        CL_INVALID_WORK_DIMENSION,
        "work_dim {work_dim} is not 1, 2 or 3"
    );
    let read_vector = |sizes: *const usize, default_value: usize| {
        // SAFETY: guaranteed by the caller.
        let sizes = unsafe { to_slice(sizes, work_dim as usize) };
        (!sizes.is_empty())
            .then(|| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(default_value)))
    };
    Ok(WorkSizes {
        dimensions: work_dim,
        offset: read_vector(global_work_offset, 0),
        global: read_vector(global_work_size, 1),
        local: read_vector(local_work_size, 1),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueNDRangeKernel(
    command_queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    work_dim: cl_uint,
    global_work_offset: *const usize,
    global_work_size: *const usize,
    local_work_size: *const usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: each array is null or has as many elements as its count parameter specifies.
    let (event_args, sizes) = unsafe {
        (
            EventArgs::new(num_events_in_wait_list, event_wait_list, event),
            read_work_sizes(work_dim, global_work_offset, global_work_size, local_work_size),
        )
    };
    run_enqueue_entry_point(
        "clEnqueueNDRangeKernel",
        command_queue,
        event_args,
        CL_COMMAND_NDRANGE_KERNEL,
        |builder| builder.launch_kernel(kernel.get()?, &sizes?),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueTask(
    command_queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    run_enqueue_entry_point(
        "clEnqueueTask",
        command_queue,
        event_args,
        CL_COMMAND_TASK,
        |builder| builder.launch_kernel(kernel.get()?, &WorkSizes::TASK),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueNativeKernel(
    command_queue: Handle<Queue>,
    user_func: Option<unsafe extern "C" fn(*mut c_void)>,
    args: *const u8,
    cb_args: usize,
    num_mem_objects: cl_uint,
    mem_list: *const Handle<Memory>,
    args_mem_loc: *const Address,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueNativeKernel",
        command_queue,
        event_args,
        CL_COMMAND_NATIVE_KERNEL,
        CL_FALSE,
        |builder| {
            let user_func =
                user_func.ok_or_else(|| error!(CL_INVALID_VALUE, "user_func is NULL"))?;
            ensure!(
                args.is_null() == (cb_args == 0),
                CL_INVALID_VALUE,
                "args {args:p} must be NULL if and only if cb_args {cb_args} is 0"
            );
            // SAFETY: `args` is null or has `cb_args` bytes. `args_mem_loc` and `mem_list` are null
            // or have `num_mem_objects` elements.
            let (bytes, args_mem_loc, mem_list) = unsafe {
                (
                    to_slice(args, cb_args),
                    to_checked_slice(
                        "args_mem_loc",
                        args_mem_loc,
                        num_mem_objects,
                        CL_INVALID_VALUE,
                    )?,
                    resolve_handles("mem_list", mem_list, num_mem_objects)?,
                )
            };
            let offsets = args_mem_loc.iter().map(|location| location.0.wrapping_sub(args.addr()));
            builder.build_native_kernel(
                NativeKernelCommand {
                    function: user_func,
                    argument_block: bytes.to_vec(),
                    buffers: Vec::new(),
                },
                &offsets.zip(mem_list).collect::<Vec<_>>(),
            )
        },
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetKernelSuggestedLocalWorkSize(
    command_queue: Handle<Queue>,
    kernel: Handle<Kernel>,
    work_dim: cl_uint,
    global_work_offset: *const usize,
    global_work_size: *const usize,
    suggested_local_work_size: *mut usize,
) -> cl_int {
    // SAFETY: each array is null or has `work_dim` elements.
    let (sizes, output) = unsafe {
        (
            read_work_sizes(work_dim, global_work_offset, global_work_size, std::ptr::null()),
            OutArray::new(work_dim, suggested_local_work_size, OutPointer::NULL),
        )
    };
    run_entry_point("clGetKernelSuggestedLocalWorkSize", || {
        let suggested_size = CommandBuilder::new(command_queue.get()?, false)?
            .suggest_local_size(kernel.get()?, &sizes?)?;
        output.check_outputs().map(|()| output.write_elements(suggested_size.into_iter()))
    })
}
