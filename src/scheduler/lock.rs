//! The scheduler lock, and the notifications that are sent when it is released.
//!
//! One lock serves the whole context, because vendors serialise launches anyway and are slower
//! with several submitting threads than with one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::completion::{Completion, OBSERVED};
use super::handover::{Guard, Handover, Submitter};
use super::notifier::WorkerNotifier;
use super::pending::QueueShared;
use super::retire::{complete_user_event, poll_and_retire, retire_commands};
use super::shared::SchedulerShared;
use super::state::{DeferredDropList, SchedulerState};
use super::submit::{MAX_BATCH_SIZE, submit_ready_commands};
use crate::cl::cl_int;
use crate::clock::{self, Nanos};

pub const MAX_TASK_WORKERS: usize = 16;

pub type SchedulerGuard<'a> = Guard<'a, SchedulerCore>;

/// What a context's queues and background threads share.
pub struct SchedulerCore {
    pub shared: SchedulerShared,
    pub handover: Handover<SchedulerState, Arc<QueueShared>>,
    /// Signalled for callers that wait for something other than a backend queue.
    state_changed: Condvar,
    pub monitor: Arc<WorkerNotifier>,
    /// The monitor is polling frequently, because something depends on the result.
    pub is_monitor_eager: AtomicBool,
    /// Retired by a thread that keeps the lock, for the monitor to drop.
    pub garbage: Mutex<Vec<DeferredDropList>>,
    pub task_workers: [Arc<WorkerNotifier>; MAX_TASK_WORKERS],
    /// Starts the host task worker with this index, and returns whether that succeeded.
    start_task_worker: fn(&Self, usize) -> bool,
    /// No host task worker could be started, so the submit worker must run a task.
    pub needs_task_fallback: AtomicBool,
    pub weak_self: Weak<Self>,
    /// Set if the context was destroyed with commands in flight, until they have retired.
    pub keep_alive: Mutex<Option<Arc<Self>>>,
}

impl SchedulerCore {
    pub fn new(shared: SchedulerShared, start_task_worker: fn(&Self, usize) -> bool) -> Arc<Self> {
        Arc::new_cyclic(|weak_self| Self {
            handover: Handover::new(SchedulerState::new(shared.backend.clone())),
            shared,
            state_changed: Condvar::new(),
            monitor: Arc::default(),
            is_monitor_eager: AtomicBool::new(false),
            garbage: Mutex::default(),
            task_workers: Default::default(),
            start_task_worker,
            needs_task_fallback: AtomicBool::new(false),
            weak_self: weak_self.clone(),
            keep_alive: Mutex::default(),
        })
    }

    pub fn lock(&self) -> SchedulerGuard<'_> {
        Guard::lock(self)
    }

    pub fn try_lock(&self) -> Option<SchedulerGuard<'_>> {
        Guard::try_lock(self)
    }

    pub fn create_user_event(&self) -> Arc<Completion> {
        self.shared.unset_user_event_count.increment();
        Completion::new(None, OBSERVED, true, false)
    }

    /// Returns false if `event` has been set before.
    pub fn set_user_event(&self, event: &Completion, status: cl_int) -> bool {
        let mut state = self.lock();
        let was_unset = complete_user_event(&self.shared, &mut state, event, status);
        self.submit_next_batch(&mut state);
        state.backend_queues.flush_all();
        was_unset
    }

    /// Whether a callback or a command depends on prompt polling.
    pub fn needs_eager_polling(&self, state: &SchedulerState) -> bool {
        state.dependent_count > 0 || self.shared.registered_callback_count.is_positive()
    }

    pub fn notify_monitor(&self, is_eager: bool) {
        let is_urgent = is_eager
            && !self.is_monitor_eager.load(Relaxed)
            && !self.is_monitor_eager.swap(true, Relaxed);
        self.monitor.notify_worker(is_urgent);
    }

    /// For a thread that keeps the lock, and so excludes the monitor.
    pub fn poll_if_due(&self, state: &mut SchedulerState) {
        let tuning = &self.shared.tuning;
        let interval = match self.needs_eager_polling(state) {
            true => tuning.max_eager_monitor_interval / 4,
            false => tuning.monitor_interval,
        };
        if clock::elapsed_since(state.last_poll_time) >= interval {
            poll_and_retire(&self.shared, state);
            if state.retired_commands.len() > MAX_BATCH_SIZE {
                self.garbage.lock().push(std::mem::take(&mut state.retired_commands));
                self.notify_monitor(false);
            }
        }
    }

    pub fn drop_garbage(&self) {
        let garbage = std::mem::take(&mut *self.garbage.lock());
        drop(garbage);
    }

    fn notify_task_worker(&self, state: &SchedulerState) {
        let index = state.busy_task_workers.trailing_ones() as usize;
        if let Some(worker) = self.task_workers.get(index)
            && !worker.notify_or_start_worker(true, || (self.start_task_worker)(self, index))
        {
            self.needs_task_fallback.store(true, Relaxed);
            self.handover.worker.notify_worker(true);
        }
    }

    fn signal_changes(&self, state: &mut SchedulerState) {
        if std::mem::take(&mut state.has_changed) {
            self.state_changed.notify_all();
        }
    }
}

impl Submitter for SchedulerCore {
    type State = SchedulerState;
    type Queue = Arc<QueueShared>;
    type Garbage = DeferredDropList;
    const MAX_TRY_LOCK_FAILURES: u32 = 4;

    fn handover(&self) -> &Handover<SchedulerState, Arc<QueueShared>> {
        &self.handover
    }

    fn mark_ready(state: &mut SchedulerState, queue: &Arc<QueueShared>) {
        state.mark_ready(queue.id);
    }

    fn has_ready_queues(state: &SchedulerState) -> bool {
        !state.ready_queues.is_empty()
    }

    fn submit_next_batch(&self, state: &mut SchedulerState) -> usize {
        submit_ready_commands(&self.shared, state, MAX_BATCH_SIZE)
    }

    fn prepare_unlock(&self, state: &mut SchedulerState, will_wait: bool) -> DeferredDropList {
        retire_commands(&self.shared, state);
        if state.find_task_queue().is_some() {
            self.notify_task_worker(state);
        }
        if state.backend_queues.is_busy() {
            self.notify_monitor(!will_wait && self.needs_eager_polling(state));
        }
        self.signal_changes(state);
        std::mem::take(&mut state.retired_commands)
    }

    #[cold]
    fn lock_contended<'a>(
        &self,
        mutex: &'a Mutex<SchedulerState>,
    ) -> MutexGuard<'a, SchedulerState> {
        // Waking from a sleep would leave the device idle meanwhile.
        let start = clock::now();
        while self.shared.has_spare_cores()
            && clock::elapsed_since(start) < self.shared.tuning.lock_spin
        {
            match (!mutex.is_locked()).then(|| mutex.try_lock()).flatten() {
                Some(state) => return state,
                None => clock::spin_briefly(),
            }
        }
        mutex.lock()
    }
}

impl Drop for SchedulerCore {
    fn drop(&mut self) {
        // Each thread exits when it finds the core destroyed.
        let workers = self.task_workers.iter().chain([&self.monitor, &self.handover.worker]);
        workers.for_each(|worker| worker.notify_worker(true));
    }
}

impl SchedulerGuard<'_> {
    /// Releases the lock until the state changes or `timeout` passes. It may return early.
    pub fn wait_for_change(&mut self, timeout: Nanos) {
        let garbage = self.hand_over();
        if garbage.is_empty() && timeout > 0 && self.state.ready_queues.is_empty() {
            self.owner.state_changed.wait_for(&mut self.state, Duration::from_nanos(timeout));
        } else {
            MutexGuard::unlocked(&mut self.state, || drop(garbage));
        }
    }

    /// Releases the lock briefly. The thread keeps its work, so no worker is notified.
    pub fn yield_lock(&mut self) {
        self.owner.signal_changes(&mut self.state);
        let garbage = std::mem::take(&mut self.state.retired_commands);
        MutexGuard::unlocked(&mut self.state, || drop(garbage));
    }
}
