//! Commands as plain data: what each does, and what it reads and writes.
//!
//! A command holds the backend's resources, never OpenCL objects. It is valid by construction,
//! so queues, command buffers and backends forward it without validating it again.

mod access_set;
mod commands;
mod copy;
mod extent;
mod host;
mod interop;
mod launch;
mod memory;
mod nested_launch;
mod operations;
mod pointers;
mod regions;
mod resource;

pub use access_set::AccessSet;
pub use commands::{Command, CommandGraph, CommandNode, GraphTopology};
pub use copy::{CopyCommand, HostRegion, MAX_SNAPSHOT_SIZE, MemoryLocation};
pub use extent::{Extent, Pitch, compute_span_size};
pub use host::{Address, HostSpan, ReadSentinel};
pub use interop::{OwnershipDirection, OwnershipTransfer, SemaphoreAction, SemaphoreCommand};
pub use launch::{
    Arg, Args, BackendKernel, ExecInfo, Launch, NdRange, Parameter, ParameterKind, RangeSplit,
    Value,
};
pub use memory::{ImageLayout, Mem, Memory, MemoryView};
pub use nested_launch::{BlockKernel, ChildKernels, LaunchStatistics, NestedLaunch};
pub use operations::{FillCommand, MapCommand, MappedRegion, MigrateCommand, NativeKernelCommand};
pub use regions::split_range;
pub use resource::{NativeHandle, Registry, Resource};
