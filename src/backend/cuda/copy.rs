//! Copies of boxes between linear memory and arrays.

use cudarc::driver::sys::CUmemorytype::*;
use cudarc::driver::sys::{CUDA_MEMCPY3D, CUarray, CUdeviceptr, CUmemorytype};

use super::device::{CurrentContext, Handle};
use super::stream::Stream;
use crate::command::{Address, Extent, Pitch};
use crate::error::Result;

/// The first byte of the source or the destination of a copy.
#[derive(Clone, Copy)]
pub enum Endpoint {
    Linear {
        address: Address,
        pitch: Pitch,
        /// The address is the application's, and CUDA may not know it.
        is_host: bool,
    },
    Array {
        array: Handle<CUarray>,
        /// `origin[0]` is in bytes.
        origin: [usize; 3],
        /// OpenCL's second coordinate, the layer, is CUDA's third.
        is_1d_array: bool,
    },
}

/// One half of `CUDA_MEMCPY3D`.
struct EndpointFields {
    memory_type: CUmemorytype,
    address: Address,
    array: CUarray,
    origin: [usize; 3],
    pitch: usize,
    height: usize,
}

impl Endpoint {
    pub fn from_device_address(address: Address, pitch: Pitch) -> Self {
        Self::Linear { address, pitch, is_host: false }
    }

    /// The endpoint that is `row` rows and `slice` slices further.
    pub fn offset_by(mut self, row: usize, slice: usize) -> Self {
        match &mut self {
            Self::Linear { address, pitch, .. } => {
                *address = address.add_offset(row * pitch[0] + slice * pitch[1]);
            }
            Self::Array { origin, .. } => *origin = [origin[0], origin[1] + row, origin[2] + slice],
        }
        self
    }

    /// The address, if the box has no gaps.
    pub fn get_contiguous_address(self, [width, rows, slices]: Extent) -> Option<Address> {
        let Self::Linear { address, pitch, .. } = self else { return None };
        ((rows == 1 || pitch[0] == width) && (slices == 1 || pitch[1] == width * rows))
            .then_some(address)
    }

    /// The largest part of `extent` that one `CUDA_MEMCPY3D` can describe.
    fn limit_extent(self, [width, rows, slices]: Extent, max_pitch: usize) -> Extent {
        match self {
            Self::Array { is_1d_array: true, .. } => [width, 1, 1],
            Self::Array { .. } => [width, rows, slices],
            Self::Linear { pitch: [row_pitch, slice_pitch], .. } => {
                if !(width..=max_pitch).contains(&row_pitch) {
                    [width, 1, 1]
                } else if slice_pitch.is_multiple_of(row_pitch) && slice_pitch / row_pitch >= rows {
                    [width, rows, slices]
                } else {
                    [width, rows, 1]
                }
            }
        }
    }

    fn to_fields(self, [width, rows, slices]: Extent) -> EndpointFields {
        match self {
            Self::Linear { address, pitch, is_host } => EndpointFields {
                memory_type: if is_host { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_UNIFIED },
                address,
                array: CUarray::default(),
                origin: [0; 3],
                pitch: if rows * slices == 1 { width } else { pitch[0] },
                height: if slices == 1 { rows } else { pitch[1] / pitch[0] },
            },
            Self::Array { array, origin: [x, y, z], is_1d_array } => EndpointFields {
                memory_type: CU_MEMORYTYPE_ARRAY,
                address: Address::default(),
                array: array.0,
                origin: if is_1d_array { [x, 0, y] } else { [x, y, z] },
                pitch: 0,
                height: 0,
            },
        }
    }
}

#[derive(Clone, Copy)]
pub struct BoxCopy {
    pub source: Endpoint,
    pub destination: Endpoint,
    /// The width is in bytes.
    pub extent: Extent,
}

impl BoxCopy {
    /// The source, the destination and the size, if neither box has gaps.
    pub fn as_contiguous(&self) -> Option<(Address, Address, usize)> {
        let source = self.source.get_contiguous_address(self.extent)?;
        let destination = self.destination.get_contiguous_address(self.extent)?;
        Some((source, destination, self.extent.iter().product()))
    }

    /// A copy to pageable memory blocks until the stream has executed it.
    ///
    /// # Safety
    /// Both boxes must be valid until the stream has executed the copy.
    pub unsafe fn enqueue(&self, current: &CurrentContext, stream: &Stream) -> Result<()> {
        let limit = |extent, endpoint: Endpoint| {
            endpoint.limit_extent(extent, current.context.max_copy_pitch)
        };
        let extent = match self.as_contiguous() {
            Some(_) => self.extent,
            None => limit(limit(self.extent, self.source), self.destination),
        };
        for slice in (0..self.extent[2]).step_by(extent[2]) {
            for row in (0..self.extent[1]).step_by(extent[1]) {
                let source = self.source.offset_by(row, slice);
                let destination = self.destination.offset_by(row, slice);
                // SAFETY: the part lies in both boxes.
                unsafe { Self { source, destination, extent }.enqueue_part(current, stream) }?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::enqueue`].
    unsafe fn enqueue_part(&self, current: &CurrentContext, stream: &Stream) -> Result<()> {
        if let Some((source, destination, size)) = self.as_contiguous() {
            let (source, destination) = (source.0 as CUdeviceptr, destination.0 as CUdeviceptr);
            // SAFETY: this function's contract.
            return unsafe {
                cuda!(current, cuMemcpyAsync(destination, source, size, stream.handle()))
            };
        }
        let source = self.source.to_fields(self.extent);
        let destination = self.destination.to_fields(self.extent);
        // The memory type selects which of the host address, device address and array is read.
        let description = CUDA_MEMCPY3D {
            srcXInBytes: source.origin[0],
            srcY: source.origin[1],
            srcZ: source.origin[2],
            srcLOD: 0,
            srcMemoryType: source.memory_type,
            srcHost: source.address.as_pointer(),
            srcDevice: source.address.0 as CUdeviceptr,
            srcArray: source.array,
            reserved0: std::ptr::null_mut(),
            srcPitch: source.pitch,
            srcHeight: source.height,
            dstXInBytes: destination.origin[0],
            dstY: destination.origin[1],
            dstZ: destination.origin[2],
            dstLOD: 0,
            dstMemoryType: destination.memory_type,
            dstHost: destination.address.as_pointer(),
            dstDevice: destination.address.0 as CUdeviceptr,
            dstArray: destination.array,
            reserved1: std::ptr::null_mut(),
            dstPitch: destination.pitch,
            dstHeight: destination.height,
            WidthInBytes: self.extent[0],
            Height: self.extent[1],
            Depth: self.extent[2],
        };
        // SAFETY: this function's contract.
        unsafe { cuda!(current, cuMemcpy3DAsync_v2(&description, stream.handle())) }
    }
}
