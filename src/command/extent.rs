//! The size and the memory layout of a three-dimensional region.

/// Width, height and depth. The width is in pixels if either side is an image, else in bytes.
pub type Extent = [usize; 3];

/// Bytes from one row to the next, and from one slice to the next.
pub type Pitch = [usize; 2];

/// The size from a region's first byte to its last, or `None` on overflow.
pub fn compute_span_size(row_size: usize, extent: Extent, pitch: Pitch) -> Option<usize> {
    let last_row_offset = extent[1].checked_sub(1)?.checked_mul(pitch[0])?;
    let last_slice_offset = extent[2].checked_sub(1)?.checked_mul(pitch[1])?;
    last_row_offset.checked_add(last_slice_offset)?.checked_add(row_size)
}
