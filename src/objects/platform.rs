//! Platforms: one for each backend platform.

use std::sync::{Arc, LazyLock};

use super::device::Device;
use super::object::{Object, ObjectType};
use crate::backend;
use crate::cl::*;
use crate::error::Result;
use crate::features::{Features, OpenClVersions, parse_vendor_extensions};
use crate::info::Info;
use crate::settings::settings;

pub type Platform = Object<PlatformState>;

pub struct PlatformState {
    pub(super) backend: Box<dyn backend::Platform>,
    pub(super) features: Features,
    /// The backend has no kernel argument info unless the build options request it (PoCL).
    pub(super) requires_arg_info_option: bool,
    devices: Vec<Arc<Device>>,
}

impl ObjectType for PlatformState {
    const NAME: &str = "platform";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_PLATFORM;
}

/// Returns all platforms. Platforms with a GPU are sorted first.
pub fn get_platforms() -> &'static [Arc<Platform>] {
    static PLATFORMS: LazyLock<Vec<Arc<Platform>>> = LazyLock::new(discover_platforms);
    &PLATFORMS
}

fn discover_platforms() -> Vec<Arc<Platform>> {
    let is_gpu = |device: &Arc<dyn backend::Device>| {
        let device_type =
            device.get_info(CL_DEVICE_TYPE).and_then(|info| info.to_value::<cl_device_type>());
        device_type.is_ok_and(|device_type| device_type & CL_DEVICE_TYPE_GPU != 0)
    };
    let mut backend_platforms: Vec<_> = backend::discover_platforms()
        .into_iter()
        .map(|platform| (platform.list_devices(), platform))
        .collect();
    backend_platforms.sort_by_key(|(devices, _)| !devices.iter().any(is_gpu));

    // A device's rank is its position in `CLUTCH_DEVICES`, or its index if that is unset.
    let mut device_indices = 0..;
    let get_rank = |device_index| {
        settings().devices.as_ref().map_or(Some(device_index), |selected_indices| {
            selected_indices.iter().position(|&other| other == device_index)
        })
    };
    let mut ranked_platforms = Vec::new();
    for (devices, platform) in backend_platforms {
        let devices = devices.into_iter().zip(&mut device_indices);
        let mut devices: Vec<_> = devices
            .filter_map(|(device, device_index)| Some((get_rank(device_index)?, device)))
            .collect();
        devices.sort_by_key(|&(rank, _)| rank);
        if let Some(&(best_rank, _)) = devices.first() {
            ranked_platforms.push((
                best_rank,
                Platform::new(platform, devices.into_iter().map(|(_, device)| device)),
            ));
        }
    }
    for device_index in settings()
        .devices
        .iter()
        .flatten()
        .filter(|&&device_index| device_index >= device_indices.start)
    {
        log::error!(
            "CLUTCH_DEVICES names device {device_index}, but only {} were found, numbered from 0",
            device_indices.start
        );
    }
    ranked_platforms.sort_by_key(|&(rank, _)| rank);
    ranked_platforms.into_iter().map(|(_, platform)| platform).collect()
}

impl Platform {
    fn new(
        backend: Box<dyn backend::Platform>,
        devices: impl Iterator<Item = Arc<dyn backend::Device>>,
    ) -> Arc<Self> {
        let extension_names = backend.get_info(CL_PLATFORM_EXTENSIONS).unwrap_or_default();
        let versions = backend.get_info(CL_PLATFORM_EXTENSIONS_WITH_VERSION).ok();
        let devices: Vec<_> = devices.collect();
        let is_nvidia =
            devices.iter().any(|device| device.get_compiler_profile().ptx_architecture.is_some());
        let features =
            Features::new(&parse_vendor_extensions(&extension_names, versions), is_nvidia);
        let requires_arg_info_option = backend
            .get_info(CL_PLATFORM_ICD_SUFFIX_KHR)
            .is_ok_and(|suffix| suffix.to_text() == "POCL");
        Self::from_state_cyclic(|weak_self| {
            let devices = devices
                .into_iter()
                .map(|device| Device::new(weak_self.clone(), device, None))
                .collect();
            PlatformState { backend, features, requires_arg_info_option, devices }
        })
    }

    pub fn get_info(&self, param_name: cl_platform_info) -> Result<Info> {
        Ok(match param_name {
            CL_PLATFORM_VERSION if self.get_standard().is_raised() => {
                self.get_standard().format_version_string(&self.backend.get_info(param_name)?)
            }
            CL_PLATFORM_NUMERIC_VERSION if self.get_standard().is_raised() => {
                Info::from_value(self.get_standard().reported)
            }
            CL_PLATFORM_ICD_SUFFIX_KHR => Info::from_text("CLUTCH"),
            CL_PLATFORM_EXTENSIONS => self.features.get_extension_names(),
            CL_PLATFORM_EXTENSIONS_WITH_VERSION => self.features.get_extension_versions(),
            CL_PLATFORM_UNLOADABLE_KHR => Info::from_bool(false),
            _ => match self
                .features
                .get_extension_info(param_name)
                .filter(|_| param_name < CL_DEVICE_TYPE)
            {
                Some(result) => {
                    result.ok_or_else(|| crate::info::create_unknown_query_error(param_name))?
                }
                None => self
                    .features
                    .filter_interop_info(param_name, self.backend.get_info(param_name)?)?,
            },
        })
    }

    /// Returns the highest device version: a platform's version must be at least that of each
    /// device.
    fn get_standard(&self) -> OpenClVersions {
        let standards = self.devices.iter().map(|device| device.features().versions);
        standards.max_by_key(|standard| standard.reported).unwrap_or_default()
    }

    /// Whether any device of the platform reports `extension`.
    pub fn supports_extension(&self, extension: &str) -> bool {
        self.devices.iter().any(|device| device.features().has_extension(extension))
    }

    pub fn find_devices(&self, device_type: cl_device_type) -> Result<Vec<Arc<Device>>> {
        const VALID_TYPES: cl_device_type = CL_DEVICE_TYPE_DEFAULT
            | CL_DEVICE_TYPE_CPU
            | CL_DEVICE_TYPE_GPU
            | CL_DEVICE_TYPE_ACCELERATOR
            | CL_DEVICE_TYPE_CUSTOM;
        // OpenCV stores `CL_DEVICE_TYPE_ALL` in an `int`, so it arrives sign-extended.
        let is_valid = device_type & CL_DEVICE_TYPE_ALL == CL_DEVICE_TYPE_ALL
            || (device_type != 0 && device_type & !VALID_TYPES == 0);
        ensure!(is_valid, CL_INVALID_DEVICE_TYPE, "invalid device_type {device_type:#x}");
        let has_requested_type = |(index, device): &(usize, &Arc<Device>)| {
            let default_bit = if *index == 0 { CL_DEVICE_TYPE_DEFAULT } else { 0 };
            (device.limits().device_type & !CL_DEVICE_TYPE_DEFAULT | default_bit) & device_type != 0
        };
        let devices: Vec<_> = self
            .devices
            .iter()
            .enumerate()
            .filter(has_requested_type)
            .map(|(_, device)| device.clone())
            .collect();
        ensure!(
            !devices.is_empty(),
            CL_DEVICE_NOT_FOUND,
            "the platform has no device of type {device_type:#x}"
        );
        Ok(devices)
    }
}
