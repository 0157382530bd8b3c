//! A loader layer (`cl_loader_layers`) that records whether a program uses OpenCL. `clutch compare`
//! names this library in `OPENCL_LAYERS`, also over the bare vendor, so nothing here starts the
//! driver.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::{mem, ptr};

use clutch_discovery::{
    USAGE_DIRECTORY_VARIABLE, UsageMarker, get_secure_variable, pin_calling_module,
};
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100};

use crate::cl::*;

const ENTRY_COUNT: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

struct DispatchTable(cl_icd_dispatch);

// SAFETY: the table holds only addresses of functions, and is never modified.
unsafe impl Send for DispatchTable {}
// SAFETY: as above.
unsafe impl Sync for DispatchTable {}

/// The next table in the chain of the first loader that initialized the layer.
static TARGET_TABLE: OnceLock<DispatchTable> = OnceLock::new();

type ContextCallback =
    Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

fn create_marker(marker: UsageMarker) {
    static CREATED_MASK: AtomicU8 = AtomicU8::new(0);
    let bit = 1 << marker as u8;
    if CREATED_MASK.fetch_or(bit, Relaxed) & bit == 0
        && let Some(directory) = get_secure_variable(USAGE_DIRECTORY_VARIABLE)
    {
        // The directory is gone if this process has outlived `clutch compare`.
        let _ = File::create(marker.get_path(directory.as_ref()));
    }
}

/// Defines `LAYER_TABLE`. Each entry calls the target's, and creates `marker` if `condition` holds.
macro_rules! define_layer_table {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ident: $output:ty,
        $marker:ident if $condition:expr;)+) => {
        static LAYER_TABLE: LazyLock<DispatchTable> = LazyLock::new(|| {
            // SAFETY: every entry may be null, which makes the loader use the target's.
            let mut table: cl_icd_dispatch = unsafe { mem::zeroed() };
            $(
                unsafe extern "C" fn $name($($parameter: $type),*) -> $output {
                    // SAFETY: `clInitLayer` has stored the target before it returned this table.
                    // A loader's table has every OpenCL 1.2 entry, and the arguments are the
                    // application's.
                    let $result = unsafe {
                        TARGET_TABLE.get().unwrap_unchecked().0.$name.unwrap_unchecked()($($parameter),*)
                    };
                    if $condition {
                        create_marker(UsageMarker::$marker);
                    }
                    $result
                }
                table.$name = Some($name);
            )+
            DispatchTable(table)
        });
    };
}

define_layer_table! {
    clCreateContext(
        properties: *const cl_context_properties, device_count: cl_uint,
        devices: *const cl_device_id, callback: ContextCallback, user_data: *mut c_void,
        errcode_ret: *mut cl_int
    ) -> context: cl_context, CreatedContext if !context.is_null();
    clCreateContextFromType(
        properties: *const cl_context_properties, device_type: cl_device_type,
        callback: ContextCallback, user_data: *mut c_void, errcode_ret: *mut cl_int
    ) -> context: cl_context, CreatedContext if !context.is_null();
    clEnqueueNDRangeKernel(
        queue: cl_command_queue, kernel: cl_kernel, dimension_count: cl_uint, offset: *const usize,
        global_size: *const usize, local_size: *const usize, wait_count: cl_uint,
        wait_list: *const cl_event, event: *mut cl_event
    ) -> status: cl_int, LaunchedKernel if status == CL_SUCCESS;
    clEnqueueTask(
        queue: cl_command_queue, kernel: cl_kernel, wait_count: cl_uint,
        wait_list: *const cl_event, event: *mut cl_event
    ) -> status: cl_int, LaunchedKernel if status == CL_SUCCESS;
    clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char)
        -> function: *mut c_void,
        // SAFETY: the name of a function that was found is a C string.
        QueriedCommandBufferFunction if !function.is_null() && unsafe { is_replay_function(name) };
    clGetExtensionFunctionAddress(name: *const c_char) -> function: *mut c_void,
        // SAFETY: as above.
        QueriedCommandBufferFunction if !function.is_null() && unsafe { is_replay_function(name) };
}

/// # Safety
/// `name` must be a C string.
unsafe fn is_replay_function(name: *const c_char) -> bool {
    // SAFETY: this function's contract.
    c"clEnqueueCommandBufferKHR" == unsafe { CStr::from_ptr(name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    param_name: cl_uint,
    param_value_size: usize,
    param_value: *mut c_void,
    param_value_size_ret: Option<&mut usize>,
) -> cl_int {
    let size = size_of_val(&CL_LAYER_API_VERSION_100);
    if param_name != CL_LAYER_API_VERSION || (!param_value.is_null() && param_value_size < size) {
        return CL_INVALID_VALUE;
    }
    if !param_value.is_null() {
        // SAFETY: `param_value` is writable for `param_value_size` bytes.
        unsafe { param_value.cast::<cl_uint>().write_unaligned(CL_LAYER_API_VERSION_100) };
    }
    if let Some(size_ret) = param_value_size_ret {
        *size_ret = size;
    }
    CL_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    num_entries: cl_uint,
    target_dispatch: *const cl_icd_dispatch,
    num_entries_ret: Option<&mut cl_uint>,
    layer_dispatch_ret: Option<&mut *const cl_icd_dispatch>,
) -> cl_int {
    let entry_count = ENTRY_COUNT.min(num_entries as usize);
    let last_offset = mem::offset_of!(cl_icd_dispatch, clGetExtensionFunctionAddressForPlatform);
    let Some((num_entries_ret, layer_dispatch_ret)) = num_entries_ret.zip(layer_dispatch_ret)
    else {
        return CL_INVALID_VALUE;
    };
    if target_dispatch.is_null() || entry_count * size_of::<usize>() <= last_offset {
        return CL_INVALID_VALUE;
    }
    TARGET_TABLE.get_or_init(|| {
        // A second loader in the process also calls the first one's functions.
        pin_calling_module();
        // SAFETY: every entry may be null, and both tables have `entry_count` entries.
        unsafe {
            let mut table: cl_icd_dispatch = mem::zeroed();
            let destination = (&raw mut table).cast::<usize>();
            ptr::copy_nonoverlapping(target_dispatch.cast(), destination, entry_count);
            DispatchTable(table)
        }
    });
    create_marker(UsageMarker::InitializedLoader);
    *num_entries_ret = entry_count as cl_uint;
    *layer_dispatch_ret = &raw const LAYER_TABLE.0;
    CL_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    num_entries: cl_uint,
    target_dispatch: *const cl_icd_dispatch,
    num_entries_ret: Option<&mut cl_uint>,
    layer_dispatch_ret: Option<&mut *const cl_icd_dispatch>,
    _properties: *const cl_properties,
) -> cl_int {
    // SAFETY: the two functions have the same requirements.
    unsafe { clInitLayer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret) }
}
