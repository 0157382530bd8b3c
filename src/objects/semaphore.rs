//! Binary semaphores, implemented by the backend.

use std::ffi::c_int;
use std::sync::Arc;

use super::command_builder::{CommandBuilder, Enqueued};
use super::context::Context;
use super::device::Device;
use super::interop::iterate_properties;
use super::object::{Object, ObjectType};
use crate::backend::Property;
use crate::cl::*;
use crate::command::SemaphoreAction;
use crate::error::{Error, Result};
use crate::features::{EXTERNAL_SEMAPHORE, SEMAPHORE, find_semaphore_handle_extension};
use crate::info::{Info, create_unknown_query_error};
use crate::scheduler;

const TYPE_PROPERTY: cl_properties = CL_SEMAPHORE_TYPE_KHR as _;
const BINARY_TYPE: cl_properties = CL_SEMAPHORE_TYPE_BINARY_KHR as _;
const DEVICE_LIST_PROPERTY: cl_properties = CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as _;
/// Extension revision 0.9.0 shared this property with memory objects. The backend validates which
/// of the two it accepts.
const DEVICE_LIST_PROPERTY_0_9_0: cl_properties = CL_MEM_DEVICE_HANDLE_LIST_KHR;
const SYNC_FD_HANDLE: cl_properties = CL_SEMAPHORE_HANDLE_SYNC_FD_KHR as _;

pub type Semaphore = Object<SemaphoreState>;

pub struct SemaphoreState {
    /// Declared first so that it is dropped before `context`, whose drop waits for all commands.
    scheduler_semaphore: scheduler::Semaphore,
    context: Arc<Context>,
    descriptor: SemaphoreDescriptor,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
}

impl ObjectType for SemaphoreState {
    const NAME: &str = "semaphore";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_SEMAPHORE_KHR;
}

/// The parsed property list of a semaphore.
struct SemaphoreDescriptor {
    /// Index into the context's devices.
    device_index: usize,
    /// The external handle types, if any.
    import_type: Option<cl_properties>,
    export_type: Option<cl_properties>,
    backend_properties: Vec<Property>,
}

impl SemaphoreDescriptor {
    fn parse_properties(context: &Context, properties: &[cl_properties]) -> Result<Self> {
        let find_extension = |handle_type| {
            find_semaphore_handle_extension(handle_type)
                .filter(|name| context.supports_extension(name))
        };
        let (mut has_type, mut device_index, mut import_type, mut export_types) =
            (false, None, None, None);
        let mut backend_properties = Vec::new();
        for (name, values) in iterate_properties(properties) {
            backend_properties.push(match (name, values) {
                (TYPE_PROPERTY, [BINARY_TYPE]) => {
                    has_type = true;
                    Property::Value(name, BINARY_TYPE)
                }
                (DEVICE_LIST_PROPERTY | DEVICE_LIST_PROPERTY_0_9_0, _)
                    if device_index.is_none() =>
                {
                    let device_count = values.len();
                    ensure!(
                        device_count == 1,
                        CL_INVALID_DEVICE,
                        "the device handle list has {device_count} devices, expected 1"
                    );
                    let device_indices = context.find_device_indices(values)?;
                    device_index = Some(device_indices[0]);
                    Property::Devices(name, device_indices)
                }
                (CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR, _)
                    if context.supports_extension(EXTERNAL_SEMAPHORE) =>
                {
                    ensure!(
                        values.len() <= 1,
                        CL_INVALID_VALUE,
                        "CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR has more than one type: {values:x?}"
                    );
                    export_types = Some(values);
                    Property::List(name, values.to_vec())
                }
                (_, &[handle]) if find_extension(name).is_some() => {
                    let is_first_handle = import_type.replace(name).is_none();
                    ensure!(
                        is_first_handle,
                        CL_INVALID_PROPERTY,
                        "property {name:#x} is a second external handle to import"
                    );
                    Property::Value(name, handle)
                }
                _ => {
                    bail!(CL_INVALID_PROPERTY, "invalid value {values:x?} for property {name:#x}")
                }
            });
        }
        ensure!(has_type, CL_INVALID_VALUE, "sema_props has no CL_SEMAPHORE_TYPE_KHR");
        ensure!(
            import_type.is_none() || export_types.is_none(),
            CL_INVALID_OPERATION,
            "an imported semaphore cannot be exported"
        );
        let device_index =
            device_index.or((context.devices.len() == 1).then_some(0)).ok_or_else(|| {
                error!(
                    CL_INVALID_PROPERTY,
                    "a multi-device context requires CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR"
                )
            })?;
        let export_type = export_types.and_then(|handle_types| handle_types.first().copied());
        if let Some(handle_type) = import_type.or(export_type) {
            let extension = find_extension(handle_type).ok_or_else(|| {
                error!(CL_INVALID_PROPERTY, "unsupported handle type {handle_type:#x}")
            })?;
            context.ensure_devices_support(&[device_index], extension)?;
        }
        Ok(Self { device_index, import_type, export_type, backend_properties })
    }
}

impl Semaphore {
    /// On success, the backend owns an imported file descriptor.
    pub fn new(context: &Context, properties: Vec<cl_properties>) -> Result<Arc<Self>> {
        ensure!(
            context.supports_extension(SEMAPHORE) || context.supports_extension(EXTERNAL_SEMAPHORE),
            CL_INVALID_OPERATION,
            "no device in the context supports {SEMAPHORE}"
        );
        let descriptor = SemaphoreDescriptor::parse_properties(context, &properties)?;
        let resource = context.backend.create_semaphore(&descriptor.backend_properties)?;
        let is_shared = descriptor.import_type.or(descriptor.export_type).is_some();
        let scheduler_semaphore = context.scheduler.create_semaphore(resource, is_shared);
        Ok(Self::from_state(SemaphoreState {
            scheduler_semaphore,
            context: context.to_arc(),
            descriptor,
            properties,
        }))
    }

    /// Validates `device` and `handle_type`, and returns a closure that performs the export.
    pub fn prepare_export(
        &self,
        device: &Device,
        handle_type: cl_external_semaphore_handle_type_khr,
    ) -> Result<impl FnOnce() -> Result<c_int>> {
        let device_index = self.context.find_device_index(device)?;
        ensure!(
            device_index == self.descriptor.device_index,
            CL_INVALID_DEVICE,
            "device is not the device that the semaphore was created for"
        );
        ensure!(
            self.descriptor.export_type == Some(handle_type.into()),
            CL_INVALID_VALUE,
            "the semaphore was not created to export handle type {handle_type:#x}"
        );
        Ok(move || {
            if handle_type == CL_SEMAPHORE_HANDLE_SYNC_FD_KHR {
                // A sync file captures the signal that the backend has received at export time.
                self.scheduler_semaphore.wait_for_signal_submission();
            }
            self.context.backend.export_semaphore(
                &self.scheduler_semaphore.resource(),
                device_index,
                handle_type,
            )
        })
    }

    /// Recreates the backend semaphore, which is how the specification defines a re-import. The
    /// vendor's re-import call would change the payload for waits that have not been submitted yet.
    pub fn import_sync_file(&self, fd: c_int) -> Result<()> {
        ensure!(
            self.descriptor.import_type == Some(SYNC_FD_HANDLE),
            CL_INVALID_SEMAPHORE_KHR,
            "the semaphore was not created from a sync file"
        );
        let replace_fd = |property: &Property| match property {
            Property::Value(SYNC_FD_HANDLE, _) => {
                Property::Value(SYNC_FD_HANDLE, fd as cl_properties)
            }
            other => other.clone(),
        };
        let properties: Vec<_> =
            self.descriptor.backend_properties.iter().map(replace_fd).collect();
        let map_fd_error = |error: Error| match error.code {
            CL_INVALID_PROPERTY => error.with_code(CL_INVALID_VALUE),
            _ => error,
        };
        let resource = self.context.backend.create_semaphore(&properties);
        self.scheduler_semaphore.replace_resource(resource.map_err(map_fd_error)?);
        Ok(())
    }

    pub fn get_info(&self, param_name: cl_semaphore_info_khr) -> Result<Info> {
        const EXPORT_TYPES: cl_uint = CL_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR as _;
        let (device, export_type) =
            (&self.context.devices[self.descriptor.device_index], self.descriptor.export_type);
        let supports_export = || device.features().has_extension(EXTERNAL_SEMAPHORE);
        Ok(match param_name {
            CL_SEMAPHORE_CONTEXT_KHR => self.context.get_handle_info(),
            CL_SEMAPHORE_REFERENCE_COUNT_KHR => self.get_reference_count_info(),
            CL_SEMAPHORE_PROPERTIES_KHR => Info::from_slice(&self.properties),
            CL_SEMAPHORE_TYPE_KHR => Info::from_value(CL_SEMAPHORE_TYPE_BINARY_KHR),
            CL_SEMAPHORE_PAYLOAD_KHR => Info::from_value(
                self.context.backend.get_semaphore_payload(&self.scheduler_semaphore.resource())?,
            ),
            EXPORT_TYPES if supports_export() => {
                Info::from_values(export_type.map(|handle_type| handle_type as cl_uint))
            }
            CL_SEMAPHORE_EXPORTABLE_KHR if supports_export() => {
                Info::from_bool(export_type.is_some())
            }
            _ if matches!(param_name.into(), DEVICE_LIST_PROPERTY | DEVICE_LIST_PROPERTY_0_9_0) => {
                device.get_handle_info()
            }
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}

impl CommandBuilder<'_> {
    /// Enqueues a signal or a wait. `semaphores` must not be empty.
    pub fn enqueue_semaphore_command(
        self,
        action: SemaphoreAction,
        semaphores: &[&Semaphore],
    ) -> Result<Enqueued> {
        for semaphore in semaphores {
            self.check_device_association(
                &semaphore.context,
                &[semaphore.descriptor.device_index],
                "semaphore",
            )?;
        }
        self.check_wait_list_status()?;
        let scheduler_semaphores: Vec<_> =
            semaphores.iter().map(|semaphore| &semaphore.scheduler_semaphore).collect();
        scheduler::enqueue_semaphore_command(
            self.host_queue,
            action,
            &scheduler_semaphores,
            self.dependencies,
            self.is_observed,
        )
    }
}
