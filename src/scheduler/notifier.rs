//! Wakes a background thread, and starts it if it is not running.
//!
//! A producer publishes work under a lock and then notifies. The thread clears the notification
//! *before* it looks for work under that lock, so either it sees the work or the producer sees the
//! notification cleared.

use std::time::Duration;

use super::atomic::{AtomicBool, Ordering::Relaxed};
use super::sync::{Condvar, Mutex};

/// What the thread does after a step.
pub enum IdleAction {
    Continue,
    /// Only an urgent notification interrupts this wait, so others need no system call.
    TimedWait(Duration),
    /// Any notification interrupts this wait.
    Sleep(Duration),
    /// Ignored if there has been a notification since the step began.
    ExitThread,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum WorkerStatus {
    #[default]
    NotStarted,
    Running,
    TimedWait,
    Sleeping,
    /// Running, and must take another step before a timed wait.
    WakePending,
}

#[derive(Default)]
pub struct WorkerNotifier {
    is_notified: AtomicBool,
    status: Mutex<WorkerStatus>,
    condvar: Condvar,
}

impl WorkerNotifier {
    /// Makes a running thread take another step.
    pub fn notify_worker(&self, is_urgent: bool) {
        self.notify_or_start_worker(is_urgent, || false);
    }

    /// If no thread is running, calls `start`, which returns whether it started one that calls
    /// [`Self::run_worker_loop`]. Returns whether another step will follow.
    pub fn notify_or_start_worker(&self, is_urgent: bool, start: impl FnOnce() -> bool) -> bool {
        if !is_urgent && self.is_notified.load(Relaxed) {
            return true;
        }
        let mut status = self.status.lock();
        self.is_notified.store(true, Relaxed);
        match *status {
            WorkerStatus::NotStarted if start() => *status = WorkerStatus::Running,
            WorkerStatus::NotStarted => self.is_notified.store(false, Relaxed),
            WorkerStatus::TimedWait | WorkerStatus::Running if !is_urgent => {}
            WorkerStatus::Running | WorkerStatus::WakePending => {
                *status = WorkerStatus::WakePending
            }
            WorkerStatus::TimedWait | WorkerStatus::Sleeping => {
                *status = WorkerStatus::WakePending;
                self.condvar.notify_one();
            }
        }
        *status != WorkerStatus::NotStarted
    }

    /// Whether there has been a notification since the current step began.
    pub fn is_notified(&self) -> bool {
        self.is_notified.load(Relaxed)
    }

    /// The body of the thread. The argument of `step` is false if only a timeout preceded it.
    pub fn run_worker_loop(&self, mut step: impl FnMut(bool) -> IdleAction) {
        loop {
            let action = step(self.is_notified.swap(false, Relaxed));
            let mut status = self.status.lock();
            let is_notified = self.is_notified.load(Relaxed);
            match action {
                IdleAction::TimedWait(timeout) if *status != WorkerStatus::WakePending => {
                    *status = WorkerStatus::TimedWait;
                    self.condvar.wait_for(&mut status, timeout);
                }
                IdleAction::Sleep(timeout) if !is_notified => {
                    *status = WorkerStatus::Sleeping;
                    self.condvar.wait_for(&mut status, timeout);
                }
                IdleAction::ExitThread if !is_notified => {
                    return *status = WorkerStatus::NotStarted;
                }
                _ => {}
            }
            *status = WorkerStatus::Running;
        }
    }
}
