//! The enqueue step: appends a command to its queue's pending list, and decides who submits it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::MutexGuard;

use super::completion::{
    CommandId, Completion, Dependencies, Dependency, OBSERVED, REQUESTED, RETAINED, SequenceNumber,
};
use super::handover::dispatch_queue;
use super::lock::{SchedulerCore, SchedulerGuard};
use super::pending::{
    CopyOut, MAX_DIRECT_COMMANDS, PendingList, QueueMode, QueueShared, QueuedCommand,
};
use super::retire::remove_if_finished;
use super::shared::Counter;
use super::submission_queue::SubmissionQueue;
use super::submit::submit_ready_commands;
use super::wait::{WaitCondition, wait_until};
use crate::backend::Throttle;
use crate::clock::{self, Nanos};
use crate::command::{Command, HostSpan, ReadSentinel};
use crate::error::Result;
use crate::trace;

/// With more incomplete commands than this, an enqueue waits for the queue to make progress.
const MAX_BACKLOG: u64 = 16_384;
const BACKLOG_CHECK_INTERVAL: u64 = 1024;

pub struct Queue {
    pub(super) core: Arc<SchedulerCore>,
    shared: Arc<QueueShared>,
    /// [`MAX_BACKLOG`], or more while the queue makes no progress.
    backlog_limit: AtomicU64,
    /// False for a temporary handle, whose drop does not close the queue.
    is_owner: bool,
}

/// The state of a command when its enqueue returns.
#[derive(Clone, Copy, PartialEq)]
pub enum EnqueueWaitMode {
    Queued,
    /// Submitted unless something blocks it. The backend's error is the result.
    TrySubmit,
    /// Submitted. Only for a command for which `may_delay_submission` is false.
    Submitted,
    Complete,
}

impl EnqueueWaitMode {
    pub fn from_blocking(is_blocking: bool) -> Self {
        if is_blocking { Self::Complete } else { Self::Queued }
    }
}

/// The next position in a queue. Nothing else is enqueued there while it exists.
pub struct EnqueueGuard<'a> {
    queue: &'a Queue,
    pending: MutexGuard<'a, PendingList>,
    dependencies: Dependencies,
    is_barrier: bool,
    /// For a blocking read through a bounce buffer.
    pub(super) copy_out: Option<Box<CopyOut>>,
    pub(super) sentinel: Option<&'a ReadSentinel>,
}

impl Queue {
    pub(super) fn new(core: &Arc<SchedulerCore>, mode: QueueMode) -> Self {
        let mut state = core.lock();
        let shared = Arc::new(QueueShared::new(state.queues.vacant_key(), mode));
        state.queues.insert(SubmissionQueue::new(shared.clone(), mode));
        Self::from_shared(core, shared, true)
    }

    fn from_shared(core: &Arc<SchedulerCore>, shared: Arc<QueueShared>, is_owner: bool) -> Self {
        Self { core: core.clone(), shared, backlog_limit: AtomicU64::new(MAX_BACKLOG), is_owner }
    }

    /// Unless the queue is idle, appends a marker that follows all its commands and retains `span`.
    /// Returns whether it did; the caller holds the scheduler lock, and then submits the marker.
    pub(super) fn append_retaining_marker(
        core: &Arc<SchedulerCore>,
        shared: &Arc<QueueShared>,
        span: &HostSpan,
    ) -> bool {
        let queue = Self::from_shared(core, shared.clone(), false);
        let mut guard = queue.begin_enqueue(Dependencies::new());
        if guard.is_queue_idle() {
            return false;
        }
        guard.follow_all_commands();
        guard.append(Command::Marker { _retained_span: Some(Box::new(span.clone())) }, 0, false);
        true
    }

    /// Finishes the queue, and changes its mode while it is idle.
    pub fn set_mode(&self, mode: QueueMode) -> Result<()> {
        loop {
            self.finish()?;
            let mut pending = self.shared.pending.lock();
            if pending.last_sequence == self.shared.retired_count.load(Relaxed) {
                (pending.mode, pending.last_barrier, pending.outstanding) =
                    (mode, None, Vec::new());
                return Ok(());
            }
        }
    }

    #[inline(always)]
    pub fn begin_enqueue(&self, mut dependencies: Dependencies) -> EnqueueGuard<'_> {
        let mut pending = self.shared.pending.lock();
        pending.user_event_dependency.take_if(|completion| completion.is_complete());
        pending.last_barrier.take_if(|barrier| barrier.is_complete());
        if let Some(barrier) = &pending.last_barrier {
            dependencies.push(Dependency::order_after(barrier.clone()));
        }
        EnqueueGuard {
            queue: self,
            pending,
            dependencies,
            is_barrier: false,
            copy_out: None,
            sentinel: None,
        }
    }

    /// With `follows_all`, the marker or barrier depends on every earlier command.
    pub fn enqueue_marker(
        &self,
        dependencies: Dependencies,
        follows_all: bool,
        is_barrier: bool,
        is_observed: bool,
    ) -> Result<Option<Arc<Completion>>> {
        let mut guard = EnqueueGuard { is_barrier, ..self.begin_enqueue(dependencies) };
        if follows_all {
            guard.follow_all_commands();
        }
        guard.enqueue_command(Command::MARKER, is_observed, EnqueueWaitMode::Queued)
    }

    /// A marker in an in-order queue, unless the application could keep it from completing.
    pub fn enqueue_checkpoint(&self) -> Option<Arc<Completion>> {
        let guard = self.begin_enqueue(Dependencies::new());
        if guard.may_block_indefinitely() || !guard.pending.mode.is_in_order {
            return None;
        }
        let is_direct = guard.pending.burst_length < MAX_DIRECT_COMMANDS;
        let (_, completion, was_empty) = guard.append(Command::MARKER, RETAINED, true);
        self.dispatch(was_empty, is_direct);
        completion
    }

    pub fn flush(&self) {
        // During a burst, the worker flushes once it has caught up.
        if self.shared.pending.lock().commands.is_empty()
            && let Some(mut state) = self.core.try_lock()
        {
            state.backend_queues.flush_all();
        }
    }

    pub fn finish(&self) -> Result<()> {
        self.take_error(&mut self.wait_for_all(None))
    }

    /// Waits for the enqueued commands for at most `timeout`, and not at all if the application may
    /// keep them from completing. An error is kept for the next blocking call.
    pub fn try_finish(&self, timeout: Nanos) {
        let guard = self.begin_enqueue(Dependencies::new());
        let is_blocked = guard
            .pending
            .user_event_dependency
            .as_ref()
            .is_some_and(|last| guard.is_blocked_by(last));
        let should_wait = !(is_blocked || guard.is_queue_idle() || guard.may_block_indefinitely());
        drop(guard);
        if should_wait {
            self.wait_for_all(Some(clock::now() + timeout));
        }
    }

    fn wait_for_all(&self, deadline: Option<Nanos>) -> SchedulerGuard<'_> {
        let mut pending = self.shared.pending.lock();
        let (mode, sequence) = (pending.mode, pending.last_sequence);
        if mode.is_in_order {
            drop(pending);
            let condition = WaitCondition::Retired(&self.shared, sequence, None);
            return wait_until(&self.core, condition, mode.throttle, deadline);
        }
        pending.prune_outstanding();
        let outstanding = pending.outstanding.clone();
        drop(pending);
        wait_until(&self.core, WaitCondition::Complete(&outstanding), mode.throttle, deadline)
    }

    fn take_error(&self, state: &mut SchedulerGuard) -> Result<()> {
        state.queues[self.shared.id].unreported_error.take().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Waits for one command. Its failure is an error even if another call has reported it.
    fn wait_for_command(
        &self,
        sequence: SequenceNumber,
        condition: WaitCondition,
        throttle: Throttle,
    ) -> Result<()> {
        let mut state = wait_until(&self.core, condition, throttle, None);
        self.take_error(&mut state)?;
        let status = match condition {
            WaitCondition::Complete([own]) => own.status(),
            _ => {
                let mut failures = state.queues[self.shared.id].recent_failures.iter();
                failures.find(|failure| failure.0 == sequence).map_or(0, |failure| failure.1)
            }
        };
        ensure!(status >= 0, status, "the command failed, or an event in its wait list did");
        Ok(())
    }

    /// Submits every command that is not blocked, and returns the backend's error for `sequence`.
    fn submit_now(&self, sequence: SequenceNumber) -> Result<()> {
        let mut state = SchedulerGuard::lock_as_caller(&self.core);
        state.mark_ready(self.shared.id);
        submit_ready_commands(&self.core.shared, &mut state, usize::MAX);
        let error =
            state.queues[self.shared.id].unreported_error.take_if(|(own, _)| *own == sequence);
        error.map_or(Ok(()), |(_, error)| Err(error))
    }

    fn dispatch(&self, was_empty: bool, is_direct: bool) {
        let is_direct = is_direct || !self.core.shared.capabilities.is_accelerator;
        dispatch_queue(&*self.core, &self.shared, was_empty, is_direct);
    }

    /// Bounds the memory of a long stream. A queue that makes no progress may be waiting for this
    /// very thread, so its limit doubles.
    #[cold]
    fn limit_backlog(&self, sequence: SequenceNumber) {
        let retired_count = self.shared.retired_count.load(Relaxed);
        let backlog = sequence.saturating_sub(retired_count);
        if backlog <= MAX_BACKLOG {
            self.backlog_limit.store(MAX_BACKLOG, Relaxed);
        } else if backlog > self.backlog_limit.load(Relaxed) {
            self.try_finish(self.core.shared.tuning.backlog_timeout);
            if self.shared.retired_count.load(Relaxed) == retired_count {
                self.backlog_limit.store(2 * backlog, Relaxed);
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !self.is_owner {
            return;
        }
        let mut state = self.core.lock();
        state.queues[self.shared.id].is_closed = true;
        remove_if_finished(&mut state, self.shared.id);
    }
}

impl EnqueueGuard<'_> {
    fn follow_all_commands(&mut self) {
        let incomplete = self.pending.outstanding.drain(..).filter(|each| !each.is_complete());
        self.dependencies.extend(incomplete.map(Dependency::order_after));
    }

    fn is_blocked_by(&self, completion: &Completion) -> bool {
        completion.depends_on_user_event()
            && self.queue.core.shared.unset_user_event_count.is_positive()
    }

    /// Whether the command may wait for as long as the application does not set a user event.
    pub fn depends_on_user_event(&self) -> bool {
        let in_queue =
            self.pending.user_event_dependency.iter().filter(|_| self.pending.mode.is_in_order);
        let listed = self.dependencies.iter().map(|dependency| &dependency.completion);
        listed.chain(in_queue).any(|completion| self.is_blocked_by(completion))
    }

    /// Whether it depends on a user event, or may depend on a semaphore that is not signalled.
    pub fn may_block_indefinitely(&self) -> bool {
        self.depends_on_user_event() || self.queue.core.shared.semaphore_wait_count.is_positive()
    }

    /// Whether the command may reach the backend only after another one has completed.
    pub fn may_delay_submission(&self) -> bool {
        self.may_block_indefinitely() || self.queue.core.shared.host_task_count.is_positive()
    }

    fn is_queue_idle(&self) -> bool {
        self.pending.last_sequence == self.queue.shared.retired_count.load(Relaxed)
    }

    /// Whether everything that the command must follow has completed.
    pub fn can_run_immediately(&self) -> bool {
        (self.is_queue_idle() || !self.pending.mode.is_in_order)
            && self.dependencies.iter().all(|dependency| dependency.completion.status() == 0)
    }

    /// With `is_observed`, the application gets an event. The completion is returned then, and for
    /// [`EnqueueWaitMode::TrySubmit`].
    pub fn enqueue_command(
        mut self,
        command: Command,
        is_observed: bool,
        wait_mode: EnqueueWaitMode,
    ) -> Result<Option<Arc<Completion>>> {
        let (queue, sentinel, mode) = (self.queue, self.sentinel, self.pending.mode);
        self.pending.burst_length += 1;
        // A long replay is a burst by itself.
        let is_direct = self.pending.burst_length <= MAX_DIRECT_COMMANDS
            && !matches!(&command, Command::Graph(commands) if commands.nodes.len() > MAX_DIRECT_COMMANDS);
        // In order, a blocking call needs no completion unless its wait list could cancel it.
        let is_blocking = wait_mode == EnqueueWaitMode::Complete;
        let waits_by_sequence = is_blocking && mode.is_in_order && self.dependencies.is_empty();
        let is_retained = wait_mode != EnqueueWaitMode::Queued && !waits_by_sequence;
        let flags = if is_observed { OBSERVED } else { 0 } | if is_retained { RETAINED } else { 0 };
        let (sequence, completion, was_empty) = self.append(command, flags, is_blocking);
        match (wait_mode, &completion) {
            (EnqueueWaitMode::Complete, Some(own)) if !waits_by_sequence => {
                let condition = WaitCondition::Complete(std::slice::from_ref(own));
                queue.wait_for_command(sequence, condition, mode.throttle)?
            }
            (EnqueueWaitMode::Complete, _) => {
                let condition = WaitCondition::Retired(&queue.shared, sequence, sentinel);
                queue.wait_for_command(sequence, condition, mode.throttle)?
            }
            (EnqueueWaitMode::Submitted, Some(own)) => {
                drop(wait_until(&queue.core, WaitCondition::Submitted(own), mode.throttle, None));
                queue.submit_now(sequence)?
            }
            (EnqueueWaitMode::TrySubmit, _) => queue.submit_now(sequence)?,
            _ => queue.dispatch(was_empty, is_direct),
        }
        if sequence.is_multiple_of(BACKLOG_CHECK_INTERVAL) {
            queue.limit_backlog(sequence);
        }
        Ok(completion)
    }

    /// The last result is whether the pending list was empty.
    #[inline(always)]
    fn append(
        self,
        command: Command,
        mut flags: u8,
        is_awaited: bool,
    ) -> (SequenceNumber, Option<Arc<Completion>>, bool) {
        let depends_on_user_event = self.depends_on_user_event();
        let Self { queue, mut pending, dependencies, is_barrier, copy_out, .. } = self;
        let (mode, id) = (pending.mode, queue.shared.id);
        for Dependency { completion, .. } in &dependencies {
            let is_implied =
                mode.is_in_order && completion.command.is_some_and(|own| own.queue == id);
            completion.add_flags(if is_implied { RETAINED } else { RETAINED | REQUESTED });
        }
        if depends_on_user_event || !mode.is_in_order {
            flags |= RETAINED;
        }
        pending.last_sequence += 1;
        let sequence = pending.last_sequence;
        let completion = (flags != 0).then(|| {
            let id = Some(CommandId { queue: id, sequence });
            Completion::new(id, flags, depends_on_user_event, mode.class.is_profiled)
        });
        if depends_on_user_event {
            pending.user_event_dependency.clone_from(&completion);
        }
        if !mode.is_in_order {
            if is_barrier {
                pending.last_barrier.clone_from(&completion);
            }
            if pending.outstanding.len() == pending.outstanding.capacity() {
                pending.prune_outstanding();
            }
            pending.outstanding.extend(completion.clone());
        }
        let queued = QueuedCommand {
            command,
            dependencies,
            completion: completion.clone(),
            sequence,
            copy_out,
            is_awaited,
        };
        queue.core.shared.update_counters(&queued, Counter::increment);
        if trace::is_enabled() {
            queued.trace_enqueue(&queue.shared);
        }
        pending.commands.push_back(queued);
        (sequence, completion, pending.commands.len() == 1)
    }
}
