//! The CUDA side of a GPU: its context, and the code and memory that it shares with OpenCL.

use std::ffi::{CString, c_int};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use super::driver::{self, AllocationProperties, DevicePointer, Driver, Handle};
use crate::backend::opencl::vendor_context::VendorContext;
use crate::backend::opencl::{kernel, relocation};
use crate::cl::*;
use crate::command::{BackendKernel, Mem, NativeHandle, Registry, Resource};
use crate::error::Result;

pub struct Device {
    pub driver: &'static Driver,
    ordinal: c_int,
    pub context: Handle,
    /// The allocation granularity of exportable memory.
    pub granularity: usize,
}

type ReleaseFn = dyn Fn(&Driver, Handle) -> c_int + Send + Sync;

/// Releases a CUDA object when dropped.
pub struct OwnedHandle {
    pub handle: Handle,
    release: Box<ReleaseFn>,
    pub device: Arc<Device>,
}

impl Drop for OwnedHandle {
    fn drop(&mut self) {
        let _ = self.device.with_context(|driver| {
            driver::check_result((self.release)(driver, self.handle), "releasing an object")
        });
    }
}

pub struct Function {
    pub handle: Handle,
    pub uses_work_group: bool,
    _module: OwnedHandle,
}

/// The CUDA mapping of a relocated buffer.
struct Mapping {
    // Declared in release order.
    _mapped: OwnedHandle,
    address_range: OwnedHandle,
    _allocation: OwnedHandle,
}

impl Device {
    pub fn open(vendor_context: &VendorContext) -> Result<Self> {
        let (driver, uuid) = (
            driver::get_driver()?,
            vendor_context.devices[0].get_info(CL_DEVICE_UUID_KHR)?.to_value::<[u8; 16]>()?,
        );
        // SAFETY: only values and result pointers are passed.
        unsafe {
            cuda!(driver, cuInit(0))?;
            let mut ordinals = (0..cuda!(driver, cuDeviceGetCount() -> _)?)
                .filter_map(|index| cuda!(driver, cuDeviceGet(index) -> _).ok());
            let ordinal = ordinals.find(|&ordinal| {
                cuda!(driver, cuDeviceGetUuid_v2(ordinal) -> _)
                    .is_ok_and(|candidate| candidate == uuid)
            });
            let ordinal = ordinal.ok_or_else(|| {
                error!(CL_INVALID_OPERATION, "no CUDA device has the UUID {uuid:02x?}")
            })?;
            let properties = AllocationProperties::new_exportable(ordinal);
            let granularity = cuda!(driver, cuMemGetAllocationGranularity(&properties, 0) -> _)?;
            Ok(Self {
                driver,
                ordinal,
                context: cuda!(driver, cuDevicePrimaryCtxRetain(ordinal) -> _)?,
                granularity,
            })
        }
    }

    /// Runs `operation` with the context current, then restores the thread's previous context.
    pub fn with_context<T>(&self, operation: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { cuda!(self.driver, cuCtxPushCurrent_v2(self.context)) }?;
        // SAFETY: this pops what was just pushed.
        scopeguard::defer!(unsafe { (self.driver.cuCtxPopCurrent_v2)(&mut Handle::default()) };);
        operation(self.driver)
    }

    pub fn create_owned(
        self: &Arc<Self>,
        handle: Handle,
        release: impl Fn(&Driver, Handle) -> c_int + Send + Sync + 'static,
    ) -> OwnedHandle {
        OwnedHandle { handle, release: Box::new(release), device: self.clone() }
    }

    /// Returns the kernel as a CUDA function, compiling it on first use.
    pub fn get_function(self: &Arc<Self>, kernel: &BackendKernel) -> Result<Arc<Function>> {
        static FUNCTIONS: Registry<Function> = Registry::new();
        let vendor_kernel = kernel::get_kernel(kernel)?;
        let ptx = vendor_kernel.ptx.as_ref();
        let ptx =
            ptx.ok_or_else(|| error!(CL_INVALID_OPERATION, "kernel {} has no PTX", kernel.name))?;
        let compile_function = || {
            let create_error =
                |reason| error!(CL_INVALID_OPERATION, "kernel {} {reason}", kernel.name);
            let converted = ptx.convert_to_cuda(&kernel.name).map_err(create_error)?;
            let (source, name) = (
                CString::new(converted.text).unwrap_or_default(),
                CString::new(&*kernel.name).unwrap_or_default(),
            );
            // SAFETY: both strings are NUL-terminated, and the module is unloaded once.
            self.with_context(|driver| unsafe {
                let module = self.create_owned(
                    cuda!(driver, cuModuleLoadData(source.as_ptr()) -> _)?,
                    |driver, module| (driver.cuModuleUnload)(module),
                );
                let handle = cuda!(driver, cuModuleGetFunction(module.handle, name.as_ptr()) -> _)?;
                Ok(FUNCTIONS.register(
                    NativeHandle(handle.0),
                    Function {
                        handle,
                        uses_work_group: converted.uses_work_group,
                        _module: module,
                    },
                ))
            })
        };
        FUNCTIONS.get(
            vendor_kernel
                .cuda_function
                .get_or_init(compile_function)
                .as_ref()
                .map_err(Clone::clone)?,
        )
    }

    /// Relocates an idle root buffer to memory that both drivers map.
    pub fn relocate_buffer(self: &Arc<Self>, buffer: &Mem) -> Result<()> {
        let size = buffer.size.next_multiple_of(self.granularity);
        // SAFETY: each call receives the result of the previous one, and each is undone once. The
        // descriptor is new and has no other owner.
        let (mapping, descriptor) = self.with_context(|driver| unsafe {
            let properties = AllocationProperties::new_exportable(self.ordinal);
            let memory: u64 = cuda!(driver, cuMemCreate(size, &properties, 0) -> _)?;
            let allocation = self
                .create_owned(Handle::default(), move |driver, _| (driver.cuMemRelease)(memory));
            let address: DevicePointer = cuda!(driver, cuMemAddressReserve(size, 0, 0, 0) -> _)?;
            let address_range = self.create_owned(Handle(address as usize), move |driver, _| {
                (driver.cuMemAddressFree)(address, size)
            });
            cuda!(driver, cuMemMap(address, size, 0, memory, 0))?;
            let mapped = self.create_owned(Handle::default(), move |driver, _| {
                (driver.cuMemUnmap)(address, size)
            });
            let access = driver::create_read_write_access(self.ordinal);
            cuda!(driver, cuMemSetAccess(address, size, &access, 1))?;
            let mut descriptor: c_int = -1;
            cuda!(
                driver,
                cuMemExportToShareableHandle(
                    (&raw mut descriptor).cast(),
                    memory,
                    driver::HANDLE_FILE_DESCRIPTOR,
                    0
                )
            )?;
            Ok((
                Mapping { _mapped: mapped, address_range, _allocation: allocation },
                OwnedFd::from_raw_fd(descriptor),
            ))
        })?;
        let address = NativeHandle(mapping.address_range.handle.0);
        relocation::relocate_buffer(buffer, descriptor, size, Resource::new(address, mapping))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: this undoes the retain in `open`.
        unsafe { (self.driver.cuDevicePrimaryCtxRelease_v2)(self.ordinal) };
    }
}

/// The CUDA address of a buffer or sub-buffer, if it has been relocated.
pub fn get_device_address(memory: &Mem) -> Option<DevicePointer> {
    let base = relocation::get_cuda_address(memory.get_root())?;
    Some((base.0 + memory.view.as_ref().map_or(0, |view| view.offset)) as DevicePointer)
}
