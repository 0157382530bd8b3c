//! The vendor's platforms and devices.

use std::ptr::null_mut;
use std::sync::Arc;

use super::context::Context;
use super::dispatch_table::{DispatchTable, OwnedHandle, RawHandle};
use super::quirks::DeviceQuirks;
use crate::backend::{self, ContextOptions};
use crate::cl::*;
use crate::command::NativeHandle;
use crate::error::Result;
use crate::features::CompilerProfile;
use crate::info::Info;
use crate::settings::{PlatformNameMode, settings};

pub struct Platform {
    table: &'static DispatchTable,
    pub handle: RawHandle,
    /// The application's loader also lists the vendor's own platform.
    is_vendor_listed: bool,
}

impl Platform {
    pub fn new(table: &'static DispatchTable, handle: RawHandle, is_vendor_listed: bool) -> Self {
        Self { table, handle, is_vendor_listed }
    }

    fn query_vendor(&self, name: cl_platform_info) -> Result<Info> {
        // SAFETY: `query!` allocates the size that the vendor reports.
        unsafe { query!(self.table, clGetPlatformInfo(self.handle.0, name)) }
    }

    fn reports_vendor_name(&self) -> bool {
        match settings().platform_name {
            PlatformNameMode::Auto => !self.is_vendor_listed,
            mode => mode == PlatformNameMode::Vendor,
        }
    }
}

/// Labels by the prefix of the vendor's platform name. The first match applies.
const VENDOR_LABELS: [(&str, &str); 5] = [
    ("Portable Computing Language", "PoCL"),
    ("Intel(R) OpenCL Graphics", "Intel GPU"),
    ("Intel(R) OpenCL HD Graphics", "Intel GPU"),
    ("Intel(R) OpenCL", "Intel"),
    ("rusticl", "Mesa"),
];

/// The result never contains `vendor_name`, because applications select or reject a platform by a
/// substring: DPC++ rejects every name that contains `NVIDIA CUDA`.
fn format_clutch_name(vendor_name: &str, icd_suffix: &str) -> String {
    let known_label = VENDOR_LABELS.iter().find(|(prefix, _)| vendor_name.starts_with(prefix));
    let labels = [
        known_label.map(|(_, label)| *label),
        vendor_name.split_whitespace().next(),
        Some(icd_suffix),
    ];
    let vendor_name = vendor_name.trim().to_lowercase();
    let is_usable =
        |label: &&str| !label.is_empty() && !label.to_lowercase().contains(&vendor_name);
    format!("Clutch ({})", labels.into_iter().flatten().find(is_usable).unwrap_or("other"))
}

/// Calls `query` twice: for the number of devices, then for their handles.
fn query_device_list(
    query: impl Fn(cl_uint, *mut cl_device_id, *mut cl_uint) -> Result<()>,
) -> Result<Vec<cl_device_id>> {
    let mut count = 0;
    query(0, null_mut(), &mut count)?;
    let mut devices = vec![null_mut(); count as usize];
    query(count, devices.as_mut_ptr(), null_mut())?;
    Ok(devices)
}

impl backend::Platform for Platform {
    fn get_info(&self, name: cl_platform_info) -> Result<Info> {
        let value = self.query_vendor(name)?;
        if name != CL_PLATFORM_NAME || self.reports_vendor_name() {
            return Ok(value);
        }
        let icd_suffix = self.query_vendor(CL_PLATFORM_ICD_SUFFIX_KHR).unwrap_or_default();
        Ok(Info::from_text(format_clutch_name(&value.to_text(), &icd_suffix.to_text())))
    }

    fn list_devices(&self) -> Vec<Arc<dyn backend::Device>> {
        let handles = query_device_list(|capacity, devices, count| {
            // SAFETY: `query_device_list` sizes the list.
            unsafe {
                call!(
                    self.table,
                    clGetDeviceIDs(self.handle.0, CL_DEVICE_TYPE_ALL, capacity, devices, count)
                )
            }
        });
        let handles =
            handles.inspect_err(|error| log::info!("cannot list a vendor's devices: {error}"));
        // SAFETY: a root device needs no release.
        let take_ownership = |handle| unsafe { OwnedHandle::new(self.table, handle, None) };
        let create_device =
            |handle| Arc::new(Device { table: self.table, handle: take_ownership(handle) }) as _;
        handles.unwrap_or_default().into_iter().map(create_device).collect()
    }

    fn create_context(
        &self,
        devices: &[Arc<dyn backend::Device>],
        options: &ContextOptions,
    ) -> Result<Arc<dyn backend::Context>> {
        Ok(Arc::new(Context::new(self.table, self.handle, devices.to_vec(), options)?))
    }
}

pub struct Device {
    table: &'static DispatchTable,
    pub handle: OwnedHandle,
}

impl backend::Device for Device {
    fn handle(&self) -> NativeHandle {
        NativeHandle::from_pointer(self.handle.raw())
    }

    fn get_compiler_profile(&self) -> CompilerProfile {
        DeviceQuirks::from_device(self).get_compiler_profile()
    }

    fn get_info(&self, name: cl_device_info) -> Result<Info> {
        // SAFETY: `query!` sizes the result.
        unsafe { query!(self.table, clGetDeviceInfo(self.handle.raw(), name)) }
    }

    fn create_sub_devices(
        &self,
        properties: &[cl_device_partition_property],
    ) -> Result<Vec<Arc<dyn backend::Device>>> {
        let table = self.table;
        let handles = query_device_list(|capacity, devices, count| {
            // SAFETY: the properties are zero-terminated, and `query_device_list` sizes the list.
            unsafe {
                call!(
                    table,
                    clCreateSubDevices(
                        self.handle.raw(),
                        properties.as_ptr(),
                        capacity,
                        devices,
                        count
                    )
                )
            }
        })?;
        // SAFETY: each sub-device has one reference.
        let take_ownership =
            |handle| unsafe { OwnedHandle::new(table, handle, table.clReleaseDevice) };
        Ok(handles
            .into_iter()
            .map(|handle| Arc::new(Self { table, handle: take_ownership(handle) }) as _)
            .collect())
    }

    fn get_device_and_host_time(&self) -> Result<[cl_ulong; 2]> {
        let (mut device_time, mut host_time) = (0, 0);
        // SAFETY: both results are locals.
        unsafe {
            call!(
                self.table,
                clGetDeviceAndHostTimer(self.handle.raw(), &mut device_time, &mut host_time)
            )
        }?;
        Ok([device_time, host_time])
    }

    fn get_host_time(&self) -> Result<cl_ulong> {
        let mut host_time = 0;
        // SAFETY: the result is a local.
        unsafe { call!(self.table, clGetHostTimer(self.handle.raw(), &mut host_time)) }?;
        Ok(host_time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clutch_name_omits_full_vendor_name() {
        for (vendor_name, icd_suffix, expected) in [
            ("NVIDIA CUDA", "NV", "Clutch (NVIDIA)"),
            ("AMD Accelerated Parallel Processing", "AMD", "Clutch (AMD)"),
            ("Portable Computing Language", "POCL", "Clutch (PoCL)"),
            ("Intel(R) OpenCL", "INTEL", "Clutch (Intel)"),
            ("Intel(R) OpenCL Graphics", "INTEL", "Clutch (Intel GPU)"),
            ("rusticl", "MESA", "Clutch (Mesa)"),
            ("Oclgrind", "oclg", "Clutch (oclg)"),
            ("Mock", "MOCK", "Clutch (other)"),
        ] {
            assert_eq!(format_clutch_name(vendor_name, icd_suffix), expected);
        }
    }
}
