//! Fences, and the clock of their timestamps.

use std::sync::Arc;

use parking_lot::Mutex;

use super::device::{CurrentContext, DeviceContext};
use super::stream::{Event, EventPool, Stream};
use crate::backend::{self, Tuning};
use crate::cl::*;
use crate::clock::{self, Nanos};
use crate::command::NativeHandle;
use crate::error::Result;

/// A complete event, and its time on the host's clock.
pub struct Epoch {
    event: Event,
    time: Nanos,
}

/// CUDA gives only the difference between two events, as an `f32`. To keep its precision, times are
/// measured from a recent epoch.
pub struct DeviceClock {
    stream: Stream,
    pub timed_events: Arc<EventPool>,
    /// With the time of the last attempt to replace it.
    epoch: Mutex<(Arc<Epoch>, Nanos)>,
    renewal_interval: Nanos,
    renewal_timeout: Nanos,
}

impl DeviceClock {
    /// Blocks unless the device is idle.
    pub fn new(current: &CurrentContext, tuning: &Tuning) -> Result<Self> {
        let (stream, timed_events) = (Stream::new(current)?, EventPool::new(true));
        let event = timed_events.record_event(current, &stream)?;
        event.synchronize(current)?;
        let time = clock::now();
        Ok(Self {
            stream,
            timed_events,
            epoch: Mutex::new((Arc::new(Epoch { event, time }), time)),
            renewal_interval: tuning.epoch_renewal_interval,
            renewal_timeout: tuning.epoch_renewal_timeout,
        })
    }

    fn get_epoch(&self, current: &CurrentContext, now: Nanos) -> Result<Arc<Epoch>> {
        let (epoch, renewal_time) = &mut *self.epoch.lock();
        if now.saturating_sub(*renewal_time) < self.renewal_interval {
            return Ok(epoch.clone());
        }
        *renewal_time = now;
        let event = self.timed_events.record_event(current, &self.stream)?;
        let start = clock::now();
        // Streams share hardware queues, so the event can be behind a long kernel.
        while !event.is_complete(current)? {
            if clock::elapsed_since(start) > self.renewal_timeout {
                return Ok(epoch.clone());
            }
        }
        // The two clocks drift, and timestamps must not decrease.
        let time = clock::now().max(epoch.time + event.get_time_since(current, &epoch.event)?);
        *epoch = Arc::new(Epoch { event, time });
        Ok(epoch.clone())
    }

    /// Precedes a profiled command on `stream`.
    pub fn record_start(&self, current: &CurrentContext, stream: &Stream) -> Result<ProfileStart> {
        let submit_time = clock::now();
        let epoch = self.get_epoch(current, submit_time)?;
        let event = self.timed_events.record_event(current, stream)?;
        Ok(ProfileStart { epoch, event, submit_time })
    }
}

pub struct ProfileStart {
    epoch: Arc<Epoch>,
    event: Event,
    submit_time: Nanos,
}

pub struct Fence {
    pub end: Event,
    pub start: Option<ProfileStart>,
    pub context: Arc<DeviceContext>,
}

impl backend::Fence for Fence {
    fn handle(&self) -> NativeHandle {
        NativeHandle::from_pointer(self.end.handle().cast())
    }

    fn poll(&self) -> Result<bool> {
        self.end.is_complete(&self.context.make_current()?)
    }

    fn wait(&self) -> Result<()> {
        self.end.synchronize(&self.context.make_current()?)
    }

    fn get_timestamp(&self, name: cl_profiling_info) -> Result<cl_ulong> {
        let Some(start) = &self.start else {
            bail!(CL_PROFILING_INFO_NOT_AVAILABLE, "the fence's queue is not profiled")
        };
        let event = match name {
            CL_PROFILING_COMMAND_QUEUED | CL_PROFILING_COMMAND_SUBMIT => {
                return Ok(start.submit_time);
            }
            CL_PROFILING_COMMAND_START => &start.event,
            _ => &self.end,
        };
        let current = self.context.make_current()?;
        Ok(start.epoch.time + event.get_time_since(&current, &start.epoch.event)?)
    }
}
