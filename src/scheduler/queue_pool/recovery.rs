//! Finishes a backend queue after an error, since its commands' memory can be released only then.

use std::sync::{Arc, OnceLock};

use super::pool::{BackendQueuePool, Recovery};
use crate::error::{Error, Result};
use crate::scheduler::timeline::{BackendQueueId, TimelinePoint, VectorClock};
use crate::scheduler::timing::CompletionSample;
use crate::{clock, process};

impl BackendQueuePool {
    pub fn find_failure(&self, points: &VectorClock) -> Option<&Error> {
        let mut failures = self.failures.iter();
        let failure = failures.find(|(queue, range, _)| range.contains(&points.get_count(*queue)));
        failure.map(|(.., error)| error)
    }

    pub fn clear_failures(&mut self) {
        self.failures.clear();
    }

    /// Fails the queue's incomplete commands up to `end`.
    pub(super) fn record_failure(&mut self, end: TimelinePoint, error: Error) {
        let first = self.queues[end.queue].completed_count + 1;
        self.failures.push((end.queue, first..=end.count, error));
    }

    /// Behind a semaphore wait, a thread finishes the queue, because the signal may need the
    /// scheduler lock.
    #[cold]
    pub(super) fn recover_queue(&mut self, id: BackendQueueId, cause: &Error) {
        let (end, may_block) =
            (self.get_last_point(id), !self.find_semaphore_waits_on(id).is_empty());
        let queue = &mut self.queues[id];
        if !may_block || queue.recovery.is_none() {
            log::warn!("finishing a backend queue after an error: {cause}");
        }
        if !may_block {
            return self.finish_queue(id);
        }
        if queue.recovery.is_none() {
            let (backend, result) = (queue.handle.backend.clone(), Arc::new(OnceLock::new()));
            let recovery = Recovery { end, result: result.clone() };
            let finish = move || _ = result.set(backend.finish());
            queue.recovery =
                process::spawn_thread("clutch-recovery", finish).ok().map(|()| recovery);
        }
        // The next poll retries for later commands, and if the thread did not start.
        queue.needs_flush = true;
    }

    pub(super) fn poll_recovery(&mut self, id: BackendQueueId) {
        let get_result = |recovery: &Recovery| Some((recovery.end, recovery.result.get()?.clone()));
        if let Some((end, result)) = self.queues[id].recovery.as_ref().and_then(get_result) {
            self.queues[id].recovery = None;
            self.record_finish(end, result);
        }
    }

    pub fn finish_all(&mut self) {
        (0..self.queues.len()).for_each(|id| self.finish_queue(id));
    }

    fn finish_queue(&mut self, id: BackendQueueId) {
        self.record_finish(self.get_last_point(id), self.queues[id].handle.backend.finish());
    }

    fn record_finish(&mut self, end: TimelinePoint, result: Result<()>) {
        if let Err(error) = result {
            self.record_failure(end, error);
        }
        let now = clock::now();
        let sample =
            CompletionSample { submit_time: now, last_incomplete_time: 0, complete_time: now };
        self.mark_reached(end, &sample);
    }
}
