//! The OpenGL side of a context: its properties, its share group and `clGetGLContextInfoKHR`.

use std::sync::Arc;

use parking_lot::Mutex;

use super::context::Context;
use super::object::create_handle_list_info;
use super::parse_property_pairs;
use super::platform::get_platforms;
use crate::backend::{self, Throttle};
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;
use crate::features::GL_SHARING;
use crate::info::{Info, create_unknown_query_error};
use crate::memory::GlCopier;
use crate::opengl::{GlHandles, ShareGroup, WindowSystem};
use crate::scheduler::Completion;

pub(super) const GL_PROPERTY_NAMES: std::ops::RangeInclusive<cl_context_properties> =
    CL_GL_CONTEXT_KHR..=CL_CGL_SHAREGROUP_KHR;

pub struct GlSharing {
    pub group: Arc<ShareGroup>,
    pub copier: Arc<GlCopier>,
    /// Releases that could not block their caller, because they may depend on a user event.
    pub deferred_releases: Mutex<Vec<Arc<Completion>>>,
}

impl GlSharing {
    pub fn new(group: Arc<ShareGroup>, backend: &Arc<dyn backend::Context>) -> Self {
        Self { group, copier: GlCopier::new(backend.clone()), deferred_releases: Mutex::default() }
    }
}

/// `None` if `properties` specifies no OpenGL context.
pub(super) fn parse_gl_properties(properties: &[cl_properties]) -> Result<Option<GlHandles>> {
    let pairs = parse_property_pairs(properties, CL_INVALID_PROPERTY)?;
    let pairs: Vec<_> = pairs.map(|(name, value)| (name as _, Address(value as _))).collect();
    ensure!(
        pairs.iter().all(|(name, _)| *name != CL_CONTEXT_INTEROP_USER_SYNC)
            || pairs.iter().all(|(name, _)| !GL_PROPERTY_NAMES.contains(name)),
        CL_INVALID_PROPERTY,
        "CL_CONTEXT_INTEROP_USER_SYNC cannot be combined with a property of {GL_SHARING}"
    );
    let find_value = |name| {
        pairs.iter().find(|pair| pair.0 == name && !pair.1.is_null()).map(|&(_, value)| value)
    };
    ensure!(
        find_value(CL_WGL_HDC_KHR).or(find_value(CL_CGL_SHAREGROUP_KHR)).is_none(),
        CL_INVALID_OPERATION,
        "CL_WGL_HDC_KHR and CL_CGL_SHAREGROUP_KHR are unsupported on Linux"
    );
    let Some(context) = find_value(CL_GL_CONTEXT_KHR) else { return Ok(None) };
    let (window_system, display) = match [CL_EGL_DISPLAY_KHR, CL_GLX_DISPLAY_KHR].map(find_value) {
        [Some(display), None] => (WindowSystem::Egl, display),
        [None, Some(display)] => (WindowSystem::Glx, display),
        [Some(_), Some(_)] => {
            bail!(CL_INVALID_OPERATION, "both CL_EGL_DISPLAY_KHR and CL_GLX_DISPLAY_KHR are set")
        }
        [None, None] => bail!(
            CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR,
            "CL_GL_CONTEXT_KHR {:#x} requires CL_EGL_DISPLAY_KHR or CL_GLX_DISPLAY_KHR",
            context.0
        ),
    };
    Ok(Some(GlHandles { window_system, display, context }))
}

impl Context {
    pub(super) fn get_gl_sharing(&self) -> Result<&GlSharing> {
        self.gl_sharing.as_ref().ok_or_else(|| {
            error!(CL_INVALID_CONTEXT, "the context was not created with CL_GL_CONTEXT_KHR")
        })
    }

    /// Called after a user event is set, so that the caller's later OpenGL commands follow the
    /// releases that the event has unblocked.
    pub(super) fn wait_for_deferred_releases(&self) {
        if let Some(sharing) = &self.gl_sharing
            && sharing.group.has_caller_context()
        {
            let releases = std::mem::take(&mut *sharing.deferred_releases.lock());
            if self.scheduler.may_wait_for_application() {
                sharing.deferred_releases.lock().extend(releases);
            } else if !releases.is_empty() {
                self.scheduler.wait_without_reporting(&releases, Throttle::Balanced);
            }
        }
    }

    pub fn get_gl_context_info(
        properties: &[cl_properties],
        param_name: cl_gl_context_info,
    ) -> Result<Info> {
        let to_invalid_value = |error: crate::error::Error| match error.code {
            CL_INVALID_PROPERTY => error.with_code(CL_INVALID_VALUE),
            _ => error,
        };
        let platform = Self::parse_properties(properties).map_err(to_invalid_value)?.0;
        let platform = platform.or(get_platforms().first().map(|platform| &**platform));
        let Some(handles) = parse_gl_properties(properties).map_err(to_invalid_value)? else {
            bail!(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR, "properties has no CL_GL_CONTEXT_KHR")
        };
        let device_uuid = ShareGroup::join(handles)?.device_uuid;
        let devices = platform.and_then(|platform| platform.find_devices(CL_DEVICE_TYPE_ALL).ok());
        let mut devices = devices.unwrap_or_default();
        devices.retain(|device| device.features().has_extension(GL_SHARING));
        // The device that renders comes first. Every other one can share by copying.
        devices
            .sort_by_key(|device| Some(device.get_scalar_info(CL_DEVICE_UUID_KHR)) != device_uuid);
        match param_name {
            CL_DEVICES_FOR_GL_CONTEXT_KHR => Ok(create_handle_list_info(&devices)),
            CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR => Ok(create_handle_list_info(devices.first())),
            _ => Err(create_unknown_query_error(param_name)),
        }
    }
}
