//! Rectangular regions of linear memory.

use crate::cl::*;
use crate::command::{Extent, Pitch, compute_span_size};
use crate::error::Result;

/// The origin and pitches of a region, as passed by the application. A pitch of 0 means tightly
/// packed.
#[derive(Clone, Copy)]
pub struct Rect {
    pub origin: [usize; 3],
    pub pitch: Pitch,
}

/// A validated `Rect` with explicit pitches, and the byte range that it spans.
#[derive(Clone, Copy)]
pub(super) struct ResolvedRect {
    pub rect: Rect,
    pub start: usize,
    pub len: usize,
}

impl Rect {
    pub const PACKED: Self = Self::from_offset(0);

    pub const fn from_offset(offset: usize) -> Self {
        Self { origin: [offset, 0, 0], pitch: [0, 0] }
    }

    pub(super) fn resolve_rect(self, extent: Extent) -> Result<ResolvedRect> {
        ensure!(
            !extent.contains(&0),
            CL_INVALID_VALUE,
            "size or region {extent:?} has a zero dimension"
        );
        let row_pitch = if self.pitch[0] == 0 { extent[0] } else { self.pitch[0] };
        let min_slice_pitch = row_pitch.saturating_mul(extent[1]);
        let slice_pitch = if self.pitch[1] == 0 { min_slice_pitch } else { self.pitch[1] };
        let is_valid_pitch = row_pitch >= extent[0]
            && slice_pitch >= min_slice_pitch
            && slice_pitch.is_multiple_of(row_pitch);
        ensure!(
            is_valid_pitch,
            CL_INVALID_VALUE,
            "row pitch {row_pitch} and slice pitch {slice_pitch} are invalid for region {extent:?}"
        );
        let [x, y, z] = self.origin;
        let start = compute_span_size(
            x,
            [0, y.saturating_add(1), z.saturating_add(1)],
            [row_pitch, slice_pitch],
        );
        match start.zip(compute_span_size(extent[0], extent, [row_pitch, slice_pitch])) {
            Some((start, len)) => Ok(ResolvedRect {
                rect: Self { pitch: [row_pitch, slice_pitch], ..self },
                start,
                len,
            }),
            None => {
                bail!(CL_INVALID_VALUE, "origin {:?} with region {extent:?} overflows", self.origin)
            }
        }
    }
}

/// Whether two regions of the same allocation overlap.
pub(super) fn rects_overlap(first: ResolvedRect, second: ResolvedRect, extent: Extent) -> bool {
    if first.start + first.len <= second.start || second.start + second.len <= first.start {
        return false;
    }
    // The rows of each region are in ascending order, so a single merge pass finds any overlap.
    let iterate_row_offsets = |ResolvedRect { start, rect, .. }| {
        (0..extent[2]).flat_map(move |z| {
            (0..extent[1]).map(move |y| start + y * rect.pitch[0] + z * rect.pitch[1])
        })
    };
    let mut second_rows = iterate_row_offsets(second).peekable();
    iterate_row_offsets(first).any(|first_offset| {
        while second_rows
            .next_if(|second_offset| second_offset + extent[0] <= first_offset)
            .is_some()
        {}
        second_rows.peek().is_some_and(|&second_offset| second_offset < first_offset + extent[0])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_rects_overlap_only_if_rows_intersect() {
        let extent = [4, 3, 2];
        let resolve_at = |origin| {
            Rect { origin, pitch: [10, 60] }.resolve_rect(extent).expect("the rect is valid")
        };
        for (origin, expected) in [
            ([4, 0, 0], false),
            ([3, 2, 1], true),
            ([0, 3, 0], false),
            ([7, 0, 0], true),
            ([0, 0, 2], false),
        ] {
            assert_eq!(
                rects_overlap(resolve_at([0; 3]), resolve_at(origin), extent),
                expected,
                "{origin:?}"
            );
            assert_eq!(
                rects_overlap(resolve_at(origin), resolve_at([0; 3]), extent),
                expected,
                "{origin:?}"
            );
        }
    }
}
