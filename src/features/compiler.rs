//! The features that Clutch's compiler adds to a device: SPIR-V, generic pointers, program-scope
//! variables, device-side enqueue, pipes and non-uniform work-groups.

use std::sync::LazyLock;

use super::compiler_profile::CompilerProfile;
use super::versions::OPENCL_3_0;
use super::{Features, device_enqueue, pipes};
use crate::cl::*;
use crate::info::Info;
use crate::settings::{TranslationMode, settings};
use clutch_compiler::clang::Toolchain;

pub(super) const GENERIC_POINTERS: &str = "__opencl_c_generic_address_space";
const PROGRAM_SCOPE_VARIABLES: &str = "__opencl_c_program_scope_global_variables";
/// The names by which `CLUTCH_EXTENSIONS` requests these features where they are untested.
const PIPES_REQUEST: &str = "pipes";
const NON_UNIFORM_REQUEST: &str = "non_uniform_work_groups";
/// Only device memory limits a variable's size, but applications allocate the reported maximum.
const MAX_GLOBAL_VARIABLE_SIZE: usize = 16 << 20;

/// Returns clang and llvm-spirv if both are on `PATH`.
pub fn get_toolchain() -> Option<&'static Toolchain> {
    static TOOLCHAIN: LazyLock<Option<Toolchain>> = LazyLock::new(|| {
        let toolchain = Toolchain::from_search_path(
            &clutch_discovery::get_secure_variable("PATH").unwrap_or_default(),
        );
        if toolchain.is_none() {
            log::info!(
                "device-side enqueue, pipes, non-uniform work-groups, generic pointers and \
                 program-scope variables need clang and llvm-spirv of one version on the PATH; \
                 install clang-N and llvm-spirv-N (N >= 15)"
            );
        }
        toolchain
    });
    TOOLCHAIN.as_ref()
}

/// Performs a device query. The result is empty if the device does not support the query.
pub type DeviceQueryFn<'a> = &'a dyn Fn(cl_device_info) -> Info;

#[derive(Default)]
pub struct CompilerFeatures {
    /// Clutch translates the device's SPIR-V.
    pub(super) translates_spirv: bool,
    /// The OpenCL C 3.0 features that the vendor does not report and Clutch does.
    pub language_features: Vec<&'static str>,
    /// Clutch implements device queues and launches child kernels. Without clang the feature is not
    /// reported, but SPIR-V programs can still use it.
    pub emulates_device_enqueue: bool,
    /// Pipes are buffers, which only translated kernels can access.
    pub emulates_pipes: bool,
    /// The vendor rejects a non-uniform range, so Clutch splits it.
    pub adds_non_uniform_groups: bool,
}

impl CompilerFeatures {
    pub(super) fn new(query_vendor: DeviceQueryFn, profile: &CompilerProfile) -> Self {
        let is_supported = |query| is_nonzero(&query_vendor(query));
        let is_64_bit =
            query_vendor(CL_DEVICE_ADDRESS_BITS).to_value::<cl_uint>().is_ok_and(|bits| bits == 64);
        if !(is_64_bit
            && is_supported(CL_DEVICE_ENDIAN_LITTLE)
            && is_supported(CL_DEVICE_COMPILER_AVAILABLE))
        {
            return Self::default();
        }
        let features = [
            (GENERIC_POINTERS, CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT),
            (PROGRAM_SCOPE_VARIABLES, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE),
            (device_enqueue::FEATURE, CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES),
            (pipes::FEATURE, CL_DEVICE_PIPE_SUPPORT),
        ];
        // Only OpenCL C 3.0 can have these features without the rest of 2.0.
        let can_emulate =
            get_newest_standard(query_vendor) == "CL3.0" && profile.supports_emulated_pointers;
        let needs_emulation = |query| can_emulate && !is_supported(query);
        let is_enabled = |query| match query {
            _ if profile.has_tested_pipes_and_ranges => true,
            CL_DEVICE_PIPE_SUPPORT => settings().is_requested(PIPES_REQUEST),
            CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => {
                settings().is_requested(NON_UNIFORM_REQUEST)
            }
            _ => true,
        };
        let is_added =
            |query| needs_emulation(query) && is_enabled(query) && get_toolchain().is_some();
        let translates_spirv = settings().translation != TranslationMode::WhereNeeded
            || !query_vendor(CL_DEVICE_IL_VERSION).to_text().contains("SPIR-V");
        Self {
            translates_spirv,
            // A module that the vendor has compiled is not retained for a second build.
            adds_non_uniform_groups: translates_spirv
                && is_added(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT),
            language_features: features
                .iter()
                .filter(|&&(_, query)| is_added(query))
                .map(|&(feature, _)| feature)
                .collect(),
            emulates_device_enqueue: needs_emulation(CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES),
            emulates_pipes: is_added(CL_DEVICE_PIPE_SUPPORT)
                || settings().translation == TranslationMode::AllPrograms
                    && is_supported(CL_DEVICE_PIPE_SUPPORT),
        }
    }

    pub(super) fn reports_device_enqueue(&self) -> bool {
        self.language_features.contains(&device_enqueue::FEATURE)
    }

    pub(super) fn adds_pipes(&self) -> bool {
        self.language_features.contains(&pipes::FEATURE)
    }

    pub fn adds_program_scope_variables(&self) -> bool {
        self.language_features.contains(&PROGRAM_SCOPE_VARIABLES)
    }
}

pub(super) fn is_nonzero(info: &Info) -> bool {
    info.0.iter().any(|&byte| byte != 0)
}

pub(super) fn get_newest_standard(query_device: DeviceQueryFn) -> &'static str {
    let language_versions = query_device(CL_DEVICE_OPENCL_C_ALL_VERSIONS).to_name_versions();
    // Oclgrind lists OpenCL C 3.0 on a 1.2 device, and cannot compile it.
    let is_3_x = parse_version(&query_device(CL_DEVICE_VERSION).to_text()) >= Some(OPENCL_3_0);
    if is_3_x && language_versions.iter().any(|(_, version)| *version == OPENCL_3_0) {
        "CL3.0"
    } else if query_device(CL_DEVICE_OPENCL_C_VERSION).to_text().starts_with("OpenCL C 2.") {
        "CL2.0"
    } else {
        "CL1.2"
    }
}

impl Features {
    /// Returns the result of a device query that depends on a language feature that clang provides.
    pub(super) fn get_compiler_info(&self, query: cl_device_info) -> Option<Info> {
        Some(match query {
            CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT
                if self.compiler.language_features.contains(&GENERIC_POINTERS) =>
            {
                Info::from_bool(true)
            }
            CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE
                if self.compiler.adds_program_scope_variables() =>
            {
                Info::from_value(MAX_GLOBAL_VARIABLE_SIZE)
            }
            CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT if self.compiler.adds_non_uniform_groups => {
                Info::from_bool(true)
            }
            _ if self.compiler.adds_pipes()
                && let Some(info) = pipes::get_device_info(query) =>
            {
                info
            }
            _ if self.compiler.reports_device_enqueue() => {
                return device_enqueue::get_device_info(query);
            }
            _ => return None,
        })
    }

    /// Returns the feature macros that the vendor's compiler does not define under
    /// `-cl-std=standard`.
    pub(super) fn get_translator_macros(&self, standard: Option<&str>) -> Vec<(&str, usize)> {
        let extensions = super::TRANSLATOR_EXTENSIONS.iter().map(|spec| spec.name);
        let mut macros: Vec<_> = extensions
            .filter(|name| self.translates_il() && self.has_extension(name))
            .map(|name| (name, 1))
            .collect();
        if standard == Some("CL3.0") {
            macros.extend(self.compiler.language_features.iter().map(|&feature| (feature, 1)));
        }
        if matches!(standard, Some("CL2.0" | "CL3.0"))
            && self.compiler.adds_program_scope_variables()
        {
            macros.push(("CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE", MAX_GLOBAL_VARIABLE_SIZE));
        }
        macros
    }
}

#[test]
fn device_enqueue_is_emulated_only_with_emulated_pointers() {
    for expected in [true, false] {
        let profile =
            CompilerProfile { supports_emulated_pointers: expected, ..Default::default() };
        let compiler = CompilerFeatures::new(
            &|query| match query {
                CL_DEVICE_VERSION => Info::from_text("OpenCL 3.0 "),
                CL_DEVICE_OPENCL_C_ALL_VERSIONS => {
                    Info::from_name_versions([("OpenCL C", OPENCL_3_0)])
                }
                CL_DEVICE_ADDRESS_BITS => Info::from_value::<cl_uint>(64),
                CL_DEVICE_ENDIAN_LITTLE | CL_DEVICE_COMPILER_AVAILABLE => Info::from_bool(true),
                _ => Info::default(),
            },
            &profile,
        );
        assert_eq!(compiler.emulates_device_enqueue, expected);
        assert!(expected || compiler.language_features.is_empty());
    }
}

#[test]
fn opencl_c_3_requires_3_x_device() {
    for (device_version, expected) in
        [("OpenCL 3.0 CUDA", "CL3.0"), ("OpenCL 1.2 (Oclgrind)", "CL1.2")]
    {
        let query_device = |query| match query {
            CL_DEVICE_VERSION => Info::from_text(device_version),
            CL_DEVICE_OPENCL_C_ALL_VERSIONS => Info::from_name_versions([("OpenCL C", OPENCL_3_0)]),
            _ => Info::default(),
        };
        assert_eq!(get_newest_standard(&query_device), expected);
    }
}
