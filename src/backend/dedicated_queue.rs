//! The safe way to use a backend queue outside the scheduler's pool.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::Context;
use super::polling::{Throttle, poll_until_complete};
use super::queue::{BackendQueue, Fence, FenceList, QueueClass, Submission};
use super::tuning::Tuning;
use crate::cl::*;
use crate::command::Command;
use crate::error::Result;
use crate::process;

/// A backend queue with one user. It keeps each command alive until the command has completed.
pub struct DedicatedQueue {
    pub class: QueueClass,
    backend: Arc<dyn BackendQueue>,
    in_flight: VecDeque<Command>,
    /// Each with the number of commands that had been submitted up to it.
    fences: VecDeque<(usize, Arc<dyn Fence>)>,
    submitted_count: usize,
}

impl DedicatedQueue {
    pub fn new(context: &dyn Context, class: QueueClass) -> Result<Self> {
        let (in_flight, fences) = Default::default();
        let backend = context.create_queue(class)?;
        Ok(Self { class, backend, in_flight, fences, submitted_count: 0 })
    }

    pub fn submit(&mut self, command: Command) -> Result<()> {
        self.append(command, false).map(drop)
    }

    pub fn submit_with_fence(&mut self, command: Command) -> Result<Arc<dyn Fence>> {
        let fence = self.append(command, true)?;
        let fence = fence.ok_or_else(|| error!(CL_OUT_OF_RESOURCES, "no fence was created"))?;
        self.fences.push_back((self.submitted_count, fence.clone()));
        Ok(fence)
    }

    fn append(&mut self, command: Command, needs_fence: bool) -> Result<Option<Arc<dyn Fence>>> {
        let (batch, mut fences) =
            ([Submission { command: &command, dependencies: &[], needs_fence }], FenceList::new());
        // SAFETY: `in_flight` owns the command until a fence or a finish shows its completion, and
        // the objects layer rejects resources of another context.
        unsafe { self.backend.submit(&batch, &mut fences) }?;
        self.in_flight.push_back(command);
        self.submitted_count += 1;
        Ok(fences.pop().flatten())
    }

    pub fn flush(&self) -> Result<()> {
        self.backend.flush()
    }

    /// Releases the commands up to the last completed fence. Returns how many fences completed.
    pub fn retire_completed(&mut self) -> Result<usize> {
        let mut fence_count = 0;
        while let Some((position, fence)) = self.fences.front()
            && fence.poll()?
        {
            let remaining = self.submitted_count - position;
            self.in_flight.drain(..self.in_flight.len() - remaining);
            self.fences.pop_front();
            fence_count += 1;
        }
        Ok(fence_count)
    }

    /// Waits for every command in the vendor's own wait.
    pub fn finish(&mut self) -> Result<()> {
        if !self.in_flight.is_empty() {
            self.backend.finish()?;
            self.release_all();
        }
        Ok(())
    }

    /// Waits for every command by polling.
    pub fn finish_by_polling(&mut self, tuning: &Tuning, throttle: Throttle) -> Result<()> {
        if !self.in_flight.is_empty() {
            let fence = self.submit_with_fence(Command::MARKER)?;
            self.flush()?;
            poll_until_complete(tuning, &*fence, 0, throttle).1?;
            self.release_all();
        }
        Ok(())
    }

    fn release_all(&mut self) {
        self.in_flight.clear();
        self.fences.clear();
    }
}

impl Drop for DedicatedQueue {
    fn drop(&mut self) {
        // Commands remain only after an error, which has been reported.
        if !process::is_exiting() {
            let _ = self.finish();
        }
    }
}
