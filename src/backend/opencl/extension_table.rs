//! The vendor's extension functions.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use parking_lot::ReentrantMutexGuard;

use super::dispatch_table::DispatchTable;
use crate::cl::*;

#[allow(non_camel_case_types)]
type clCreateBufferNV_t = Option<
    unsafe extern "C" fn(
        cl_context,
        cl_mem_flags,
        cl_bitfield,
        usize,
        *mut c_void,
        *mut cl_int,
    ) -> cl_mem,
>;

#[allow(non_camel_case_types)]
type clEnqueueReadGlobalVariableINTEL_t = Option<
    unsafe extern "C" fn(
        cl_command_queue,
        cl_program,
        *const c_char,
        cl_bool,
        usize,
        usize,
        *mut c_void,
        cl_uint,
        *const cl_event,
        *mut cl_event,
    ) -> cl_int,
>;
#[allow(non_camel_case_types)]
type clEnqueueWriteGlobalVariableINTEL_t = clEnqueueReadGlobalVariableINTEL_t;

macro_rules! define_extension_table {
    ($($name:ident)+) => { pastey::paste! {
        /// Usable with `call!` and `create!`, like a [`DispatchTable`].
        #[allow(non_snake_case)]
        pub struct ExtensionTable {
            table: &'static DispatchTable,
            $(pub $name: [<$name _t>],)+
        }

        impl ExtensionTable {
            pub fn load(table: &'static DispatchTable, find_function: impl Fn(&CStr) -> *mut c_void) -> Self {
                Self { table, $($name: {
                    let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                    let address = name.map_or(null_mut(), &find_function);
                    // SAFETY: the address is null, which is `None`, or the function of that name.
                    unsafe { std::mem::transmute::<*mut c_void, [<$name _t>]>(address) }
                },)+ }
            }
        }
    }};
}

define_extension_table! {
    clCreateSemaphoreWithPropertiesKHR clReleaseSemaphoreKHR clGetSemaphoreInfoKHR
    clGetSemaphoreHandleForTypeKHR clEnqueueSignalSemaphoresKHR clEnqueueWaitSemaphoresKHR
    clEnqueueAcquireExternalMemObjectsKHR clEnqueueReleaseExternalMemObjectsKHR clCreateBufferNV
    clHostMemAllocINTEL clDeviceMemAllocINTEL clSharedMemAllocINTEL clMemFreeINTEL
    clSetKernelArgMemPointerINTEL clEnqueueMemcpyINTEL clEnqueueMemFillINTEL clEnqueueMigrateMemINTEL
    clEnqueueReadGlobalVariableINTEL clEnqueueWriteGlobalVariableINTEL
}

impl ExtensionTable {
    pub fn lock_calls(&self) -> Option<ReentrantMutexGuard<'_, ()>> {
        self.table.lock_calls()
    }
}
