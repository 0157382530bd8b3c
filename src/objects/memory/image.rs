//! Creates and describes images.

use std::sync::Arc;

use super::flags::{self, ACCESS_FLAGS, HOST_ACCESS_FLAGS};
use super::import::ImportDescriptor;
use super::storage::Storage;
use super::{HostData, Memory, MemoryKind, MemoryState};
use crate::backend::Allocation;
use crate::cl::*;
use crate::command::{Extent, HostRegion, ImageLayout, Mem, Pitch, compute_span_size};
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use crate::memory::PoolKey;
use crate::objects::context::Context;
use crate::objects::device::Device;
use crate::objects::object::create_optional_handle_info;

pub struct ImageRequest<'a> {
    /// Channel order and channel type.
    pub format: [cl_uint; 2],
    pub image_type: cl_mem_object_type,
    pub size: [usize; 3],
    pub array_size: usize,
    /// Row and slice pitch. 0 means tightly packed.
    pub pitch: [usize; 2],
    pub parent: Option<&'a Memory>,
    /// 0 and 1 both mean no mipmaps.
    pub mip_level_count: cl_uint,
}

#[allow(non_upper_case_globals)]
fn get_pixel_size(channel_order: cl_channel_order, channel_type: cl_channel_type) -> Option<usize> {
    let channel_count = match channel_order {
        CL_R | CL_A | CL_INTENSITY | CL_LUMINANCE | CL_DEPTH => 1,
        CL_RG | CL_RA | CL_Rx => 2,
        CL_RGB | CL_RGx | CL_sRGB => 3,
        CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR | CL_RGBx | CL_sRGBx | CL_sRGBA | CL_sBGRA => 4,
        _ => return None,
    };
    let is_packed = matches!(channel_order, CL_RGB | CL_RGBx);
    match channel_type {
        CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => is_packed.then_some(2),
        CL_UNORM_INT_101010 => is_packed.then_some(4),
        CL_UNORM_INT_101010_2 => (channel_order == CL_RGBA).then_some(4),
        CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => Some(channel_count),
        CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16 | CL_HALF_FLOAT => {
            Some(2 * channel_count)
        }
        CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => Some(4 * channel_count),
        _ => None,
    }
}

/// Returns the device query that gives the maximum size of each axis of `image_type`.
fn get_axis_limit_queries(image_type: cl_mem_object_type) -> Option<&'static [cl_device_info]> {
    const MAX_WIDTH: cl_device_info = CL_DEVICE_IMAGE2D_MAX_WIDTH;
    const MAX_HEIGHT: cl_device_info = CL_DEVICE_IMAGE2D_MAX_HEIGHT;
    const MAX_ARRAY_SIZE: cl_device_info = CL_DEVICE_IMAGE_MAX_ARRAY_SIZE;
    Some(match image_type {
        CL_MEM_OBJECT_IMAGE1D => &[MAX_WIDTH],
        CL_MEM_OBJECT_IMAGE1D_BUFFER => &[CL_DEVICE_IMAGE_MAX_BUFFER_SIZE],
        CL_MEM_OBJECT_IMAGE1D_ARRAY => &[MAX_WIDTH, MAX_ARRAY_SIZE],
        CL_MEM_OBJECT_IMAGE2D => &[MAX_WIDTH, MAX_HEIGHT],
        CL_MEM_OBJECT_IMAGE2D_ARRAY => &[MAX_WIDTH, MAX_HEIGHT, MAX_ARRAY_SIZE],
        CL_MEM_OBJECT_IMAGE3D => &[
            CL_DEVICE_IMAGE3D_MAX_WIDTH,
            CL_DEVICE_IMAGE3D_MAX_HEIGHT,
            CL_DEVICE_IMAGE3D_MAX_DEPTH,
        ],
        _ => return None,
    })
}

impl ImageRequest<'_> {
    fn resolve_layout(&self, context: &Context) -> Result<ImageLayout> {
        let Self { format: [channel_order, channel_type], image_type, .. } = *self;
        let pixel_size = get_pixel_size(channel_order, channel_type).ok_or_else(|| {
            error!(
                CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "invalid image_channel_order {channel_order:#x} with image_channel_data_type {channel_type:#x}"
            )
        })?;
        let limit_queries = get_axis_limit_queries(image_type).ok_or_else(|| {
            error!(CL_INVALID_IMAGE_DESCRIPTOR, "invalid image_type {image_type:#x}")
        })?;
        let mut extent = [1; 3];
        for (axis, &limit_query) in limit_queries.iter().enumerate() {
            extent[axis] = if limit_query == CL_DEVICE_IMAGE_MAX_ARRAY_SIZE {
                self.array_size
            } else {
                self.size[axis]
            };
        }
        ensure!(
            !extent.contains(&0),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "image size {extent:?} has a zero dimension"
        );
        let layout = ImageLayout {
            kind: image_type,
            channel_order,
            channel_type,
            pixel_size,
            extent,
            mip_level: 0,
        };
        layout.check_size_limits(context).map(|()| layout)
    }
}

impl ImageLayout {
    pub(super) fn check_size_limits(&self, context: &Context) -> Result<()> {
        let (limit_queries, extent) =
            (get_axis_limit_queries(self.kind).unwrap_or_default(), self.extent);
        let supports_extent = |device: &Arc<Device>| {
            limit_queries
                .iter()
                .zip(extent)
                .all(|(&limit_query, size)| size <= device.get_scalar_info(limit_query))
        };
        ensure!(
            context.devices.iter().any(supports_extent),
            CL_INVALID_IMAGE_SIZE,
            "image size {extent:?} exceeds the limits of every device in the context"
        );
        Ok(())
    }

    /// Validates the pitches of `extent` pixels in linear memory, where 0 means tightly packed.
    /// Returns the explicit pitches and the byte count that the region spans.
    pub(in crate::objects) fn resolve_host_pitch(
        &self,
        extent: Extent,
        row_pitch: usize,
        slice_pitch: usize,
        error_code: cl_int,
    ) -> Result<(Pitch, usize)> {
        let row_size = extent[0] * self.pixel_size;
        let row_pitch = if row_pitch == 0 { row_size } else { row_pitch };
        let min_slice_pitch = row_pitch
            .saturating_mul(if self.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { 1 } else { extent[1] });
        let slice_pitch =
            if slice_pitch == 0 || !self.has_slices() { min_slice_pitch } else { slice_pitch };
        let pitch = self.to_axis_pitch(row_pitch, slice_pitch, extent);
        match compute_span_size(row_size, extent, pitch)
            .filter(|_| row_pitch >= row_size && slice_pitch >= min_slice_pitch)
        {
            Some(byte_count) => Ok((pitch, byte_count)),
            None => bail!(
                error_code,
                "row pitch {row_pitch} and slice pitch {slice_pitch} are invalid for {extent:?} pixels of {} bytes",
                self.pixel_size
            ),
        }
    }
}

impl Memory {
    pub fn new_image(
        context: &Context,
        properties: Vec<cl_properties>,
        flags: cl_mem_flags,
        request: &ImageRequest,
        host_data: HostData,
    ) -> Result<Arc<Self>> {
        let import = ImportDescriptor::parse_properties(context, &properties, flags)?;
        ensure!(
            import.is_none() || request.parent.is_none(),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "image_desc.mem_object must be NULL for an imported image"
        );
        flags::check_flags_for_context(context, flags)?;
        ensure!(
            context.any_device_satisfies(|limits| limits.supports_images),
            CL_INVALID_OPERATION,
            "no device in the context supports images"
        );
        let layout = request.resolve_layout(context)?;
        let requested_pitch = request.pitch;
        let effective_flags =
            request.parent.map_or(Ok(flags), |parent| flags::inherit_flags(flags, parent.flags))?;
        flags::check_host_pointer(flags, host_data.0.is_some())?;
        let has_source = host_data.0.is_some() || request.parent.is_some() || import.is_some();
        let is_valid_pitch = requested_pitch[0].is_multiple_of(layout.pixel_size)
            && (has_source || requested_pitch == [0, 0]);
        ensure!(
            is_valid_pitch,
            CL_INVALID_IMAGE_DESCRIPTOR,
            "pitches {requested_pitch:?} must be 0 without host_ptr, and the row pitch a multiple of the pixel size {}",
            layout.pixel_size
        );
        let (pitch, byte_count) = layout.resolve_host_pitch(
            layout.extent,
            requested_pitch[0],
            requested_pitch[1],
            CL_INVALID_IMAGE_DESCRIPTOR,
        )?;
        request.check_mip_level_count(context, host_data.0.is_some() || import.is_some())?;
        if request.mip_level_count > 1 {
            let mut state = Self::new_mipmapped_image(context, flags, request, layout)?;
            state.properties = properties;
            return Ok(Self::from_state(state));
        }
        let host = host_data.get_span(byte_count);
        let parent = Self::bind_parent_backing(context, &layout, byte_count, request.parent)?;

        let is_pooled = Storage::is_poolable(context, byte_count, host.is_some())
            && parent.is_none()
            && import.is_none()
            && flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_IMMUTABLE_EXT) == 0;
        let used_host_span = host.clone().filter(|_| flags & CL_MEM_USE_HOST_PTR != 0);
        let contains_format = |formats: Vec<_>| formats.contains(&request.format);
        let storage = if is_pooled
            && context
                .backend
                .get_image_formats(flags & ACCESS_FLAGS, layout.kind)
                .is_ok_and(contains_format)
        {
            Storage::default()
        } else if is_pooled {
            // The backend may accept a format that it does not list, so allocate now to find out.
            Storage::allocate_pooled(context, PoolKey::Image(layout, flags & ACCESS_FLAGS))?
        } else {
            let (flags, host) = (flags & !HOST_ACCESS_FLAGS, host.as_ref());
            let allocation = match &import {
                Some(ImportDescriptor { backend_properties: properties, .. }) => {
                    Allocation::ImportedImage { flags, layout, pitch: requested_pitch, properties }
                }
                None => {
                    // Vendor drivers differ in which pitch is the layer stride of a 1D image array.
                    let is_array = layout.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY && host.is_some();
                    let pitch = Some(if is_array {
                        layout.to_row_and_slice_pitch(pitch)
                    } else {
                        requested_pitch
                    });
                    Allocation::Image { flags, layout, pitch, host, parent }
                }
            };
            Storage::allocate_direct(
                context,
                &allocation,
                used_host_span
                    .as_ref()
                    .map(|host| context.backend_host_ranges.insert(host.to_range())),
            )?
        };
        let kind = MemoryKind::Image {
            layout,
            row_pitch: requested_pitch[0].max(layout.extent[0] * layout.pixel_size),
            pitch,
        };
        let size = pitch[1].saturating_mul(layout.extent[2]);
        let mut state = MemoryState::new(
            context,
            kind,
            size,
            if effective_flags == 0 { CL_MEM_READ_WRITE } else { effective_flags },
            storage,
        );
        state.host_span = used_host_span.or_else(|| request.parent?.host_span.clone());
        (state.properties, state.parent) = (properties, request.parent.map(Self::to_arc));
        state.import_device_indices =
            import.map(|import| import.device_indices).unwrap_or_default();
        let image = Self::from_state(state);
        if let Some(span) = host.filter(|_| is_pooled) {
            image.upload_contents(
                image.bind_backing(None, false)?,
                HostRegion { span, pitch, is_pageable: true },
            )?;
        }
        Ok(image)
    }

    fn bind_parent_backing<'a>(
        context: &Context,
        layout: &ImageLayout,
        byte_count: usize,
        parent: Option<&'a Self>,
    ) -> Result<Option<&'a Mem>> {
        let Some(parent) = parent else {
            ensure!(
                layout.kind != CL_MEM_OBJECT_IMAGE1D_BUFFER,
                CL_INVALID_IMAGE_DESCRIPTOR,
                "CL_MEM_OBJECT_IMAGE1D_BUFFER requires image_desc.buffer"
            );
            return Ok(None);
        };
        let is_compatible = match (layout.kind, parent.kind) {
            (CL_MEM_OBJECT_IMAGE1D_BUFFER | CL_MEM_OBJECT_IMAGE2D, MemoryKind::Buffer { .. }) => {
                byte_count <= parent.size
            }
            (CL_MEM_OBJECT_IMAGE2D, MemoryKind::Image { layout: parent_layout, .. }) => {
                (parent_layout.kind, parent_layout.extent) == (layout.kind, layout.extent)
            }
            _ => false,
        };
        ensure!(
            is_compatible && parent.context.is_same_object(context),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "image_desc.mem_object has an incompatible type, size or context"
        );
        parent.bind_backing(None, true).map(Some)
    }

    pub fn get_image_layout(&self) -> Result<&ImageLayout> {
        match &self.kind {
            MemoryKind::Image { layout, .. } => Ok(layout),
            _ => bail!(CL_INVALID_MEM_OBJECT, "the memory object is not an image"),
        }
    }

    /// Returns the pitches of the host memory or buffer that the image was created from.
    pub(in crate::objects) fn get_row_and_slice_pitch(&self) -> Option<Pitch> {
        let MemoryKind::Image { layout, row_pitch, pitch } = self.kind else { return None };
        Some([row_pitch, layout.to_row_and_slice_pitch(pitch)[1]])
    }

    pub fn get_image_info(&self, param_name: cl_image_info) -> Result<Info> {
        let MemoryKind::Image { layout, row_pitch, pitch } = self.kind else {
            bail!(CL_INVALID_MEM_OBJECT, "the memory object is not an image")
        };
        let limit_queries = get_axis_limit_queries(layout.kind).unwrap_or_default();
        let get_axis_size_info = |queries: &[cl_device_info]| {
            Info::from_value(
                limit_queries
                    .iter()
                    .position(|limit_query| queries.contains(limit_query))
                    .map_or(0, |axis| layout.extent[axis]),
            )
        };
        Ok(match param_name {
            CL_IMAGE_FORMAT => Info::from_value([layout.channel_order, layout.channel_type]),
            CL_IMAGE_ELEMENT_SIZE => Info::from_value(layout.pixel_size),
            CL_IMAGE_ROW_PITCH => Info::from_value(row_pitch),
            CL_IMAGE_SLICE_PITCH => Info::from_value(layout.to_row_and_slice_pitch(pitch)[1]),
            CL_IMAGE_WIDTH => Info::from_value(layout.extent[0]),
            CL_IMAGE_HEIGHT => {
                get_axis_size_info(&[CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_HEIGHT])
            }
            CL_IMAGE_DEPTH => get_axis_size_info(&[CL_DEVICE_IMAGE3D_MAX_DEPTH]),
            CL_IMAGE_ARRAY_SIZE => get_axis_size_info(&[CL_DEVICE_IMAGE_MAX_ARRAY_SIZE]),
            CL_IMAGE_BUFFER => create_optional_handle_info(self.parent.as_ref()),
            CL_IMAGE_NUM_MIP_LEVELS if !self.mip_levels.is_empty() => {
                Info::from_count(self.mip_levels.len() + 1)
            }
            CL_IMAGE_NUM_MIP_LEVELS | CL_IMAGE_NUM_SAMPLES => Info::from_count(0),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}

impl Context {
    pub fn get_image_formats(
        &self,
        flags: cl_mem_flags,
        image_type: cl_mem_object_type,
    ) -> Result<Vec<[cl_uint; 2]>> {
        flags::check_flags_for_context(self, flags & !CL_MEM_KERNEL_READ_AND_WRITE)?;
        ensure!(
            get_axis_limit_queries(image_type).is_some(),
            CL_INVALID_VALUE,
            "invalid image_type {image_type:#x}"
        );
        let mut formats = self.backend.get_image_formats(flags, image_type)?;
        formats.retain(|&[channel_order, channel_type]| {
            get_pixel_size(channel_order, channel_type).is_some()
        });
        Ok(formats)
    }
}
