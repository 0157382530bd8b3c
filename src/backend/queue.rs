//! The interface through which commands reach a device.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::cl::*;
use crate::command::{Command, NativeHandle};
use crate::error::Result;

/// The properties that a backend queue is created with.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct QueueClass {
    /// The device's index in its context.
    pub device: usize,
    pub is_profiled: bool,
    pub priority: QueuePriority,
}

/// A hint of `cl_khr_priority_hints`, which a backend may ignore.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum QueuePriority {
    High,
    #[default]
    Medium,
    Low,
}

impl QueueClass {
    pub fn unprofiled(device: usize) -> Self {
        Self { device, ..Self::default() }
    }
}

/// One command of a batch.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub command: &'a Command,
    /// Fences of other queues, which have been flushed.
    pub dependencies: &'a [Arc<dyn Fence>],
    pub needs_fence: bool,
}

/// One entry for each submitted command: its fence, if it needed one.
pub type FenceList = SmallVec<Option<Arc<dyn Fence>>, 2>;

/// The time of one command, or of consecutive commands that the device runs as a unit.
pub struct Timing {
    /// Indices in the list of fences. The ranges of one submission are disjoint.
    pub commands: Range<usize>,
    /// Has the timestamps of the start of the first command and of the end of the last.
    pub fence: Arc<dyn Fence>,
    pub is_graph: bool,
}

/// An in-order queue of a device.
pub trait BackendQueue: Send + Sync {
    /// Submits `batch` in order, and appends an entry to `fences` for each command that was
    /// accepted. It stops at the first error.
    ///
    /// # Safety
    /// - Each accepted command must stay alive until it has completed, since it owns the memory
    ///   that the device accesses.
    /// - The commands' resources and the dependencies must belong to this queue's context.
    unsafe fn submit(&self, batch: &[Submission], fences: &mut FenceList) -> Result<()>;

    /// As `submit` on a profiled queue, and appends to `timings`. The commands are batched as on an
    /// unprofiled queue, and the entries of `fences` need no timestamps, unless `is_profiled`.
    ///
    /// The default requests a fence for each command, so it suits a backend whose fences do not
    /// end a batch.
    ///
    /// # Safety
    /// As for `submit`.
    unsafe fn submit_timed(
        &self,
        batch: &[Submission],
        _is_profiled: bool,
        fences: &mut FenceList,
        timings: &mut Vec<Timing>,
    ) -> Result<()> {
        let fenced_batch = batch.iter().map(|&each| Submission { needs_fence: true, ..each });
        let mut all_fences = FenceList::new();
        // SAFETY: the caller's contract is the same.
        let result = unsafe { self.submit(&Vec::from_iter(fenced_batch), &mut all_fences) };
        for (submission, fence) in batch.iter().zip(all_fences) {
            let commands = fences.len()..fences.len() + 1;
            timings.extend(fence.clone().map(|fence| Timing { commands, fence, is_graph: false }));
            fences.push(fence.filter(|_| submission.needs_fence));
        }
        result
    }

    fn flush(&self) -> Result<()>;
    fn finish(&self) -> Result<()>;
}

/// The completion of one submitted command.
pub trait Fence: Send + Sync {
    fn handle(&self) -> NativeHandle;
    /// Whether the command has completed, with its effects visible to the host.
    fn poll(&self) -> Result<bool>;
    fn wait(&self) -> Result<()>;
    /// Available on a profiled queue, after the command has completed.
    fn get_timestamp(&self, name: cl_profiling_info) -> Result<cl_ulong>;
}

/// The fences of the first and last backend command that an OpenCL command consists of.
#[derive(Clone)]
pub struct ProfilingFences {
    pub first: Arc<dyn Fence>,
    pub last: Arc<dyn Fence>,
}
