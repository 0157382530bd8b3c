//! `clGetKernelSubGroupInfo` for the device-side library's sub-groups, which are warps.

use crate::cl::*;
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};

pub(super) const WARP_SIZE: usize = 32;

pub(super) fn count_warps(work_item_count: usize) -> usize {
    work_item_count.div_ceil(WARP_SIZE)
}

/// The limits on a kernel's work-groups.
pub struct WorkGroupLimits {
    pub max_size: usize,
    pub required_size: Option<[usize; 3]>,
    /// Only SPIR-V can specify this.
    pub required_sub_group_count: Option<u32>,
}

impl WorkGroupLimits {
    /// `result_size` determines the number of dimensions of a returned local size.
    pub fn get_sub_group_info(
        &self,
        name: cl_kernel_sub_group_info,
        input: &[u8],
        result_size: usize,
    ) -> Result<Info> {
        let parse_input = |max_count| {
            let is_size_multiple = input.len().is_multiple_of(size_of::<usize>());
            let values = Info::from_slice(input).to_vec::<usize>();
            ensure!(
                is_size_multiple && (1..=max_count).contains(&values.len()),
                CL_INVALID_VALUE,
                "input_value is null, or input_value_size {} is not that of 1 to {max_count} size_t values",
                input.len()
            );
            Ok(values)
        };
        let count_work_items = |local_size: &[usize]| {
            local_size.iter().fold(1, |product, &size| size.saturating_mul(product))
        };
        Ok(match name {
            CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE => {
                parse_input(3).map(|_| Info::from_value(WARP_SIZE))?
            }
            CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE => {
                Info::from_value(count_warps(count_work_items(&parse_input(3)?)))
            }
            CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => {
                let (requested_count, dimensions) =
                    (parse_input(1)?[0], result_size / size_of::<usize>());
                let dimensions = dimensions.clamp(1, 3);
                let local_size =
                    self.required_size.unwrap_or([requested_count.saturating_mul(WARP_SIZE), 1, 1]);
                let is_valid = (1..=self.max_size).contains(&count_work_items(&local_size))
                    && count_warps(count_work_items(&local_size)) == requested_count
                    && count_work_items(&local_size[dimensions..]) == 1;
                Info::from_slice(&if is_valid { local_size } else { [0; 3] }[..dimensions])
            }
            CL_KERNEL_MAX_NUM_SUB_GROUPS => Info::from_value(count_warps(self.max_size)),
            CL_KERNEL_COMPILE_NUM_SUB_GROUPS => {
                Info::from_value(self.required_sub_group_count.unwrap_or(0) as usize)
            }
            _ => return Err(create_unknown_query_error(name)),
        })
    }
}

#[test]
fn sub_group_queries_use_warp_size() {
    let query = |required_size, name, input: &[usize], dimensions: usize| {
        let limits =
            WorkGroupLimits { max_size: 256, required_size, required_sub_group_count: None };
        let result = limits.get_sub_group_info(name, bytemuck::cast_slice(input), 8 * dimensions);
        result.map(|info| info.to_vec::<usize>()).map_err(|error| error.code)
    };
    let (count_query, local_size_query) =
        (CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT);
    assert_eq!(query(None, count_query, &[11, 3, 2], 1), Ok(vec![3]));
    assert_eq!(query(None, count_query, &[], 1), Err(CL_INVALID_VALUE));
    assert_eq!(query(None, local_size_query, &[8], 2), Ok(vec![256, 1]));
    assert_eq!(query(None, local_size_query, &[9], 3), Ok(vec![0, 0, 0]));
    assert_eq!(query(None, local_size_query, &[0], 1), Ok(vec![0]));
    assert_eq!(query(Some([8, 5, 1]), local_size_query, &[2], 2), Ok(vec![8, 5]));
    assert_eq!(query(Some([8, 5, 1]), local_size_query, &[2], 1), Ok(vec![0]));
    assert_eq!(query(Some([8, 5, 1]), local_size_query, &[1], 2), Ok(vec![0, 0]));
}
