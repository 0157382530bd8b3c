//! Contexts.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::device::{Device, DeviceLimits};
use super::gl_context::{GL_PROPERTY_NAMES, GlSharing, parse_gl_properties};
use super::object::{Object, ObjectType, create_handle_list_info};
use super::parse_property_pairs;
use super::platform::{Platform, get_platforms};
use super::queue::Queue;
use crate::backend::{self, ContextOptions, ErrorListener, Hook};
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;
use crate::features::GL_SHARING;
use crate::info::{Info, create_unknown_query_error};
use crate::memory::RangeSet;
use crate::opengl::ShareGroup;
use crate::process;
use crate::scheduler::Scheduler;

pub type Context = Object<ContextState>;

pub struct ContextState {
    pub(super) devices: Vec<Arc<Device>>,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
    pub(super) scheduler: Scheduler,
    pub(super) backend: Arc<dyn backend::Context>,
    /// Host ranges that the backend can access directly: mappings, SVM allocations and host
    /// pointers that it uses as storage.
    pub(super) backend_host_ranges: RangeSet,
    /// Indexed by device.
    pub(super) default_device_queues: Mutex<Vec<Weak<Queue>>>,
    pub(super) gl_sharing: Option<GlSharing>,
    destructors: Mutex<Vec<Hook>>,
}

impl ObjectType for ContextState {
    const NAME: &str = "context";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_CONTEXT;

    /// Applications release all objects and then destroy the data that their callbacks use.
    fn handle_last_release(&self) {
        self.scheduler.callbacks.flush(self.scheduler.tuning.callback_timeout);
    }
}

impl Context {
    /// Parses `properties` into the `CL_CONTEXT_PLATFORM` value and the remaining options.
    pub fn parse_properties(
        properties: &[cl_properties],
    ) -> Result<(Option<&'static Platform>, ContextOptions)> {
        let (mut platform, mut options) = (None, ContextOptions::default());
        for (name, value) in parse_property_pairs(properties, CL_INVALID_PROPERTY)? {
            match (name as cl_context_properties, value) {
                (CL_CONTEXT_PLATFORM, _) => {
                    let requested_platform = get_platforms()
                        .iter()
                        .find(|platform| platform.get_handle_address() as cl_properties == value);
                    platform = Some(&**requested_platform.ok_or_else(|| {
                        error!(
                            CL_INVALID_PLATFORM,
                            "CL_CONTEXT_PLATFORM {value:#x} is not a Clutch platform"
                        )
                    })?);
                }
                (CL_CONTEXT_INTEROP_USER_SYNC, 0 | 1) => {
                    options.interop_user_sync = Some(value == 1)
                }
                (name, _) if GL_PROPERTY_NAMES.contains(&name) => {}
                _ => bail!(
                    CL_INVALID_PROPERTY,
                    "unsupported property {name:#x} with value {value:#x}"
                ),
            }
        }
        Ok((platform, options))
    }

    pub fn new(
        properties: Vec<cl_properties>,
        requested_devices: &[Arc<Device>],
        listener: Option<(ErrorListener, Address)>,
    ) -> Result<Arc<Self>> {
        let (requested_platform, options) = Self::parse_properties(&properties)?;
        let platform =
            requested_platform.map_or_else(|| requested_devices[0].platform(), Platform::to_arc);
        let mut devices: Vec<Arc<Device>> = Vec::new();
        for device in requested_devices {
            ensure!(
                device.platform().is_same_object(&platform),
                CL_INVALID_DEVICE,
                "device {:#x} does not belong to the context's platform",
                device.get_handle_address()
            );
            if devices.iter().all(|existing| !existing.is_same_object(device)) {
                devices.push(device.clone());
            }
        }
        let gl_handles = parse_gl_properties(&properties)?;
        ensure!(
            gl_handles.is_none()
                || devices.iter().all(|device| device.features().has_extension(GL_SHARING)),
            CL_INVALID_OPERATION,
            "CL_GL_CONTEXT_KHR requires {GL_SHARING} on every device"
        );
        let share_group = gl_handles.map(ShareGroup::join).transpose()?;
        let options = ContextOptions { listener, share_group, ..options };
        let backend_devices: Vec<_> = devices.iter().map(|device| device.backend.clone()).collect();
        let backend = platform.backend.create_context(&backend_devices, &options)?;
        process::install_hooks();
        Ok(Self::from_state(ContextState {
            default_device_queues: Mutex::new(devices.iter().map(|_| Weak::new()).collect()),
            devices,
            properties,
            scheduler: Scheduler::new(&backend)?,
            gl_sharing: options.share_group.map(|group| GlSharing::new(group, &backend)),
            backend,
            backend_host_ranges: RangeSet::default(),
            destructors: Mutex::default(),
        }))
    }

    pub fn get_info(&self, param_name: cl_context_info) -> Result<Info> {
        Ok(match param_name {
            CL_CONTEXT_REFERENCE_COUNT => self.get_reference_count_info(),
            CL_CONTEXT_NUM_DEVICES => Info::from_count(self.devices.len()),
            CL_CONTEXT_DEVICES => create_handle_list_info(&self.devices),
            CL_CONTEXT_PROPERTIES => Info::from_slice(&self.properties),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }

    pub fn add_destructor(&self, destructor: Hook) {
        self.destructors.lock().push(destructor);
    }

    pub(super) fn find_device_index(&self, device: &Device) -> Result<usize> {
        let index = self.devices.iter().position(|candidate| candidate.is_same_object(device));
        index.ok_or_else(|| {
            error!(
                CL_INVALID_DEVICE,
                "device {:#x} is not in the context",
                device.get_handle_address()
            )
        })
    }

    pub(super) fn any_device_satisfies(&self, predicate: impl Fn(&DeviceLimits) -> bool) -> bool {
        self.devices.iter().any(|device| predicate(device.limits()))
    }

    pub(super) fn ensure_same_context(&self, other: &Self, object_name: &str) -> Result<()> {
        ensure!(
            self.is_same_object(other),
            CL_INVALID_CONTEXT,
            "the {object_name} belongs to a different context"
        );
        Ok(())
    }
}

impl Drop for ContextState {
    fn drop(&mut self) {
        for destructor in self.destructors.get_mut().drain(..).rev() {
            self.backend.add_release_hook(destructor);
        }
    }
}
