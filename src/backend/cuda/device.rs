//! The CUDA context of one OpenCL context, and the ownership of CUDA's objects.

use std::ffi::{CString, c_int};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{CUcontext, CUctx_flags, CUdevice, CUuuid};
use parking_lot::Mutex;

use super::driver::{Driver, Status, get_driver, is_fatal};
use crate::backend::{ErrorListener, Hook};
use crate::cl::*;
use crate::command::Address;
use crate::error::{Error, Result};
use crate::process;

/// A handle of the driver API, which any thread may use.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Handle<T>(pub T);

// SAFETY: Clutch never dereferences a handle. The driver API is thread-safe except for graphs, which
// are used only through `&mut`.
unsafe impl<T: Copy> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Copy> Sync for Handle<T> {}

/// Runs its hooks when dropped.
#[derive(Default)]
pub struct ReleaseHooks(Mutex<Vec<Hook>>);

impl ReleaseHooks {
    pub fn add_hook(&self, hook: Hook) {
        self.0.lock().push(hook);
    }
}

impl Drop for ReleaseHooks {
    fn drop(&mut self) {
        self.0.get_mut().drain(..).for_each(|hook| hook());
    }
}

/// A context of Clutch's own, so that the application's primary context keeps its state.
pub struct DeviceContext {
    driver: &'static Driver,
    handle: Handle<CUcontext>,
    pub device: CUdevice,
    /// Ten times the major version plus the minor version.
    pub compute_capability: u32,
    pub max_resident_work_items: usize,
    /// Of a work-group, in bytes.
    pub max_local_memory_size: usize,
    pub max_copy_pitch: usize,
    /// The host may access managed memory while a kernel runs.
    pub has_concurrent_managed_access: bool,
    /// Changes when a graph may have become unusable.
    pub released_kernel_count: AtomicU64,
    has_reported_fault: AtomicBool,
    listener: Option<(ErrorListener, Address)>,
    pub release_hooks: ReleaseHooks,
}

pub fn find_device(driver: &Driver, uuid: [u8; 16]) -> Result<CUdevice> {
    // SAFETY: the pointers are to locals.
    unsafe {
        for ordinal in 0..cuda!(driver, cuDeviceGetCount() -> _)? {
            let device = cuda!(driver, cuDeviceGet(ordinal) -> _)?;
            let mut candidate = CUuuid { bytes: [0; 16] };
            cuda!(driver, cuDeviceGetUuid_v2(&mut candidate, device))?;
            if bytemuck::bytes_of(&candidate.bytes) == uuid {
                return Ok(device);
            }
        }
    }
    bail!(CL_DEVICE_NOT_AVAILABLE, "no CUDA device has UUID {:032x}", u128::from_be_bytes(uuid))
}

impl DeviceContext {
    pub fn new(uuid: [u8; 16], listener: Option<(ErrorListener, Address)>) -> Result<Arc<Self>> {
        let driver = get_driver()?;
        // SAFETY: the function has no preconditions.
        unsafe { cuda!(driver, cuInit(0)) }?;
        let device = find_device(driver, uuid)?;
        let get_attribute = |attribute| {
            // SAFETY: the pointer is to a local.
            unsafe { cuda!(driver, cuDeviceGetAttribute(attribute, device) -> _) }
                .map(|value: c_int| value as usize)
        };
        ensure!(
            get_attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)? != 0,
            CL_DEVICE_NOT_AVAILABLE,
            "CUDA device {device} has no unified addressing"
        );
        let major = get_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = get_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let max_resident_work_items = get_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            * get_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let max_local_memory_size = get_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        let max_copy_pitch = get_attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH)?;
        let has_concurrent_managed_access =
            get_attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0;
        // SAFETY: creation pushes the context on the thread's stack, so the pop restores the stack.
        let handle = unsafe {
            let flags = CUctx_flags::CU_CTX_SCHED_AUTO as u32;
            let handle = cuda!(driver, cuCtxCreate_v2(flags, device) -> _)?;
            (driver.cuCtxPopCurrent_v2)(&mut null_mut());
            Handle(handle)
        };
        Ok(Arc::new(Self {
            driver,
            handle,
            device,
            compute_capability: (major * 10 + minor) as u32,
            max_resident_work_items,
            max_local_memory_size,
            max_copy_pitch,
            has_concurrent_managed_access,
            released_kernel_count: AtomicU64::new(0),
            has_reported_fault: AtomicBool::new(false),
            listener,
            release_hooks: ReleaseHooks::default(),
        }))
    }

    /// Whether the device has programmatic dependent launch.
    pub fn supports_dependent_launch(&self) -> bool {
        self.compute_capability >= 90
    }

    /// Makes the context current on this thread until the result is dropped.
    pub fn make_current(self: &Arc<Self>) -> Result<CurrentContext<'_>> {
        // SAFETY: the context lives as long as `self`.
        unsafe { cuda!(self.driver, cuCtxPushCurrent_v2(self.handle.0)) }?;
        Ok(CurrentContext { context: self, _is_thread_bound: PhantomData })
    }

    #[cold]
    fn report_fault(&self, error: &Error) {
        if self.has_reported_fault.swap(true, Relaxed) {
            return;
        }
        let message = format!("a kernel faulted, and its context is unusable: {error}");
        log::error!("{message}");
        if let Some((listener, user_data)) = self.listener {
            let message = CString::new(message).unwrap_or_default();
            // SAFETY: the application gave this function and its data to `clCreateContext`.
            unsafe { listener(message.as_ptr(), null(), 0, user_data.as_pointer()) };
        }
    }
}

impl Drop for DeviceContext {
    fn drop(&mut self) {
        if !process::is_exiting() {
            // SAFETY: every object of the context holds a reference to `self`, so none is left.
            unsafe { (self.driver.cuCtxDestroy_v2)(self.handle.0) };
        }
    }
}

/// Proof that a context is current on this thread.
pub struct CurrentContext<'a> {
    pub context: &'a Arc<DeviceContext>,
    _is_thread_bound: PhantomData<*const ()>,
}

impl CurrentContext<'_> {
    pub fn functions(&self) -> &'static Driver {
        self.context.driver
    }

    pub fn check_status(&self, status: Status, function: &str) -> Result<()> {
        self.context.driver.check_status(status, function).inspect_err(|error| {
            if is_fatal(status) {
                self.context.report_fault(error);
            }
        })
    }

    /// Waits for every stream of the context.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call has no arguments.
        unsafe { cuda!(self, cuCtxSynchronize()) }
    }

    /// # Safety
    /// `destroy` must be the destructor of `handle`, and nothing else may call it.
    pub unsafe fn take_ownership<T: Copy>(
        &self,
        handle: T,
        destroy: unsafe extern "C" fn(T) -> Status,
    ) -> Owned<T> {
        Owned { handle: Handle(handle), destroy, context: self.context.clone() }
    }
}

impl Drop for CurrentContext<'_> {
    fn drop(&mut self) {
        // SAFETY: this pops what `make_current` pushed on the same thread.
        unsafe { (self.context.driver.cuCtxPopCurrent_v2)(&mut null_mut()) };
    }
}

/// An object of CUDA, which is destroyed when this is dropped.
pub struct Owned<T: Copy> {
    handle: Handle<T>,
    destroy: unsafe extern "C" fn(T) -> Status,
    pub context: Arc<DeviceContext>,
}

impl<T: Copy> Owned<T> {
    pub fn handle(&self) -> T {
        self.handle.0
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // During `exit`, the driver may have destroyed its own state.
        if !process::is_exiting()
            && let Ok(_current) = self.context.make_current()
        {
            // SAFETY: the contract of `take_ownership`. It fails only after a fault, and destroying
            // the context then frees the object.
            unsafe { (self.destroy)(self.handle.0) };
        }
    }
}

/// Calls a function whose first parameter receives a new object, and returns it as `Owned`.
macro_rules! create_owned {
    ($current:expr, $name:ident($($arg:expr),*) => $destroy:ident) => {
        cuda!($current, $name($($arg),*) -> _)
            .map(|handle| $current.take_ownership(handle, $current.functions().$destroy))
    };
}
