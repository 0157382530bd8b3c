//! `cl_ext_buffer_device_address`: buffers whose device address is fixed.

use std::sync::Arc;

use super::flags::ACCESS_FLAGS;
use crate::backend::{Allocation, DedicatedQueue, QueueClass, UnifiedKind, UnifiedRequest};
use crate::cl::*;
use crate::command::{Address, Command, CopyCommand, HostRegion, HostSpan, Mem, MemoryLocation};
use crate::error::Result;
use crate::features::BUFFER_DEVICE_ADDRESS;
use crate::objects::context::Context;
use crate::objects::interop::iterate_properties;

/// Returns whether `properties` requests a device address, and the list without that property.
pub fn extract_address_property(
    context: &Context,
    properties: &[cl_properties],
) -> Result<(bool, Vec<cl_properties>)> {
    let (mut remaining, mut is_requested) = (properties.to_vec(), false);
    let property =
        iterate_properties(properties).find(|&(name, _)| name == CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT);
    if let Some((_, [value])) = property {
        context.check_device_address_support()?;
        ensure!(
            *value <= CL_TRUE.into(),
            CL_INVALID_PROPERTY,
            "CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT {value:#x} is not a cl_bool"
        );
        is_requested = *value != 0;
        properties.element_offset(value).inspect(|&index| drop(remaining.drain(index - 1..=index)));
    }
    Ok((is_requested, remaining))
}

impl Context {
    pub(in crate::objects) fn check_device_address_support(&self) -> Result<()> {
        ensure!(
            self.any_device_satisfies(|limits| limits.supports_device_addresses),
            CL_INVALID_OPERATION,
            "no device in the context supports {BUFFER_DEVICE_ADDRESS}"
        );
        Ok(())
    }

    /// Returns a buffer's backing and its address, which is the same on every device.
    pub(super) fn allocate_addressed_buffer(
        &self,
        flags: cl_mem_flags,
        size: usize,
        host: Option<&HostSpan>,
    ) -> Result<(Mem, Address)> {
        let allocate = |flags, host| {
            let request = Allocation::Buffer { flags, size, host };
            self.scheduler.allocate_with_retry(|| self.backend.allocate_memory(&request))
        };
        if self.scheduler.capabilities.buffer_handles_are_addresses {
            let backing = allocate(flags, host)?;
            return Ok((backing.clone(), Address(backing.resource.handle().0)));
        }
        if let Some(host) = host
            && flags & CL_MEM_USE_HOST_PTR != 0
            && self.find_allocation(host.start()).is_some()
        {
            return Ok((allocate(flags, Some(host))?, host.start()));
        }

        // OpenCL guarantees a fixed address only for a buffer whose storage is SVM.
        let (kind, device) = (UnifiedKind::Svm, None);
        let request = UnifiedRequest { kind, flags: CL_MEM_READ_WRITE, device, size, alignment: 0 };
        let svm = self.scheduler.allocate_with_retry(|| self.backend.allocate_unified(&request))?;
        let address = Address(svm.handle().0);
        let storage = HostSpan::from_allocation(address, size, svm);
        let mut backing = allocate(flags & ACCESS_FLAGS | CL_MEM_USE_HOST_PTR, Some(&storage))?;
        // The application does not know the SVM pointer, and its own host pointer is a mirror.
        if let Some(backing) = Arc::get_mut(&mut backing) {
            backing.is_externally_accessible = false;
            backing.is_address_retained = true.into();
        }
        let storage = storage.clone();
        self.backend.add_memory_release_hook(&backing, Box::new(move || drop(storage)));
        if let Some(host) = host {
            let source = MemoryLocation::Host(HostRegion::new_packed(host.clone(), size, 1, true));
            let destination = MemoryLocation::from_buffer_offset(backing.clone(), 0);
            let copy = CopyCommand { source, destination, extent: [size, 1, 1] };
            let mut queue = DedicatedQueue::new(&*self.backend, QueueClass::unprofiled(0))?;
            queue.submit(Command::from_copy(copy))?;
            queue.finish()?;
        }
        Ok((backing, address))
    }
}
