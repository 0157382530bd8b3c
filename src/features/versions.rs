//! The OpenCL version that a device reports: 3.1 if and only if it meets every requirement of 3.1.

use super::compiler::{DeviceQueryFn, is_nonzero};
use super::{Features, IL_PROGRAM, SPIRV_QUERIES, SUGGESTED_LOCAL_SIZE};
use crate::cl::*;
use crate::info::Info;
use clutch_compiler::extension::*;

const OPENCL_2_0: cl_version = make_version(2, 0, 0);
pub const OPENCL_3_0: cl_version = make_version(3, 0, 0);
pub const OPENCL_3_1: cl_version = make_version(3, 1, 0);

const OPENCL_3_1_EXTENSIONS: [&str; 10] = [
    IL_PROGRAM,
    SPIRV_QUERIES,
    SUGGESTED_LOCAL_SIZE,
    DOT_PRODUCT,
    "cl_khr_device_uuid",
    BIT_OPERATIONS,
    EXTENDED_TYPES,
    ROTATE,
    SHUFFLE,
    RELATIVE_SHUFFLE,
];

const OPENCL_3_1_IL_VERSIONS: [&str; 5] =
    ["SPIR-V_1.0", "SPIR-V_1.1", "SPIR-V_1.2", "SPIR-V_1.3", "SPIR-V_1.4"];

/// The features of OpenCL C 3.0 that 2.0 requires, without the prefix `__opencl_c_`.
const OPENCL_C_2_0_FEATURES: &str = "atomic_order_acq_rel atomic_order_seq_cst atomic_scope_device
    atomic_scope_all_devices device_enqueue generic_address_space pipes
    program_scope_global_variables work_group_collective_functions";
const OPENCL_C_2_0_IMAGE_FEATURES: &str = "3d_image_writes read_write_images";

fn meets_opencl_c_2_0(query_device: DeviceQueryFn) -> bool {
    let features = query_device(CL_DEVICE_OPENCL_C_FEATURES).to_name_versions();
    let has_features = |names: &str| {
        names.split_whitespace().all(|name| {
            features.iter().any(|(feature, _)| feature.strip_prefix("__opencl_c_") == Some(name))
        })
    };
    has_features(OPENCL_C_2_0_FEATURES)
        && (!has_features("images") || has_features(OPENCL_C_2_0_IMAGE_FEATURES))
        && is_nonzero(&query_device(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT))
}

#[derive(Clone, Copy, Default)]
pub struct OpenClVersions {
    pub vendor: cl_version,
    pub reported: cl_version,
}

impl OpenClVersions {
    pub fn is_raised(self) -> bool {
        self.reported > self.vendor
    }

    /// Returns `None` if the list is the vendor's.
    fn list_language_versions(
        self,
        query_device: DeviceQueryFn,
        query_vendor: DeviceQueryFn,
    ) -> Option<Info> {
        let vendor_list = query_vendor(CL_DEVICE_OPENCL_C_ALL_VERSIONS).to_name_versions();
        let vendor_versions: Vec<_> = vendor_list.iter().map(|&(_, version)| version).collect();
        let mut versions = vendor_versions.clone();
        versions.retain(|&version| self.reported == self.vendor || version <= self.reported);
        if !versions.contains(&OPENCL_2_0) && meets_opencl_c_2_0(query_device) {
            versions.insert(versions.partition_point(|&version| version < OPENCL_2_0), OPENCL_2_0);
        }
        versions.extend(self.is_raised().then_some(self.reported));
        let entries = versions.iter().map(|&version| ("OpenCL C", version));
        (versions != vendor_versions).then(|| Info::from_name_versions(entries))
    }

    /// Replaces the number in `vendor_string`, such as `OpenCL 3.0 CUDA`, with the reported
    /// version.
    pub fn format_version_string(self, vendor_string: &Info) -> Info {
        let format_version = |version| {
            let (major, minor) = unpack_version(version);
            format!("OpenCL {major}.{minor}")
        };
        Info::from_text(vendor_string.to_text().replacen(
            &format_version(self.vendor),
            &format_version(self.reported),
            1,
        ))
    }
}

impl Features {
    pub(super) fn compute_versions(&self, query_vendor: DeviceQueryFn) -> OpenClVersions {
        let vendor_version =
            parse_version(&query_vendor(CL_DEVICE_VERSION).to_text()).unwrap_or_default();
        let has_required_spirv = || {
            let il_versions = query_vendor(CL_DEVICE_IL_VERSION).to_text();
            OPENCL_3_1_IL_VERSIONS.iter().all(|version| il_versions.contains(version))
        };
        let meets_3_1_requirements = || {
            OPENCL_3_1_EXTENSIONS.iter().all(|name| self.has_extension(name))
                && (self.translates_il() || has_required_spirv())
                && (self.supplies_extension(SUB_GROUPS)
                    || is_nonzero(&query_vendor(CL_DEVICE_MAX_NUM_SUB_GROUPS)))
        };
        let reported = match vendor_version {
            OPENCL_3_0 | OPENCL_3_1 if meets_3_1_requirements() => OPENCL_3_1,
            _ => vendor_version.min(OPENCL_3_0),
        };
        OpenClVersions { vendor: vendor_version, reported }
    }

    /// Returns the result of a version query if it differs from the vendor's.
    pub(super) fn get_version_info(
        &self,
        query: cl_device_info,
        query_device: DeviceQueryFn,
        query_vendor: DeviceQueryFn,
    ) -> Option<Info> {
        if query == CL_DEVICE_OPENCL_C_ALL_VERSIONS {
            return self.versions.list_language_versions(query_device, query_vendor);
        }
        let versions =
            Some(self.versions).filter(|versions| versions.reported != versions.vendor)?;
        Some(match query {
            CL_DEVICE_VERSION => versions.format_version_string(&query_vendor(query)),
            CL_DEVICE_NUMERIC_VERSION => Info::from_value(versions.reported),
            _ => return None,
        })
    }

    /// Returns the `-cl-std` value to pass to the vendor for a program that requests `standard`.
    pub fn get_vendor_standard<'a>(&self, standard: Option<&'a str>) -> Option<&'a str> {
        standard
            .map(|name| if name == "CL3.1" && self.versions.is_raised() { "CL3.0" } else { name })
    }
}

#[test]
fn opencl_c_2_0_is_listed_only_with_all_of_its_features() {
    let (opencl_1_2, versions) =
        (make_version(1, 2, 0), OpenClVersions { vendor: OPENCL_3_0, reported: OPENCL_3_0 });
    let create_list = |versions: &[cl_version]| {
        Info::from_name_versions(versions.iter().map(|&version| ("OpenCL C", version)))
    };
    for (omitted, expected) in
        [("", true), ("pipes", false), ("read_write_images", false), ("non_uniform", false)]
    {
        let names = format!("images {OPENCL_C_2_0_FEATURES} {OPENCL_C_2_0_IMAGE_FEATURES}");
        let names = names.split_whitespace().filter(|&name| name != omitted);
        let features: Vec<_> = names.map(|name| format!("__opencl_c_{name}")).collect();
        let query_device = |query| match query {
            CL_DEVICE_OPENCL_C_FEATURES => {
                Info::from_name_versions(features.iter().map(|name| (name.as_str(), OPENCL_3_0)))
            }
            CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => Info::from_bool(omitted != "non_uniform"),
            _ => create_list(&[opencl_1_2, OPENCL_3_0]),
        };
        let actual = versions.list_language_versions(&query_device, &query_device);
        let expected = expected.then(|| create_list(&[opencl_1_2, OPENCL_2_0, OPENCL_3_0]).0);
        assert_eq!(actual.map(|list| list.0), expected, "without {omitted:?}");
    }
}
