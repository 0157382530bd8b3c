//! The vendor's dispatch table, and macros for its calling conventions.

use std::ffi::{CStr, c_void};
use std::mem::offset_of;
use std::ptr::null_mut;

use opencl_sys::cl_icd::*;
use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::cl::*;
use crate::error::Result;
use crate::info::Info;
use crate::process;

/// One of the vendor's handles.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct RawHandle(pub *mut c_void);

// SAFETY: OpenCL's objects may be used from any thread. The exception, a kernel's arguments, is
// behind a lock.
unsafe impl Send for RawHandle {}
// SAFETY: as above.
unsafe impl Sync for RawHandle {}

type ReleaseFn = Option<unsafe extern "C" fn(*mut c_void) -> cl_int>;

/// One reference to a vendor's object.
pub struct OwnedHandle {
    handle: RawHandle,
    release: ReleaseFn,
    table: &'static DispatchTable,
}

impl OwnedHandle {
    /// # Safety
    /// The caller transfers one reference to `handle`, which `release` releases.
    pub unsafe fn new(
        table: &'static DispatchTable,
        handle: *mut c_void,
        release: ReleaseFn,
    ) -> Self {
        Self { handle: RawHandle(handle), release, table }
    }

    pub fn raw(&self) -> *mut c_void {
        self.handle.0
    }
}

impl Drop for OwnedHandle {
    fn drop(&mut self) {
        // During exit, the vendor may have destroyed its own state already.
        if let Some(release) = self.release.filter(|_| !process::is_exiting()) {
            let _call_guard = self.table.lock_calls();
            // SAFETY: this is the reference that `new` was given.
            unsafe { release(self.raw()) };
        }
    }
}

macro_rules! define_dispatch_table {
    ($($major:literal $minor:literal { $($name:ident)+ })+) => { pastey::paste! {
        #[allow(non_snake_case)]
        pub struct DispatchTable {
            /// Held during every call, if the vendor is not thread-safe.
            pub call_lock: Option<ReentrantMutex<()>>,
            $($(pub $name: [<$name _t>],)+)+
        }

        impl DispatchTable {
            /// Fills the table by calling `find_function` with each name and its offset in the ICD
            /// dispatch table. That table has no length, so nothing newer than `max_version` is
            /// looked up.
            ///
            /// # Safety
            /// `find_function` returns null or the function of that name.
            pub unsafe fn load(max_version: cl_version, find_function: impl Fn(&CStr, usize) -> *const c_void) -> Self {
                Self { call_lock: None, $($($name: {
                    let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                    let name = name.ok().filter(|_| max_version >= make_version($major, $minor, 0));
                    let offset = offset_of!(cl_icd_dispatch, $name);
                    let address = name.map_or(std::ptr::null(), |name| find_function(name, offset));
                    // SAFETY: an optional function pointer has the layout of a nullable pointer.
                    unsafe { std::mem::transmute::<*const c_void, [<$name _t>]>(address) }
                },)+)+ }
            }
        }
    }};
}

define_dispatch_table! {
    1 0 {
        clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateContext clReleaseContext
        clCreateCommandQueue clReleaseCommandQueue clCreateBuffer clReleaseMemObject
        clGetSupportedImageFormats clCreateSampler clReleaseSampler
        clCreateProgramWithSource clCreateProgramWithBinary clReleaseProgram clBuildProgram
        clGetProgramInfo clGetProgramBuildInfo clCreateKernel clReleaseKernel clSetKernelArg
        clGetKernelInfo clGetKernelWorkGroupInfo clWaitForEvents clGetEventInfo clReleaseEvent
        clGetEventProfilingInfo clFlush clFinish clEnqueueReadBuffer clEnqueueWriteBuffer
        clEnqueueCopyBuffer clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage
        clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage clEnqueueMapBuffer clEnqueueMapImage
        clEnqueueUnmapMemObject clEnqueueNDRangeKernel clEnqueueNativeKernel
        clRetainCommandQueue clRetainEvent clGetImageInfo clCreateFromGLBuffer
        clCreateFromGLRenderbuffer clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects
    }
    1 2 {
        clCreateSubBuffer clSetMemObjectDestructorCallback clEnqueueReadBufferRect
        clEnqueueWriteBufferRect clEnqueueCopyBufferRect clCreateSubDevices clReleaseDevice
        clCreateImage clCreateProgramWithBuiltInKernels clCompileProgram clLinkProgram
        clGetKernelArgInfo clEnqueueFillBuffer clEnqueueFillImage clEnqueueMigrateMemObjects
        clEnqueueMarkerWithWaitList clGetExtensionFunctionAddressForPlatform clCreateFromGLTexture
    }
    2 0 {
        clCreateCommandQueueWithProperties clCreatePipe clSVMAlloc clSVMFree clEnqueueSVMMemcpy
        clEnqueueSVMMemFill clEnqueueSVMMap clEnqueueSVMUnmap clSetKernelArgSVMPointer
        clSetKernelExecInfo clCreateSamplerWithProperties
    }
    2 1 {
        clCreateProgramWithIL clEnqueueSVMMigrateMem clGetDeviceAndHostTimer clGetHostTimer
        clGetKernelSubGroupInfo clSetDefaultDeviceCommandQueue
    }
    2 2 { clSetProgramSpecializationConstant }
    3 0 { clCreateBufferWithProperties clCreateImageWithProperties }
}

impl DispatchTable {
    pub fn lock_calls(&self) -> Option<ReentrantMutexGuard<'_, ()>> {
        self.call_lock.as_ref().map(ReentrantMutex::lock)
    }
}

pub fn require_function<F>(function: Option<F>, name: &str) -> Result<F> {
    function.ok_or_else(|| error!(CL_INVALID_OPERATION, "the vendor does not implement {name}"))
}

pub fn check_error_code(code: cl_int, name: &str) -> Result<()> {
    ensure!(code == CL_SUCCESS, code, "the vendor's {name} failed");
    Ok(())
}

/// Calls an entry point that returns an error code.
macro_rules! call {
    ($table:expr, $name:ident($($arg:expr),*)) => {
        match $crate::backend::opencl::dispatch_table::require_function($table.$name, stringify!($name)) {
            Ok(function) => {
                let _call_guard = $table.lock_calls();
                $crate::backend::opencl::dispatch_table::check_error_code(function($($arg),*), stringify!($name))
            }
            Err(error) => Err(error),
        }
    };
}

/// Calls an entry point whose last parameter receives the error code. With `=> release`, the
/// result is an [`OwnedHandle`].
macro_rules! create {
    ($table:expr, $name:ident($($arg:expr),*)) => {
        match $crate::backend::opencl::dispatch_table::require_function($table.$name, stringify!($name)) {
            Ok(function) => {
                let (mut code, _call_guard) = ($crate::cl::CL_SUCCESS, $table.lock_calls());
                let handle = function($($arg,)* &mut code);
                $crate::backend::opencl::dispatch_table::check_error_code(code, stringify!($name)).map(|()| handle)
            }
            Err(error) => Err(error),
        }
    };
    ($table:expr, $name:ident($($arg:expr),*) => $release:ident) => {
        create!($table, $name($($arg),*))
            .map(|handle| $crate::backend::opencl::dispatch_table::OwnedHandle::new($table, handle, $table.$release))
    };
}

/// Calls a `clGet…Info` entry point twice: for the result's size, then for the result.
macro_rules! query {
    ($table:expr, $name:ident($($arg:expr),*)) => {
        $crate::backend::opencl::dispatch_table::query_info(|size, value, size_ret| {
            call!($table, $name($($arg,)* size, value, size_ret))
        })
    };
}

pub fn query_info(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Info> {
    let mut size = 0;
    query(0, null_mut(), &mut size)?;
    // Allocated as `u64`, because vendors assume that the pointer is aligned.
    let mut words = vec![0u64; size.div_ceil(8)];
    if size > 0 {
        query(size, words.as_mut_ptr().cast(), null_mut())?;
    }
    Ok(Info::from_slice(&bytemuck::cast_slice::<_, u8>(&words)[..size]))
}

/// OpenCL requires a null pointer for an empty list.
pub fn as_list_pointer<T>(items: &[T]) -> *const T {
    if items.is_empty() { std::ptr::null() } else { items.as_ptr() }
}
