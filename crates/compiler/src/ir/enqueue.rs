//! Device-side enqueue operations. Queues and events are 64-bit integers; zero is null.

use spirv::BuiltIn;

use super::{FunctionId, Layout};
use crate::error::SourceLocation;

/// A `block_index` is an index into `Module::enqueued_blocks`.
#[derive(Clone, Copy, Debug)]
pub enum DeviceOp {
    /// Operands: queue, ND-range, wait count, wait list, event pointer, block literal, local sizes.
    Enqueue { block_index: u32 },
    /// Operands: queue, wait count, wait list, event pointer.
    Marker,
    /// No operands.
    DefaultQueue,
    /// No operands.
    MaxGroupSize { block_index: u32 },
    /// No operands.
    PreferredMultiple { block_index: u32 },
    /// The operands depend on `query`.
    SubGroups { block_index: u32, query: SubGroupQuery },
    /// No operands.
    CreateEvent,
    /// Operand: event.
    IsValidEvent,
    /// Operand: event.
    RetainEvent,
    /// Operand: event.
    ReleaseEvent,
    /// Operands: event, status.
    SetEventStatus,
    /// Operands: event, profiling query, result pointer.
    CaptureProfilingInfo,
}

/// A query of a block's sub-group configuration.
#[derive(Clone, Copy, Debug)]
pub enum SubGroupQuery {
    /// Operand: ND-range. Returns the number of sub-groups in each of its work-groups.
    Count,
    /// Operand: ND-range. Returns its maximum sub-group size.
    MaxSize,
    /// No operands. Returns the number of sub-groups in the block's largest work-group.
    MaxCount,
    /// Operand: sub-group count. Returns the work-group size that yields that count.
    GroupSize,
}

impl DeviceOp {
    pub fn get_block_index(self) -> Option<u32> {
        match self {
            Self::Enqueue { block_index }
            | Self::MaxGroupSize { block_index }
            | Self::PreferredMultiple { block_index }
            | Self::SubGroups { block_index, .. } => Some(block_index),
            _ => None,
        }
    }
}

/// A block that is enqueued or queried.
#[derive(Debug)]
pub struct EnqueuedBlock {
    /// Takes a global pointer to the literal, and the local arguments. Valid until the blocks'
    /// entry points are created.
    pub function: FunctionId,
    pub literal_layout: Layout,
    pub local_argument_count: usize,
    pub location: SourceLocation,
}

/// Marks an entry point that runs a block for the root kernel at index `root`.
#[derive(Clone, Copy, Debug)]
pub struct ChildEntry {
    pub root: usize,
    pub block_index: u32,
}

impl Layout {
    /// The dimension count, three offsets, three global sizes and three local sizes.
    pub const ND_RANGE: Self = Self { size: 80, align: 8 };
}

/// Whether the value of `built_in` in a child differs from that in the coalesced launch.
pub fn depends_on_range(built_in: BuiltIn) -> bool {
    use BuiltIn::*;
    matches!(
        built_in,
        GlobalInvocationId
            | GlobalSize
            | GlobalOffset
            | GlobalLinearId
            | LocalInvocationId
            | LocalInvocationIndex
            | WorkgroupSize
            | EnqueuedWorkgroupSize
            | WorkgroupId
            | NumWorkgroups
            | WorkDim
    )
}

/// Whether `built_in` describes a work-group of the enqueued size, even in a child's partial one.
pub fn depends_on_enqueued_group(built_in: BuiltIn) -> bool {
    matches!(built_in, BuiltIn::NumEnqueuedSubgroups | BuiltIn::SubgroupMaxSize)
}
