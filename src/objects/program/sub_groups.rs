//! Queries how the work-groups of a translated kernel divide into sub-groups.

use crate::backend::{self, KernelQuery};
use crate::cl::*;
use crate::command::BackendKernel;
use crate::error::Result;
use crate::features::WorkGroupLimits;
use clutch_device_abi::BlockLimits;

pub struct SubGroupQuery<'a> {
    pub program: &'a dyn backend::Program,
    pub kernel: &'a BackendKernel,
    /// Set if the device-side library implements sub-groups, so the backend cannot be queried.
    pub warp_limits: Option<WorkGroupLimits>,
}

impl SubGroupQuery<'_> {
    pub fn query_value(&self, name: cl_kernel_sub_group_info, input: &[usize]) -> Result<usize> {
        let (input, result_size) = (bytemuck::cast_slice(input), size_of::<usize>());
        let result = match &self.warp_limits {
            Some(limits) => limits.get_sub_group_info(name, input, result_size),
            None => self
                .program
                .get_kernel_info(self.kernel, KernelQuery::SubGroup { name, input, result_size }),
        };
        result?.to_value()
    }

    fn get_sub_group_count(&self, local_size: [usize; 3]) -> Result<usize> {
        self.query_value(CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, &local_size)
    }

    /// Fills in the sub-group fields of a block's `limits`. The maximum work-group size must
    /// already be set.
    pub fn fill_block_limits(&self, limits: &mut BlockLimits) -> Result<()> {
        let get_sub_group_size = |work_item_count: u32| {
            let size = self
                .query_value(CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, &[work_item_count as usize]);
            size.map(|size| size.max(1) as u32)
        };
        limits.sub_group_size =
            get_sub_group_size(limits.max_group_size.min(limits.device_max_item_sizes[0]))?;
        limits.min_sub_group_size = get_sub_group_size(1)?.min(limits.sub_group_size);
        limits.sub_groups_span_rows = (self.get_sub_group_count([1, 2, 1])? == 1).into();
        Ok(())
    }

    /// Validates that `local_size` has `required_count` sub-groups, or selects a local size that
    /// does if it is `None`.
    pub fn resolve_local_size(
        &self,
        required_count: usize,
        global_size: [usize; 3],
        local_size: Option<[usize; 3]>,
    ) -> Result<[usize; 3]> {
        if let Some(local_size) = local_size {
            ensure!(
                !local_size.contains(&0) && self.get_sub_group_count(local_size)? == required_count,
                CL_INVALID_WORK_GROUP_SIZE,
                "local_work_size {local_size:?} does not have the required {required_count} sub-groups"
            );
            return Ok(local_size);
        }
        let max_width =
            self.query_value(CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT, &[required_count])?;
        match (1..=max_width).rfind(|&width| global_size[0].is_multiple_of(width)) {
            Some(width) if self.get_sub_group_count([width, 1, 1])? == required_count => {
                Ok([width, 1, 1])
            }
            _ => Err(error!(
                CL_INVALID_WORK_GROUP_SIZE,
                "no local size with the required {required_count} sub-groups divides global_work_size {global_size:?}"
            )),
        }
    }
}
