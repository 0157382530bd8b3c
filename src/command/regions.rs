//! Splits a non-uniform ND-range into regions, each of which has work-groups of one size.

use clutch_device_abi::Region;

use super::launch::{Arg, Launch, NdRange, RangeSplit, Value};

/// The work-groups of one size in an ND-range.
#[derive(Debug, PartialEq)]
pub struct RangeRegion {
    pub first_group: [usize; 3],
    pub group_count: [usize; 3],
    pub group_size: [usize; 3],
}

/// Yields the non-empty regions, at most eight, of a range that has `full_group_count` work-groups
/// of `group_size` on each axis and then one of `remainder`. The largest work-groups come first.
#[inline]
pub fn split_range(
    full_group_count: [usize; 3],
    group_size: [usize; 3],
    remainder: [usize; 3],
) -> impl Iterator<Item = RangeRegion> {
    let non_uniform_axes =
        (0..3).fold(0, |axes, axis| axes | u8::from(remainder[axis] != 0) << axis);
    let create_region = move |remainder_axes: u8| {
        let select = |full: [usize; 3], partial: [usize; 3]| {
            [0, 1, 2].map(|axis| [full, partial][usize::from(remainder_axes >> axis & 1)][axis])
        };
        RangeRegion {
            first_group: select([0; 3], full_group_count),
            group_count: select(full_group_count, [1; 3]),
            group_size: select(group_size, remainder),
        }
    };
    (0..=non_uniform_axes)
        .filter(move |axes| axes & !non_uniform_axes == 0)
        .map(create_region)
        .filter(|region| !region.group_count.contains(&0))
}

impl Launch {
    /// Yields a uniform launch for each region of a launch whose `split` is set.
    pub fn iter_regions(&self) -> impl Iterator<Item = Self> {
        let NdRange { offset, global, .. } = self.range;
        let local = self.range.local.unwrap_or([1; 3]);
        let full_group_count = [0, 1, 2].map(|axis| global[axis] / local[axis]);
        let remainder = [0, 1, 2].map(|axis| global[axis] % local[axis]);
        split_range(full_group_count, local, remainder).map(move |region| {
            let range = NdRange {
                offset: [0, 1, 2].map(|axis| offset[axis] + region.first_group[axis] * local[axis]),
                global: [0, 1, 2].map(|axis| region.group_count[axis] * region.group_size[axis]),
                local: Some(region.group_size),
                ..self.range
            };
            let mut launch = Self { range, split: None, ..self.clone() };
            if let Some(RangeSplit::RegionArgument { sub_group_count, max_sub_group_size }) =
                self.split
            {
                let argument = Region {
                    size: global.map(|size| size as u64),
                    offset: offset.map(|offset| offset as u64),
                    group_size: local.map(|size| size as u32),
                    group_count: [0, 1, 2].map(|axis| global[axis].div_ceil(local[axis]) as u32),
                    first_group: region.first_group.map(|id| id as u32),
                    sub_group_count,
                    max_sub_group_size,
                    padding: 0,
                };
                launch.args.push(Arg::Value(Value::new(bytemuck::bytes_of(&argument))));
            }
            launch
        })
    }
}

#[test]
fn empty_regions_are_omitted() {
    let count_regions = |full_count, remainder| split_range(full_count, [4; 3], remainder).count();
    assert_eq!(count_regions([2, 2, 2], [0, 0, 0]), 1);
    assert_eq!(count_regions([2, 2, 2], [1, 2, 3]), 8);
    let actual: Vec<_> = split_range([0, 2, 1], [4; 3], [3, 1, 0]).collect();
    let expected = [
        RangeRegion { first_group: [0; 3], group_count: [1, 2, 1], group_size: [3, 4, 4] },
        RangeRegion { first_group: [0, 2, 0], group_count: [1; 3], group_size: [3, 1, 4] },
    ];
    assert_eq!(actual, expected);
}
