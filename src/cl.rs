//! OpenCL's types and constants: those of `opencl-sys`, corrected against the Khronos headers.

pub use opencl_sys::*;

pub const CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR: cl_properties = 0x12B7;

pub const CL_DEVICE_SINGLE_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4231;
pub const CL_DEVICE_DOUBLE_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4232;
pub const CL_DEVICE_HALF_FP_ATOMIC_CAPABILITIES_EXT: cl_device_info = 0x4233;

/// The first word of an ICD 2.0 driver's dispatch table.
pub const ICD2_TAG: usize = 0x4F50_454E_434C_3331;

/// Packs a version as `CL_MAKE_VERSION` does.
pub const fn make_version(major: u32, minor: u32, patch: u32) -> cl_version {
    (major << 22) | (minor << 12) | patch
}

pub const fn unpack_version(version: cl_version) -> (u32, u32) {
    (version >> 22, version >> 12 & 0x3ff)
}

/// Parses the version number in a string such as `OpenCL 3.0 CUDA`.
pub fn parse_version(text: &str) -> Option<cl_version> {
    let (major, minor) = text.split(' ').nth(1)?.split_once('.')?;
    Some(make_version(major.parse().ok()?, minor.parse().ok()?, 0))
}
