//! Selects the backend of each platform.

use super::platform::Platform;
use super::{cuda, fault_injection, opencl, timer};
use crate::settings::settings;

/// Opens every vendor that can be found.
pub fn discover_platforms() -> Vec<Box<dyn Platform>> {
    let vendors = opencl::discover_platforms().into_iter();
    let platforms = vendors.map(|vendor| cuda::wrap_platform(vendor, settings().backend));
    let platforms = platforms.map(timer::wrap_platform);
    match settings().test_backend {
        Some(options) => {
            platforms.map(|inner| fault_injection::wrap_platform(inner, options)).collect()
        }
        None => platforms.collect(),
    }
}
