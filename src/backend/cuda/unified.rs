//! SVM and USM, as device, pinned and managed memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::allocation::{DeviceMemory, PinnedMemory};
use super::device::CurrentContext;
use super::stream::Stream;
use crate::backend::{UnifiedKind, UnifiedRequest};
use crate::cl::*;
use crate::command::{Address, NativeHandle, Resource};
use crate::error::Result;

/// The alignment of every allocation of CUDA.
const MIN_ALIGNMENT: usize = 256;

#[derive(Default)]
pub struct UnifiedAllocator {
    /// The total size of the context's managed memory.
    managed_size: Arc<Mutex<usize>>,
}

impl UnifiedAllocator {
    pub fn allocate(&self, current: &CurrentContext, request: &UnifiedRequest) -> Result<Resource> {
        let alignment = (request.alignment as usize).max(MIN_ALIGNMENT);
        let size = request.size.saturating_add(alignment - MIN_ALIGNMENT);
        let to_handle = |address: Address| NativeHandle(address.0.next_multiple_of(alignment));
        Ok(match request.kind {
            UnifiedKind::DEVICE => {
                let memory = DeviceMemory::allocate(current, size)?;
                Resource::new(to_handle(memory.address()), memory)
            }
            UnifiedKind::HOST => {
                let memory = PinnedMemory::allocate(current, size)?;
                Resource::new(to_handle(memory.address()), memory)
            }
            UnifiedKind::SHARED | UnifiedKind::Svm => {
                let (memory, reservation) = self.allocate_managed(current, size)?;
                Resource::new(to_handle(memory.address()), (memory, reservation))
            }
        })
    }

    /// `size` counts towards the limit until the second result is dropped.
    fn allocate_managed(
        &self,
        current: &CurrentContext,
        size: usize,
    ) -> Result<(DeviceMemory, impl Send + Sync + use<>)> {
        ensure!(
            current.context.has_concurrent_managed_access,
            CL_INVALID_OPERATION,
            "SVM and shared USM on the cuda backend need a device with concurrent managed access"
        );
        let (mut managed_size, mut free_size) = (self.managed_size.lock(), 0);
        // SAFETY: the pointers are to locals.
        unsafe { cuda!(current, cuMemGetInfo_v2(&mut free_size, &mut 0)) }?;
        // Oversubscribed managed memory can hang the GPU. CUDA does not report which of it is
        // resident, so all of it is assumed to need free memory.
        ensure!(
            size.saturating_add(*managed_size) <= free_size,
            CL_MEM_OBJECT_ALLOCATION_FAILURE,
            "size {size} + {managed_size} bytes of managed memory exceed the device's {free_size} free bytes"
        );
        let memory = DeviceMemory::allocate_managed(current, size)?;
        *managed_size += size;
        let release = move |managed_size: Arc<Mutex<usize>>| *managed_size.lock() -= size;
        Ok((memory, scopeguard::guard(self.managed_size.clone(), release)))
    }
}

/// Migrates managed memory in stream order. It is a hint, so any other range is ignored.
pub fn prefetch(
    current: &CurrentContext,
    stream: &Stream,
    start: Address,
    size: usize,
    flags: cl_mem_migration_flags,
) {
    const CU_DEVICE_CPU: i32 = -1;
    let is_to_host = flags & CL_MIGRATE_MEM_OBJECT_HOST != 0;
    let device = if is_to_host { CU_DEVICE_CPU } else { current.context.device };
    // SAFETY: the stream is live, and an invalid range is only an error.
    let result = unsafe {
        cuda!(current, cuMemPrefetchAsync(start.0 as u64, size, device, stream.handle()))
    };
    if let Err(error) = result {
        log::debug!("cannot migrate {size} bytes at {:#x}: {error}", start.0);
    }
}
