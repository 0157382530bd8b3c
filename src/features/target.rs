//! Derives the translator's `Target` from a device's queries.

use super::compiler::{DeviceQueryFn, GENERIC_POINTERS, get_newest_standard, is_nonzero};
use super::{Features, warps};
use crate::cl::*;
use clutch_compiler::Target;
use clutch_compiler::extension::{HALF, SUB_GROUPS};

/// These extensions imply SPIR-V instructions that the translator does not support.
const UNTRANSLATED_EXTENSIONS: [&str; 5] = [
    "cl_ext_float_atomics",
    "cl_intel_bfloat16_conversions",
    "cl_intel_split_work_group_barrier",
    "cl_intel_subgroup_buffer_prefetch",
    "cl_khr_subgroup_named_barrier",
];

/// Whether the vendor's `extension` works only if the vendor consumes the SPIR-V.
pub(super) fn requires_vendor_spirv(extension: &str) -> bool {
    extension.contains("_spirv_") || UNTRANSLATED_EXTENSIONS.contains(&extension)
}

impl Features {
    pub fn create_target(&self, query_device: DeviceQueryFn) -> Target {
        let newest_standard = get_newest_standard(query_device);
        let language_features = query_device(CL_DEVICE_OPENCL_C_FEATURES).to_name_versions();
        let has_feature = |name| {
            newest_standard == "CL2.0"
                || language_features.iter().any(|(feature, _)| feature == name)
        };
        let has_images = is_nonzero(&query_device(CL_DEVICE_IMAGE_SUPPORT));
        let dot_product_capabilities: cl_bitfield =
            query_device(CL_DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES).to_value().unwrap_or(0);
        // Tagged integers fail on other vendors. NVIDIA has generic pointers too, but its optimiser
        // infers a wrong address space for one that comes from an integer or from memory.
        let has_generic_pointers =
            !self.profile.supports_emulated_pointers && has_feature(GENERIC_POINTERS);
        Target {
            has_fp16: self.has_extension(HALF),
            has_fp64: self.has_extension("cl_khr_fp64"),
            has_int64_atomics: self.has_extension("cl_khr_int64_base_atomics"),
            has_images,
            has_read_write_images: has_images && has_feature("__opencl_c_read_write_images"),
            has_work_group_functions: has_feature("__opencl_c_work_group_collective_functions"),
            has_sub_groups: self.has_extension(SUB_GROUPS)
                || newest_standard == "CL3.0" && has_feature("__opencl_c_subgroups"),
            has_device_fences: has_feature("__opencl_c_atomic_scope_device"),
            has_generic_pointers,
            latest_standard: newest_standard,
            extensions: self.reported_extensions.iter().map(|(name, _)| name.clone()).collect(),
            library_extensions: self.get_supplied_extensions().map(str::to_owned).collect(),
            has_unpacked_dot_products: dot_product_capabilities
                & CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT
                != 0,
            sub_group_size: self.supplies_extension(SUB_GROUPS).then_some(warps::WARP_SIZE as u32),
            has_conditional_barrier_bug: self.profile.miscompiles_conditional_barriers,
            has_pipes: self.compiler.emulates_pipes,
            launches_regions: false,
            max_constant_bytes: query_device(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)
                .to_value()
                .unwrap_or(0),
        }
    }
}
