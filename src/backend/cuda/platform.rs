//! Wraps a vendor's platform, and selects the backend of each context.

use std::sync::Arc;

use log::Level;

use super::context::Context;
use super::reported_device::{ReportedDevice, remove_unsupported, reports_cuda_capabilities};
use crate::backend::{self, ContextOptions, Device, Platform};
use crate::cl::*;
use crate::error::Result;
use crate::info::Info;
use crate::settings::{BackendMode, settings};

struct SelectingPlatform {
    vendor: Arc<dyn Platform>,
    mode: BackendMode,
}

/// Platform and device information stays the vendor's, apart from what differs on the CUDA backend.
pub fn wrap_platform(vendor: Box<dyn Platform>, mode: BackendMode) -> Box<dyn Platform> {
    Box::new(SelectingPlatform { vendor: vendor.into(), mode })
}

impl Platform for SelectingPlatform {
    fn get_info(&self, name: cl_platform_info) -> Result<Info> {
        let info = self.vendor.get_info(name)?;
        let uses_cuda =
            self.list_devices().iter().any(|device| reports_cuda_capabilities(&**device));
        Ok(if uses_cuda { remove_unsupported(name, info) } else { info })
    }

    fn list_devices(&self) -> Vec<Arc<dyn Device>> {
        let devices = self.vendor.list_devices();
        // A context of several devices would use the opencl backend.
        let is_single =
            devices.len() == 1 || settings().devices.as_ref().is_some_and(|list| list.len() == 1);
        let wrap_device = |device: Arc<dyn Device>| {
            let always_selects_cuda = self.mode == BackendMode::Cuda
                && is_single
                && device.get_compiler_profile().ptx_architecture.is_some();
            if always_selects_cuda { Arc::new(ReportedDevice::new(device)) } else { device }
        };
        devices.into_iter().map(wrap_device).collect()
    }

    /// `clutch doctor` reports the line that this logs.
    fn create_context(
        &self,
        devices: &[Arc<dyn Device>],
        options: &ContextOptions,
    ) -> Result<Arc<dyn backend::Context>> {
        let is_nvidia = devices[0].get_compiler_profile().ptx_architecture.is_some();
        let (level, reason) = match (self.mode, devices) {
            (BackendMode::OpenCl, _) => (Level::Info, "CLUTCH_BACKEND=opencl".into()),
            _ if !is_nvidia => (Level::Info, "the vendor is not NVIDIA".into()),
            (BackendMode::Auto, _) => {
                (Level::Info, "cuda is experimental and needs CLUTCH_BACKEND=cuda".into())
            }
            (BackendMode::Cuda, [device]) => {
                match Context::new(self.vendor.clone(), device.clone(), options) {
                    Ok(context) => {
                        log::info!("backend: cuda (CLUTCH_BACKEND=cuda)");
                        return Ok(Arc::new(context));
                    }
                    Err(error) if reports_cuda_capabilities(&**device) => return Err(error),
                    Err(error) => (Level::Error, format!("cuda failed: {}", error.reason)),
                }
            }
            (BackendMode::Cuda, _) => {
                (Level::Warn, format!("cuda needs 1 device, and the context has {}", devices.len()))
            }
        };
        log::log!(level, "backend: opencl ({reason})");
        self.vendor.create_context(devices, options)
    }
}
