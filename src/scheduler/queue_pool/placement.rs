//! Selects a backend queue for a batch of commands, and submits the batch to it.
//!
//! A batch continues the queue of one of its dependencies, or else takes an idle one, so that
//! dependencies become queue order wherever they can.

use smallvec::SmallVec;

use super::pool::BackendQueuePool;
use crate::backend::{FenceList, QueueClass, Submission};
use crate::cl::*;
use crate::command::{Command, SemaphoreAction};
use crate::error::{Error, Result};
use crate::memory;
use crate::scheduler::completion::QueueId;
use crate::scheduler::timeline::{BackendQueueId, TimelinePoint, VectorClock};
use crate::scheduler::timing::DurationEstimate;

/// Per class. GPUs have no more hardware queues. Only semaphore waits and finishes exceed it.
const MAX_QUEUE_COUNT: usize = 32;

const MISSING_FENCE: &str = "the backend created no fence behind a semaphore wait";

/// What decides the backend queue of a batch.
pub struct Placement<'a> {
    pub class: QueueClass,
    /// The OpenCL queue, and the backend queue that it used last.
    pub owner: QueueId,
    pub previous: Option<BackendQueueId>,
    pub dependencies: &'a VectorClock,
    /// Nothing else depends on the batch's predecessor.
    pub continues_chain: bool,
}

pub struct BatchEntry<'a> {
    pub command: &'a Command,
    pub estimate: DurationEstimate,
    pub needs_fence: bool,
}

impl BackendQueuePool {
    /// Submits a non-empty batch, in order, to one backend queue. Returns the point before its
    /// first command, an entry for each accepted command, and the error of the next one.
    ///
    /// # Safety
    /// Each accepted command must stay alive until its point is reached.
    pub unsafe fn submit_batch(
        &mut self,
        placement: &Placement,
        batch: &[BatchEntry],
    ) -> (TimelinePoint, FenceList, Result<()>) {
        let (mut start, mut fences) = (TimelinePoint { queue: 0, count: 0 }, FenceList::new());
        let mut submit = |pool: &mut Self, id| {
            start = pool.get_last_point(id);
            // SAFETY: this function's contract.
            unsafe { pool.append_batch(id, placement, batch, &mut fences) }
        };
        let first = &batch[0];
        let result = if matches!(first.command, Command::Semaphore(_)) || self.has_semaphore_wait()
        {
            self.submit_around_semaphore_waits(placement, first, &mut submit)
        } else {
            self.select_queue(placement, first, |_, _| true).and_then(|id| submit(self, id))
        };
        (start, fences, result)
    }

    /// Orders the batch after no semaphore wait that it does not depend on, and keeps earlier
    /// commands detectable without it.
    #[cold]
    fn submit_around_semaphore_waits(
        &mut self,
        placement: &Placement,
        first: &BatchEntry,
        submit: &mut dyn FnMut(&mut Self, BackendQueueId) -> Result<()>,
    ) -> Result<()> {
        let action =
            if let Command::Semaphore(call) = first.command { Some(call.action) } else { None };
        let is_wait = action == Some(SemaphoreAction::Wait);
        let mut waits = self.find_semaphore_waits(placement.dependencies);
        let covers = |clock: &VectorClock, other: &VectorClock| {
            other.iter().all(|point| clock.get_count(point.queue) >= point.count)
        };
        let may_block = is_wait || !waits.is_empty();
        let id = self.select_queue(placement, first, |pool, id| {
            covers(&waits, &pool.find_semaphore_waits_on(id))
                && !(may_block && pool.queues[id].is_being_finished())
        })?;
        let blocks_queue = is_wait || !covers(&self.find_semaphore_waits_on(id), &waits);
        if blocks_queue {
            self.insert_fence(id);
            let queue = &self.queues[id];
            let is_fenced = queue.get_fenced_count() == queue.submitted_count;
            ensure!(is_fenced, CL_OUT_OF_RESOURCES, "{MISSING_FENCE}");
        }
        let own = TimelinePoint { queue: id, count: self.queues[id].submitted_count + 1 };
        let result = submit(self, id);
        if blocks_queue && self.queues[id].submitted_count >= own.count {
            if is_wait {
                waits.add(own);
            }
            self.semaphore_waits.add_waits(own, waits);
        }
        if action.is_some() {
            // The matching signal or wait may be on any queue, or in another process.
            self.flush_queue(id);
        }
        result
    }

    /// # Safety
    /// As for [`Self::submit_batch`].
    unsafe fn append_batch(
        &mut self,
        id: BackendQueueId,
        placement: &Placement,
        batch: &[BatchEntry],
        fences: &mut FenceList,
    ) -> Result<()> {
        let mut dependencies = SmallVec::<_, 2>::new();
        for point in placement.dependencies.iter() {
            if point.queue != id && self.queues[id].clock.get_count(point.queue) < point.count {
                match self.get_fence(point) {
                    Some(fence) => dependencies.push(fence),
                    None => ensure!(self.is_reached(point), CL_OUT_OF_RESOURCES, "{MISSING_FENCE}"),
                }
            }
        }
        let (is_delayed, queue) = (!dependencies.is_empty(), &mut self.queues[id]);
        // Another OpenCL queue can be finished without this one.
        queue.has_unfenced_request |=
            std::mem::replace(&mut queue.owner, placement.owner) != placement.owner;
        let is_unbounded = || is_delayed || batch.iter().any(|entry| !entry.estimate.is_reliable);
        if (batch[0].estimate.is_long && !placement.continues_chain)
            || (queue.has_unfenced_request && is_unbounded())
        {
            // The earlier commands must be detectable without waiting for this batch.
            self.insert_fence(id);
        }

        let mut submissions: SmallVec<_, 2> = batch
            .iter()
            .map(|&BatchEntry { command, needs_fence, .. }| Submission {
                command,
                dependencies: &[],
                needs_fence,
            })
            .collect();
        submissions[0].dependencies = &dependencies;
        let queue = &mut self.queues[id];
        // Vendors allocate some memory only at submission.
        let is_out_of_memory = |error: &Error| error.code == CL_MEM_OBJECT_ALLOCATION_FAILURE;
        // SAFETY: this function's contract. The objects layer rejects resources of other contexts.
        let result = memory::retry_with_empty_pools(is_out_of_memory, || unsafe {
            queue.acquire_backend().submit(&submissions[fences.len()..], fences)
        });
        if fences.is_empty() {
            return result;
        }

        self.busy_count += usize::from(queue.completed_count == queue.submitted_count);
        queue.needs_flush = true;
        if is_delayed {
            queue.clock.merge(placement.dependencies);
        }
        for (index, (entry, fence)) in batch.iter().zip(fences.iter()).enumerate() {
            let is_delayed = is_delayed && index == 0;
            queue.submitted_count += 1;
            queue.requires_finish |= !entry.command.completes_without_finish();
            queue.timer.record_submission(entry.estimate, is_delayed);
            if is_delayed || !entry.estimate.is_short {
                queue.last_slow_command = queue.submitted_count;
            }
            if is_delayed || !entry.estimate.is_reliable {
                queue.last_unbounded_command = queue.submitted_count;
            }
            fence.iter().for_each(|fence| queue.push_fence(fence.clone()));
        }
        result
    }

    fn select_queue(
        &mut self,
        &Placement { class, owner, previous, dependencies, .. }: &Placement,
        first: &BatchEntry,
        is_permitted: impl Fn(&Self, BackendQueueId) -> bool,
    ) -> Result<BackendQueueId> {
        let is_suitable = |&id: &BackendQueueId| {
            let queue = &self.queues[id];
            // Another OpenCL queue's finish must not wait for this batch.
            queue.class == class
                && (queue.owner == owner || !queue.is_being_finished())
                && is_permitted(self, id)
        };
        if let Some(point) = dependencies.as_single_point()
            && point == self.get_last_point(point.queue)
            && is_suitable(&point.queue)
        {
            return Ok(point.queue);
        }
        // A short command may also follow unrelated short commands of its own OpenCL queue.
        let adds_no_dependency = |&id: &BackendQueueId| {
            let (queue, required) = (&self.queues[id], dependencies.get_count(id));
            let is_own = first.estimate.is_short && previous == Some(id) && required == 0;
            let last = if is_own { queue.last_slow_command } else { queue.submitted_count };
            last <= queue.completed_count.max(required)
        };
        let incomplete = dependencies.iter().rev().filter(|&point| !self.is_reached(point));
        let mut candidates =
            incomplete.map(|point| point.queue).chain(previous).chain(0..self.queues.len());
        if let Some(id) = candidates.find(|id| is_suitable(id) && adds_no_dependency(id)) {
            return Ok(id);
        }
        let suitable: SmallVec<_, MAX_QUEUE_COUNT> =
            (0..self.queues.len()).filter(is_suitable).collect();
        let class_size = self.queues.iter().filter(|queue| queue.class == class).count();
        if class_size < MAX_QUEUE_COUNT || suitable.is_empty() {
            return self.add_queue(class);
        }
        self.round_robin_index += 1;
        let followed =
            dependencies.iter().map(|point| point.queue).find(|id| suitable.contains(id));
        Ok(followed.unwrap_or(suitable[self.round_robin_index % suitable.len()]))
    }
}
