//! The part of a queue that the scheduler lock protects.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::completion::SequenceNumber;
use super::hazards::HazardTracker;
use super::pending::{QueueMode, QueueShared, QueuedCommand};
use super::timeline::{BackendQueueId, VectorClock};
use crate::cl::*;
use crate::command::AccessSet;
use crate::error::Error;

const MAX_RECENT_FAILURES: usize = 256;
/// An idle queue keeps the capacity of its lists up to this many commands.
const MAX_IDLE_CAPACITY: usize = 4096;

/// A command that has been submitted and not retired.
pub struct InFlightCommand {
    pub queued: QueuedCommand,
    /// Its own commands on backend queues.
    pub points: VectorClock,
    /// The final status, as far as it is known.
    pub status: cl_int,
}

pub struct BlockedCommand {
    pub queued: QueuedCommand,
    /// The number of its dependencies that have no vector clock yet.
    pub unresolved_count: usize,
}

/// The host task of an in-flight command.
pub struct PendingHostTask {
    /// The backend commands that must complete first.
    pub dependencies: VectorClock,
    pub access_set: Option<AccessSet>,
    pub is_running: bool,
}

#[derive(Default)]
pub struct SubmissionQueue {
    pub shared: Arc<QueueShared>,
    pub mode: QueueMode,
    /// The commands to submit next: taken from the pending list, or unblocked.
    pub incoming: VecDeque<QueuedCommand>,
    /// In order, there is at most one, and it blocks the rest of the queue.
    pub blocked: FxHashMap<u64, BlockedCommand>,
    /// The in-flight commands of an in-order queue, which retire oldest first.
    ordered_commands: VecDeque<InFlightCommand>,
    /// The in-flight commands of an out-of-order queue.
    unordered_commands: FxHashMap<SequenceNumber, InFlightCommand>,
    pub host_tasks: BTreeMap<SequenceNumber, PendingHostTask>,
    /// The host tasks whose dependencies have completed, and that no thread has taken.
    pub ready_host_tasks: BTreeSet<SequenceNumber>,
    /// Covers everything that the queue has submitted or depends on.
    pub clock: VectorClock,
    pub hazards: HazardTracker,
    pub last_backend_queue: Option<BackendQueueId>,
    /// The first error that no call has reported.
    pub unreported_error: Option<(SequenceNumber, Error)>,
    /// For blocking calls whose command has no completion.
    pub recent_failures: VecDeque<(SequenceNumber, cl_int)>,
    /// In order: the next command conflicts with a host task.
    pub awaits_host_task: bool,
    /// In order: the last command must retire before the next is submitted.
    pub awaits_copy_out: bool,
    pub is_ready: bool,
    /// At most one worker runs a queue's host tasks, since vendors serve several threads slowly.
    pub has_task_worker: bool,
    /// The application's queue is gone. This one is removed once it is idle.
    pub is_closed: bool,
}

impl SubmissionQueue {
    pub fn new(shared: Arc<QueueShared>, mode: QueueMode) -> Self {
        Self { shared, mode, ..Self::default() }
    }

    /// Refills `incoming` if it is empty. Returns whether its first command may be submitted.
    pub fn fetch_commands(&mut self) -> bool {
        let is_blocked = self.mode.is_in_order && !self.blocked.is_empty();
        if is_blocked || self.awaits_host_task || self.awaits_copy_out {
            return false;
        }
        if self.incoming.is_empty() {
            let mut pending = self.shared.pending.lock();
            std::mem::swap(&mut pending.commands, &mut self.incoming);
            self.mode = pending.mode;
        }
        !self.incoming.is_empty()
    }

    /// Whether all commands up to `sequence` have left the pending list and `incoming`.
    pub fn has_submitted(&self, sequence: SequenceNumber) -> bool {
        let is_later = |queued: &QueuedCommand| queued.sequence > sequence;
        self.incoming.is_empty() && self.shared.pending.lock().commands.front().is_none_or(is_later)
    }

    /// Returns whether the command has no predecessor that must retire first.
    pub fn push_in_flight(&mut self, command: InFlightCommand) -> bool {
        match self.mode.is_in_order {
            true => self.ordered_commands.push_back(command),
            false => _ = self.unordered_commands.insert(command.queued.sequence, command),
        }
        self.ordered_commands.len() <= 1
    }

    /// The incomplete commands that have left the pending list. In order, the oldest is first.
    pub fn iter_commands(&self) -> impl DoubleEndedIterator<Item = &QueuedCommand> {
        let unordered = self.unordered_commands.values().map(|command| &command.queued);
        let blocked = self.blocked.values().map(|command| &command.queued);
        let ordered = self.ordered_commands.iter().map(|command| &command.queued);
        ordered.chain(unordered.chain(blocked).collect::<Vec<_>>()).chain(&self.incoming)
    }

    /// The oldest and the newest in-flight command of an in-order queue.
    pub fn get_in_flight_bounds(&self) -> Option<(&InFlightCommand, &InFlightCommand)> {
        self.ordered_commands.front().zip(self.ordered_commands.back())
    }

    pub fn get_in_flight(&mut self, sequence: SequenceNumber) -> Option<&mut InFlightCommand> {
        match self.ordered_commands.front() {
            Some(oldest) => {
                let index = sequence.checked_sub(oldest.queued.sequence)?;
                self.ordered_commands.get_mut(index as usize)
            }
            None => self.unordered_commands.get_mut(&sequence),
        }
    }

    /// The command, if no predecessor must retire first.
    pub fn get_retirable(&mut self, sequence: SequenceNumber) -> Option<&mut InFlightCommand> {
        match self.ordered_commands.front_mut() {
            Some(oldest) => (oldest.queued.sequence == sequence).then_some(oldest),
            None => self.unordered_commands.get_mut(&sequence),
        }
    }

    /// Removes the command that [`Self::get_retirable`] has returned.
    pub fn remove_retirable(&mut self, sequence: SequenceNumber) -> Option<InFlightCommand> {
        self.ordered_commands.pop_front().or_else(|| self.unordered_commands.remove(&sequence))
    }

    /// If every enqueued command has retired, ends the burst, frees excess capacity and returns true.
    pub fn reset_if_idle(&mut self) -> bool {
        if !self.ordered_commands.is_empty() || !self.unordered_commands.is_empty() {
            return false;
        }
        let mut pending = self.shared.pending.lock();
        if pending.last_sequence != self.shared.retired_count.load(Relaxed) {
            return false;
        }
        if pending.burst_length > MAX_IDLE_CAPACITY {
            (pending.commands, self.incoming, self.blocked) = Default::default();
            (self.ordered_commands, self.unordered_commands) = Default::default();
        }
        pending.end_burst();
        self.hazards.clear();
        true
    }

    /// Keeps `error` for the next blocking call, and returns the command's status.
    pub fn record_error(&mut self, sequence: SequenceNumber, error: Error) -> cl_int {
        log::warn!("a command failed: {error}");
        let status = error.code;
        self.recent_failures.push_front((sequence, status));
        self.recent_failures.truncate(MAX_RECENT_FAILURES);
        self.unreported_error.get_or_insert((sequence, error));
        status
    }
}
