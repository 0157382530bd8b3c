//! The image formats that CUDA arrays can hold, and the encoding of a fill colour.

use cudarc::driver::sys::CUarray_format::{self, *};

use crate::cl::*;
use crate::command::ImageLayout;
use crate::error::Result;

const BYTE_TYPES: [cl_channel_type; 4] =
    [CL_UNORM_INT8, CL_SNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8];
const FLOAT_TYPES: [cl_channel_type; 6] =
    [CL_FLOAT, CL_HALF_FLOAT, CL_UNORM_INT8, CL_UNORM_INT16, CL_SNORM_INT8, CL_SNORM_INT16];
const INTEGER_TYPES: [cl_channel_type; 6] = [
    CL_SIGNED_INT8,
    CL_SIGNED_INT16,
    CL_SIGNED_INT32,
    CL_UNSIGNED_INT8,
    CL_UNSIGNED_INT16,
    CL_UNSIGNED_INT32,
];

struct ChannelOrder {
    name: cl_channel_order,
    /// For each channel in memory, its index in an RGBA colour.
    components: &'static [usize],
    type_groups: &'static [&'static [cl_channel_type]],
}

const CHANNEL_ORDERS: [ChannelOrder; 9] = {
    const ALL_TYPES: &[&[cl_channel_type]] = &[&FLOAT_TYPES, &INTEGER_TYPES];
    [
        ChannelOrder { name: CL_R, components: &[0], type_groups: ALL_TYPES },
        ChannelOrder { name: CL_A, components: &[3], type_groups: ALL_TYPES },
        ChannelOrder { name: CL_RG, components: &[0, 1], type_groups: ALL_TYPES },
        ChannelOrder { name: CL_RA, components: &[0, 3], type_groups: ALL_TYPES },
        ChannelOrder { name: CL_RGBA, components: &[0, 1, 2, 3], type_groups: ALL_TYPES },
        ChannelOrder { name: CL_BGRA, components: &[2, 1, 0, 3], type_groups: &[&BYTE_TYPES] },
        ChannelOrder { name: CL_ARGB, components: &[3, 0, 1, 2], type_groups: &[&BYTE_TYPES] },
        ChannelOrder { name: CL_INTENSITY, components: &[0], type_groups: &[&FLOAT_TYPES] },
        ChannelOrder { name: CL_LUMINANCE, components: &[0], type_groups: &[&FLOAT_TYPES] },
    ]
};

impl ChannelOrder {
    fn iter_types(&self) -> impl Iterator<Item = cl_channel_type> {
        self.type_groups.iter().copied().flatten().copied()
    }
}

/// Each is a channel order and a channel type.
pub fn list_formats() -> Vec<[cl_uint; 2]> {
    let list = |order: &'static ChannelOrder| order.iter_types().map(|kind| [order.name, kind]);
    CHANNEL_ORDERS.iter().flat_map(list).collect()
}

#[derive(Clone, Copy)]
pub struct ImageFormat {
    components: &'static [usize],
    channel_type: cl_channel_type,
}

impl ImageFormat {
    pub fn from_layout(layout: &ImageLayout) -> Result<Self> {
        let &ImageLayout { channel_order, channel_type, .. } = layout;
        let is_match = |order: &&ChannelOrder| {
            order.name == channel_order && order.iter_types().any(|kind| kind == channel_type)
        };
        let Some(order) = CHANNEL_ORDERS.iter().find(is_match) else {
            bail!(
                CL_IMAGE_FORMAT_NOT_SUPPORTED,
                "channel order {channel_order:#x} with channel type {channel_type:#x} is not supported"
            )
        };
        Ok(Self { components: order.components, channel_type })
    }

    pub fn get_channel_count(self) -> u32 {
        self.components.len() as u32
    }

    pub fn is_integer(self) -> bool {
        INTEGER_TYPES.contains(&self.channel_type)
    }

    /// A texture normalises these integer formats unless it has `CU_TRSF_READ_AS_INTEGER`.
    pub fn get_element_format(self) -> CUarray_format {
        match self.channel_type {
            CL_UNORM_INT8 | CL_UNSIGNED_INT8 => CU_AD_FORMAT_UNSIGNED_INT8,
            CL_UNORM_INT16 | CL_UNSIGNED_INT16 => CU_AD_FORMAT_UNSIGNED_INT16,
            CL_UNSIGNED_INT32 => CU_AD_FORMAT_UNSIGNED_INT32,
            CL_SNORM_INT8 | CL_SIGNED_INT8 => CU_AD_FORMAT_SIGNED_INT8,
            CL_SNORM_INT16 | CL_SIGNED_INT16 => CU_AD_FORMAT_SIGNED_INT16,
            CL_SIGNED_INT32 => CU_AD_FORMAT_SIGNED_INT32,
            CL_HALF_FLOAT => CU_AD_FORMAT_HALF,
            _ => CU_AD_FORMAT_FLOAT,
        }
    }

    /// A surface store converts from floating point only into the normalised formats.
    pub fn get_array_format(self) -> CUarray_format {
        let by_channel_count = match self.channel_type {
            CL_UNORM_INT8 => {
                [CU_AD_FORMAT_UNORM_INT8X1, CU_AD_FORMAT_UNORM_INT8X2, CU_AD_FORMAT_UNORM_INT8X4]
            }
            CL_UNORM_INT16 => {
                [CU_AD_FORMAT_UNORM_INT16X1, CU_AD_FORMAT_UNORM_INT16X2, CU_AD_FORMAT_UNORM_INT16X4]
            }
            CL_SNORM_INT8 => {
                [CU_AD_FORMAT_SNORM_INT8X1, CU_AD_FORMAT_SNORM_INT8X2, CU_AD_FORMAT_SNORM_INT8X4]
            }
            CL_SNORM_INT16 => {
                [CU_AD_FORMAT_SNORM_INT16X1, CU_AD_FORMAT_SNORM_INT16X2, CU_AD_FORMAT_SNORM_INT16X4]
            }
            _ => return self.get_element_format(),
        };
        by_channel_count[self.components.len().ilog2() as usize]
    }

    /// Converts the four 32-bit components of `clEnqueueFillImage` to the bytes of a pixel.
    pub fn encode_pixel(self, colour: &[u8]) -> Vec<u8> {
        let (words, _) = colour.as_chunks::<4>();
        let mut pixel = Vec::new();
        for &component in self.components {
            let unsigned = u32::from_ne_bytes(words[component]);
            let (signed, float) = (unsigned.cast_signed(), f32::from_bits(unsigned));
            // A cast from `f32` saturates, and converts NaN to 0, as OpenCL specifies.
            let scale = |max: f32| (float * max).round_ties_even();
            match self.channel_type {
                CL_UNORM_INT8 => pixel.push(scale(255.0) as u8),
                CL_UNORM_INT16 => pixel.extend((scale(65535.0) as u16).to_ne_bytes()),
                CL_SNORM_INT8 => pixel.extend((scale(127.0) as i8).to_ne_bytes()),
                CL_SNORM_INT16 => pixel.extend((scale(32767.0) as i16).to_ne_bytes()),
                CL_UNSIGNED_INT8 => pixel.push(unsigned.min(0xFF) as u8),
                CL_UNSIGNED_INT16 => pixel.extend((unsigned.min(0xFFFF) as u16).to_ne_bytes()),
                CL_SIGNED_INT8 => pixel.push(signed.clamp(-0x80, 0x7F) as u8),
                CL_SIGNED_INT16 => {
                    pixel.extend((signed.clamp(-0x8000, 0x7FFF) as i16).to_ne_bytes())
                }
                CL_HALF_FLOAT => pixel.extend(half::f16::from_f32(float).to_ne_bytes()),
                _ => pixel.extend(words[component]),
            }
        }
        pixel
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode<T: bytemuck::Pod>(order: cl_uint, channel_type: cl_uint, colour: [T; 4]) -> Vec<u8> {
        let layout = ImageLayout {
            kind: CL_MEM_OBJECT_IMAGE2D,
            channel_order: order,
            channel_type,
            pixel_size: 0,
            extent: [1; 3],
            mip_level: 0,
        };
        let format = ImageFormat::from_layout(&layout).expect("the format is supported");
        format.encode_pixel(bytemuck::bytes_of(&colour))
    }

    #[test]
    fn fill_colour_is_reordered_rounded_and_saturated() {
        assert_eq!(encode(CL_BGRA, CL_UNORM_INT8, [2.0, 0.5, f32::NAN, -1.0]), [0, 128, 255, 0]);
        assert_eq!(encode(CL_ARGB, CL_SIGNED_INT8, [1, -300, 300, 4]), [4, 1, 0x80, 0x7F]);
        assert_eq!(encode(CL_RA, CL_HALF_FLOAT, [1.0f32, 0.0, 0.0, -2.0]), [0, 0x3C, 0, 0xC0]);
        assert_eq!(encode(CL_A, CL_UNSIGNED_INT16, [0, 0, 0, 70_000u32]), [0xFF, 0xFF]);
    }
}
