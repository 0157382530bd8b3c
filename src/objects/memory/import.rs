//! External memory, imported from another API or process.

use super::Memory;
use super::flags::HOST_POINTER_FLAGS;
use crate::backend::Property;
use crate::cl::*;
use crate::command::{Command, OwnershipDirection, OwnershipTransfer};
use crate::error::Result;
use crate::features::find_memory_handle_extension;
use crate::objects::command_builder::{CommandBuilder, Enqueued};
use crate::objects::context::Context;
use crate::objects::interop::iterate_properties;
use crate::scheduler::EnqueueWaitMode;

/// The parsed import properties of a buffer or image.
pub struct ImportDescriptor {
    /// Indices into the context's devices.
    pub device_indices: Vec<usize>,
    pub backend_properties: Vec<Property>,
}

impl ImportDescriptor {
    pub fn parse_properties(
        context: &Context,
        properties: &[cl_properties],
        flags: cl_mem_flags,
    ) -> Result<Option<Self>> {
        let (mut extension, mut device_handles, mut backend_properties) = (None, None, Vec::new());
        for (name, values) in iterate_properties(properties) {
            match find_memory_handle_extension(name)
                .filter(|extension| context.supports_extension(extension))
            {
                Some(handle_extension) => {
                    let is_first_handle = extension.replace(handle_extension).is_none();
                    ensure!(
                        is_first_handle,
                        CL_INVALID_PROPERTY,
                        "property {name:#x} is a second external handle to import"
                    );
                    backend_properties.push(Property::Value(name, values[0]));
                }
                None if name == CL_MEM_DEVICE_HANDLE_LIST_KHR => device_handles = Some(values),
                None => bail!(CL_INVALID_PROPERTY, "invalid memory property {name:#x}"),
            }
        }
        let Some(extension) = extension else {
            ensure!(
                device_handles.is_none(),
                CL_INVALID_PROPERTY,
                "CL_MEM_DEVICE_HANDLE_LIST_KHR requires an external memory handle"
            );
            return Ok(None);
        };
        let device_indices = match device_handles {
            Some([]) => bail!(CL_INVALID_PROPERTY, "CL_MEM_DEVICE_HANDLE_LIST_KHR is empty"),
            Some(handles) => {
                let indices = context.find_device_indices(handles)?;
                backend_properties
                    .push(Property::Devices(CL_MEM_DEVICE_HANDLE_LIST_KHR, indices.clone()));
                indices
            }
            None => (0..context.devices.len()).collect(),
        };
        context.ensure_devices_support(&device_indices, extension)?;
        ensure!(
            flags & HOST_POINTER_FLAGS == 0,
            CL_INVALID_VALUE,
            "flags {flags:#x} has host pointer bits, which are invalid for an import"
        );
        Ok(Some(Self { device_indices, backend_properties }))
    }
}

impl CommandBuilder<'_> {
    pub fn enqueue_ownership_transfer(
        mut self,
        direction: OwnershipDirection,
        mem_objects: &[&Memory],
    ) -> Result<Enqueued> {
        let mut backings = Vec::new();
        for memory in mem_objects {
            let device_indices = &memory.get_root().import_device_indices;
            ensure!(
                !device_indices.is_empty(),
                CL_INVALID_MEM_OBJECT,
                "memory object {:#x} was not created from an external handle",
                memory.get_handle_address()
            );
            self.check_device_association(&memory.context, device_indices, "memory object")?;
            backings.push(self.acquire_backing(memory)?);
        }
        self.check_wait_list_status()?;
        let command = match backings.is_empty() {
            true => Command::MARKER,
            false => Command::OwnershipTransfer(Box::new(OwnershipTransfer {
                direction,
                memories: backings,
                host_function: None,
            })),
        };
        self.enqueue_with_wait_mode(command, EnqueueWaitMode::TrySubmit)
    }
}
