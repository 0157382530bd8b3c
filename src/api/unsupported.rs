//! Dispatch table entries for unsupported extensions: EGL image and Direct3D sharing, and
//! `cl_ext_device_fission`. The loader calls them regardless of the reported extensions.

use super::prelude::*;

fn fail_unsupported<T>() -> Result<T> {
    bail!(CL_INVALID_OPERATION, "this function belongs to an unsupported extension")
}

/// The stub for any function that returns an error code. It reads no argument.
pub extern "C" fn reject_call() -> cl_int {
    run_entry_point("unsupported extension function", fail_unsupported)
}

/// Defines stubs for functions that return a handle. The listed word-sized parameters precede
/// `errcode_ret`.
macro_rules! define_create_stubs {
    ($($name:ident($($parameter:ident)+))+) => {$(
        pub unsafe extern "C" fn $name($($parameter: usize,)+ errcode_ret: OutPointer<cl_int>) -> *mut c_void {
            run_pointer_entry_point("unsupported extension function", errcode_ret, fail_unsupported)
        }
    )+};
}

define_create_stubs! {
    reject_create_with_3_args(_arg0 _arg1 _arg2)
    reject_create_with_4_args(_arg0 _arg1 _arg2 _arg3)
    reject_create_with_5_args(_arg0 _arg1 _arg2 _arg3 _arg4)
}
