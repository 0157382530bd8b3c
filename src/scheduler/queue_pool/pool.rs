//! The state of the backend queues, and queries on it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock};

use super::semaphore_waits::SemaphoreWaitTracker;
use crate::backend::{BackendQueue, Context, Fence, QueueClass};
use crate::clock::{self, Nanos};
use crate::error::{Error, Result};
use crate::scheduler::completion::{CommandId, QueueId};
use crate::scheduler::timeline::{BackendQueueId, TimelinePoint, VectorClock};
use crate::scheduler::timing::{CompletionSample, DurationHistory, QueueTimer};
use crate::trace;

pub struct BackendQueuePool {
    backend: Arc<dyn Context>,
    pub(super) queues: Vec<PooledQueue>,
    pub history: DurationHistory,
    /// Counts the commands that would make the device switch away from a graph's context.
    pub compute_command_count: u64,
    /// Failed ranges of commands, kept until they have retired.
    pub(super) failures: Vec<(BackendQueueId, RangeInclusive<u64>, Error)>,
    /// The number of queues with incomplete commands.
    pub(super) busy_count: usize,
    pub(super) round_robin_index: usize,
    pub(super) semaphore_waits: SemaphoreWaitTracker,
    /// Subscribers whose point has been reached.
    notified: VecDeque<CommandId>,
}

/// The part of a pooled queue that a thread uses without the scheduler lock.
pub(super) struct QueueHandle {
    pub backend: Arc<dyn BackendQueue>,
    /// Threads that are finishing it. Such a wait may include commands that are submitted later.
    pub finisher_count: AtomicUsize,
}

pub(super) struct PooledQueue {
    pub handle: Arc<QueueHandle>,
    pub class: QueueClass,
    /// The OpenCL queue of the last command.
    pub owner: QueueId,
    pub submitted_count: u64,
    pub completed_count: u64,
    /// The last command that is not short, or that depends on another queue.
    pub last_slow_command: u64,
    /// The last command whose estimate is not reliable, or that depends on another queue.
    pub last_unbounded_command: u64,
    /// A command after the last fence may be waited for without the later ones.
    pub has_unfenced_request: bool,
    pub needs_flush: bool,
    /// Since the last finish, a command was submitted that only a vendor's wait completes.
    pub requires_finish: bool,
    pub exclusion_end_time: Nanos,
    /// The incomplete fences, in order.
    pub fences: VecDeque<PendingFence>,
    /// When the first of them was last observed incomplete, or 0.
    pub last_incomplete_time: Nanos,
    /// What the next command is ordered after without a further dependency.
    pub clock: VectorClock,
    pub timer: QueueTimer,
    pub recovery: Option<Recovery>,
    subscribers: BinaryHeap<Reverse<(u64, CommandId)>>,
}

pub(super) struct PendingFence {
    pub count: u64,
    pub fence: Arc<dyn Fence>,
    pub submit_time: Nanos,
}

/// A finish after an error, on a thread of its own.
pub(super) struct Recovery {
    pub end: TimelinePoint,
    pub result: Arc<OnceLock<Result<()>>>,
}

impl PooledQueue {
    /// Returns once no other thread is about to finish the queue; see `Tuning::finish_exclusion`.
    pub fn acquire_backend(&self) -> &dyn BackendQueue {
        while self.is_being_finished() && clock::now() < self.exclusion_end_time {
            clock::spin_briefly();
        }
        &*self.handle.backend
    }

    pub fn is_being_finished(&self) -> bool {
        self.handle.finisher_count.load(Acquire) > 0
    }

    /// The number of commands whose completion is known, or can be detected with a fence.
    pub fn get_fenced_count(&self) -> u64 {
        self.fences.back().map_or(self.completed_count, |pending| pending.count)
    }

    /// Records a fence after the last command.
    pub fn push_fence(&mut self, fence: Arc<dyn Fence>) {
        let (count, submit_time) = (self.submitted_count, clock::now());
        self.fences.push_back(PendingFence { count, fence, submit_time });
        self.has_unfenced_request = false;
    }
}

impl BackendQueuePool {
    pub fn new(backend: Arc<dyn Context>) -> Self {
        Self {
            history: DurationHistory::new(backend.tuning()),
            backend,
            queues: Vec::new(),
            compute_command_count: 0,
            failures: Vec::new(),
            busy_count: 0,
            round_robin_index: 0,
            semaphore_waits: SemaphoreWaitTracker::default(),
            notified: VecDeque::new(),
        }
    }

    pub(super) fn add_queue(&mut self, class: QueueClass) -> Result<BackendQueueId> {
        let backend = match trace::is_enabled() {
            true => trace::create_traced_queue(&*self.backend, class)?,
            false => self.backend.create_queue(class)?,
        };
        self.queues.push(PooledQueue {
            handle: Arc::new(QueueHandle { backend, finisher_count: AtomicUsize::new(0) }),
            class,
            owner: 0,
            submitted_count: 0,
            completed_count: 0,
            last_slow_command: 0,
            last_unbounded_command: 0,
            has_unfenced_request: false,
            needs_flush: false,
            requires_finish: false,
            exclusion_end_time: 0,
            fences: VecDeque::new(),
            last_incomplete_time: 0,
            clock: VectorClock::default(),
            timer: QueueTimer::default(),
            recovery: None,
            subscribers: BinaryHeap::new(),
        });
        Ok(self.queues.len() - 1)
    }

    pub fn is_busy(&self) -> bool {
        self.busy_count > 0
    }

    pub fn is_reached(&self, point: TimelinePoint) -> bool {
        self.queues[point.queue].completed_count >= point.count
    }

    pub(super) fn get_last_point(&self, id: BackendQueueId) -> TimelinePoint {
        TimelinePoint { queue: id, count: self.queues[id].submitted_count }
    }

    /// Records that `clock` may be waited for, so that no unbounded command delays its fence.
    pub fn mark_requested(&mut self, clock: &VectorClock) {
        for point in clock.iter() {
            let queue = &mut self.queues[point.queue];
            queue.has_unfenced_request |= point.count > queue.get_fenced_count();
        }
    }

    /// If a point of `clock` has not been reached, returns true and notifies `id` once it has.
    pub fn subscribe_unless_reached(&mut self, clock: &VectorClock, id: CommandId) -> bool {
        let point = clock.iter().find(|&point| !self.is_reached(point));
        point
            .map(|point| self.queues[point.queue].subscribers.push(Reverse((point.count, id))))
            .is_some()
    }

    pub fn pop_notified(&mut self) -> Option<CommandId> {
        self.notified.pop_front()
    }

    pub(super) fn mark_reached(&mut self, point: TimelinePoint, sample: &CompletionSample) {
        let queue = &mut self.queues[point.queue];
        if point.count <= queue.completed_count {
            return;
        }
        queue.timer.record_completion(
            point.count - queue.completed_count,
            sample,
            &mut self.history,
        );
        (queue.completed_count, queue.last_incomplete_time) = (point.count, 0);
        while queue.fences.pop_front_if(|pending| pending.count <= point.count).is_some() {}
        while let Some(&Reverse((count, id))) = queue.subscribers.peek()
            && count <= point.count
        {
            queue.subscribers.pop();
            self.notified.push_back(id);
        }
        if queue.completed_count == queue.submitted_count {
            self.busy_count -= 1;
            queue.has_unfenced_request = false;
        }
    }

    /// Whether a queue has a semaphore wait that is not known to have completed.
    pub fn has_semaphore_wait(&mut self) -> bool {
        if self.semaphore_waits.is_empty() {
            return false;
        }
        self.semaphore_waits
            .remove_reached(|wait| self.queues[wait.queue].completed_count >= wait.count);
        !self.semaphore_waits.is_empty()
    }

    pub fn is_behind_semaphore_wait(&mut self, clock: &VectorClock) -> bool {
        self.has_semaphore_wait() && !self.find_semaphore_waits(clock).is_empty()
    }

    /// The incomplete semaphore waits that `clock` is ordered after.
    pub(super) fn find_semaphore_waits(&self, clock: &VectorClock) -> VectorClock {
        let mut waits = self.semaphore_waits.find_waits(clock);
        waits.retain(|wait| !self.is_reached(wait));
        waits
    }

    /// The same for the end of a queue.
    pub(super) fn find_semaphore_waits_on(&self, id: BackendQueueId) -> VectorClock {
        self.find_semaphore_waits(&self.get_last_point(id).into())
    }
}
