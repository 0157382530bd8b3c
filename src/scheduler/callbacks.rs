//! A context's callback thread, which calls the application in order and under no lock.

use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::backend::Hook;
use crate::clock::Nanos;
use crate::error::Result;
use crate::process;

/// The thread runs until the last clone has been dropped, so no callback can be lost.
#[derive(Clone)]
pub struct CallbackQueue {
    sender: mpsc::Sender<Hook>,
    /// Callbacks that have been posted and have not returned.
    posted_count: Arc<AtomicUsize>,
}

impl CallbackQueue {
    pub fn start() -> Result<Self> {
        let (sender, receiver) = mpsc::channel::<Hook>();
        let posted_count = Arc::<AtomicUsize>::default();
        let queue = Self { sender, posted_count: posted_count.clone() };
        process::spawn_thread("clutch-callback", move || {
            for callback in receiver {
                callback();
                posted_count.fetch_sub(1, Release);
            }
        })?;
        Ok(queue)
    }

    pub fn post(&self, callback: impl FnOnce() + Send + 'static) {
        self.posted_count.fetch_add(1, Relaxed);
        let exit_guard = process::track_callback();
        // The receiver outlives every sender.
        let _ = self.sender.send(Box::new(move || {
            callback();
            drop(exit_guard);
        }));
    }

    /// Waits until the callbacks that have been posted have returned, or for `timeout`.
    pub fn flush(&self, timeout: Nanos) {
        if self.posted_count.load(Acquire) > 0 && !process::is_driver_thread() {
            let (sender, receiver) = mpsc::channel::<()>();
            self.post(move || drop(sender));
            let _ = receiver.recv_timeout(Duration::from_nanos(timeout));
        }
    }
}
