//! Shared virtual memory.

use super::copy::read_pattern;
use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSVMAlloc(
    context: Handle<Context>,
    flags: cl_svm_mem_flags,
    size: usize,
    alignment: cl_uint,
) -> *mut c_void {
    run_pointer_entry_point("clSVMAlloc", OutPointer::NULL, || {
        context.get()?.allocate_svm(flags, size, alignment).map(Address::as_pointer)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSVMFree(context: Handle<Context>, svm_pointer: Address) {
    run_entry_point("clSVMFree", || context.get()?.free_svm(svm_pointer));
}

type SvmFreeCallback =
    Option<unsafe extern "C" fn(cl_command_queue, cl_uint, *mut Address, *mut c_void)>;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMFree(
    command_queue: Handle<Queue>,
    num_svm_pointers: cl_uint,
    svm_pointers: *const Address,
    pfn_free_func: SvmFreeCallback,
    user_data: Address,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: each array is null or has as many elements as its count parameter specifies.
    let (event_args, svm_pointers) = unsafe {
        (
            EventArgs::new(num_events_in_wait_list, event_wait_list, event),
            to_checked_slice("svm_pointers", svm_pointers, num_svm_pointers, CL_INVALID_VALUE),
        )
    };
    let pfn_free_func = pfn_free_func.map(|pfn_free_func| {
        // SAFETY: the application registered the callback for these arguments, on any thread.
        move |command_queue, svm_pointers: &[Address]| unsafe {
            pfn_free_func(
                Address(command_queue).as_pointer(),
                num_svm_pointers,
                svm_pointers.to_vec().as_mut_ptr(),
                user_data.as_pointer(),
            )
        }
    });
    build_and_enqueue_command(
        "clEnqueueSVMFree",
        command_queue,
        event_args,
        CL_COMMAND_SVM_FREE,
        CL_FALSE,
        |builder| builder.free_svm(svm_pointers.map(<[_]>::to_vec), pfn_free_func),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMemcpy(
    command_queue: Handle<Queue>,
    blocking_copy: cl_bool,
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
        "clEnqueueSVMMemcpy",
        command_queue,
        event_args,
        CL_COMMAND_SVM_MEMCPY,
        blocking_copy,
        |builder| builder.copy_svm(dst_data, src_data, size),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMemFill(
    command_queue: Handle<Queue>,
    svm_ptr: Address,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements, and `pattern` is
    // null or has `pattern_size` bytes.
    let (event_args, pattern) = unsafe {
        (
            EventArgs::new(num_events_in_wait_list, event_wait_list, event),
            read_pattern(pattern, pattern_size),
        )
    };
    build_and_enqueue_command(
        "clEnqueueSVMMemFill",
        command_queue,
        event_args,
        CL_COMMAND_SVM_MEMFILL,
        CL_FALSE,
        |builder| builder.fill_svm(svm_ptr, pattern, size),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMap(
    command_queue: Handle<Queue>,
    blocking_map: cl_bool,
    flags: cl_map_flags,
    svm_ptr: Address,
    size: usize,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueSVMMap",
        command_queue,
        event_args,
        CL_COMMAND_SVM_MAP,
        blocking_map,
        |builder| builder.map_svm(svm_ptr, flags, size),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMUnmap(
    command_queue: Handle<Queue>,
    svm_ptr: Address,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: `event_wait_list` is null or has `num_events_in_wait_list` elements.
    let event_args = unsafe { EventArgs::new(num_events_in_wait_list, event_wait_list, event) };
    build_and_enqueue_command(
        "clEnqueueSVMUnmap",
        command_queue,
        event_args,
        CL_COMMAND_SVM_UNMAP,
        CL_FALSE,
        |builder| builder.unmap_svm(svm_ptr),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clEnqueueSVMMigrateMem(
    command_queue: Handle<Queue>,
    num_svm_pointers: cl_uint,
    svm_pointers: *const Address,
    sizes: *const usize,
    flags: cl_mem_migration_flags,
    num_events_in_wait_list: cl_uint,
    event_wait_list: *const Handle<Event>,
    event: OutPointer<cl_event>,
) -> cl_int {
    // SAFETY: each array is null or has as many elements as its count parameter specifies.
    let (event_args, svm_pointers, sizes) = unsafe {
        (
            EventArgs::new(num_events_in_wait_list, event_wait_list, event),
            to_slice(svm_pointers, num_svm_pointers as usize),
            to_slice(sizes, num_svm_pointers as usize),
        )
    };
    build_and_enqueue_command(
        "clEnqueueSVMMigrateMem",
        command_queue,
        event_args,
        CL_COMMAND_SVM_MIGRATE_MEM,
        CL_FALSE,
        |builder| {
            builder.migrate_svm(svm_pointers, Some(sizes).filter(|sizes| !sizes.is_empty()), flags)
        },
    )
}
