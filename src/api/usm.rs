//! `cl_intel_unified_shared_memory`.

use super::copy::read_pattern;
use super::prelude::*;
use crate::backend::UsmKind;

pub unsafe extern "C" fn clHostMemAllocINTEL(
    context: Handle<Context>,
    properties: PropertiesPointer,
    size: usize,
    alignment: cl_uint,
    errcode_ret: OutPointer<cl_int>,
) -> *mut c_void {
    run_pointer_entry_point("clHostMemAllocINTEL", errcode_ret, || {
        let (context, properties) = (context.get()?, properties.read_pairs(CL_INVALID_PROPERTY)?);
        Ok(context.allocate_usm(UsmKind::Host, None, &properties, size, alignment)?.as_pointer())
    })
}

pub unsafe extern "C" fn clDeviceMemAllocINTEL(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: PropertiesPointer,
    size: usize,
    alignment: cl_uint,
    errcode_ret: OutPointer<cl_int>,
) -> *mut c_void {
    run_pointer_entry_point("clDeviceMemAllocINTEL", errcode_ret, || {
        let (context, device) = (context.get()?, Some(device.get()?));
        let properties = properties.read_pairs(CL_INVALID_PROPERTY)?;
        Ok(context
            .allocate_usm(UsmKind::Device, device, &properties, size, alignment)?
            .as_pointer())
    })
}

pub unsafe extern "C" fn clSharedMemAllocINTEL(
    context: Handle<Context>,
    device: Handle<Device>,
    properties: PropertiesPointer,
    size: usize,
    alignment: cl_uint,
    errcode_ret: OutPointer<cl_int>,
) -> *mut c_void {
    run_pointer_entry_point("clSharedMemAllocINTEL", errcode_ret, || {
        let (context, device) = (context.get()?, device.get_optional()?);
        let properties = properties.read_pairs(CL_INVALID_PROPERTY)?;
        Ok(context
            .allocate_usm(UsmKind::Shared, device, &properties, size, alignment)?
            .as_pointer())
    })
}

pub unsafe extern "C" fn clMemFreeINTEL(context: Handle<Context>, ptr: Address) -> cl_int {
    run_entry_point("clMemFreeINTEL", || context.get()?.free_usm(ptr, false))
}

pub unsafe extern "C" fn clMemBlockingFreeINTEL(context: Handle<Context>, ptr: Address) -> cl_int {
    run_entry_point("clMemBlockingFreeINTEL", || context.get()?.free_usm(ptr, true))
}

pub unsafe extern "C" fn clGetMemAllocInfoINTEL(
    context: Handle<Context>,
    ptr: Address,
    param_name: cl_mem_info_intel,
    param_value_size: usize,
    param_value: *mut c_void,
    param_value_size_ret: OutPointer<usize>,
) -> cl_int {
    // SAFETY: `param_value` is null or writable for `param_value_size` bytes.
    let writer = unsafe { InfoWriter::new(param_value_size, param_value, param_value_size_ret) };
    run_info_query("clGetMemAllocInfoINTEL", writer, || {
        context.get()?.get_usm_info(ptr, param_name)
    })
}

pub unsafe extern "C" fn clSetKernelArgMemPointerINTEL(
    kernel: Handle<Kernel>,
    arg_index: cl_uint,
    arg_value: Address,
) -> cl_int {
    run_entry_point("clSetKernelArgMemPointerINTEL", || {
        kernel.get()?.set_arg(arg_index, ArgValue::Svm(arg_value))
    })
}

pub unsafe extern "C" fn clEnqueueMemcpyINTEL(
    command_queue: Handle<Queue>,
    blocking: cl_bool,
    dst_ptr: HostPointer,
    src_ptr: HostPointer,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: only `size` bytes are accessed, which the application keeps valid for the command.
    let (dst_data, src_data) = unsafe { (dst_ptr.to_host_data(), src_ptr.to_host_data()) };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueMemcpyINTEL",
        command_queue,
        event_args,
        CL_COMMAND_MEMCPY_INTEL,
        blocking,
        |builder| builder.copy_usm(dst_data, src_data, size),
    )
}

pub unsafe extern "C" fn clEnqueueMemFillINTEL(
    command_queue: Handle<Queue>,
    dst_ptr: Address,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `pattern` is null or has `pattern_size` bytes.
    let pattern = unsafe { read_pattern(pattern, pattern_size) };
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueMemFillINTEL",
        command_queue,
        event_args,
        CL_COMMAND_MEMFILL_INTEL,
        CL_FALSE,
        |builder| builder.fill_usm(dst_ptr, pattern, size),
    )
}

pub unsafe extern "C" fn clEnqueueMemsetINTEL(
    command_queue: Handle<Queue>,
    dst_ptr: Address,
    value: cl_int,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueMemsetINTEL",
        command_queue,
        event_args,
        CL_COMMAND_MEMFILL_INTEL,
        CL_FALSE,
        |builder| builder.fill_usm(dst_ptr, &[value as u8], size),
    )
}

pub unsafe extern "C" fn clEnqueueMigrateMemINTEL(
    command_queue: Handle<Queue>,
    ptr: Address,
    size: usize,
    flags: cl_mem_migration_flags,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueMigrateMemINTEL",
        command_queue,
        event_args,
        CL_COMMAND_MIGRATEMEM_INTEL,
        CL_FALSE,
        |builder| builder.migrate_usm(ptr, size, flags),
    )
}

pub unsafe extern "C" fn clEnqueueMemAdviseINTEL(
    command_queue: Handle<Queue>,
    ptr: Address,
    size: usize,
    advice: cl_mem_advice_intel,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueMemAdviseINTEL",
        command_queue,
        event_args,
        CL_COMMAND_MEMADVISE_INTEL,
        CL_FALSE,
        |builder| builder.advise_usm(ptr, size, advice),
    )
}
