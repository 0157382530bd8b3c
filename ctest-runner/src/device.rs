//! Lists the devices that the loader offers this process.

use clap::ValueEnum;
use clutch_client::sys::{CL_DEVICE_TYPE_CPU, CL_DRIVER_VERSION};
use clutch_client::{Info, Platform, Result};
use serde::{Deserialize, Serialize};

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DeviceType {
    Gpu,
    Accelerator,
    Cpu,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub kind: DeviceType,
    pub platform: String,
    pub driver_version: String,
    pub platform_index: usize,
    pub device_index: usize,
}

impl Device {
    pub fn is_clutch(&self) -> bool {
        self.driver_version.contains(" Clutch ")
    }
}

pub fn list_devices() -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for (platform_index, platform) in Platform::list_all()?.into_iter().enumerate() {
        let cpus = platform.list_devices_of_type(CL_DEVICE_TYPE_CPU)?;
        for (device_index, device) in platform.devices()?.into_iter().enumerate() {
            let kind = if device.is_gpu()? {
                DeviceType::Gpu
            } else if cpus.contains(&device) {
                DeviceType::Cpu
            } else {
                DeviceType::Accelerator
            };
            devices.push(Device {
                name: device.name()?,
                kind,
                platform: platform.name()?,
                driver_version: device.get_info_string(CL_DRIVER_VERSION)?,
                platform_index,
                device_index,
            });
        }
    }
    Ok(devices)
}
