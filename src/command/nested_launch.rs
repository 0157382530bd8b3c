//! A launch of a kernel that uses device-side enqueue, including its descendants.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::launch::{Args, BackendKernel, Launch};
use super::memory::Mem;
use clutch_device_abi::DeviceQueueHandle;

#[derive(Clone)]
pub struct NestedLaunch {
    /// Excludes the arguments that the scheduler appends.
    pub root: Launch,
    pub kernels: Arc<ChildKernels>,
    /// The root's images and samplers, if blocks capture any.
    pub captured_handles: Args,
    /// The root's buffers, and the buffer of program-scope variables.
    pub buffers: Args,
    pub default_queue: DeviceQueueHandle,
    /// The size in bytes that covers all the device queues that the root can access.
    pub queue_size: usize,
}

/// The state shared by all launches of one root kernel on one device.
pub struct ChildKernels {
    pub root_statistics: LaunchStatistics,
    /// Indexed by block number. `None` for a block that the root cannot reach.
    pub blocks: Vec<Option<BlockKernel>>,
    /// The `BlockLimits` of each block.
    pub block_limits: Mem,
    /// Stores the event times requested by `capture_event_profiling_info`.
    pub profiling_kernel: Arc<BackendKernel>,
}

pub struct BlockKernel {
    pub kernel: Arc<BackendKernel>,
    pub local_argument_count: usize,
    /// Whether it can append to the log or access an event.
    pub may_enqueue: bool,
    /// Whether it can be launched before its child is known to exist.
    pub supports_speculation: bool,
    pub statistics: LaunchStatistics,
}

/// Measurements of the last nesting level that a kernel ran in.
#[derive(Default)]
pub struct LaunchStatistics {
    pub log_size: AtomicUsize,
    pub was_short: AtomicBool,
    pub chain_length: AtomicU32,
}
