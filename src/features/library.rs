//! The extensions that Clutch supplies if the vendor lacks them: `half`, sub-groups, dot products,
//! bit operations, float atomics and clocks from the device-side library, and suggested local sizes.

use super::compiler::{DeviceQueryFn, get_newest_standard};
use super::compiler_profile::CompilerProfile;
use super::table::{
    ExtensionSpec, SUB_GROUP_CLOCK_FEATURE, SUGGESTED_LOCAL_SIZE, define_extension,
    get_language_features,
};
use super::{Features, warps};
use crate::cl::*;
use crate::info::Info;
use crate::settings::{BackendMode, settings};
use clutch_compiler::extension::*;
use clutch_compiler::library::{AvailableBuiltins, NVPTX};

const VERSION_1_0: cl_version = make_version(1, 0, 0);

/// Clutch selects the local size on the host, so this works on any vendor.
const HOST_EXTENSIONS: &[ExtensionSpec] =
    &[define_extension(SUGGESTED_LOCAL_SIZE, VERSION_1_0, None)];

/// These require only `CompilerProfile::supports_overloads`.
const PORTABLE_EXTENSIONS: &[ExtensionSpec] = &[
    define_extension(DOT_PRODUCT, make_version(2, 0, 0), None),
    define_extension(BIT_OPERATIONS, VERSION_1_0, None),
    define_extension(FLOAT_ATOMICS, VERSION_1_0, None),
];

const CLOCK_EXTENSIONS: &[ExtensionSpec] = &[define_extension(CLOCK, VERSION_1_0, None)];

const PTX_HALF_EXTENSIONS: &[ExtensionSpec] = &[define_extension(HALF, VERSION_1_0, None)];

const INLINE_PTX_EXTENSIONS: &[ExtensionSpec] = &[
    define_extension(SUB_GROUPS, VERSION_1_0, None),
    define_extension(EXTENDED_TYPES, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(SHUFFLE, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(RELATIVE_SHUFFLE, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(ROTATE, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(BALLOT, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(VOTE, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(ARITHMETIC, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(CLUSTERED, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(REQUIRED_SIZE, VERSION_1_0, Some(SUB_GROUPS)),
    define_extension(UNIFORM_ARITHMETIC, VERSION_1_0, None),
];

/// On NVIDIA these have not run on a GPU, so they depend on [`is_experiment_enabled`].
const EXPERIMENTAL_EXTENSIONS: [&str; 4] =
    [CLOCK, FLOAT_ATOMICS, REQUIRED_SIZE, UNIFORM_ARITHMETIC];

/// Load and store, addition, and minimum and maximum, in global and in local memory.
const FLOAT_ATOMIC_CAPABILITIES: cl_bitfield = 0x7_0007;

/// Whether the feature `name`, which is untested on NVIDIA's GPUs, is enabled there.
fn is_experiment_enabled(name: &str) -> bool {
    settings().backend == BackendMode::Cuda || settings().is_requested(name)
}

/// The features that `CompilerProfile::has_unreported_features` implies.
const UNREPORTED_FEATURES: [&str; 4] = [
    "__opencl_c_work_group_collective_functions",
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_device",
];
const UNREPORTED_ATOMICS: cl_bitfield =
    CL_DEVICE_ATOMIC_ORDER_ACQ_REL | CL_DEVICE_ATOMIC_ORDER_SEQ_CST | CL_DEVICE_ATOMIC_SCOPE_DEVICE;

/// The minimum compute capabilities for `half` arithmetic and for `dp4a`.
const MIN_HALF_ARCHITECTURE: u32 = 60;
const MIN_DP4A_ARCHITECTURE: u32 = 61;

#[derive(Default)]
pub struct LibraryFeatures {
    /// The extensions that the vendor lacks, including any that `CLUTCH_EXTENSIONS` hides.
    pub(super) extensions: Vec<&'static ExtensionSpec>,
    /// The compute capability, if the compiler accepts inline PTX.
    architecture: Option<u32>,
}

impl LibraryFeatures {
    pub(super) fn new(
        query_vendor: DeviceQueryFn,
        profile: &CompilerProfile,
        has_extension: impl Fn(&str) -> bool,
    ) -> Self {
        let has_opencl_c_3 = get_newest_standard(query_vendor) == "CL3.0";
        let architecture = profile.ptx_architecture.filter(|_| has_opencl_c_3);
        let portable =
            PORTABLE_EXTENSIONS.iter().filter(|_| has_opencl_c_3 && profile.supports_overloads);
        let inline_ptx = INLINE_PTX_EXTENSIONS.iter().filter(|_| architecture.is_some());
        let ptx_half =
            PTX_HALF_EXTENSIONS.iter().filter(|_| architecture >= Some(MIN_HALF_ARCHITECTURE));
        let has_counter = architecture.is_some() || has_opencl_c_3 && profile.has_cycle_counter;
        let clock = CLOCK_EXTENSIONS.iter().filter(|_| has_counter);
        let candidates = HOST_EXTENSIONS.iter().chain(portable).chain(inline_ptx).chain(ptx_half);
        let candidates = candidates.chain(clock).filter(|spec| match spec.name {
            // The library defines the functions for `double` too.
            FLOAT_ATOMICS
                if !(has_extension("cl_khr_fp64")
                    && has_extension("cl_khr_int64_base_atomics")) =>
            {
                false
            }
            name if architecture.is_some() && EXPERIMENTAL_EXTENSIONS.contains(&name) => {
                is_experiment_enabled(name)
            }
            _ => true,
        });
        // A vendor's sub-groups may not be warps, so the library does not extend them.
        let missing = candidates.filter(|spec| {
            !has_extension(spec.name) && !spec.dependency.is_some_and(&has_extension)
        });
        Self { extensions: missing.collect(), architecture }
    }
}

impl Features {
    /// Returns the reported extensions that the library implements.
    pub(super) fn get_supplied_extensions(&self) -> impl Iterator<Item = &'static str> {
        self.library.extensions.iter().map(|spec| spec.name).filter(|name| self.has_extension(name))
    }

    pub fn supplies_extension(&self, extension: &str) -> bool {
        self.get_supplied_extensions().any(|name| name == extension)
    }

    /// Returns the OpenCL C 3.0 features of the supplied extensions, and the vendor's unreported
    /// ones.
    pub(super) fn get_supplied_language_features(&self) -> impl Iterator<Item = &'static str> {
        let unreported =
            UNREPORTED_FEATURES.into_iter().filter(|_| self.profile.has_unreported_features);
        let sub_groups = self.supplies_extension(SUB_GROUPS).then_some("__opencl_c_subgroups");
        self.get_supplied_extensions()
            .flat_map(get_language_features)
            .copied()
            .filter(move |&name| name != SUB_GROUP_CLOCK_FEATURE || sub_groups.is_some())
            .filter(|name| !name.contains("_fp64_") || self.has_extension("cl_khr_fp64"))
            .chain(sub_groups)
            .chain(unreported)
    }

    /// Returns the built-ins that the library can add to a program whose `-cl-std` value is
    /// `standard`.
    pub fn get_available_builtins(&self, standard: Option<&str>) -> AvailableBuiltins {
        let mut parts: Vec<_> = self.get_supplied_extensions().collect();
        parts.extend(self.library.architecture.map(|_| NVPTX));
        if standard.is_some_and(|standard| !standard.starts_with("CL1.")) {
            parts.extend(self.get_supplied_language_features());
        }
        AvailableBuiltins {
            features: parts,
            compute_capability: self.library.architecture.unwrap_or(0),
        }
    }

    /// Returns the result of a device query that depends on the library.
    #[allow(non_upper_case_globals, reason = "the specification's spelling")]
    pub(super) fn get_library_info(
        &self,
        query: cl_device_info,
        query_vendor: DeviceQueryFn,
    ) -> Option<Info> {
        Some(match query {
            CL_DEVICE_HALF_FP_CONFIG if self.supplies_extension(HALF) => {
                Info::from_value::<cl_bitfield>(
                    CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | CL_FP_FMA,
                )
            }
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF
                if self.supplies_extension(HALF) =>
            {
                Info::from_count(2)
            }
            CL_DEVICE_MAX_NUM_SUB_GROUPS if self.supplies_extension(SUB_GROUPS) => {
                Info::from_count(warps::count_warps(
                    query_vendor(CL_DEVICE_MAX_WORK_GROUP_SIZE).to_value().ok()?,
                ))
            }
            CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
                if self.supplies_extension(SUB_GROUPS) =>
            {
                Info::from_bool(true)
            }
            CL_DEVICE_SUB_GROUP_SIZES_INTEL if self.supplies_extension(REQUIRED_SIZE) => {
                Info::from_value(warps::WARP_SIZE)
            }
            CL_DEVICE_SINGLE_FP_ATOMIC_CAPABILITIES_EXT
                if self.supplies_extension(FLOAT_ATOMICS) =>
            {
                Info::from_value(FLOAT_ATOMIC_CAPABILITIES)
            }
            CL_DEVICE_DOUBLE_FP_ATOMIC_CAPABILITIES_EXT
                if self.supplies_extension(FLOAT_ATOMICS) =>
            {
                Info::from_value(
                    cl_bitfield::from(self.has_extension("cl_khr_fp64"))
                        * FLOAT_ATOMIC_CAPABILITIES,
                )
            }
            CL_DEVICE_HALF_FP_ATOMIC_CAPABILITIES_EXT if self.supplies_extension(FLOAT_ATOMICS) => {
                Info::from_value::<cl_bitfield>(0)
            }
            CL_DEVICE_KERNEL_CLOCK_CAPABILITIES_KHR if self.supplies_extension(CLOCK) => {
                let has_sub_groups = cl_bitfield::from(self.supplies_extension(SUB_GROUPS));
                Info::from_value(
                    CL_DEVICE_KERNEL_CLOCK_SCOPE_DEVICE_KHR
                        | CL_DEVICE_KERNEL_CLOCK_SCOPE_WORK_GROUP_KHR
                        | (has_sub_groups * CL_DEVICE_KERNEL_CLOCK_SCOPE_SUB_GROUP_KHR),
                )
            }
            CL_DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES_KHR
                if self.supplies_extension(DOT_PRODUCT) =>
            {
                Info::from_value::<cl_bitfield>(
                    CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT_KHR
                        | CL_DEVICE_INTEGER_DOT_PRODUCT_INPUT_4x8BIT_PACKED_KHR,
                )
            }
            CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_8BIT_KHR
            | CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_4x8BIT_PACKED_KHR
                if self.supplies_extension(DOT_PRODUCT) =>
            {
                // Signed, unsigned and mixed; then the same with saturation.
                Info::from_slice(
                    &[cl_bool::from(self.library.architecture >= Some(MIN_DP4A_ARCHITECTURE)); 6],
                )
            }
            CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT
                if self.profile.has_unreported_features =>
            {
                Info::from_bool(true)
            }
            CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES | CL_DEVICE_ATOMIC_FENCE_CAPABILITIES
                if self.profile.has_unreported_features =>
            {
                Info::from_value(
                    query_vendor(query).to_value::<cl_bitfield>().ok()? | UNREPORTED_ATOMICS,
                )
            }
            _ => return None,
        })
    }
}
