//! The platforms and devices of a backend.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::context::Context;
use crate::cl::*;
use crate::command::{Address, NativeHandle};
use crate::error::Result;
use crate::features::CompilerProfile;
use crate::info::Info;
use crate::opengl::ShareGroup;

pub trait Platform: Send + Sync {
    fn get_info(&self, name: cl_platform_info) -> Result<Info>;
    fn list_devices(&self) -> Vec<Arc<dyn Device>>;
    /// `devices` is not empty, and has only devices of this platform.
    fn create_context(
        &self,
        devices: &[Arc<dyn Device>],
        options: &ContextOptions,
    ) -> Result<Arc<dyn Context>>;
}

pub trait Device: Send + Sync {
    fn handle(&self) -> NativeHandle;
    fn get_info(&self, name: cl_device_info) -> Result<Info>;
    fn get_compiler_profile(&self) -> CompilerProfile;
    /// `properties` includes its terminator.
    fn create_sub_devices(
        &self,
        properties: &[cl_device_partition_property],
    ) -> Result<Vec<Arc<dyn Device>>>;
    /// Both clocks, read at the same time.
    fn get_device_and_host_time(&self) -> Result<[cl_ulong; 2]>;
    fn get_host_time(&self) -> Result<cl_ulong>;

    fn has_extension(&self, name: &str) -> bool {
        let extensions = self.get_info(CL_DEVICE_EXTENSIONS).unwrap_or_default();
        extensions.to_text().split_whitespace().any(|extension| extension == name)
    }
}

/// The `pfn_notify` of `clCreateContext`.
pub type ErrorListener = unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void);

#[derive(Default)]
pub struct ContextOptions {
    pub interop_user_sync: Option<bool>,
    pub share_group: Option<Arc<ShareGroup>>,
    /// With its `user_data`.
    pub listener: Option<(ErrorListener, Address)>,
}
