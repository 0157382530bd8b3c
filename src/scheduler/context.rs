//! The scheduler of one context, as the objects layer uses it.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::completion::Completion;
use super::enqueue::Queue;
use super::handover::Submitter;
use super::lock::SchedulerCore;
use super::pending::QueueMode;
use super::reclaim;
use super::retire::poll_and_retire;
use super::semaphore::Semaphore;
use super::shared::SchedulerShared;
use super::wait::{WaitCondition, wait_until};
use super::workers::{start_permanent_workers, start_task_worker};
use crate::backend::{Context, Throttle};
use crate::cl::*;
use crate::clock::{self, Nanos};
use crate::command::{Mem, Resource};
use crate::error::{Error, Result};
use crate::memory::{self, OwnerQueueId, PoolKey};
use crate::process;

pub struct Scheduler(Arc<SchedulerCore>);

impl Deref for Scheduler {
    type Target = SchedulerShared;

    fn deref(&self) -> &SchedulerShared {
        &self.0.shared
    }
}

impl Scheduler {
    pub fn new(backend: &Arc<dyn Context>) -> Result<Self> {
        let core = SchedulerCore::new(SchedulerShared::new(backend)?, start_task_worker);
        start_permanent_workers(&core)?;
        Ok(Self(core))
    }

    pub fn create_queue(&self, mode: QueueMode) -> Queue {
        Queue::new(&self.0, mode)
    }

    pub fn create_semaphore(&self, resource: Resource, is_shared: bool) -> Semaphore {
        Semaphore::new(&self.0, resource, is_shared)
    }

    pub fn create_user_event(&self) -> Arc<Completion> {
        self.0.create_user_event()
    }

    /// Returns false if `event` has been set before.
    pub fn set_user_event(&self, event: &Completion, status: cl_int) -> bool {
        self.0.set_user_event(event, status)
    }

    /// Polls first, unless another thread holds the scheduler lock.
    pub fn get_status(&self, completion: &Completion) -> cl_int {
        if let Some(id) = completion.command.filter(|_| !completion.is_complete())
            && let Some(mut state) = self.0.try_lock()
        {
            state.mark_ready(id.queue);
            self.0.submit_next_batch(&mut state);
            poll_and_retire(self, &mut state);
        }
        completion.status()
    }

    /// Calls `callback` on the callback thread, once `status` is reached or the command has failed.
    pub fn add_status_callback(
        &self,
        completion: &Completion,
        status: cl_int,
        callback: impl FnOnce(cl_int) + Send + 'static,
    ) {
        process::deliver_callbacks_before_exit();
        // A user event changes without polling.
        let counter = completion.command.map(|_| self.registered_callback_count.clone());
        counter.iter().for_each(|counter| counter.increment());
        let callbacks = self.callbacks.clone();
        let post = move |status| {
            counter.iter().for_each(|counter| counter.decrement());
            callbacks.post(move || callback(status));
        };
        completion.add_listener(status, Box::new(post));
        if completion.command.is_some() {
            self.0.notify_monitor(true);
        }
    }

    /// The caller checks the statuses. An error here is an earlier one of the commands' queues.
    pub fn wait_for_completions(
        &self,
        completions: &[Arc<Completion>],
        throttle: Throttle,
    ) -> Result<()> {
        // Their events keep these queues alive.
        let unfinished = completions.iter().filter(|completion| completion.status() != CL_COMPLETE);
        let mut queues: smallvec::SmallVec<_, 2> =
            unfinished.filter_map(|completion| Some(completion.command?.queue)).collect();
        queues.dedup();
        let mut state = wait_until(&self.0, WaitCondition::Complete(completions), throttle, None);
        let error = queues.iter().find_map(|&id| state.queues.get_mut(id)?.unreported_error.take());
        error.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Waits for the commands that may access the SVM or USM allocation with the addresses `range`.
    pub fn wait_for_allocation_users(&self, range: &Range<usize>) {
        reclaim::wait_for_allocation_users(&self.0, range);
    }

    /// Keeps `memory` alive until every command that is enqueued now has completed.
    pub fn retain_for_enqueued_commands(&self, memory: &Mem) {
        reclaim::retain_for_enqueued_commands(&self.0, memory);
    }

    /// Leaves any error to the next blocking call of its queue.
    pub fn wait_without_reporting(&self, completions: &[Arc<Completion>], throttle: Throttle) {
        drop(wait_until(&self.0, WaitCondition::Complete(completions), throttle, None));
    }

    /// Returns whether only blocked commands were left within `timeout`.
    fn wait_until_idle(&self, timeout: Nanos) -> bool {
        let deadline = Some(clock::now() + timeout);
        let is_idle =
            wait_until(&self.0, WaitCondition::Idle, Throttle::Balanced, deadline).is_idle();
        self.0.drop_garbage();
        is_idle
    }

    /// Calls `allocate`. If the device is full, it releases the pools and the memory that commands
    /// still use, and retries.
    pub fn allocate_with_retry<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let mut result = allocate();
        for delay in [0, self.tuning.allocation_retry_delay] {
            if !result.as_ref().is_err_and(Error::is_out_of_memory) {
                break;
            }
            self.wait_until_idle(self.tuning.allocation_timeout);
            memory::empty_all_pools();
            clock::sleep(delay);
            result = allocate();
        }
        result
    }

    /// Keeps released memory for reuse, until the monitor finds it expired.
    pub fn recycle_memory(&self, key: PoolKey, memory: Mem, owner: Option<OwnerQueueId>) {
        if let Some(pool) = &self.pool {
            pool.insert(key, memory, owner);
            self.0.notify_monitor(false);
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if !self.wait_until_idle(self.tuning.release_timeout) {
            log::info!("a context was released with commands in flight");
            // The vendor may still access the memory that the commands own.
            *self.0.keep_alive.lock() = Some(self.0.clone());
            self.0.notify_monitor(false);
        }
    }
}
