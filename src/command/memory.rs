//! The storage of buffers, images and pipes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::extent::{Extent, Pitch};
use super::resource::Resource;
use crate::cl::*;

pub type Mem = Arc<Memory>;

/// The storage behind a buffer, image or pipe.
pub struct Memory {
    pub resource: Resource,
    pub size: usize,
    pub image: Option<ImageLayout>,
    /// Whether the host or an exporter can access the memory without a command.
    pub is_externally_accessible: bool,
    /// A backend clears this to keep the memory out of the pool.
    pub is_reusable: AtomicBool,
    /// An image or a kernel may have retained its device address, so it cannot be relocated.
    pub is_address_retained: AtomicBool,
    pub view: Option<MemoryView>,
}

/// The location of a sub-buffer or image within another allocation.
pub struct MemoryView {
    pub parent: Mem,
    pub offset: usize,
}

impl Memory {
    /// The allocation at the end of the chain of views.
    pub fn get_root(self: &Arc<Self>) -> &Mem {
        self.view.as_ref().map_or(self, |view| view.parent.get_root())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageLayout {
    pub kind: cl_mem_object_type,
    pub channel_order: cl_channel_order,
    pub channel_type: cl_channel_type,
    /// In bytes.
    pub pixel_size: usize,
    /// The size along each coordinate of an origin: the layers of an array follow its last axis.
    pub extent: Extent,
    /// The level of a mipmapped image that `extent` describes, and otherwise 0.
    pub mip_level: u32,
}

impl ImageLayout {
    /// Converts OpenCL's row and slice pitch to the strides of the second and third axis.
    pub fn to_axis_pitch(self, row_pitch: usize, slice_pitch: usize, extent: Extent) -> Pitch {
        match self.kind {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [slice_pitch, slice_pitch.saturating_mul(extent[1])],
            CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D => [row_pitch, slice_pitch],
            _ => [row_pitch, row_pitch.saturating_mul(extent[1])],
        }
    }

    /// The inverse of [`Self::to_axis_pitch`].
    pub fn to_row_and_slice_pitch(self, pitch: Pitch) -> [usize; 2] {
        match self.kind {
            // Vendors disagree on which pitch is the stride between layers.
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [pitch[0], pitch[0]],
            CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D => pitch,
            _ => [pitch[0], 0],
        }
    }

    /// The number of elements of an origin that address a pixel.
    pub fn get_axis_count(&self) -> usize {
        match self.kind {
            CL_MEM_OBJECT_IMAGE1D | CL_MEM_OBJECT_IMAGE1D_BUFFER => 1,
            CL_MEM_OBJECT_IMAGE1D_ARRAY | CL_MEM_OBJECT_IMAGE2D => 2,
            _ => 3,
        }
    }

    /// The number of axes that each mip level halves.
    pub fn get_filtered_axis_count(&self) -> usize {
        match self.kind {
            CL_MEM_OBJECT_IMAGE1D_BUFFER => 0,
            CL_MEM_OBJECT_IMAGE1D_ARRAY | CL_MEM_OBJECT_IMAGE2D_ARRAY => self.get_axis_count() - 1,
            _ => self.get_axis_count(),
        }
    }

    /// `self` describes level 0.
    pub fn to_mip_level(mut self, mip_level: u32) -> Self {
        for axis in 0..self.get_filtered_axis_count() {
            self.extent[axis] = (self.extent[axis] >> mip_level).max(1);
        }
        Self { mip_level, ..self }
    }

    pub fn has_slices(&self) -> bool {
        matches!(
            self.kind,
            CL_MEM_OBJECT_IMAGE1D_ARRAY | CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D
        )
    }

    pub fn get_byte_count(&self) -> usize {
        self.extent
            .iter()
            .fold(self.pixel_size, |byte_count, &size| byte_count.saturating_mul(size))
    }
}
