//! The raw entry points of `cl_khr_command_buffer` 1.0 and the extensions built on it.

use std::ffi::c_void;

use crate::sys::*;
use crate::{Platform, Result};

macro_rules! define_entry_points {
    ($($name:ident: $type:ty,)+) => {
        /// A platform's command-buffer functions; `None` where it has no such function.
        #[allow(non_snake_case)]
        #[derive(Clone, Copy, Debug)]
        pub struct CommandBufferApi {
            $(pub $name: $type,)+
        }

        impl CommandBufferApi {
            pub fn load(platform: Platform) -> Result<Self> {
                Ok(Self {$(
                    // SAFETY: the address is null, which is `None`, or that of the named function.
                    $name: unsafe {
                        let address = platform.get_extension_function(stringify!($name))?;
                        std::mem::transmute::<*mut c_void, $type>(address)
                    },
                )+})
            }
        }
    };
}

define_entry_points! {
    clCreateCommandBufferKHR: clCreateCommandBufferKHR_t,
    clFinalizeCommandBufferKHR: clFinalizeCommandBufferKHR_t,
    clRetainCommandBufferKHR: clRetainCommandBufferKHR_t,
    clReleaseCommandBufferKHR: clReleaseCommandBufferKHR_t,
    clEnqueueCommandBufferKHR: clEnqueueCommandBufferKHR_t,
    clGetCommandBufferInfoKHR: clGetCommandBufferInfoKHR_t,
    clCommandBarrierWithWaitListKHR: clCommandBarrierWithWaitListKHR_t,
    clCommandCopyBufferKHR: clCommandCopyBufferKHR_t,
    clCommandCopyBufferRectKHR: clCommandCopyBufferRectKHR_t,
    clCommandCopyBufferToImageKHR: clCommandCopyBufferToImageKHR_t,
    clCommandCopyImageKHR: clCommandCopyImageKHR_t,
    clCommandCopyImageToBufferKHR: clCommandCopyImageToBufferKHR_t,
    clCommandFillBufferKHR: clCommandFillBufferKHR_t,
    clCommandFillImageKHR: clCommandFillImageKHR_t,
    clCommandNDRangeKernelKHR: clCommandNDRangeKernelKHR_t,
    clCommandSVMMemcpyKHR: clCommandSVMMemcpyKHR_t,
    clCommandSVMMemFillKHR: clCommandSVMMemFillKHR_t,
    clRemapCommandBufferKHR: clRemapCommandBufferKHR_t,
    clUpdateMutableCommandsKHR: clUpdateMutableCommandsKHR_t,
    clGetMutableCommandInfoKHR: clGetMutableCommandInfoKHR_t,
}
