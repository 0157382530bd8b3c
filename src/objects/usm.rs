//! `cl_intel_unified_shared_memory`.

use super::command_builder::{CommandBuilder, check_migration_flags};
use super::context::Context;
use super::device::Device;
use super::memory::HostData;
use super::parse_property_pairs;
use crate::backend::{UnifiedKind, UnifiedRequest, UsmKind};
use crate::cl::*;
use crate::command::{Address, Command, MigrateCommand};
use crate::error::Result;
use crate::features::UNIFIED_SHARED_MEMORY;
use crate::info::{Info, create_unknown_query_error};

/// The size of `long16`, the largest data type.
const MIN_ALIGNMENT: cl_uint = 128;
/// The specification's limit is [`MIN_ALIGNMENT`], but Intel's own tests and SYCL's `aligned_alloc`
/// expect page alignment to work.
const MAX_ALIGNMENT: cl_uint = 64 << 10;
/// The values that the extension reserves for advice. It defines none of them.
const RESERVED_ADVICE: std::ops::RangeInclusive<cl_mem_advice_intel> = 0x4208..=0x420F;

/// Returns the value of `CL_MEM_ALLOC_FLAGS_INTEL`.
fn parse_properties(kind: UsmKind, properties: &[cl_properties]) -> Result<cl_bitfield> {
    const PLACEMENT_FLAGS: cl_bitfield =
        CL_MEM_ALLOC_INITIAL_PLACEMENT_DEVICE_INTEL | CL_MEM_ALLOC_INITIAL_PLACEMENT_HOST_INTEL;
    let mut flags = 0;
    for (name, value) in parse_property_pairs(properties, CL_INVALID_PROPERTY)? {
        ensure!(
            name == CL_MEM_ALLOC_FLAGS_INTEL,
            CL_INVALID_PROPERTY,
            "unsupported property {name:#x}"
        );
        flags = value;
    }
    ensure!(
        flags & !(PLACEMENT_FLAGS | CL_MEM_ALLOC_WRITE_COMBINED_INTEL) == 0
            && (flags & PLACEMENT_FLAGS).count_ones() <= u32::from(kind == UsmKind::Shared),
        CL_INVALID_PROPERTY,
        "CL_MEM_ALLOC_FLAGS_INTEL {flags:#x} is invalid for a {kind:?} allocation"
    );
    Ok(flags)
}

impl Context {
    pub fn allocate_usm(
        &self,
        kind: UsmKind,
        device: Option<&Device>,
        properties: &[cl_properties],
        size: usize,
        alignment: cl_uint,
    ) -> Result<Address> {
        let device_index = device.map(|device| self.find_device_index(device)).transpose()?;
        let devices = device_index.map_or(&self.devices[..], |index| &self.devices[index..=index]);
        let capable_limits =
            devices.iter().map(|device| device.limits()).filter(|limits| limits.supports_usm(kind));
        let Some(max_size) = capable_limits.map(|limits| limits.max_allocation_size).min() else {
            bail!(CL_INVALID_OPERATION, "no eligible device supports {kind:?} USM allocations")
        };
        ensure!(
            alignment == 0 || alignment.is_power_of_two() && alignment <= MAX_ALIGNMENT,
            CL_INVALID_VALUE,
            "alignment {alignment} is not a power of two up to {MAX_ALIGNMENT}"
        );
        let flags = parse_properties(kind, properties)?;
        ensure!(
            (1..=max_size).contains(&(size as cl_ulong)),
            CL_INVALID_BUFFER_SIZE,
            "size {size} is 0 or exceeds CL_DEVICE_MAX_MEM_ALLOC_SIZE {max_size}"
        );
        let (kind, device, alignment) =
            (UnifiedKind::Usm(kind), device_index, alignment.max(MIN_ALIGNMENT));
        self.allocate_unified(UnifiedRequest { kind, flags, device, size, alignment }).map_err(
            |error| match error.is_out_of_memory() {
                true => error.with_code(CL_OUT_OF_RESOURCES),
                false => error,
            },
        )
    }

    pub fn free_usm(&self, address: Address, is_blocking: bool) -> Result<()> {
        if address.is_null() {
            return Ok(());
        }
        let allocation = self.find_allocation(address);
        let Some(allocation) = allocation.filter(|allocation| {
            allocation.start == address && allocation.request.kind != UnifiedKind::Svm
        }) else {
            bail!(
                CL_INVALID_VALUE,
                "ptr {:#x} is not the start of a USM allocation of the context, or has been freed",
                address.0
            )
        };
        if is_blocking {
            self.scheduler.wait_for_allocation_users(&allocation.to_range());
        }
        self.free_unified(allocation)
    }

    /// An address outside every USM allocation has the type `CL_MEM_TYPE_UNKNOWN_INTEL`.
    pub fn get_usm_info(&self, address: Address, param_name: cl_mem_info_intel) -> Result<Info> {
        let allocation = self
            .find_allocation(address)
            .filter(|allocation| allocation.request.kind != UnifiedKind::Svm);
        let request = allocation.map(|allocation| allocation.request);
        Ok(match cl_properties::from(param_name) {
            CL_MEM_ALLOC_FLAGS_INTEL => Info::from_value(request.map_or(0, |each| each.flags)),
            _ => match param_name {
                CL_MEM_ALLOC_TYPE_INTEL => Info::from_value(match request.map(|each| each.kind) {
                    Some(UnifiedKind::HOST) => CL_MEM_TYPE_HOST_INTEL,
                    Some(UnifiedKind::DEVICE) => CL_MEM_TYPE_DEVICE_INTEL,
                    Some(UnifiedKind::SHARED) => CL_MEM_TYPE_SHARED_INTEL,
                    _ => CL_MEM_TYPE_UNKNOWN_INTEL,
                }),
                CL_MEM_ALLOC_BASE_PTR_INTEL => {
                    Info::from_value(allocation.map_or(0, |allocation| allocation.start.0))
                }
                CL_MEM_ALLOC_SIZE_INTEL => Info::from_value(request.map_or(0, |each| each.size)),
                CL_MEM_ALLOC_DEVICE_INTEL => Info::from_value(
                    (request.and_then(|request| request.device))
                        .map_or(0, |index| self.devices[index].get_handle_address()),
                ),
                _ => return Err(create_unknown_query_error(param_name)),
            },
        })
    }

    pub(super) fn check_usm_support(&self) -> Result<()> {
        ensure!(
            self.any_device_satisfies(|limits| limits.supports_usm(UsmKind::Device)),
            CL_INVALID_OPERATION,
            "no device in the context supports {UNIFIED_SHARED_MEMORY}"
        );
        Ok(())
    }
}

impl CommandBuilder<'_> {
    fn ensure_usm(&self) -> Result<()> {
        ensure!(
            self.queue.device.limits().supports_usm(UsmKind::Device),
            CL_INVALID_OPERATION,
            "the queue's device does not support {UNIFIED_SHARED_MEMORY}"
        );
        Ok(())
    }

    pub fn copy_usm(
        &mut self,
        destination: HostData,
        source: HostData,
        size: usize,
    ) -> Result<Command> {
        self.ensure_usm()?;
        self.copy_svm(destination, source, size)
    }

    pub fn fill_usm(&mut self, address: Address, pattern: &[u8], size: usize) -> Result<Command> {
        self.ensure_usm()?;
        let svm_capabilities = self.queue.device.limits().svm_capabilities;
        ensure!(
            self.check_svm_range(address, size)?.is_some()
                || svm_capabilities & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0,
            CL_INVALID_VALUE,
            "dst_ptr {:#x} is not in a USM allocation of the context",
            address.0
        );
        self.fill_svm(address, pattern, size)
    }

    /// The hint is ignored for any memory but a shared allocation.
    pub fn migrate_usm(
        &mut self,
        address: Address,
        size: usize,
        flags: cl_mem_migration_flags,
    ) -> Result<Command> {
        self.ensure_usm()?;
        check_migration_flags(flags)?;
        let kind = self.check_svm_range(address, size)?.map(|allocation| allocation.request.kind);
        if kind != Some(UnifiedKind::SHARED) || size == 0 {
            return Ok(Command::MARKER);
        }
        let (addresses, sizes) = (vec![address], Some(vec![size]));
        Ok(Command::Migrate(Box::new(MigrateCommand::Svm { addresses, sizes, flags })))
    }

    pub fn advise_usm(
        &mut self,
        address: Address,
        size: usize,
        advice: cl_mem_advice_intel,
    ) -> Result<Command> {
        self.ensure_usm()?;
        self.check_svm_range(address, size)?;
        ensure!(
            advice == 0 || RESERVED_ADVICE.contains(&advice),
            CL_INVALID_VALUE,
            "unsupported advice {advice:#x}"
        );
        Ok(Command::MARKER)
    }
}
