//! Decides which thread submits a queue's commands: a caller, or the submit worker.
//!
//! The thread that appends to an empty pending list is responsible for it. It either takes the
//! scheduler lock and marks the queue ready, or announces the queue to the worker. Whoever releases
//! the lock while a queue is ready notifies the worker. So no command depends on a later call.
//!
//! `tests/handover.rs` runs this file and `notifier.rs` under a model checker.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::atomic::{AtomicUsize, Ordering::Relaxed};
use super::notifier::WorkerNotifier;
use super::sync::{Mutex, MutexGuard};

/// The owner of a [`Handover`].
pub trait Submitter: Sized {
    type State;
    type Queue: Clone;
    /// What must be dropped after the lock has been released.
    type Garbage: Default;
    /// After this many failed `try_lock` calls, the worker blocks on the lock.
    const MAX_TRY_LOCK_FAILURES: u32;

    fn handover(&self) -> &Handover<Self::State, Self::Queue>;
    fn mark_ready(state: &mut Self::State, queue: &Self::Queue);
    fn has_ready_queues(state: &Self::State) -> bool;
    /// Submits a bounded number of the ready queues' commands, and returns that number.
    fn submit_next_batch(&self, state: &mut Self::State) -> usize;
    /// With `will_wait`, the thread that unlocks is going to poll the backend queues itself.
    fn prepare_unlock(&self, state: &mut Self::State, will_wait: bool) -> Self::Garbage;
    /// Called when `try_lock` has failed.
    fn lock_contended<'a>(&self, mutex: &'a Mutex<Self::State>) -> MutexGuard<'a, Self::State>;
}

pub struct Handover<State, Queue> {
    state: Mutex<State>,
    announced_queues: Mutex<Vec<Queue>>,
    /// Callers that are acquiring the lock in order to submit. The worker yields to them.
    caller_count: AtomicUsize,
    pub worker: Arc<WorkerNotifier>,
}

impl<State, Queue> Handover<State, Queue> {
    pub fn new(state: State) -> Self {
        Self {
            state: Mutex::new(state),
            announced_queues: Mutex::new(Vec::new()),
            caller_count: AtomicUsize::new(0),
            worker: Arc::default(),
        }
    }

    /// Reads the state without notifying anyone.
    pub fn inspect_state<T>(&self, inspect: impl FnOnce(&State) -> T) -> T {
        inspect(&self.state.lock())
    }

    pub fn has_callers(&self) -> bool {
        self.caller_count.load(Relaxed) > 0
    }
}

/// The locked state. Dropping it passes the remaining work to the background threads.
pub struct Guard<'a, S: Submitter> {
    pub owner: &'a S,
    pub state: MutexGuard<'a, S::State>,
    pub will_wait: bool,
    /// Declared after `state`, so that it is dropped after the lock has been released.
    garbage: S::Garbage,
}

impl<'a, S: Submitter> Guard<'a, S> {
    fn new(owner: &'a S, state: MutexGuard<'a, S::State>) -> Self {
        Self { owner, state, will_wait: false, garbage: S::Garbage::default() }
    }

    pub fn try_lock(owner: &'a S) -> Option<Self> {
        owner.handover().state.try_lock().map(|state| Self::new(owner, state))
    }

    pub fn lock(owner: &'a S) -> Self {
        let mutex = &owner.handover().state;
        Self::new(owner, mutex.try_lock().unwrap_or_else(|| owner.lock_contended(mutex)))
    }

    /// Locks with priority over the worker.
    pub fn lock_as_caller(owner: &'a S) -> Self {
        Self::try_lock(owner).unwrap_or_else(|| {
            let caller_count = &owner.handover().caller_count;
            caller_count.fetch_add(1, Relaxed);
            let guard = Self::lock(owner);
            caller_count.fetch_sub(1, Relaxed);
            guard
        })
    }

    /// Must precede each release of the lock.
    pub fn hand_over(&mut self) -> S::Garbage {
        let garbage = self.owner.prepare_unlock(&mut self.state, self.will_wait);
        if S::has_ready_queues(&self.state) {
            self.owner.handover().worker.notify_worker(true);
        }
        garbage
    }
}

impl<S: Submitter> Drop for Guard<'_, S> {
    fn drop(&mut self) {
        self.garbage = self.hand_over();
    }
}

impl<S: Submitter> Deref for Guard<'_, S> {
    type Target = S::State;

    fn deref(&self) -> &S::State {
        &self.state
    }
}

impl<S: Submitter> DerefMut for Guard<'_, S> {
    fn deref_mut(&mut self) -> &mut S::State {
        &mut self.state
    }
}

/// Follows a non-blocking append to the pending list of `queue`, which `was_empty` before it.
/// With `is_direct`, the caller submits unless the lock is contended.
pub fn dispatch_queue<S: Submitter>(owner: &S, queue: &S::Queue, was_empty: bool, is_direct: bool) {
    if is_direct && let Some(mut state) = Guard::try_lock(owner) {
        S::mark_ready(&mut state, queue);
        owner.submit_next_batch(&mut state);
        return;
    }
    if was_empty {
        owner.handover().announced_queues.lock().push(queue.clone());
    }
    owner.handover().worker.notify_worker(false);
}

/// The submit worker's side of the protocol.
pub struct WorkerHandover<S: Submitter> {
    /// Announced, and not yet marked ready.
    pub queues: Vec<S::Queue>,
    pub try_lock_failures: u32,
}

impl<S: Submitter> Default for WorkerHandover<S> {
    fn default() -> Self {
        Self { queues: Vec::new(), try_lock_failures: 0 }
    }
}

impl<S: Submitter> WorkerHandover<S> {
    /// Must be called at the start of each step.
    pub fn collect_queues(&mut self, owner: &S) {
        self.queues.append(&mut owner.handover().announced_queues.lock());
    }

    /// After `None`, the worker must retry without waiting for a notification.
    pub fn try_lock<'a>(&mut self, owner: &'a S) -> Option<Guard<'a, S>> {
        // Blocking behind a caller would give that caller's next burst to the worker.
        let must_lock = self.try_lock_failures >= S::MAX_TRY_LOCK_FAILURES;
        let guard = match (owner.handover().has_callers(), must_lock) {
            (true, false) => None,
            (false, true) => Some(Guard::lock(owner)),
            _ => Guard::try_lock(owner),
        };
        self.try_lock_failures =
            if guard.is_some() { 0 } else { self.try_lock_failures.saturating_add(1) };
        guard
    }

    /// Returns the number of commands that it submitted.
    pub fn submit_next_batch(&mut self, state: &mut Guard<S>) -> usize {
        self.queues.drain(..).for_each(|queue| S::mark_ready(state, &queue));
        state.owner.submit_next_batch(state)
    }
}
