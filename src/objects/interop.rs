//! Code shared by semaphores and external memory: property lists with nested lists and device
//! handles, and validation of their commands.

use super::command_builder::CommandBuilder;
use super::context::Context;
use crate::cl::*;
use crate::error::Result;

/// Whether the value of property `name` is a zero-terminated list.
pub fn is_list_property(name: cl_properties) -> bool {
    name == CL_MEM_DEVICE_HANDLE_LIST_KHR
        || name == u64::from(CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR)
        || name == CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR
}

/// Yields each name in a well-formed property list with its single value, or with its nested list
/// without the terminator.
pub(super) fn iterate_properties(
    mut properties: &[cl_properties],
) -> impl Iterator<Item = (cl_properties, &[cl_properties])> {
    std::iter::from_fn(move || {
        let (&name, remaining) = properties.split_first().filter(|&(&name, _)| name != 0)?;
        let value_count = if is_list_property(name) {
            remaining.iter().position(|&value| value == 0)?
        } else {
            1
        };
        properties = remaining.get(value_count + usize::from(is_list_property(name))..)?;
        Some((name, &remaining[..value_count]))
    })
}

impl Context {
    /// Returns the index in the context's devices of each handle in `handles`.
    pub(super) fn find_device_indices(&self, handles: &[cl_properties]) -> Result<Vec<usize>> {
        let find_device_index = |&handle: &cl_properties| {
            let index =
                self.devices.iter().position(|device| device.get_handle_address() as u64 == handle);
            index.ok_or_else(|| {
                error!(CL_INVALID_DEVICE, "device {handle:#x} is not in the context")
            })
        };
        handles.iter().map(find_device_index).collect()
    }

    pub(super) fn supports_extension(&self, extension: &str) -> bool {
        self.devices.iter().any(|device| device.features().has_extension(extension))
    }

    pub(super) fn ensure_devices_support(
        &self,
        device_indices: &[usize],
        extension: &str,
    ) -> Result<()> {
        let is_supported = device_indices
            .iter()
            .all(|&index| self.devices[index].features().has_extension(extension));
        ensure!(
            is_supported,
            CL_INVALID_DEVICE,
            "one of the devices {device_indices:?} does not support {extension}"
        );
        Ok(())
    }
}

impl CommandBuilder<'_> {
    /// Checks that the queue can use an object created for `device_indices` of `context`.
    /// `object_name` is for the error message.
    pub(super) fn check_device_association(
        &self,
        context: &Context,
        device_indices: &[usize],
        object_name: &str,
    ) -> Result<()> {
        let index = context.find_device_index(&self.queue.device);
        ensure!(
            index.is_ok_and(|index| device_indices.contains(&index)),
            CL_INVALID_COMMAND_QUEUE,
            "the {object_name} was not created for the queue's device"
        );
        self.queue.context.ensure_same_context(context, object_name)
    }

    /// Interop commands are rejected, not cancelled, if an event in the wait list has already
    /// failed.
    pub(super) fn check_wait_list_status(&self) -> Result<()> {
        ensure!(
            self.dependencies
                .iter()
                .all(|dependency| dependency.completion.status() >= CL_COMPLETE),
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
            "an event in event_wait_list has a negative status"
        );
        Ok(())
    }
}
