//! The extensions that give kernels raw pointers: USM and buffer device addresses.

use super::compiler::DeviceQueryFn;
use super::compiler_profile::CompilerProfile;
use super::table::{ExtensionSpec, define_extension};
use crate::cl::*;
use crate::settings::settings;

pub const UNIFIED_SHARED_MEMORY: &str = "cl_intel_unified_shared_memory";
pub const BUFFER_DEVICE_ADDRESS: &str = "cl_ext_buffer_device_address";

/// The capability queries, in the order of [`UnifiedMemoryFeatures::capabilities`].
const CAPABILITY_QUERIES: [cl_device_info; 5] = [
    CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL,
    CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL,
    CL_DEVICE_SINGLE_DEVICE_SHARED_MEM_CAPABILITIES_INTEL,
    CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL,
    CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL,
];

#[derive(Default)]
pub struct UnifiedMemoryFeatures {
    capabilities: [cl_bitfield; 5],
    pub(super) extensions: Vec<ExtensionSpec>,
}

impl UnifiedMemoryFeatures {
    /// A backend that does not answer the capability queries builds USM on its SVM.
    pub(super) fn new(query_backend: DeviceQueryFn, profile: &CompilerProfile) -> Self {
        let query_bits = |query| query_backend(query).to_value::<cl_bitfield>().unwrap_or(0);
        let version = parse_version(&query_backend(CL_DEVICE_VERSION).to_text());
        let svm = query_bits(CL_DEVICE_SVM_CAPABILITIES);
        if version < Some(make_version(2, 0, 0)) || svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER == 0 {
            return Self::default();
        }
        let is_native = query_bits(CL_DEVICE_DEVICE_MEM_CAPABILITIES_INTEL) != 0;
        let [host, device, shared, cross_device, system] = match is_native {
            true => CAPABILITY_QUERIES.map(query_bits),
            false => derive_capabilities(svm),
        };
        // Only with system SVM do transfers expect that a kernel writes any host memory.
        let system = if svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0 { system } else { 0 };
        // The emulation has not run on NVIDIA's SVM.
        let is_default = is_native || profile.ptx_architecture.is_none();
        let is_enabled = |spec: &ExtensionSpec| is_default || settings().is_requested(spec.name);
        let mut extensions =
            vec![define_extension(UNIFIED_SHARED_MEMORY, make_version(1, 2, 0), None)];
        if version >= Some(make_version(3, 0, 0)) {
            extensions.push(define_extension(BUFFER_DEVICE_ADDRESS, make_version(1, 0, 2), None));
        }
        Self {
            capabilities: [host, device, shared, cross_device, system],
            extensions: extensions.into_iter().filter(is_enabled).collect(),
        }
    }

    /// `None` unless `query` is a capability query.
    pub(super) fn get_capabilities(&self, query: cl_uint) -> Option<cl_bitfield> {
        Some(self.capabilities[CAPABILITY_QUERIES.iter().position(|&other| other == query)?])
    }
}

/// Applications never map USM, so coarse-grained SVM can serve only as device memory.
fn derive_capabilities(svm: cl_device_svm_capabilities) -> [cl_bitfield; 5] {
    let select = |svm_bit, bits| if svm & svm_bit != 0 { bits } else { 0 };
    let device =
        CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL | CL_UNIFIED_SHARED_MEMORY_ATOMIC_ACCESS_INTEL;
    let concurrent = device
        | CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ACCESS_INTEL
        | select(CL_DEVICE_SVM_ATOMICS, CL_UNIFIED_SHARED_MEMORY_CONCURRENT_ATOMIC_ACCESS_INTEL);
    let shared = select(CL_DEVICE_SVM_FINE_GRAIN_BUFFER, concurrent);
    [shared, device, shared, shared, select(CL_DEVICE_SVM_FINE_GRAIN_SYSTEM, concurrent)]
}
