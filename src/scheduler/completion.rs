//! The status of one command or user event, and what depends on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering::*};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::timeline::VectorClock;
use crate::backend::ProfilingFences;
use crate::cl::*;
use crate::clock::{self, Nanos};
use crate::error::Result;

pub type QueueId = usize;

/// A queue's commands are numbered from 1.
pub type SequenceNumber = u64;

/// The status of a command whose wait list has failed.
pub const CANCELLED: cl_int = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId {
    pub queue: QueueId,
    pub sequence: SequenceNumber,
}

/// What is notified when a command gets its vector clock, or completes.
pub enum Subscriber {
    /// A command that cannot be submitted yet, by its key in the queue.
    Blocked { queue: QueueId, key: u64 },
    /// A command that cannot be retired yet.
    InFlight(CommandId),
    /// A user event that is then set.
    UserEvent(Arc<Completion>),
}

/// Runs under the completion's lock, so it may only post the application's callback.
type StatusListener = Box<dyn FnOnce(cl_int) + Send>;

/// The application holds an event.
pub(super) const OBSERVED: u8 = 1;
/// The driver reads the status.
pub(super) const RETAINED: u8 = 2;
/// A command may wait for this one without waiting for the later commands of its queue.
pub(super) const REQUESTED: u8 = 4;

pub struct Completion {
    status: AtomicI32,
    /// `None` for a user event. The queue exists until the command has completed.
    pub(super) command: Option<CommandId>,
    /// At its enqueue, the command may have depended on a user event that was not set.
    had_user_event_dependency: bool,
    flags: AtomicU8,
    /// Only on a profiled queue.
    enqueue_time: Option<Nanos>,
    inner: Mutex<CompletionInner>,
}

#[derive(Default)]
struct CompletionInner {
    /// A backend command that is ordered after these points is ordered after this command.
    clock: Option<VectorClock>,
    subscribers: Vec<Subscriber>,
    listeners: Vec<(cl_int, StatusListener)>,
    /// With the time from the enqueue to the submission.
    profiling: Option<(ProfilingFences, Nanos)>,
}

#[derive(Clone)]
pub struct Dependency {
    pub completion: Arc<Completion>,
    /// True for a wait list. Other dependencies only order commands, so that one failed command
    /// does not cancel the rest of its queue.
    pub propagates_failure: bool,
}

pub type Dependencies = SmallVec<Dependency, 1>;

impl Dependency {
    pub fn order_after(completion: Arc<Completion>) -> Self {
        Self { completion, propagates_failure: false }
    }

    pub(super) fn cancels_dependent(&self) -> bool {
        self.propagates_failure && self.completion.has_failed()
    }
}

impl Completion {
    pub(super) fn new(
        command: Option<CommandId>,
        flags: u8,
        has_user_event_dependency: bool,
        is_profiled: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            status: AtomicI32::new(if command.is_some() { CL_QUEUED } else { CL_SUBMITTED }),
            command,
            had_user_event_dependency: has_user_event_dependency,
            flags: AtomicU8::new(flags),
            enqueue_time: is_profiled.then(clock::now),
            inner: Mutex::default(),
        })
    }

    pub fn status(&self) -> cl_int {
        self.status.load(Acquire)
    }

    /// True after a failure too.
    pub fn is_complete(&self) -> bool {
        self.status() <= CL_COMPLETE
    }

    pub fn has_failed(&self) -> bool {
        self.status() < CL_COMPLETE
    }

    pub(super) fn is_queued(&self) -> bool {
        self.status() == CL_QUEUED
    }

    /// Called when the application's event is destroyed.
    pub fn mark_unobserved(&self) {
        self.flags.fetch_and(!OBSERVED, Relaxed);
    }

    pub(super) fn add_flags(&self, flags: u8) {
        self.flags.fetch_or(flags, Relaxed);
    }

    pub(super) fn has_any_flag(&self, flags: u8) -> bool {
        self.flags.load(Relaxed) & flags != 0
    }

    pub(super) fn needs_profiling(&self) -> bool {
        self.enqueue_time.is_some() && self.has_any_flag(OBSERVED)
    }

    /// Whether it may stay incomplete for as long as the application does not set a user event.
    pub(super) fn depends_on_user_event(&self) -> bool {
        match self.command {
            Some(_) => self.had_user_event_dependency && self.is_queued(),
            None => !self.is_complete(),
        }
    }

    /// Calls `listener` once the status has reached `status` or is negative.
    pub(super) fn add_listener(&self, status: cl_int, listener: StatusListener) {
        let mut inner = self.inner.lock();
        inner.listeners.push((status, listener));
        inner.call_listeners(self.status());
    }

    /// Has no effect if the status has already reached `status`.
    pub(super) fn advance_status(&self, status: cl_int) {
        if self.status() > status.max(CL_COMPLETE) {
            let mut inner = self.inner.lock();
            self.status.store(status, Release);
            inner.call_listeners(status);
        }
    }

    /// Adds the points that a dependent must follow to `target`. Returns false if they are unknown.
    pub(super) fn merge_clock_into(&self, target: &mut VectorClock) -> bool {
        self.is_complete()
            || self.inner.lock().clock.as_ref().map(|clock| target.merge(clock)).is_some()
    }

    pub(super) fn set_clock(&self, clock: VectorClock) {
        self.inner.lock().clock = Some(clock);
    }

    pub(super) fn add_subscriber(&self, subscriber: Subscriber) {
        self.inner.lock().subscribers.push(subscriber);
    }

    pub(super) fn take_subscribers(&self) -> Vec<Subscriber> {
        std::mem::take(&mut self.inner.lock().subscribers)
    }

    pub(super) fn set_profiling_fences(&self, fences: ProfilingFences, submit_time: Nanos) {
        self.inner.lock().profiling =
            self.enqueue_time.map(|time| (fences, submit_time.saturating_sub(time)));
    }

    /// One of the `CL_PROFILING_COMMAND_*` times, on the device's clock.
    pub fn get_timestamp(&self, name: cl_profiling_info) -> Result<cl_ulong> {
        let inner = self.inner.lock();
        let profiling = inner.profiling.as_ref().filter(|_| self.status() == CL_COMPLETE);
        let Some((ProfilingFences { first, last }, submit_delay)) = profiling else {
            bail!(
                CL_PROFILING_INFO_NOT_AVAILABLE,
                "the event, with status {}, is not a completed command of a profiled queue",
                self.status()
            );
        };
        // Vendors convert host times to the device's clock, not always monotonically, and report 0
        // for some of a marker's.
        let get_clamped = |name, max: cl_ulong| {
            first.get_timestamp(name).map(|time| if time == 0 { max } else { time.min(max) })
        };
        let get_start = || first.get_timestamp(CL_PROFILING_COMMAND_START);
        let get_submit = || get_clamped(CL_PROFILING_COMMAND_SUBMIT, get_start()?);
        let get_end = || last.get_timestamp(CL_PROFILING_COMMAND_END);
        match name {
            CL_PROFILING_COMMAND_QUEUED => {
                let vendor_time = get_clamped(name, get_submit()?)?;
                // A device's clock may start at its first command.
                Ok(vendor_time.saturating_sub(*submit_delay).max(vendor_time.min(1)))
            }
            CL_PROFILING_COMMAND_SUBMIT => get_submit(),
            CL_PROFILING_COMMAND_START => get_start(),
            CL_PROFILING_COMMAND_END => get_end(),
            _ => Ok(get_end()?.max(last.get_timestamp(name).unwrap_or(0))),
        }
    }
}

impl CompletionInner {
    fn call_listeners(&mut self, current: cl_int) {
        if self.listeners.is_empty() {
            return;
        }
        self.listeners.sort_by_key(|&(status, _)| -status);
        for (status, listener) in self.listeners.extract_if(.., |(status, _)| current <= *status) {
            listener(if current < CL_COMPLETE { current } else { status });
        }
    }
}
