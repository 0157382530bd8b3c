//! The names of the OpenCL C language extensions.

pub const HALF: &str = "cl_khr_fp16";
pub const SUB_GROUPS: &str = "cl_khr_subgroups";
pub const EXTENDED_TYPES: &str = "cl_khr_subgroup_extended_types";
pub const VOTE: &str = "cl_khr_subgroup_non_uniform_vote";
pub const BALLOT: &str = "cl_khr_subgroup_ballot";
pub const ARITHMETIC: &str = "cl_khr_subgroup_non_uniform_arithmetic";
pub const CLUSTERED: &str = "cl_khr_subgroup_clustered_reduce";
pub const SHUFFLE: &str = "cl_khr_subgroup_shuffle";
pub const RELATIVE_SHUFFLE: &str = "cl_khr_subgroup_shuffle_relative";
pub const ROTATE: &str = "cl_khr_subgroup_rotate";
pub const REQUIRED_SIZE: &str = "cl_intel_required_subgroup_size";
pub const UNIFORM_ARITHMETIC: &str = "cl_khr_work_group_uniform_arithmetic";
pub const FLOAT_ATOMICS: &str = "cl_ext_float_atomics";
pub const DOT_PRODUCT: &str = "cl_khr_integer_dot_product";
pub const BIT_OPERATIONS: &str = "cl_khr_extended_bit_ops";
pub const CLOCK: &str = "cl_khr_kernel_clock";
pub const EXPECT_ASSUME: &str = "cl_khr_expect_assume";

/// Whether an `__opencl_c_` macro belongs to an extension, which defines it under any standard.
pub fn is_extension_feature(name: &str) -> bool {
    ["integer_dot_product_", "ext_fp", "kernel_clock_"]
        .iter()
        .any(|prefix| name.strip_prefix("__opencl_c_").is_some_and(|rest| rest.starts_with(prefix)))
}
