//! The extension tables.

use super::interop::{GL_EVENT, GL_SHARING};
use crate::cl::*;
use crate::info::Info;
use clutch_compiler::extension::{CLOCK, DOT_PRODUCT, EXPECT_ASSUME, FLOAT_ATOMICS};

pub const COMMAND_BUFFER: &str = "cl_khr_command_buffer";
pub const MUTABLE_DISPATCH: &str = "cl_khr_command_buffer_mutable_dispatch";
pub const MULTI_DEVICE: &str = "cl_khr_command_buffer_multi_device";
pub const IL_PROGRAM: &str = "cl_khr_il_program";
pub const MIPMAP_IMAGE: &str = "cl_khr_mipmap_image";
pub const PRIORITY_HINTS: &str = "cl_khr_priority_hints";
pub const SPIRV_QUERIES: &str = "cl_khr_spirv_queries";
pub const SUGGESTED_LOCAL_SIZE: &str = "cl_khr_suggested_local_work_size";
pub const THROTTLE_HINTS: &str = "cl_khr_throttle_hints";

/// An extension that Clutch adds.
pub struct ExtensionSpec {
    pub name: &'static str,
    pub version: cl_version,
    pub dependency: Option<&'static str>,
}

pub(super) const fn define_extension(
    name: &'static str,
    version: cl_version,
    dependency: Option<&'static str>,
) -> ExtensionSpec {
    ExtensionSpec { name, version, dependency }
}

/// The extensions that Clutch implements on every device.
pub const ADDED_EXTENSIONS: &[ExtensionSpec] = &[
    define_extension("cl_khr_icd", make_version(1, 0, 0), None),
    define_extension("cl_khr_create_command_queue", make_version(1, 0, 0), None),
    define_extension(THROTTLE_HINTS, make_version(1, 0, 0), None),
    define_extension(GL_SHARING, make_version(1, 0, 0), None),
    define_extension(GL_EVENT, make_version(1, 0, 0), Some(GL_SHARING)),
    define_extension(COMMAND_BUFFER, make_version(1, 0, 0), None),
    define_extension(MUTABLE_DISPATCH, make_version(0, 9, 5), Some(COMMAND_BUFFER)),
    define_extension(MULTI_DEVICE, make_version(0, 9, 2), Some(COMMAND_BUFFER)),
];

/// Whether a program that is written for version `requested` of `extension` works with version
/// `implemented`. Drafts (major version 0) change function signatures even between patch versions.
pub(super) fn is_compatible_version(
    extension: &str,
    implemented: cl_version,
    requested: cl_version,
) -> bool {
    // Version 0.9.8 became 1.0.0 unchanged.
    let normalize = |packed| match extension == COMMAND_BUFFER && packed == make_version(0, 9, 8) {
        true => make_version(1, 0, 0),
        false => packed,
    };
    let (implemented, requested) = (normalize(implemented), normalize(requested));
    let [major, ..] = split_version(implemented);
    requested == implemented
        || major > 0 && (make_version(major, 0, 0)..implemented).contains(&requested)
}

/// Returns the major, minor and patch versions.
pub(super) fn split_version(packed: cl_version) -> [u32; 3] {
    [packed >> 22, packed >> 12 & 0x3ff, packed & 0xfff]
}

/// The extensions of a device whose SPIR-V Clutch translates.
pub const TRANSLATOR_EXTENSIONS: &[ExtensionSpec] = &[
    define_extension(IL_PROGRAM, make_version(1, 0, 0), None),
    define_extension(SPIRV_QUERIES, make_version(1, 0, 0), Some(IL_PROGRAM)),
    define_extension("cl_khr_spirv_linkonce_odr", make_version(1, 0, 0), Some(IL_PROGRAM)),
    define_extension(
        "cl_khr_spirv_no_integer_wrap_decoration",
        make_version(1, 0, 0),
        Some(IL_PROGRAM),
    ),
    define_extension(EXPECT_ASSUME, make_version(1, 0, 0), Some(IL_PROGRAM)),
];

/// The vendor extensions that work through Clutch: they affect only the compiler or a query, or
/// Clutch forwards their entry points. A trailing `*` matches any suffix.
const FORWARDED_EXTENSIONS: &str = "
    cl_khr_3d_image_writes cl_khr_async_work_group_copy_fence cl_khr_byte_addressable_store
    cl_khr_depth_images cl_khr_device_enqueue_local_arg_types cl_khr_device_uuid
    cl_khr_expect_assume cl_khr_extended_async_copies cl_khr_extended_bit_ops
    cl_khr_extended_versioning cl_khr_fp16 cl_khr_fp64 cl_khr_global_int32_* cl_khr_il_program
    cl_khr_image2d_from_buffer cl_khr_int64_* cl_khr_integer_dot_product cl_khr_kernel_clock
    cl_khr_local_int32_* cl_khr_pci_bus_info cl_khr_select_fprounding_mode cl_khr_spir
    cl_khr_spirv_* cl_khr_srgb_image_writes cl_khr_subgroup_* cl_khr_subgroups
    cl_khr_suggested_local_work_size cl_khr_work_group_uniform_arithmetic cles_khr_int64
    cl_khr_semaphore cl_khr_external_semaphore cl_khr_external_semaphore_opaque_fd
    cl_khr_external_semaphore_sync_fd cl_khr_external_memory cl_khr_external_memory_dma_buf
    cl_khr_external_memory_opaque_fd
    cl_khr_mipmap_image cl_khr_mipmap_image_writes cl_khr_priority_hints
    cl_ext_atomic_counters_* cl_ext_cxx_for_opencl cl_ext_float_atomics
    cl_ext_immutable_memory_objects
    cl_nv_compiler_options cl_nv_copy_opts cl_nv_create_buffer cl_nv_device_attribute_query
    cl_nv_pragma_unroll
    cl_amd_device_attribute_query cl_amd_fp64 cl_amd_media_ops* cl_amd_popcnt cl_amd_printf
    cl_amd_vec3
    cl_intel_bfloat16_conversions cl_intel_device_attribute_query
    cl_intel_device_partition_by_names cl_intel_required_subgroup_size cl_intel_spirv_subgroups
    cl_intel_split_work_group_barrier cl_intel_subgroup* cl_intel_vec_len_hint
";

pub(super) fn is_forwarded(extension: &str) -> bool {
    FORWARDED_EXTENSIONS.split_whitespace().any(|name| {
        name.strip_suffix('*').map_or(name == extension, |prefix| extension.starts_with(prefix))
    })
}

pub(super) const SUB_GROUP_CLOCK_FEATURE: &str = "__opencl_c_kernel_clock_scope_sub_group";

/// Returns the OpenCL C 3.0 features that are equivalent to `extension`.
pub(super) fn get_language_features(extension: &str) -> &'static [&'static str] {
    match extension {
        "cl_khr_fp64" => &["__opencl_c_fp64"],
        "cl_khr_3d_image_writes" => &["__opencl_c_3d_image_writes"],
        DOT_PRODUCT => &[
            "__opencl_c_integer_dot_product_input_4x8bit",
            "__opencl_c_integer_dot_product_input_4x8bit_packed",
        ],
        FLOAT_ATOMICS => &[
            "__opencl_c_ext_fp32_global_atomic_add",
            "__opencl_c_ext_fp32_global_atomic_min_max",
            "__opencl_c_ext_fp32_local_atomic_add",
            "__opencl_c_ext_fp32_local_atomic_min_max",
            "__opencl_c_ext_fp64_global_atomic_add",
            "__opencl_c_ext_fp64_global_atomic_min_max",
            "__opencl_c_ext_fp64_local_atomic_add",
            "__opencl_c_ext_fp64_local_atomic_min_max",
        ],
        CLOCK => &[
            "__opencl_c_kernel_clock_scope_device",
            "__opencl_c_kernel_clock_scope_work_group",
            SUB_GROUP_CLOCK_FEATURE,
        ],
        _ => &[],
    }
}

pub const MUTABLE_FIELDS: cl_bitfield = CL_MUTABLE_DISPATCH_GLOBAL_OFFSET_KHR
    | CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR
    | CL_MUTABLE_DISPATCH_LOCAL_SIZE_KHR
    | CL_MUTABLE_DISPATCH_ARGUMENTS_KHR
    | CL_MUTABLE_DISPATCH_EXEC_INFO_KHR;

/// Clutch's scheduler implements both properties, so every device has them.
pub const QUEUE_PROPERTIES: cl_bitfield =
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;

/// For a platform or device `query` of an added extension, returns the extension and the result.
pub(super) fn get_extension_capability(
    query: cl_uint,
    has_extension: impl Fn(&str) -> bool,
) -> Option<(&'static str, Info)> {
    let get_bit_if_reported =
        |extension, bit: cl_bitfield| if has_extension(extension) { bit } else { 0 };
    let (extension, bits) = match query {
        CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR => (
            COMMAND_BUFFER,
            CL_COMMAND_BUFFER_CAPABILITY_KERNEL_PRINTF_KHR
                | get_bit_if_reported(
                    MUTABLE_DISPATCH,
                    CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR,
                )
                | get_bit_if_reported(
                    MULTI_DEVICE,
                    CL_COMMAND_BUFFER_CAPABILITY_MULTIPLE_QUEUE_KHR,
                ),
        ),
        CL_DEVICE_COMMAND_BUFFER_SUPPORTED_QUEUE_PROPERTIES_KHR => {
            (COMMAND_BUFFER, QUEUE_PROPERTIES)
        }
        CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR => (COMMAND_BUFFER, 0),
        CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR => (MUTABLE_DISPATCH, MUTABLE_FIELDS),
        CL_PLATFORM_COMMAND_BUFFER_CAPABILITIES_KHR => (
            MULTI_DEVICE,
            CL_COMMAND_BUFFER_PLATFORM_UNIVERSAL_SYNC_KHR
                | CL_COMMAND_BUFFER_PLATFORM_REMAP_QUEUES_KHR,
        ),
        // Devices synchronize through vendor events, which may be implemented on the host.
        CL_DEVICE_COMMAND_BUFFER_NUM_SYNC_DEVICES_KHR => {
            return Some((MULTI_DEVICE, Info::from_count(0)));
        }
        CL_DEVICE_COMMAND_BUFFER_SYNC_DEVICES_KHR => return Some((MULTI_DEVICE, Info::default())),
        _ => return None,
    };
    Some((extension, Info::from_value(bits)))
}
