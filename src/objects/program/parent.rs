//! The state that a translated kernel needs for device-side enqueue.

use std::sync::Arc;

use super::sub_groups::SubGroupQuery;
use super::translated::{Executable, to_c_string};
use crate::backend::{self, Allocation, KernelQuery};
use crate::cl::*;
use crate::command::{
    Arg, BlockKernel, ChildKernels, HostSpan, Launch, LaunchStatistics, NestedLaunch,
};
use crate::error::Result;
use crate::features::WorkGroupLimits;
use crate::objects::device::DeviceLimits;
use clutch_compiler::{self as compiler, ArgumentKind, Kernel};
use clutch_device_abi::{BlockLimits, DeviceQueueHandle};

/// Offsets into the command log have 31 bits.
const MAX_TOTAL_QUEUE_SIZE: usize = 1 << 30;

/// The limits that the device and the build options impose on a program's child kernels.
pub struct ChildKernelLimits {
    context: Arc<dyn backend::Context>,
    /// The limits before a block's own resource usage is subtracted.
    base_limits: BlockLimits,
}

impl ChildKernelLimits {
    pub fn new(
        context: &Arc<dyn backend::Context>,
        limits: &DeviceLimits,
        options: &[String],
    ) -> Self {
        let has_option = |name: &str| u32::from(options.iter().any(|option| option == name));
        let [has_detailed_errors, is_uniform] =
            compiler::Options::DEVICE_ENQUEUE_OPTIONS.map(has_option);
        let saturate_to_u32 = |limit: usize| u32::try_from(limit).unwrap_or(u32::MAX);
        let base_limits = BlockLimits {
            device_max_group_size: saturate_to_u32(limits.max_work_group_size),
            device_max_item_sizes: [0, 1, 2].map(|axis| {
                limits.max_work_item_sizes.get(axis).copied().map_or(1, saturate_to_u32)
            }),
            local_bytes: saturate_to_u32(limits.local_memory_size as usize),
            is_uniform,
            detailed_errors: has_detailed_errors,
            ..BlockLimits::default()
        };
        Self { context: context.clone(), base_limits }
    }
}

pub struct ParentKernel {
    kernels: Arc<ChildKernels>,
    /// Argument indices of the handles and buffers that every child receives, and of the queues.
    handle_indices: Vec<usize>,
    buffer_indices: Vec<usize>,
    queue_indices: Vec<usize>,
}

impl ParentKernel {
    /// Returns `None` if `kernel` uses no device queue or event.
    pub(super) fn new(executable: &Executable, kernel: &Kernel) -> Result<Option<Self>> {
        let Some(children) = &kernel.child_kernels else { return Ok(None) };
        let Executable { program, child_limits, .. } = executable;
        let block_count =
            children.blocks.iter().map(|block| block.block_index as usize + 1).max().unwrap_or(1);
        let mut block_limits = vec![child_limits.base_limits; block_count];
        let mut blocks: Vec<_> = (0..block_count).map(|_| None).collect();
        for descriptor in &children.blocks {
            let block_index = descriptor.block_index as usize;
            let block_kernel = Arc::new(program.create_kernel(&to_c_string(&descriptor.symbol))?);
            let query_work_group = |name| -> Result<u32> {
                Ok(program
                    .get_kernel_info(&block_kernel, KernelQuery::WorkGroup(name))?
                    .to_value::<u64>()? as u32)
            };
            let limits = &mut block_limits[block_index];
            limits.max_group_size = query_work_group(CL_KERNEL_WORK_GROUP_SIZE)?;
            limits.preferred_multiple =
                query_work_group(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)?;
            limits.local_bytes =
                limits.local_bytes.saturating_sub(query_work_group(CL_KERNEL_LOCAL_MEM_SIZE)?);
            limits.can_swap_axes = descriptor.can_swap_axes.into();
            if children.uses_sub_group_limits {
                let warp_limits = executable.has_library_sub_groups.then_some(WorkGroupLimits {
                    max_size: limits.max_group_size as usize,
                    required_size: None,
                    required_sub_group_count: None,
                });
                SubGroupQuery { program: &**program, kernel: &block_kernel, warp_limits }
                    .fill_block_limits(limits)?;
            }
            blocks[block_index] = Some(BlockKernel {
                kernel: block_kernel,
                local_argument_count: descriptor.local_argument_count,
                may_enqueue: descriptor.uses_device_enqueue,
                supports_speculation: descriptor.supports_speculation,
                statistics: LaunchStatistics::default(),
            });
        }
        let contents = HostSpan::from_vec(bytemuck::cast_slice(&block_limits).to_vec());
        let limits_buffer = child_limits.context.allocate_memory(&Allocation::Buffer {
            flags: CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
            size: contents.len(),
            host: Some(&contents),
        })?;
        let profiling_kernel =
            Arc::new(program.create_kernel(&to_c_string(&children.profiling_kernel))?);
        Ok(Some(Self {
            kernels: Arc::new(ChildKernels {
                root_statistics: LaunchStatistics::default(),
                blocks,
                block_limits: limits_buffer,
                profiling_kernel,
            }),
            handle_indices: kernel.find_captured_handle_indices().collect(),
            // The buffer of program-scope variables follows the application's arguments.
            buffer_indices: kernel.find_buffer_indices().chain([kernel.arguments.len()]).collect(),
            queue_indices: kernel
                .find_argument_indices(|kind| kind == ArgumentKind::Queue)
                .collect(),
        }))
    }

    pub fn create_nested_launch(
        &self,
        root: Launch,
        default_queue: DeviceQueueHandle,
    ) -> NestedLaunch {
        let select_args =
            |indices: &[usize]| indices.iter().map(|&index| root.args[index].clone()).collect();
        let argument_queues =
            self.queue_indices.iter().filter_map(|&index| match &root.args[index] {
                Arg::Value(name) => bytemuck::try_pod_read_unaligned(name.as_bytes()).ok(),
                _ => None,
            });
        let mut queues: Vec<DeviceQueueHandle> = argument_queues.chain([default_queue]).collect();
        queues.sort_unstable();
        queues.dedup();
        let total_queue_size: usize = queues.iter().map(|queue| queue.size_bytes as usize).sum();
        NestedLaunch {
            kernels: self.kernels.clone(),
            captured_handles: select_args(&self.handle_indices),
            buffers: select_args(&self.buffer_indices),
            default_queue,
            queue_size: total_queue_size.min(MAX_TOTAL_QUEUE_SIZE),
            root,
        }
    }
}
