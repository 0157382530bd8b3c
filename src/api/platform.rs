//! Platforms, and the entry points through which a loader finds the driver.

use std::sync::{Arc, Once};

use super::dispatch;
use super::prelude::*;
use crate::settings;

/// Initializes the driver on the first call, and returns the platforms. An application reaches this
/// before it can obtain any handle.
pub fn initialize_platforms() -> &'static [Arc<Platform>] {
    static INIT: Once = Once::new();
    INIT.call_once(|| {
        settings::start_log();
        settings::settings().trace.as_deref().inspect(|path| crate::trace::start_tracing(path));
        dispatch::install_dispatch_table();
    });
    get_platforms()
}

/// A null `platform` selects the first platform.
pub fn get_platform_or_default(platform: Handle<'_, Platform>) -> Result<&'_ Platform> {
    let first_platform = initialize_platforms().first().map(|first_platform| &**first_platform);
    platform
        .get_optional()?
        .or(first_platform)
        .ok_or_else(|| error!(CL_INVALID_PLATFORM, "no vendor driver was found"))
}

/// Distinguishes a Clutch library from a vendor's during discovery.
#[unsafe(no_mangle)]
pub extern "C" fn clutch_driver_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetPlatformIDs(
    num_entries: cl_uint,
    platforms: *mut cl_platform_id,
    num_platforms: OutPointer<cl_uint>,
) -> cl_int {
    // SAFETY: `platforms` is null or writable for `num_entries` elements.
    let output = unsafe { OutArray::new(num_entries, platforms, num_platforms) };
    run_entry_point("clGetPlatformIDs", || {
        output.check_outputs()?;
        output.write_elements(
            initialize_platforms()
                .iter()
                .map(|platform| Address(platform.get_handle_address()).as_pointer()),
        );
        ensure!(
            !initialize_platforms().is_empty(),
            CL_PLATFORM_NOT_FOUND_KHR,
            "no vendor driver with a device was found"
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clIcdGetPlatformIDsKHR(
    num_entries: cl_uint,
    platforms: *mut cl_platform_id,
    num_platforms: OutPointer<cl_uint>,
) -> cl_int {
    if clutch_discovery::is_repeated_enumeration(!platforms.is_null()) {
        num_platforms.set(0);
        return CL_PLATFORM_NOT_FOUND_KHR;
    }
    // SAFETY: both functions have the same requirements on their arguments.
    unsafe { clGetPlatformIDs(num_entries, platforms, num_platforms) }
}

define_info_query!(clGetPlatformInfo(platform: Handle<Platform>, param_name: cl_platform_info) => get_platform_or_default(platform)?.get_info(param_name));

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetExtensionFunctionAddress(func_name: CStrPointer) -> *mut c_void {
    func_name.get_optional().map_or(std::ptr::null_mut(), |func_name| {
        dispatch::find_extension_function(func_name, |_| true)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetExtensionFunctionAddressForPlatform(
    platform: Handle<Platform>,
    func_name: CStrPointer,
) -> *mut c_void {
    run_pointer_entry_point("clGetExtensionFunctionAddressForPlatform", OutPointer::NULL, || {
        let platform = platform.get()?;
        Ok(dispatch::find_extension_function(func_name.get("func_name")?, |extension| {
            platform.supports_extension(extension)
        }))
    })
}

/// This call is only a hint. It is ignored because unloading would slow the next build.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clUnloadPlatformCompiler(platform: Handle<Platform>) -> cl_int {
    run_entry_point("clUnloadPlatformCompiler", || platform.get().map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clUnloadCompiler() -> cl_int {
    CL_SUCCESS
}
