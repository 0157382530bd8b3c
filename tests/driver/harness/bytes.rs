//! Test data, and reference implementations of transfers.

use std::fmt::Debug;

use clutch_client::Pod;
use clutch_client::bytemuck::cast_slice_mut;

/// Random elements with a period of a prime number of bytes: fast to generate, and a chunk or row
/// at the wrong offset is still detected.
pub fn generate_random_data<T: Pod>(seed: u64, element_count: usize) -> Vec<T> {
    let mut period = vec![0; (element_count * size_of::<T>()).clamp(1, 65_521)];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut elements = vec![T::zeroed(); element_count];
    for chunk in cast_slice_mut::<T, u8>(&mut elements).chunks_mut(period.len()) {
        chunk.copy_from_slice(&period[..chunk.len()]);
    }
    elements
}

/// Like `assert_eq!`, but prints only the first difference.
#[track_caller]
pub fn assert_slices_equal<T: PartialEq + Debug>(actual: &[T], expected: &[T], label: impl Debug) {
    assert_eq!(actual.len(), expected.len(), "the length of {label:?}");
    if actual != expected {
        let is_different = |index: &usize| actual[*index] != expected[*index];
        let mismatches: Vec<_> = (0..actual.len()).filter(is_different).collect();
        let (mismatch_count, first_index) = (mismatches.len(), mismatches[0]);
        let (actual, expected) = (&actual[first_index], &expected[first_index]);
        panic!(
            "{label:?}: {mismatch_count} mismatches; element {first_index} is {actual:?}, expected {expected:?}"
        );
    }
}

/// The location of a 3D region in an array: its origin and `[row, slice]` pitches, in elements.
#[derive(Clone, Copy, Debug)]
pub struct RegionLayout(pub [usize; 3], pub [usize; 2]);

impl RegionLayout {
    /// A region at `origin` in a tightly packed array of `extent`.
    pub fn from_extent([width, height, _]: [usize; 3], origin: [usize; 3]) -> Self {
        Self(origin, [width, width * height])
    }

    fn get_row_offset(&self, y: usize, z: usize) -> usize {
        let Self(origin, [row_pitch, slice_pitch]) = self;
        origin[0] + (origin[1] + y) * row_pitch + (origin[2] + z) * slice_pitch
    }
}

pub fn copy_region<T: Copy>(
    source: (&[T], RegionLayout),
    destination: (&mut [T], RegionLayout),
    region: [usize; 3],
) {
    let [width, height, depth] = region;
    for z in 0..depth {
        for y in 0..height {
            destination.0[destination.1.get_row_offset(y, z)..][..width]
                .copy_from_slice(&source.0[source.1.get_row_offset(y, z)..][..width]);
        }
    }
}
