//! The vendor's context, which exists only around builds because it holds about 500 MiB of device
//! memory.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::backend::{Context, ContextOptions, Device, Platform, Tuning};
use crate::error::Result;
use crate::process;

pub struct VendorContextSource {
    platform: Arc<dyn Platform>,
    device: Arc<dyn Device>,
    /// Programs can be linked only within one context, so there is never a second.
    current: Mutex<Option<Weak<dyn Context>>>,
    retainer: Arc<Retainer<Arc<dyn Context>>>,
}

impl VendorContextSource {
    pub fn new(platform: Arc<dyn Platform>, device: Arc<dyn Device>) -> Self {
        let retainer = Retainer::new(Duration::from_nanos(Tuning::for_cuda().compiler_retention));
        Self { platform, device, current: Mutex::default(), retainer }
    }

    pub fn get_context(&self) -> Result<Arc<dyn Context>> {
        let mut current = self.current.lock();
        if let Some(context) = current.as_ref().and_then(Weak::upgrade) {
            return Ok(context);
        }
        log::info!("creating the vendor's context, to compile a program");
        let devices = std::slice::from_ref(&self.device);
        let context = self.platform.create_context(devices, &ContextOptions::default())?;
        *current = Some(Arc::downgrade(&context));
        Ok(context)
    }

    /// Keeps `context` alive for the next build of a series, since creating one takes about 130 ms.
    pub fn retain_context(&self, context: &Arc<dyn Context>) {
        self.retainer.retain_value(context.clone());
    }
}

impl Drop for VendorContextSource {
    fn drop(&mut self) {
        self.retainer.release_value();
    }
}

/// Drops a value on a background thread once it has not been renewed for `timeout`.
struct Retainer<T> {
    timeout: Duration,
    /// The value and its deadline. The thread runs while this is `Some`.
    state: Mutex<Option<(T, Instant)>>,
    released: Condvar,
}

impl<T: Send + 'static> Retainer<T> {
    fn new(timeout: Duration) -> Arc<Self> {
        Arc::new(Self { timeout, state: Mutex::new(None), released: Condvar::new() })
    }

    fn retain_value(self: &Arc<Self>, value: T) {
        let previous = self.state.lock().replace((value, Instant::now() + self.timeout));
        let retainer = self.clone();
        if previous.is_none()
            && process::spawn_thread("clutch-compiler", move || retainer.wait_and_release())
                .is_err()
        {
            self.release_value();
        }
    }

    fn release_value(&self) {
        let state = self.state.lock().take();
        self.released.notify_all();
        drop(state);
    }

    fn wait_and_release(&self) {
        let mut state = self.state.lock();
        while let Some((_, deadline)) = *state
            && Instant::now() < deadline
        {
            self.released.wait_until(&mut state, deadline);
        }
        let expired = state.take();
        drop(state);
        process::run_background_step(|| false, || drop(expired));
    }
}

#[test]
fn retained_value_is_dropped_after_its_timeout_or_on_release() {
    let (sender, receiver) = std::sync::mpsc::channel::<()>();
    let (timeout, start_time) = (Duration::from_millis(50), Instant::now());
    let retainer = Retainer::new(timeout);
    retainer.retain_value(sender.clone());
    retainer.retain_value(sender);
    let result = receiver.recv_timeout(Duration::from_secs(30));
    assert_eq!(result, Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
    assert!(start_time.elapsed() >= timeout);

    let (value, retainer) = (Arc::new(()), Retainer::new(Duration::from_secs(1000)));
    retainer.retain_value(value.clone());
    assert_eq!(Arc::strong_count(&value), 2);
    retainer.release_value();
    assert_eq!(Arc::strong_count(&value), 1);
}
