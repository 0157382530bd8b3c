//! The OpenGL internal formats that the OpenCL specification maps to image formats.

use glow::*;

use crate::cl::*;

/// An image format, with the OpenGL format and type that transfer its pixels unchanged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PixelFormat {
    pub channel_order: cl_channel_order,
    pub channel_type: cl_channel_type,
    /// In bytes.
    pub pixel_size: usize,
    /// Always a sized format.
    pub internal_format: u32,
    pub transfer_format: u32,
    pub transfer_type: u32,
}

/// Each channel type with its size, its transfer type, and its internal formats of 1, 2 and 4
/// channels.
const CHANNEL_TYPES: [(cl_channel_type, usize, u32, [u32; 3]); 12] = [
    (CL_UNORM_INT8, 1, UNSIGNED_BYTE, [R8, RG8, RGBA8]),
    (CL_UNORM_INT16, 2, UNSIGNED_SHORT, [R16, RG16, RGBA16]),
    (CL_SNORM_INT8, 1, BYTE, [R8_SNORM, RG8_SNORM, RGBA8_SNORM]),
    (CL_SNORM_INT16, 2, SHORT, [R16_SNORM, RG16_SNORM, RGBA16_SNORM]),
    (CL_HALF_FLOAT, 2, HALF_FLOAT, [R16F, RG16F, RGBA16F]),
    (CL_FLOAT, 4, FLOAT, [R32F, RG32F, RGBA32F]),
    (CL_SIGNED_INT8, 1, BYTE, [R8I, RG8I, RGBA8I]),
    (CL_SIGNED_INT16, 2, SHORT, [R16I, RG16I, RGBA16I]),
    (CL_SIGNED_INT32, 4, INT, [R32I, RG32I, RGBA32I]),
    (CL_UNSIGNED_INT8, 1, UNSIGNED_BYTE, [R8UI, RG8UI, RGBA8UI]),
    (CL_UNSIGNED_INT16, 2, UNSIGNED_SHORT, [R16UI, RG16UI, RGBA16UI]),
    (CL_UNSIGNED_INT32, 4, UNSIGNED_INT, [R32UI, RG32UI, RGBA32UI]),
];

impl PixelFormat {
    /// `red_bit_count` resolves an unsized `internal_format`.
    pub fn from_internal_format(internal_format: u32, red_bit_count: i32) -> Option<Self> {
        let internal_format = match (internal_format, red_bit_count) {
            (RED, 8) => R8,
            (RG, 8) => RG8,
            // OpenGL 1.0 takes a channel count.
            (RGBA | 4, 8) => RGBA8,
            (SRGB8_ALPHA8 | SRGB_ALPHA, _) => {
                let linear = Self::from_internal_format(RGBA8, 8)?;
                let (channel_order, internal_format) = (CL_sRGBA, SRGB8_ALPHA8);
                return Some(Self { channel_order, internal_format, ..linear });
            }
            _ => internal_format,
        };
        CHANNEL_TYPES.iter().find_map(|&(channel_type, channel_size, transfer_type, formats)| {
            let index = formats.iter().position(|&format| format == internal_format)?;
            let is_integer = (CL_SIGNED_INT8..=CL_UNSIGNED_INT32).contains(&channel_type);
            let transfer_formats =
                if is_integer { [RED_INTEGER, RG_INTEGER, RGBA_INTEGER] } else { [RED, RG, RGBA] };
            Some(Self {
                channel_order: [CL_R, CL_RG, CL_RGBA][index],
                channel_type,
                pixel_size: channel_size << index,
                internal_format,
                transfer_format: transfer_formats[index],
                transfer_type,
            })
        })
    }
}
