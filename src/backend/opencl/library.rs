//! Opens vendors' libraries directly: calling the loader during its initialization would deadlock.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::transmute;
use std::ptr::null_mut;

use clutch_discovery::{
    ListedLibrary, Loader, find_vendors, get_secure_variable, is_same_loaded_library,
};
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

use super::dispatch_table::{DispatchTable, RawHandle, check_error_code, require_function};
use super::platform::Platform;
use crate::backend;
use crate::cl::*;
use crate::error::Result;

type GetAddressFn = unsafe extern "C" fn(*const c_char) -> *const c_void;
type GetPlatformsFn = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
type GetPlatformAddressFn = unsafe extern "C" fn(cl_platform_id, *const c_char) -> *const c_void;

pub fn discover_platforms() -> Vec<Box<dyn backend::Platform>> {
    let loader = Loader::find_caller();
    let listed_libraries = loader.as_ref().map(Loader::list_libraries).unwrap_or_default();
    let mut platforms: Vec<Platform> = Vec::new();
    for name in find_vendors(&loader.unwrap_or_default()) {
        match open_library(&name, &listed_libraries) {
            Ok(library_platforms) => {
                for platform in library_platforms {
                    // Two names can resolve to the same library.
                    if platforms.iter().all(|existing| existing.handle != platform.handle) {
                        platforms.push(platform);
                    }
                }
            }
            Err(error) => log::info!("skipping {}: {}", name.display(), error.reason),
        }
    }
    // `clutch run` sets the variable, and cannot check the vendors of an unknown loader itself.
    if platforms.is_empty() && get_secure_variable("CLUTCH_VENDORS").is_some() {
        log::error!("found no OpenCL vendor; run `clutch doctor` for details");
    }
    platforms.into_iter().map(|platform| Box::new(platform) as _).collect()
}

fn open_library(name: &OsStr, listed_libraries: &[ListedLibrary]) -> Result<Vec<Platform>> {
    let convert_error = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        error!(CL_PLATFORM_NOT_FOUND_KHR, "{cause}")
    };
    // SAFETY: the user or the system registered this library as an OpenCL driver.
    let library =
        unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_LOCAL) }.map_err(convert_error)?;
    // Vendors start threads and register exit handlers, so no library is ever unloaded.
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: the symbol is only looked up.
    let is_clutch =
        unsafe { library.get::<*const c_void>(clutch_discovery::DRIVER_SYMBOL) }.is_ok();
    ensure!(!is_clutch, CL_PLATFORM_NOT_FOUND_KHR, "the library is a copy of Clutch");
    let listed = listed_libraries.iter().find(|listed| is_same_loaded_library(&listed.name, name));
    // After `clutch install --replace`, no device is listed twice, even if the vendor was
    // reinstalled.
    ensure!(
        !listed.is_some_and(|listed| listed.is_reinstalled),
        CL_PLATFORM_NOT_FOUND_KHR,
        "its installer registered it again; run `clutch install --replace`"
    );

    // SAFETY: cl_khr_icd specifies these signatures, and `handles` has `count` elements.
    let (handles, get_platform_address) = unsafe {
        let get_address = *library
            .get::<GetAddressFn>(c"clGetExtensionFunctionAddress")
            .map_err(convert_error)?;
        let get_platforms = get_address(c"clIcdGetPlatformIDsKHR".as_ptr());
        let get_platforms = transmute::<*const c_void, Option<GetPlatformsFn>>(get_platforms);
        let get_platforms = require_function(get_platforms, "clIcdGetPlatformIDsKHR")?;
        let mut count = 0;
        check_error_code(get_platforms(0, null_mut(), &mut count), "clIcdGetPlatformIDsKHR")?;
        let mut handles = vec![null_mut(); count as usize];
        check_error_code(
            get_platforms(count, handles.as_mut_ptr(), null_mut()),
            "clIcdGetPlatformIDsKHR",
        )?;
        let icd2_lookup = get_address(c"clIcdGetFunctionAddressForPlatformKHR".as_ptr());
        (handles, transmute::<*const c_void, Option<GetPlatformAddressFn>>(icd2_lookup))
    };
    let create_platform = |handle| {
        // SAFETY: the handle has just come from this library.
        let table = unsafe { load_table(handle, get_platform_address) }?;
        Ok(Platform::new(Box::leak(Box::new(table)), RawHandle(handle), listed.is_some()))
    };
    handles.into_iter().map(create_platform).collect()
}

/// # Safety
/// `platform` is a handle of the library that `icd2_lookup` came from.
unsafe fn load_table(
    platform: cl_platform_id,
    icd2_lookup: Option<GetPlatformAddressFn>,
) -> Result<DispatchTable> {
    // SAFETY: every handle of an ICD starts with a pointer to its dispatch table, which holds the
    // functions of the platform's version unless it starts with the ICD 2.0 tag.
    unsafe {
        let dispatch = *platform.cast::<*const *const c_void>();
        let icd2_lookup = icd2_lookup.filter(|_| (*dispatch).addr() == ICD2_TAG);
        let find_function = |name: &CStr, offset: usize| match icd2_lookup {
            Some(get_address) => get_address(platform, name.as_ptr()),
            None => *dispatch.byte_add(offset),
        };
        let base_table = DispatchTable::load(make_version(1, 0, 0), find_function);
        let version_text =
            query!(base_table, clGetPlatformInfo(platform, CL_PLATFORM_VERSION))?.to_text();
        match parse_version(&version_text).filter(|&parsed| parsed >= make_version(1, 2, 0)) {
            Some(platform_version) => {
                // Oclgrind corrupts its state when two threads call it concurrently.
                let name =
                    query!(base_table, clGetPlatformInfo(platform, CL_PLATFORM_NAME))?.to_text();
                Ok(DispatchTable {
                    call_lock: (name == "Oclgrind").then(Default::default),
                    ..DispatchTable::load(platform_version, find_function)
                })
            }
            None => {
                bail!(
                    CL_PLATFORM_NOT_FOUND_KHR,
                    "CL_PLATFORM_VERSION is {version_text:?}, and Clutch needs OpenCL 1.2"
                )
            }
        }
    }
}
