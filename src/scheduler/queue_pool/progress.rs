//! Detects how far the backend queues have run, with fences that are inserted only on demand.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::pool::{BackendQueuePool, PendingFence, PooledQueue, QueueHandle};
use crate::backend::{BackendQueue, Fence, FenceList, Submission};
use crate::clock::{self, Nanos};
use crate::command::Command;
use crate::error::Result;
use crate::scheduler::timeline::{BackendQueueId, TimelinePoint, VectorClock};
use crate::scheduler::timing::CompletionSample;

/// Something to wait for without the scheduler lock.
pub struct WaitTarget {
    pub point: TimelinePoint,
    pub method: WaitMethod,
    pub wake_time: Nanos,
    pub submit_time: Nanos,
}

pub enum WaitMethod {
    /// If `requires_finish` is false, an overwritten read sentinel proves completion too.
    Finish {
        queue: FinishGuard,
        requires_finish: bool,
    },
    Fence(Arc<dyn Fence>),
}

/// Marks a backend queue as being finished, until it is dropped.
pub struct FinishGuard(Arc<QueueHandle>);

impl FinishGuard {
    pub fn backend(&self) -> &dyn BackendQueue {
        &*self.0.backend
    }
}

impl Drop for FinishGuard {
    fn drop(&mut self) {
        self.0.finisher_count.fetch_sub(1, Release);
    }
}

impl BackendQueuePool {
    /// Makes the completion of the queue's last command detectable. Behind a semaphore wait, an
    /// error leaves it undetectable.
    pub fn insert_fence(&mut self, id: BackendQueueId) {
        let queue = &mut self.queues[id];
        if queue.get_fenced_count() == queue.submitted_count {
            return;
        }
        let marker = Submission { command: &Command::MARKER, dependencies: &[], needs_fence: true };
        let mut fences = FenceList::new();
        // SAFETY: a marker owns no resource.
        match unsafe { queue.acquire_backend().submit(&[marker], &mut fences) } {
            Ok(()) => {
                queue.needs_flush = true;
                fences.into_iter().flatten().for_each(|fence| queue.push_fence(fence));
            }
            Err(error) => self.recover_queue(id, &error),
        }
    }

    pub(super) fn flush_queue(&mut self, id: BackendQueueId) {
        let queue = &mut self.queues[id];
        if std::mem::take(&mut queue.needs_flush)
            && let Err(error) = queue.acquire_backend().flush()
        {
            self.recover_queue(id, &error);
        }
    }

    pub fn flush_all(&mut self) {
        (0..self.queues.len()).for_each(|id| self.flush_queue(id));
    }

    /// The first fence at or after `point`, flushed. `None` if the point has been reached, or if
    /// no fence could be inserted.
    fn get_pending_fence(&mut self, point: TimelinePoint) -> Option<&PendingFence> {
        if self.queues[point.queue].get_fenced_count() < point.count {
            self.insert_fence(point.queue);
        }
        if self.is_reached(point) {
            return None;
        }
        self.flush_queue(point.queue);
        let fences = &self.queues[point.queue].fences;
        fences.get(fences.partition_point(|pending| pending.count < point.count))
    }

    pub fn get_fence(&mut self, point: TimelinePoint) -> Option<Arc<dyn Fence>> {
        self.get_pending_fence(point).map(|pending| pending.fence.clone())
    }

    /// The fastest way to wait for one point of `clock`. `None` if all have been reached.
    pub fn select_wait_target(
        &mut self,
        mut clock: VectorClock,
        use_polling: bool,
    ) -> Option<WaitTarget> {
        let tuning = &self.history.tuning;
        clock.retain(|point| !self.is_reached(point));
        if let Some(point) = clock.as_single_point() {
            let (last_point, queue) = (self.get_last_point(point.queue), &self.queues[point.queue]);
            // A finish also waits for the later commands.
            let should_finish = match use_polling {
                true => {
                    let are_all_short = queue.last_slow_command <= queue.completed_count;
                    queue.last_unbounded_command <= point.count
                        && queue.timer.is_almost_complete(tuning, are_all_short)
                }
                false => point == last_point,
            };
            if should_finish {
                return Some(self.begin_finish(last_point));
            }
        }
        clock.iter().rev().for_each(|point| _ = self.get_pending_fence(point));
        clock.iter().rev().find_map(|point| {
            let &PendingFence { count, ref fence, submit_time } = self.get_pending_fence(point)?;
            let (method, queue) = (WaitMethod::Fence(fence.clone()), &self.queues[point.queue]);
            let wake_time =
                queue.timer.estimate_wake_time(&self.history.tuning, count - queue.completed_count);
            Some(WaitTarget {
                point: TimelinePoint { count, ..point },
                method,
                wake_time,
                submit_time,
            })
        })
    }

    fn begin_finish(&mut self, point: TimelinePoint) -> WaitTarget {
        let queue = &mut self.queues[point.queue];
        queue.acquire_backend();
        queue.handle.finisher_count.fetch_add(1, Relaxed);
        let now = clock::now();
        (queue.needs_flush, queue.exclusion_end_time) =
            (false, now + self.history.tuning.finish_exclusion);
        let method = WaitMethod::Finish {
            queue: FinishGuard(queue.handle.clone()),
            requires_finish: std::mem::take(&mut queue.requires_finish),
        };
        WaitTarget { point, method, wake_time: now, submit_time: now }
    }

    /// Records the result of a wait for `point`.
    pub fn record_wait(
        &mut self,
        point: TimelinePoint,
        sample: &CompletionSample,
        result: Result<()>,
    ) {
        if let Err(error) = result {
            self.record_failure(point, error.clone());
            // Behind a semaphore wait the failed fence counts as complete, because the signal may
            // depend on that.
            if self.find_semaphore_waits_on(point.queue).is_empty() {
                return self.recover_queue(point.queue, &error);
            }
        }
        self.mark_reached(point, sample);
    }

    /// Polls each queue, and first inserts a fence if it has none. Returns whether any has advanced.
    pub fn poll_all(&mut self) -> bool {
        let mut has_advanced = false;
        for id in 0..self.queues.len() {
            let next = TimelinePoint { queue: id, count: self.queues[id].completed_count + 1 };
            self.poll_recovery(id);
            let queue = &self.queues[id];
            // A new fence would not detect anything sooner than a finish in progress.
            if next.count <= queue.submitted_count
                && (queue.is_being_finished() || self.get_pending_fence(next).is_some())
            {
                self.poll_queue(id);
            }
            has_advanced |= self.is_reached(next);
        }
        has_advanced
    }

    fn poll_queue(&mut self, id: BackendQueueId) {
        let queue = &mut self.queues[id];
        let (poll_time, mut result) = (clock::now(), Ok(()));
        let mut is_complete = |pending: &PendingFence| {
            pending.fence.poll().map_err(|error| result = Err(error)).unwrap_or(true)
        };
        if !queue.fences.front().is_some_and(&mut is_complete) {
            return queue.last_incomplete_time = poll_time;
        }
        let last_index = queue.fences.make_contiguous()[1..].partition_point(is_complete);
        let PendingFence { count, submit_time, .. } = queue.fences[last_index];
        let last_incomplete_time = queue.last_incomplete_time;
        let sample =
            CompletionSample { submit_time, last_incomplete_time, complete_time: clock::now() };
        self.record_wait(TimelinePoint { queue: id, count }, &sample, result);
    }

    /// A time safely before any queue's next fence is expected to complete.
    pub fn estimate_next_wake_time(&self) -> Option<Nanos> {
        let estimate = |queue: &PooledQueue| {
            let count = queue.fences.front()?.count - queue.completed_count;
            Some(queue.timer.estimate_wake_time(&self.history.tuning, count))
        };
        self.queues.iter().filter_map(estimate).min()
    }
}
