//! Adjusts a vendor's device information to what the CUDA backend supports.

use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::CUdevice_attribute::*;

use super::device::find_device;
use super::driver::get_driver;
use crate::backend::Device;
use crate::cl::*;
use crate::command::NativeHandle;
use crate::error::Result;
use crate::features::CompilerProfile;
use crate::info::Info;

/// CUDA has no such handle types, and a 2D image is always an array.
const UNSUPPORTED_EXTENSIONS: [&str; 3] = [
    "cl_khr_external_semaphore_sync_fd",
    "cl_khr_external_memory_dma_buf",
    "cl_khr_image2d_from_buffer",
];

/// Removes what the CUDA backend lacks from `info`, the result of a platform or device query.
pub fn remove_unsupported(name: cl_uint, info: Info) -> Info {
    let is_supported = |extension: &&str| !UNSUPPORTED_EXTENSIONS.contains(extension);
    let retain_handle_type = |supported: cl_uint| {
        Info::from_values(info.to_vec::<cl_uint>().into_iter().filter(|&kind| kind == supported))
    };
    match name {
        CL_PLATFORM_EXTENSIONS | CL_DEVICE_EXTENSIONS => Info::from_text(
            Vec::from_iter(info.to_text().split_whitespace().filter(is_supported)).join(" "),
        ),
        CL_PLATFORM_EXTENSIONS_WITH_VERSION | CL_DEVICE_EXTENSIONS_WITH_VERSION => {
            let extensions = info.to_name_versions();
            let extensions = extensions.iter().map(|(name, version)| (name.as_str(), *version));
            Info::from_name_versions(extensions.filter(|(name, _)| is_supported(name)))
        }
        CL_PLATFORM_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR
        | CL_DEVICE_SEMAPHORE_EXPORT_HANDLE_TYPES_KHR => Info::default(),
        CL_PLATFORM_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR
        | CL_DEVICE_SEMAPHORE_IMPORT_HANDLE_TYPES_KHR => {
            retain_handle_type(CL_SEMAPHORE_HANDLE_OPAQUE_FD_KHR)
        }
        CL_PLATFORM_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR
        | CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR => {
            retain_handle_type(CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR)
        }
        _ => info,
    }
}

/// A device whose every context selects the CUDA backend, if CUDA can use it at all.
pub struct ReportedDevice {
    vendor: Arc<dyn Device>,
    /// Whether it has concurrent managed access. `None` if CUDA cannot use the device.
    managed_access: OnceLock<Option<bool>>,
}

impl ReportedDevice {
    pub fn new(vendor: Arc<dyn Device>) -> Self {
        Self { vendor, managed_access: OnceLock::new() }
    }

    fn query_managed_access(&self) -> Option<bool> {
        let uuid = self.vendor.get_info(CL_DEVICE_UUID_KHR).ok()?.to_value().ok()?;
        let driver = get_driver().ok()?;
        // SAFETY: the function has no preconditions.
        unsafe { cuda!(driver, cuInit(0)) }.ok()?;
        let device = find_device(driver, uuid).ok()?;
        let has_attribute = |attribute| {
            // SAFETY: the pointer is to a local.
            unsafe { cuda!(driver, cuDeviceGetAttribute(attribute, device) -> _) }
                .is_ok_and(|value| value != 0)
        };
        has_attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)
            .then(|| has_attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS))
    }

    /// `None` if the vendor's result applies.
    fn get_capabilities(&self, name: cl_device_info) -> Option<cl_bitfield> {
        const EXCLUSIVE: cl_bitfield =
            CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL | CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL;
        // Over PCIe, a kernel's atomic operations are not atomic for the host.
        const CONCURRENT: cl_bitfield =
            EXCLUSIVE | CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ACCESS_INTEL;
        let (bits, managed_bits) = match name {
            CL_DEVICE_SVM_CAPABILITIES => {
                (CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_BUFFER)
            }
            CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL => (EXCLUSIVE, 0),
            CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL => (CONCURRENT, 0),
            CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL => (0, CONCURRENT),
            _ => return None,
        };
        let has_managed_access =
            (*self.managed_access.get_or_init(|| self.query_managed_access()))?;
        Some(if has_managed_access { bits | managed_bits } else { bits })
    }
}

/// Whether `device` reports capabilities that only the CUDA backend has.
pub fn reports_cuda_capabilities(device: &dyn Device) -> bool {
    device.get_info(CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL).is_ok()
}

impl Device for ReportedDevice {
    fn handle(&self) -> NativeHandle {
        self.vendor.handle()
    }

    fn get_info(&self, name: cl_device_info) -> Result<Info> {
        match self.get_capabilities(name) {
            Some(capabilities) => Ok(Info::from_value(capabilities)),
            None => Ok(remove_unsupported(name, self.vendor.get_info(name)?)),
        }
    }

    fn get_compiler_profile(&self) -> CompilerProfile {
        self.vendor.get_compiler_profile()
    }

    fn create_sub_devices(
        &self,
        properties: &[cl_device_partition_property],
    ) -> Result<Vec<Arc<dyn Device>>> {
        self.vendor.create_sub_devices(properties)
    }

    fn get_device_and_host_time(&self) -> Result<[cl_ulong; 2]> {
        self.vendor.get_device_and_host_time()
    }

    fn get_host_time(&self) -> Result<cl_ulong> {
        self.vendor.get_host_time()
    }
}
