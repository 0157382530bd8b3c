//! What the scheduler lock protects.

use std::collections::VecDeque;
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

use super::completion::{CommandId, QueueId};
use super::queue_pool::BackendQueuePool;
use super::submission_queue::SubmissionQueue;
use crate::backend::Context;
use crate::clock::{self, Nanos};
use crate::command::Command;

/// Dropped after the lock is released: freeing memory can block, and can call the application.
pub type DeferredDropList = SmallVec<Command, 2>;

pub struct SchedulerState {
    pub backend_queues: BackendQueuePool,
    pub queues: Slab<SubmissionQueue>,
    /// The queues that may have a command to submit.
    pub ready_queues: VecDeque<QueueId>,
    /// The queues that may have a ready host task and no worker.
    pub task_queues: VecDeque<QueueId>,
    /// A bit for each host task worker that is running a task.
    pub busy_task_workers: u32,
    /// In-flight commands that may be able to retire, or to start their host task.
    pub retire_candidates: VecDeque<CommandId>,
    pub retired_commands: DeferredDropList,
    pub in_flight_count: usize,
    /// Blocked commands and incomplete host tasks. They depend on prompt polling.
    pub dependent_count: usize,
    /// Threads in a blocking call, and those among them that are waiting for a backend queue.
    pub waiter_count: usize,
    pub backend_waiter_count: usize,
    pub last_blocked_key: u64,
    pub last_poll_time: Nanos,
    /// Something has changed that a sleeping caller may be waiting for.
    pub has_changed: bool,
}

impl SchedulerState {
    pub fn new(backend: Arc<dyn Context>) -> Self {
        Self {
            backend_queues: BackendQueuePool::new(backend),
            queues: Slab::new(),
            ready_queues: VecDeque::new(),
            task_queues: VecDeque::new(),
            busy_task_workers: 0,
            retire_candidates: VecDeque::new(),
            retired_commands: DeferredDropList::new(),
            in_flight_count: 0,
            dependent_count: 0,
            waiter_count: 0,
            backend_waiter_count: 0,
            last_blocked_key: 0,
            last_poll_time: clock::now(),
            has_changed: false,
        }
    }

    /// `id` may be stale.
    pub fn mark_ready(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(id)
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            self.ready_queues.push_back(id);
        }
    }

    pub fn mark_all_ready(&mut self) {
        let ids: Vec<_> = self.queues.iter().map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.mark_ready(id));
    }

    /// The next queue that needs a host task worker. Discards stale entries of `task_queues`.
    pub fn find_task_queue(&mut self) -> Option<QueueId> {
        let needs_worker =
            |queue: &SubmissionQueue| !queue.has_task_worker && !queue.ready_host_tasks.is_empty();
        while self
            .task_queues
            .pop_front_if(|id| !self.queues.get(*id).is_some_and(needs_worker))
            .is_some()
        {}
        self.task_queues.front().copied()
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight_count == 0 && self.ready_queues.is_empty()
    }
}
