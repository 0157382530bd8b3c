//! The part of a queue that an enqueue accesses without the scheduler lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::completion::{Completion, Dependencies, OBSERVED, QueueId, REQUESTED, SequenceNumber};
use crate::backend::{QueueClass, Throttle};
use crate::command::{Command, HostRegion};
use crate::trace::{self, TracedDependency};

/// The caller submits this many commands at an idle queue itself. More commands are a burst.
pub const MAX_DIRECT_COMMANDS: usize = 3;

/// The host-side part of a read through a bounce buffer, done before the command completes.
pub struct CopyOut {
    pub bounce_buffer: HostRegion,
    pub destination: HostRegion,
}

pub struct QueuedCommand {
    pub command: Command,
    pub dependencies: Dependencies,
    /// `None` if nothing refers to this command.
    pub completion: Option<Arc<Completion>>,
    pub sequence: SequenceNumber,
    pub copy_out: Option<Box<CopyOut>>,
    /// The driver may wait for this command without waiting for later ones.
    pub is_awaited: bool,
}

impl QueuedCommand {
    pub fn has_any_flag(&self, flags: u8) -> bool {
        self.completion.as_ref().is_some_and(|completion| completion.has_any_flag(flags))
    }

    /// Whether its completion must be detectable independently of later commands.
    pub fn is_requested(&self) -> bool {
        self.is_awaited || self.has_any_flag(OBSERVED | REQUESTED)
    }

    #[cold]
    #[inline(never)]
    pub fn trace_enqueue(&self, queue: &QueueShared) {
        let get_address = |completion: &Arc<Completion>| Arc::as_ptr(completion).addr();
        let dependencies = self.dependencies.iter().map(|each| match each.completion.command {
            Some(_) => TracedDependency::Event(get_address(&each.completion)),
            None => TracedDependency::UserEvent,
        });
        let event = self.completion.as_ref().map(get_address);
        trace::record_enqueue(
            queue.to_trace_key(self.sequence),
            &self.command,
            event,
            dependencies,
        );
    }

    pub fn get_profiled_completion(&self) -> Option<&Completion> {
        self.completion.as_deref().filter(|completion| completion.needs_profiling())
    }
}

#[derive(Clone, Copy, Default)]
pub struct QueueMode {
    pub is_in_order: bool,
    pub class: QueueClass,
    pub throttle: Throttle,
}

#[derive(Default)]
pub struct QueueShared {
    pub id: QueueId,
    pub pending: Mutex<PendingList>,
    pub retired_count: AtomicU64,
}

#[derive(Default)]
pub struct PendingList {
    pub commands: VecDeque<QueuedCommand>,
    pub mode: QueueMode,
    pub last_sequence: SequenceNumber,
    /// The number of commands since the queue was last idle.
    pub burst_length: usize,
    pub previous_burst_length: usize,
    /// The last command that depended on a user event.
    pub user_event_dependency: Option<Arc<Completion>>,
    /// Only out of order.
    pub last_barrier: Option<Arc<Completion>>,
    /// Only out of order: the commands that no marker depends on. Some may be complete.
    pub outstanding: Vec<Arc<Completion>>,
}

impl QueueShared {
    pub fn new(id: QueueId, mode: QueueMode) -> Self {
        let pending = PendingList { mode, ..PendingList::default() };
        Self { id, pending: Mutex::new(pending), retired_count: AtomicU64::new(0) }
    }

    pub fn to_trace_key(&self, sequence: SequenceNumber) -> trace::CommandKey {
        (std::ptr::from_ref(self).addr(), sequence)
    }
}

impl PendingList {
    pub fn end_burst(&mut self) {
        if self.burst_length > MAX_DIRECT_COMMANDS {
            self.previous_burst_length = self.burst_length;
        }
        self.burst_length = 0;
    }

    /// Leaves as much spare capacity as there are entries, so the amortised cost is constant.
    pub fn prune_outstanding(&mut self) {
        self.outstanding.retain(|completion| !completion.is_complete());
        let count = self.outstanding.len().max(16);
        self.outstanding.shrink_to(4 * count);
        self.outstanding.reserve(count);
    }
}
