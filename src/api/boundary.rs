//! Wrappers for every entry point: they catch panics and log each error with its reason.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::pointers::{Handle, InfoWriter, OutPointer};
use crate::cl::*;
use crate::error::Result;
use crate::info::Info;
use crate::objects::{Object, ObjectType};
use crate::{process, trace};

fn run_guarded<T>(
    function_name: &'static str,
    body: impl FnOnce() -> Result<T>,
) -> Result<T, cl_int> {
    let is_forked = process::is_forked();
    // Static destructors also run in a forked child, where there is nothing to release.
    if is_forked && function_name.starts_with("clRelease") {
        return Err(CL_SUCCESS);
    }
    let traced_call = trace::is_enabled().then(|| trace::ApiCallSpan::begin(function_name));
    if process::is_paused() && !function_name.starts_with("clRelease") {
        process::resume_background_work();
    }
    let result = match is_forked {
        true => Err(error!(
            CL_OUT_OF_RESOURCES,
            "OpenCL is unavailable in a process that was forked after a context was created"
        )),
        false => catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
            Err(error!(CL_OUT_OF_RESOURCES, "internal error in Clutch; please report it"))
        }),
    };
    if let Some(call) = traced_call {
        call.end(result.as_ref().err());
    }
    result.map_err(|error| {
        log::warn!("{function_name}: {error}");
        error.code
    })
}

/// Runs an entry point that returns an error code.
pub fn run_entry_point(function_name: &'static str, body: impl FnOnce() -> Result<()>) -> cl_int {
    run_guarded(function_name, body).err().unwrap_or(CL_SUCCESS)
}

/// Runs an entry point that returns a pointer and reports errors through `errcode_ret`.
pub fn run_pointer_entry_point(
    function_name: &'static str,
    errcode_ret: OutPointer<cl_int>,
    body: impl FnOnce() -> Result<*mut c_void>,
) -> *mut c_void {
    let result = run_guarded(function_name, body);
    errcode_ret.set(result.err().unwrap_or(CL_SUCCESS));
    result.unwrap_or_default()
}

/// Runs an entry point that returns a new object.
pub fn run_create_entry_point<T: ObjectType>(
    function_name: &'static str,
    errcode_ret: OutPointer<cl_int>,
    body: impl FnOnce() -> Result<Arc<Object<T>>>,
) -> *mut c_void {
    run_pointer_entry_point(function_name, errcode_ret, || body().map(Handle::into_raw))
}

/// Runs a `clGet…Info` entry point.
pub fn run_info_query(
    function_name: &'static str,
    writer: InfoWriter,
    body: impl FnOnce() -> Result<Info>,
) -> cl_int {
    run_entry_point(function_name, || writer.write_info(&body()?))
}

/// Defines the retain and release entry points of an object type.
macro_rules! define_retain_release {
    ($object_type:ty, $retain:ident, $release:ident) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $retain(handle: Handle<$object_type>) -> cl_int {
            run_entry_point(stringify!($retain), || handle.retain())
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $release(handle: Handle<$object_type>) -> cl_int {
            // SAFETY: this function obtains no reference to the object.
            run_entry_point(stringify!($release), || unsafe { handle.release() })
        }
    };
}

/// Defines a `clGet…Info` entry point from its leading parameters. `body` returns the result.
macro_rules! define_info_query {
    ($name:ident($($parameter:ident: $type:ty),*) => $body:expr) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: $type,)* param_value_size: usize, param_value: *mut c_void, param_value_size_ret: OutPointer<usize>) -> cl_int {
            // SAFETY: `param_value` is null or writable for `param_value_size` bytes.
            run_info_query(stringify!($name), unsafe { InfoWriter::new(param_value_size, param_value, param_value_size_ret) }, || $body)
        }
    };
}
