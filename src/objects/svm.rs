//! Shared virtual memory, and what USM has in common with it.

use std::sync::Arc;

use super::command_builder::{CommandBuilder, check_migration_flags};
use super::context::Context;
use super::copy::check_pattern;
use super::mapping::check_map_flags;
use super::memory::HostData;
use crate::backend::{UnifiedKind, UnifiedRequest};
use crate::cl::*;
use crate::command::{
    Address, Command, CopyCommand, HostSpan, MapCommand, MemoryLocation, MigrateCommand,
};
use crate::error::Result;
use crate::memory::{AllocationInfo, PoolKey, is_device_usm};

impl Context {
    pub fn allocate_svm(
        &self,
        flags: cl_svm_mem_flags,
        size: usize,
        alignment: cl_uint,
    ) -> Result<Address> {
        const ACCESS_FLAGS: cl_bitfield = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
        let (is_fine_grain, has_atomics) =
            (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0, flags & CL_MEM_SVM_ATOMICS != 0);
        let is_valid = flags & !(ACCESS_FLAGS | CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS)
            == 0
            && (flags & ACCESS_FLAGS).count_ones() <= 1
            && (is_fine_grain || !has_atomics);
        ensure!(is_valid, CL_INVALID_VALUE, "invalid combination of SVM flags {flags:#x}");
        let required_capabilities = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER
            | if is_fine_grain { CL_DEVICE_SVM_FINE_GRAIN_BUFFER } else { 0 }
            | if has_atomics { CL_DEVICE_SVM_ATOMICS } else { 0 };
        ensure!(
            self.any_device_satisfies(
                |limits| limits.svm_capabilities & required_capabilities == required_capabilities
            ),
            CL_INVALID_OPERATION,
            "no device in the context has SVM capabilities {required_capabilities:#x}"
        );
        ensure!(
            size > 0
                && self
                    .any_device_satisfies(|limits| size as cl_ulong <= limits.max_allocation_size),
            CL_INVALID_BUFFER_SIZE,
            "size {size} is 0 or exceeds CL_DEVICE_MAX_MEM_ALLOC_SIZE on every device"
        );
        ensure!(
            alignment == 0 || alignment.is_power_of_two(),
            CL_INVALID_VALUE,
            "alignment {alignment} is not a power of two"
        );
        let (kind, device) = (UnifiedKind::Svm, None);
        self.allocate_unified(UnifiedRequest { kind, flags, device, size, alignment })
    }

    pub(super) fn allocate_unified(&self, request: UnifiedRequest) -> Result<Address> {
        let scheduler = &self.scheduler;
        let pool = scheduler.pool.as_ref();
        let memory = match pool.and_then(|pool| pool.take_idle_memory(PoolKey::Unified(request))) {
            Some(memory) => memory,
            None => {
                let resource =
                    scheduler.allocate_with_retry(|| self.backend.allocate_unified(&request))?;
                let memory = scheduler.allocations.register_memory(request, resource);
                pool.inspect(|pool| pool.record_allocation(&memory));
                memory
            }
        };
        let address = Address(memory.resource.handle().0);
        let host_range_guard = self.backend_host_ranges.insert(address.to_range(request.size));
        scheduler.allocations.insert(memory, host_range_guard);
        Ok(address)
    }

    pub fn free_svm(&self, address: Address) -> Result<()> {
        match self.find_allocation(address) {
            Some(allocation)
                if allocation.start == address && allocation.request.kind == UnifiedKind::Svm =>
            {
                self.free_unified(allocation)
            }
            _ if address.is_null() => Ok(()),
            _ => bail!(CL_INVALID_VALUE, "svm_pointer {:#x} is not an SVM allocation", address.0),
        }
    }

    pub(super) fn free_unified(&self, allocation: AllocationInfo) -> Result<()> {
        let Some(memory) = self.scheduler.allocations.remove(allocation.start) else {
            bail!(CL_INVALID_VALUE, "pointer {:#x} has been freed", allocation.start.0)
        };
        self.scheduler.retain_for_enqueued_commands(&memory);
        self.scheduler.recycle_memory(PoolKey::Unified(allocation.request), memory, None);
        Ok(())
    }

    /// The application's SVM or USM allocation that contains `address`.
    pub(super) fn find_allocation(&self, address: Address) -> Option<AllocationInfo> {
        self.scheduler.allocations.find_allocation(address).filter(|found| !found.is_freed)
    }

    /// Returns the byte count from `address` to the end of its allocation, if it is in one.
    pub(super) fn get_svm_remaining_size(&self, address: Address) -> Option<usize> {
        Some(self.find_allocation(address)?.get_remaining_size(address))
    }

    pub(super) fn is_svm(&self, address: Address) -> bool {
        self.find_allocation(address).is_some_and(|found| found.request.kind == UnifiedKind::Svm)
    }
}

impl CommandBuilder<'_> {
    fn ensure_svm(&self) -> Result<()> {
        ensure!(
            self.queue.device.limits().svm_capabilities != 0,
            CL_INVALID_OPERATION,
            "the queue's device does not support SVM"
        );
        Ok(())
    }

    /// Returns the allocation that contains the range. The backend validates other memory.
    pub(super) fn check_svm_range(
        &self,
        address: Address,
        size: usize,
    ) -> Result<Option<AllocationInfo>> {
        self.ensure_svm()?;
        ensure!(!address.is_null(), CL_INVALID_VALUE, "the SVM or USM pointer is NULL");
        let allocations = &self.queue.context.scheduler.allocations;
        let Some(allocation) = allocations.find_allocation(address) else {
            ensure!(
                !is_device_usm(address),
                CL_INVALID_VALUE,
                "pointer {:#x} is in a device allocation of another context",
                address.0
            );
            return Ok(None);
        };
        ensure!(!allocation.is_freed, CL_INVALID_VALUE, "pointer {:#x} has been freed", address.0);
        ensure!(
            size <= allocation.get_remaining_size(address),
            CL_INVALID_VALUE,
            "size {size} at {:#x} exceeds the end of the allocation of {} bytes at {:#x}",
            address.0,
            allocation.request.size,
            allocation.start.0
        );
        Ok(Some(allocation))
    }

    /// `delta` is 1 for a map and -1 for an unmap.
    fn update_mapping_count(&self, allocation: Option<AllocationInfo>, delta: isize) {
        let allocations = &self.queue.context.scheduler.allocations;
        allocation.inspect(|allocation| allocations.update_mapping_count(allocation.start, delta));
    }

    pub fn copy_svm(
        &mut self,
        destination: HostData,
        source: HostData,
        size: usize,
    ) -> Result<Command> {
        self.ensure_svm()?;
        let resolve_span = |data: &HostData| {
            let Some(span) = data.get_span(size).filter(|span| span.len() == size) else {
                bail!(
                    CL_INVALID_VALUE,
                    "src_ptr or dst_ptr is NULL, or size {size} overflows the address space"
                )
            };
            let kind = self.check_svm_range(span.start(), size)?.map(|found| found.request.kind);
            Ok((span, kind))
        };
        let ((source, source_kind), (destination, destination_kind)) =
            (resolve_span(&source)?, resolve_span(&destination)?);
        let (source_address, destination_address) = (source.start(), destination.start());
        let has_device_side = [source_kind, destination_kind].contains(&Some(UnifiedKind::DEVICE));
        let resolve_location = |mut span: HostSpan, kind, is_destination: bool| {
            match kind {
                // A copy between device and host USM is a transfer of pinned memory.
                Some(UnifiedKind::HOST) if has_device_side => {}
                Some(_) => return MemoryLocation::Svm(span.start()),
                None => {}
            }
            if is_destination && self.recorded_memories.is_some() {
                // Every execution of the command buffer may write this range.
                span = span.clone().with_guard(
                    self.queue.context.scheduler.pending_host_writes.insert(span.to_range()),
                );
            }
            self.create_host_location(span, [size; 2])
        };
        let (source, destination) = (
            resolve_location(source, source_kind, false),
            resolve_location(destination, destination_kind, true),
        );
        ensure!(
            source_address.0.abs_diff(destination_address.0) >= size,
            CL_MEM_COPY_OVERLAP,
            "src_ptr {:#x} and dst_ptr {:#x} overlap for size {size}",
            source_address.0,
            destination_address.0
        );
        Ok(if size == 0 {
            Command::MARKER
        } else {
            Command::from_copy(CopyCommand { source, destination, extent: [size, 1, 1] })
        })
    }

    pub fn fill_svm(&mut self, address: Address, pattern: &[u8], size: usize) -> Result<Command> {
        self.check_svm_range(address, size)?;
        check_pattern(pattern, address.0, size)?;
        Ok(if size == 0 {
            Command::MARKER
        } else {
            Command::new_fill(MemoryLocation::Svm(address), [size, 1, 1], pattern)
        })
    }

    pub fn map_svm(
        &mut self,
        address: Address,
        flags: cl_map_flags,
        size: usize,
    ) -> Result<Command> {
        let allocation = self.check_svm_range(address, size)?;
        ensure!(size > 0, CL_INVALID_VALUE, "size is 0");
        check_map_flags(flags)?;
        self.update_mapping_count(allocation, 1);
        Ok(Command::Map(MapCommand::new(MemoryLocation::Svm(address), [size, 1, 1], flags)))
    }

    pub fn unmap_svm(&mut self, address: Address) -> Result<Command> {
        self.update_mapping_count(self.check_svm_range(address, 0)?, -1);
        Ok(Command::Unmap { memory: None, address })
    }

    pub fn migrate_svm(
        &mut self,
        addresses: &[Address],
        sizes: Option<&[usize]>,
        flags: cl_mem_migration_flags,
    ) -> Result<Command> {
        self.ensure_svm()?;
        ensure!(
            !addresses.is_empty(),
            CL_INVALID_VALUE,
            "num_svm_pointers is 0 or svm_pointers is NULL"
        );
        check_migration_flags(flags)?;
        for (index, &address) in addresses.iter().enumerate() {
            self.check_svm_range(address, sizes.map_or(0, |sizes| sizes[index]))?;
        }
        Ok(Command::Migrate(Box::new(MigrateCommand::Svm {
            addresses: addresses.to_vec(),
            sizes: sizes.map(<[_]>::to_vec),
            flags,
        })))
    }

    /// `free_callback` is the application's `pfn_free_func`. Its first argument is the queue
    /// handle.
    pub fn free_svm(
        &mut self,
        addresses: Result<Vec<Address>>,
        free_callback: Option<impl Fn(usize, &[Address]) + Send + Sync + 'static>,
    ) -> Result<Command> {
        self.ensure_svm()?;
        let (queue, addresses) = (self.queue.to_arc(), addresses?);
        Ok(Command::HostFunction(Arc::new(move || match &free_callback {
            Some(free_callback) => free_callback(queue.get_handle_address(), &addresses),
            None => {
                for error in
                    addresses.iter().filter_map(|&address| queue.context.free_svm(address).err())
                {
                    log::warn!("clEnqueueSVMFree: {error}");
                }
            }
        })))
    }
}
