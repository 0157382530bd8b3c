//! Reads, writes and copies of a three-dimensional region of bytes or pixels.

use super::extent::{Extent, Pitch, compute_span_size};
use super::host::{Address, HostSpan};
use super::memory::{ImageLayout, Mem};

/// NVIDIA copies a non-blocking write of up to this size before the call returns.
pub const MAX_SNAPSHOT_SIZE: usize = 64 << 10;

#[derive(Clone)]
pub struct CopyCommand {
    pub source: MemoryLocation,
    pub destination: MemoryLocation,
    pub extent: Extent,
}

#[derive(Clone)]
pub enum MemoryLocation {
    /// If the other side is an image, the bytes are packed and start at `origin[0]`.
    Buffer {
        memory: Mem,
        origin: [usize; 3],
        pitch: Pitch,
    },
    Image {
        memory: Mem,
        origin: [usize; 3],
    },
    Svm(Address),
    Host(HostRegion),
}

#[derive(Clone)]
pub struct HostRegion {
    /// From the region's first byte to its last.
    pub span: HostSpan,
    pub pitch: Pitch,
    /// Not pinned, so a discrete device cannot access it directly.
    pub is_pageable: bool,
}

impl MemoryLocation {
    pub fn from_buffer_offset(memory: Mem, offset: usize) -> Self {
        Self::Buffer { memory, origin: [offset, 0, 0], pitch: [0; 2] }
    }

    pub fn as_memory(&self) -> Option<&Mem> {
        match self {
            Self::Buffer { memory, .. } | Self::Image { memory, .. } => Some(memory),
            Self::Svm(_) | Self::Host(_) => None,
        }
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self, Self::Host(host) if host.is_pageable)
    }

    pub fn get_image_layout(&self) -> Option<&ImageLayout> {
        self.as_memory()?.image.as_ref()
    }

    /// The offset of the origin in a buffer, or 0 for other locations.
    pub fn get_byte_offset(&self) -> usize {
        match self {
            Self::Buffer { origin: [x, y, z], pitch, .. } => x + y * pitch[0] + z * pitch[1],
            _ => 0,
        }
    }

    /// This location, advanced by `delta` along each axis.
    pub fn add_offset(&self, delta: [usize; 3], element_size: usize) -> Self {
        let mut location = self.clone();
        match &mut location {
            Self::Buffer { origin, .. } | Self::Image { origin, .. } => {
                (0..3).for_each(|axis| origin[axis] += delta[axis]);
            }
            Self::Svm(address) => *address = address.add_offset(delta[0]),
            Self::Host(HostRegion { span, pitch, .. }) => {
                *span = span.subspan_from(
                    delta[0] * element_size + delta[1] * pitch[0] + delta[2] * pitch[1],
                );
            }
        }
        location
    }
}

impl HostRegion {
    /// A region without padding at the start of `span`.
    pub fn new_packed(
        span: HostSpan,
        row_size: usize,
        row_count: usize,
        is_pageable: bool,
    ) -> Self {
        Self { span, pitch: [row_size, row_size * row_count], is_pageable }
    }

    /// Copies a region whose rows are `row_size` bytes.
    ///
    /// # Safety
    /// During the call, nothing else may access `self` or write `source`.
    pub unsafe fn copy_from(&self, source: &Self, row_size: usize, extent: Extent) {
        self.for_each_contiguous_range(source, row_size, extent, |offset, source_offset, len| {
            // SAFETY: the ranges lie in the regions, and the caller excludes conflicting accesses.
            unsafe { self.span.copy_from(offset, &source.span, source_offset, len) }
        });
    }

    /// Like [`Self::copy_from`], with non-temporal stores for memory that a device reads next.
    ///
    /// # Safety
    /// During the call, nothing else may access `self` or write `source`. The regions must not
    /// overlap.
    pub unsafe fn stream_from(&self, source: &Self, row_size: usize, extent: Extent) {
        /// Below this size, the store fence after each row costs more than streaming saves.
        const MIN_STREAMED_SIZE: usize = 1024;
        self.for_each_contiguous_range(source, row_size, extent, |offset, source_offset, len| {
            let copy_range =
                if len >= MIN_STREAMED_SIZE { HostSpan::stream_from } else { HostSpan::copy_from };
            // SAFETY: the ranges lie in the regions, which the caller keeps disjoint and free of
            // conflicting accesses.
            unsafe { copy_range(&self.span, offset, &source.span, source_offset, len) }
        });
    }

    /// Calls `copy_range` with each range's offset in `self`, offset in `source`, and length.
    fn for_each_contiguous_range(
        &self,
        source: &Self,
        row_size: usize,
        extent: Extent,
        copy_range: impl Fn(usize, usize, usize),
    ) {
        let is_packed = |region: &Self| {
            compute_span_size(row_size, extent, region.pitch)
                == Some(row_size * extent[1] * extent[2])
        };
        if is_packed(self) && is_packed(source) {
            return copy_range(0, 0, row_size * extent[1] * extent[2]);
        }
        for slice in 0..extent[2] {
            for row in 0..extent[1] {
                let get_offset = |region: &Self| row * region.pitch[0] + slice * region.pitch[1];
                copy_range(get_offset(self), get_offset(source), row_size);
            }
        }
    }
}

impl CopyCommand {
    /// Whether a discrete device's vendor may block the caller until the queue reaches this copy.
    pub fn may_block_caller(&self) -> bool {
        self.destination.is_pageable()
            || (self.source.is_pageable() && self.get_byte_count() > MAX_SNAPSHOT_SIZE)
    }

    /// Bytes per unit of `extent[0]`.
    pub fn get_element_size(&self) -> usize {
        self.source
            .get_image_layout()
            .or(self.destination.get_image_layout())
            .map_or(1, |image| image.pixel_size)
    }

    /// Bytes in a row.
    pub fn get_row_size(&self) -> usize {
        self.extent[0] * self.get_element_size()
    }

    pub fn get_byte_count(&self) -> usize {
        self.get_row_size() * self.extent[1] * self.extent[2]
    }

    pub fn is_host_transfer(&self) -> bool {
        matches!(self.source, MemoryLocation::Host(_))
            || matches!(self.destination, MemoryLocation::Host(_))
    }

    pub fn is_linear(&self) -> bool {
        self.extent[1..] == [1, 1]
    }
}
