//! Devices and sub-devices.

use std::sync::{Arc, OnceLock, Weak};

use bytemuck::Pod;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::object::{Object, ObjectType, create_optional_handle_info};
use super::platform::Platform;
use crate::backend::{self, UsmKind};
use crate::cl::*;
use crate::error::Result;
use crate::features::{BUFFER_DEVICE_ADDRESS, Features};
use crate::info::{Info, create_unknown_query_error};

pub type Device = Object<DeviceState>;

pub struct DeviceState {
    platform: Weak<Platform>,
    pub(super) backend: Arc<dyn backend::Device>,
    parent: Option<Arc<Device>>,
    features: OnceLock<Features>,
    limits: OnceLock<DeviceLimits>,
    /// Cached query results. Applications repeat the same queries thousands of times.
    info_cache: RwLock<FxHashMap<cl_device_info, Info>>,
}

impl ObjectType for DeviceState {
    const NAME: &str = "device";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_DEVICE;

    fn is_reference_counted(&self) -> bool {
        self.parent.is_some()
    }
}

/// The device properties that validation uses. Zero means that the feature is unsupported.
pub struct DeviceLimits {
    pub device_type: cl_device_type,
    pub version: cl_version,
    pub address_bits: cl_uint,
    pub max_work_item_sizes: Vec<usize>,
    pub max_work_group_size: usize,
    pub local_memory_size: cl_ulong,
    pub max_allocation_size: cl_ulong,
    /// The required alignment of a sub-buffer's origin, in bytes.
    pub sub_buffer_alignment: usize,
    pub supports_images: bool,
    pub supports_non_uniform_groups: bool,
    pub supports_native_kernels: bool,
    pub svm_capabilities: cl_device_svm_capabilities,
    pub supports_device_addresses: bool,
    pub usm_kinds: Vec<UsmKind>,
}

impl DeviceLimits {
    pub(super) fn supports_usm(&self, kind: UsmKind) -> bool {
        self.usm_kinds.contains(&kind)
    }
}

impl Device {
    pub(super) fn new(
        platform: Weak<Platform>,
        backend: Arc<dyn backend::Device>,
        parent: Option<Arc<Self>>,
    ) -> Arc<Self> {
        Self::from_state(DeviceState {
            platform,
            backend,
            parent,
            features: OnceLock::new(),
            limits: OnceLock::new(),
            info_cache: RwLock::default(),
        })
    }

    pub fn platform(&self) -> Arc<Platform> {
        self.platform.upgrade().expect("platforms are never dropped")
    }

    /// Whether this device is `ancestor` or one of its direct or indirect sub-devices.
    pub(super) fn is_descendant_of(&self, ancestor: &Self) -> bool {
        self.is_same_object(ancestor)
            || self.parent.as_ref().is_some_and(|parent| parent.is_descendant_of(ancestor))
    }

    pub fn features(&self) -> &Features {
        let query_backend = |name| self.backend.get_info(name).unwrap_or_default();
        self.features.get_or_init(|| {
            Features::from_device(&query_backend, self.backend.get_compiler_profile())
        })
    }

    /// Returns the scalar value of `param_name`, or zero if the device does not support the query.
    pub(super) fn get_scalar_info<T: Pod>(&self, param_name: cl_device_info) -> T {
        self.get_info(param_name).and_then(|info| info.to_value()).unwrap_or(T::zeroed())
    }

    pub(super) fn limits(&self) -> &DeviceLimits {
        self.limits.get_or_init(|| {
            let reported_version =
                parse_version(&self.get_info(CL_DEVICE_VERSION).unwrap_or_default().to_text())
                    .unwrap_or_default();
            let is_opencl_2_x =
                (make_version(2, 0, 0)..make_version(3, 0, 0)).contains(&reported_version);
            DeviceLimits {
                device_type: self.get_scalar_info(CL_DEVICE_TYPE),
                version: reported_version,
                address_bits: self.get_scalar_info(CL_DEVICE_ADDRESS_BITS),
                max_work_item_sizes: self
                    .get_info(CL_DEVICE_MAX_WORK_ITEM_SIZES)
                    .unwrap_or_default()
                    .to_vec(),
                max_work_group_size: self.get_scalar_info(CL_DEVICE_MAX_WORK_GROUP_SIZE),
                local_memory_size: self.get_scalar_info(CL_DEVICE_LOCAL_MEM_SIZE),
                max_allocation_size: self.get_scalar_info(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                sub_buffer_alignment: (self
                    .get_scalar_info::<cl_uint>(CL_DEVICE_MEM_BASE_ADDR_ALIGN)
                    as usize
                    / 8)
                .max(1),
                supports_images: self.get_scalar_info::<cl_bool>(CL_DEVICE_IMAGE_SUPPORT)
                    != CL_FALSE,
                supports_non_uniform_groups: is_opencl_2_x
                    || self.get_scalar_info::<cl_bool>(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT)
                        != CL_FALSE,
                supports_native_kernels: self
                    .get_scalar_info::<cl_bitfield>(CL_DEVICE_EXECUTION_CAPABILITIES)
                    & CL_EXEC_NATIVE_KERNEL
                    != 0,
                supports_device_addresses: self.features().has_extension(BUFFER_DEVICE_ADDRESS),
                usm_kinds: self.query_usm_kinds(),
                svm_capabilities: if reported_version >= make_version(2, 0, 0) {
                    self.get_scalar_info(CL_DEVICE_SVM_CAPABILITIES)
                } else {
                    0
                },
            }
        })
    }

    fn query_usm_kinds(&self) -> Vec<UsmKind> {
        let queries = [
            (UsmKind::Host, CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL),
            (UsmKind::Device, CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL),
            (UsmKind::Shared, CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL),
            (UsmKind::Shared, CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL),
        ];
        let is_supported = |query| self.get_scalar_info::<cl_bitfield>(query) != 0;
        queries
            .into_iter()
            .filter_map(|(kind, query)| is_supported(query).then_some(kind))
            .collect()
    }

    pub fn get_info(&self, param_name: cl_device_info) -> Result<Info> {
        if let Some(result) = self.info_cache.read().get(&param_name) {
            return Ok(result.clone());
        }
        let result = self.query_info(param_name)?;
        // Vendor-specific values, such as free memory, can change and are not cached.
        let is_core_query = (CL_DEVICE_TYPE..CL_CONTEXT_REFERENCE_COUNT).contains(&param_name);
        if is_core_query && !matches!(param_name, CL_DEVICE_AVAILABLE | CL_DEVICE_REFERENCE_COUNT) {
            self.info_cache.write().insert(param_name, result.clone());
        }
        Ok(result)
    }

    fn query_info(&self, param_name: cl_device_info) -> Result<Info> {
        let query_backend = || self.backend.get_info(param_name);
        let query_device = |param_name| self.get_info(param_name).unwrap_or_default();
        let query_backend_or_default =
            |param_name| self.backend.get_info(param_name).unwrap_or_default();
        if let Some(result) = self.features().get_device_info_override(
            param_name,
            &query_device,
            &query_backend_or_default,
        ) {
            return Ok(result);
        }
        Ok(match param_name {
            CL_DEVICE_PLATFORM => self.platform().get_handle_info(),
            CL_DEVICE_PARENT_DEVICE | CL_DEVICE_PARENT_DEVICE_EXT => {
                create_optional_handle_info(self.parent.as_ref())
            }
            CL_DEVICE_REFERENCE_COUNT => self.get_reference_count_info(),
            // Applications use the driver version in the keys of their binary caches.
            CL_DRIVER_VERSION => Info::from_text(format!(
                "{} Clutch {}",
                query_backend()?.to_text(),
                env!("CARGO_PKG_VERSION")
            )),
            _ => {
                match self
                    .features()
                    .get_extension_info(param_name)
                    .filter(|_| param_name >= CL_DEVICE_TYPE)
                {
                    Some(result) => result.ok_or_else(|| create_unknown_query_error(param_name))?,
                    None => self.features().filter_interop_info(param_name, query_backend()?)?,
                }
            }
        })
    }

    /// `properties` includes its terminator.
    pub fn create_sub_devices(
        &self,
        properties: &[cl_device_partition_property],
    ) -> Result<Vec<Arc<Self>>> {
        let scheme = properties.first().copied().unwrap_or(0);
        let supported_schemes =
            self.get_info(CL_DEVICE_PARTITION_PROPERTIES)?.to_vec::<cl_device_partition_property>();
        ensure!(
            scheme != 0 && supported_schemes.contains(&scheme),
            CL_INVALID_VALUE,
            "unsupported partition scheme {scheme:#x}"
        );
        let compute_unit_count =
            self.get_scalar_info::<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS) as isize;
        let values = properties[1..].split(|&value| value == 0).next().unwrap_or_default();
        if scheme == CL_DEVICE_PARTITION_BY_COUNTS {
            let are_counts_valid = !values.is_empty()
                && values.len()
                    <= self.get_scalar_info::<cl_uint>(CL_DEVICE_PARTITION_MAX_SUB_DEVICES)
                        as usize
                && values.iter().all(|count| (0..=compute_unit_count).contains(count))
                && values.iter().sum::<isize>() <= compute_unit_count;
            ensure!(
                are_counts_valid,
                CL_INVALID_DEVICE_PARTITION_COUNT,
                "partition counts {values:?} are invalid for {compute_unit_count} compute units"
            );
        } else if scheme == CL_DEVICE_PARTITION_EQUALLY {
            let units_per_sub_device = values.first().copied().unwrap_or(0);
            ensure!(
                units_per_sub_device > 0,
                CL_INVALID_VALUE,
                "invalid CL_DEVICE_PARTITION_EQUALLY value {units_per_sub_device}"
            );
            ensure!(
                units_per_sub_device <= compute_unit_count,
                CL_INVALID_DEVICE_PARTITION_COUNT,
                "sub-device size {units_per_sub_device} exceeds {compute_unit_count} compute units"
            );
            ensure!(
                units_per_sub_device < compute_unit_count,
                CL_DEVICE_PARTITION_FAILED,
                "sub-device size {units_per_sub_device} equals the device's compute unit count"
            );
        }
        let sub_devices = self.backend.create_sub_devices(properties)?.into_iter();
        Ok(sub_devices
            .map(|sub_device| Self::new(self.platform.clone(), sub_device, Some(self.to_arc())))
            .collect())
    }

    fn ensure_timer_support(&self) -> Result<()> {
        let resolution = self
            .platform()
            .get_info(CL_PLATFORM_HOST_TIMER_RESOLUTION)
            .and_then(|info| info.to_value::<cl_ulong>());
        ensure!(
            resolution.is_ok_and(|resolution| resolution > 0),
            CL_INVALID_OPERATION,
            "the platform does not support device and host timer synchronization"
        );
        Ok(())
    }

    pub fn get_device_and_host_time(&self) -> Result<[cl_ulong; 2]> {
        self.ensure_timer_support().and_then(|()| self.backend.get_device_and_host_time())
    }

    pub fn get_host_time(&self) -> Result<cl_ulong> {
        self.ensure_timer_support().and_then(|()| self.backend.get_host_time())
    }
}
