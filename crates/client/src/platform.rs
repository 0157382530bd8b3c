//! Platforms and devices.

use crate::ffi::{decode_string, define_handle, impl_sync, to_c_string};
use crate::sys::*;
use crate::{Error, Info, Result, call, raw_call};

define_handle!(
    #[derive(Clone, Copy)]
    Platform,
    clGetPlatformInfo
);
define_handle!(
    #[derive(Clone, Copy)]
    Device,
    clGetDeviceInfo
);
impl_sync!(Platform, Device);

/// Queries the count and then the handles. The code `not_found_code` means an empty list.
fn query_handles(
    not_found_code: cl_int,
    get: impl Fn(cl_uint, *mut *mut std::ffi::c_void, *mut cl_uint) -> Result<()>,
) -> Result<Vec<*mut std::ffi::c_void>> {
    let mut count = 0;
    match get(0, std::ptr::null_mut(), &mut count) {
        Err(error) if error.code() == Some(not_found_code) => return Ok(Vec::new()),
        other => other?,
    }
    let mut handles = vec![std::ptr::null_mut(); count as usize];
    if count > 0 {
        get(count, handles.as_mut_ptr(), std::ptr::null_mut())?;
    }
    Ok(handles)
}

impl Platform {
    pub fn list_all() -> Result<Vec<Self>> {
        let found = query_handles(CL_PLATFORM_NOT_FOUND_KHR, |capacity, destination, count| {
            // SAFETY: `destination` holds `capacity` handles.
            unsafe { call!(clGetPlatformIDs(capacity, destination, count)) }
        })?;
        Ok(found.into_iter().map(Self).collect())
    }

    pub fn name(&self) -> Result<String> {
        self.get_info_string(CL_PLATFORM_NAME)
    }

    /// Whether this is one of Clutch's platforms and not a vendor's.
    pub fn is_clutch(&self) -> Result<bool> {
        self.devices()?.first().map_or(Ok(false), Device::is_clutch)
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        self.list_devices_of_type(CL_DEVICE_TYPE_ALL)
    }

    pub fn list_devices_of_type(&self, kind: cl_device_type) -> Result<Vec<Device>> {
        let found = query_handles(CL_DEVICE_NOT_FOUND, |capacity, destination, count| {
            // SAFETY: `destination` holds `capacity` handles.
            unsafe { call!(clGetDeviceIDs(self.0, kind, capacity, destination, count)) }
        })?;
        Ok(found.into_iter().map(Device).collect())
    }

    /// The address of an extension function, or null.
    pub fn get_extension_function(&self, name: &str) -> Result<*mut std::ffi::c_void> {
        let name = to_c_string(name)?;
        // SAFETY: the name is NUL-terminated.
        unsafe { raw_call!(clGetExtensionFunctionAddressForPlatform(self.0, name.as_ptr())) }
    }
}

impl Device {
    /// The devices of every platform, in the loader's order.
    pub fn list_all() -> Result<Vec<Self>> {
        let mut devices = Vec::new();
        for platform in Platform::list_all()? {
            devices.extend(platform.devices()?);
        }
        Ok(devices)
    }

    /// The first GPU among `devices`, or else the first device.
    pub fn select_preferred(devices: &[Self]) -> Result<Self> {
        for device in devices {
            if device.is_gpu()? {
                return Ok(*device);
            }
        }
        devices.first().copied().ok_or(Error::NoDevice)
    }

    pub fn name(&self) -> Result<String> {
        self.get_info_string(CL_DEVICE_NAME)
    }

    pub fn platform(&self) -> Result<Platform> {
        Ok(Platform(self.get_info::<usize>(CL_DEVICE_PLATFORM)? as _))
    }

    /// Whether `CL_DRIVER_VERSION` names Clutch. The platform name can be the vendor's.
    pub fn is_clutch(&self) -> Result<bool> {
        Ok(self.get_info_string(CL_DRIVER_VERSION)?.contains(" Clutch "))
    }

    pub fn is_gpu(&self) -> Result<bool> {
        Ok(self.get_info::<cl_device_type>(CL_DEVICE_TYPE)? & CL_DEVICE_TYPE_GPU != 0)
    }

    pub fn extensions(&self) -> Result<Vec<String>> {
        let names = self.get_info_string(CL_DEVICE_EXTENSIONS)?;
        Ok(names.split_whitespace().map(str::to_owned).collect())
    }

    pub fn has_extension(&self, name: &str) -> Result<bool> {
        Ok(self.extensions()?.iter().any(|known| known == name))
    }

    /// The `(major, minor, patch)` that an OpenCL 3.0 device reports for an extension.
    pub fn get_extension_version(&self, name: &str) -> Result<Option<(u32, u32, u32)>> {
        let bytes = self.get_info_vec::<u8>(CL_DEVICE_EXTENSIONS_WITH_VERSION)?;
        let (entries, _) = bytes.as_chunks::<{ size_of::<cl_name_version>() }>();
        let mut entries = entries.iter().map(|entry| entry.split_at(size_of::<cl_version>()));
        Ok(entries.find(|entry| decode_string(entry.1) == name).map(|entry| {
            let version: cl_version = bytemuck::pod_read_unaligned(entry.0);
            (version >> 22, (version >> 12) & 0x3ff, version & 0xfff)
        }))
    }
}
