//! Linear memory: on the device, page-locked on the host, or imported.
//!
//! With unified addressing, the device and the host use the same address for each of them.

use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use cudarc::driver::sys::*;

use super::device::{CurrentContext, Owned};
use super::driver::Status;
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;

pub struct DeviceMemory(Owned<CUdeviceptr>);

impl DeviceMemory {
    pub fn allocate(current: &CurrentContext, size: usize) -> Result<Self> {
        // SAFETY: only a value is passed.
        unsafe { create_owned!(current, cuMemAlloc_v2(size) => cuMemFree_v2) }.map(Self)
    }

    pub fn allocate_managed(current: &CurrentContext, size: usize) -> Result<Self> {
        let flags = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        // SAFETY: only values are passed.
        unsafe { create_owned!(current, cuMemAllocManaged(size, flags) => cuMemFree_v2) }.map(Self)
    }

    pub fn address(&self) -> Address {
        Address(self.0.handle() as usize)
    }
}

pub struct PinnedMemory(Owned<*mut c_void>);

impl PinnedMemory {
    pub fn allocate(current: &CurrentContext, size: usize) -> Result<Self> {
        let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: only values are passed.
        unsafe { create_owned!(current, cuMemHostAlloc(size, flags) => cuMemFreeHost) }.map(Self)
    }

    pub fn address(&self) -> Address {
        Address::from_pointer(self.0.handle())
    }
}

/// Whether kernels can access the host memory at `address`, as they can pinned and managed memory.
pub fn is_device_accessible(current: &CurrentContext, address: Address) -> bool {
    let mut device_address: CUdeviceptr = 0;
    // SAFETY: this attribute is a `CUdeviceptr`, and an unknown address is only an error.
    let status: Status = unsafe {
        (current.functions().cuPointerGetAttribute)(
            (&raw mut device_address).cast(),
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
            address.0 as CUdeviceptr,
        )
    };
    status == 0 && device_address == address.0 as CUdeviceptr
}

/// Calls `import` with a duplicate of `descriptor`, of which CUDA takes ownership if that succeeds.
/// `descriptor` is closed only if `complete` succeeds too.
pub fn import_descriptor<T, U>(
    descriptor: cl_properties,
    import: impl FnOnce(RawFd) -> Result<T>,
    complete: impl FnOnce(T) -> Result<U>,
) -> Result<U> {
    let Some(original) = RawFd::try_from(descriptor).ok() else {
        bail!(CL_INVALID_PROPERTY, "{} is not a file descriptor", descriptor as i64)
    };
    // SAFETY: the descriptor is not negative, and duplicating a closed one is only an error.
    let duplicate = unsafe { BorrowedFd::borrow_raw(original) }
        .try_clone_to_owned()
        .map_err(|error| error!(CL_INVALID_PROPERTY, "file descriptor {original}: {error}"))?;
    let imported = import(duplicate.as_raw_fd())?;
    let _ = duplicate.into_raw_fd();
    // SAFETY: a successful import transfers the application's descriptor to the driver.
    complete(imported).inspect(|_| drop(unsafe { OwnedFd::from_raw_fd(original) }))
}

pub struct ImportedMemory {
    // CUDA requires that the mapping is freed first.
    pub mapping: DeviceMemory,
    _external: Owned<CUexternalMemory>,
}

impl ImportedMemory {
    pub fn import(
        current: &CurrentContext,
        descriptor: cl_properties,
        size: usize,
    ) -> Result<Self> {
        let size = size as u64;
        let import = |fd| {
            let description = CUDA_EXTERNAL_MEMORY_HANDLE_DESC {
                type_: CUexternalMemoryHandleType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
                handle: CUDA_EXTERNAL_MEMORY_HANDLE_DESC_st__bindgen_ty_1 { fd },
                size,
                flags: 0,
                reserved: [0; _],
            };
            // SAFETY: the description is a local.
            unsafe {
                create_owned!(current, cuImportExternalMemory(&description) => cuDestroyExternalMemory)
            }
        };
        import_descriptor(descriptor, import, |external| {
            let range =
                CUDA_EXTERNAL_MEMORY_BUFFER_DESC { offset: 0, size, flags: 0, reserved: [0; _] };
            // SAFETY: the external memory is live, and the range is a local.
            let mapping = unsafe {
                create_owned!(current, cuExternalMemoryGetMappedBuffer(external.handle(), &range) => cuMemFree_v2)
            }?;
            Ok(Self { mapping: DeviceMemory(mapping), _external: external })
        })
    }
}
