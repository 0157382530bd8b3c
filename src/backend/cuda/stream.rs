//! Streams and events.

use std::sync::Arc;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUresult, CUstream, CUstream_flags};
use parking_lot::Mutex;

use super::device::{CurrentContext, Owned};
use super::driver::Status;
use crate::backend::QueuePriority;
use crate::clock::Nanos;
use crate::error::Result;

const MAX_POOLED_EVENTS: usize = 1024;

pub struct Stream(pub Owned<CUstream>);

impl Stream {
    pub fn new(current: &CurrentContext) -> Result<Self> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: only a value is passed.
        unsafe { create_owned!(current, cuStreamCreate(flags) => cuStreamDestroy_v2) }.map(Self)
    }

    pub fn with_priority(current: &CurrentContext, priority: QueuePriority) -> Result<Self> {
        let (flags, mut lowest, mut highest) =
            (CUstream_flags::CU_STREAM_NON_BLOCKING as u32, 0, 0);
        // SAFETY: only values and pointers to locals are passed.
        unsafe {
            cuda!(current, cuCtxGetStreamPriorityRange(&mut lowest, &mut highest))?;
            // CUDA's default is the lowest priority, which would leave none for `Low`.
            let number = match priority {
                QueuePriority::High => highest,
                QueuePriority::Medium => i32::midpoint(lowest, highest),
                QueuePriority::Low => lowest,
            };
            create_owned!(current, cuStreamCreateWithPriority(flags, number) => cuStreamDestroy_v2)
                .map(Self)
        }
    }

    pub fn handle(&self) -> CUstream {
        self.0.handle()
    }

    pub fn synchronize(&self, current: &CurrentContext) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { cuda!(current, cuStreamSynchronize(self.handle())) }
    }

    /// Orders later work after what `event` has recorded so far.
    ///
    /// # Safety
    /// `event` must be live.
    pub unsafe fn wait_for_event(&self, current: &CurrentContext, event: CUevent) -> Result<()> {
        // SAFETY: this function's contract.
        unsafe { cuda!(current, cuStreamWaitEvent(self.handle(), event, 0)) }
    }
}

/// Unused events. An event can be recorded again at any time, since a wait keeps the earlier record.
pub struct EventPool {
    has_timing: bool,
    events: Mutex<Vec<Owned<CUevent>>>,
}

impl EventPool {
    pub fn new(has_timing: bool) -> Arc<Self> {
        Arc::new(Self { has_timing, events: Mutex::default() })
    }

    pub fn record_event(
        self: &Arc<Self>,
        current: &CurrentContext,
        stream: &Stream,
    ) -> Result<Event> {
        let flags = match self.has_timing {
            true => CUevent_flags::CU_EVENT_DEFAULT,
            false => CUevent_flags::CU_EVENT_DISABLE_TIMING,
        };
        let pooled = self.events.lock().pop();
        // SAFETY: the event and the stream are live.
        unsafe {
            let owned = match pooled {
                Some(owned) => owned,
                None => create_owned!(current, cuEventCreate(flags as u32) => cuEventDestroy_v2)?,
            };
            cuda!(current, cuEventRecord(owned.handle(), stream.handle()))?;
            Ok(Event { owned: Some(owned), pool: self.clone() })
        }
    }
}

/// A recorded event, which returns to its pool when dropped.
pub struct Event {
    /// `None` only during the drop.
    owned: Option<Owned<CUevent>>,
    pool: Arc<EventPool>,
}

impl Event {
    pub fn handle(&self) -> CUevent {
        self.owned.as_ref().map(Owned::handle).unwrap_or_default()
    }

    pub fn is_complete(&self, current: &CurrentContext) -> Result<bool> {
        // SAFETY: the event is live.
        let status = unsafe { (current.functions().cuEventQuery)(self.handle()) };
        if status == CUresult::CUDA_ERROR_NOT_READY as Status {
            return Ok(false);
        }
        current.check_status(status, "cuEventQuery").map(|()| true)
    }

    pub fn synchronize(&self, current: &CurrentContext) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { cuda!(current, cuEventSynchronize(self.handle())) }
    }

    /// Both events have timing and are complete. The result has 24 significant bits.
    pub fn get_time_since(&self, current: &CurrentContext, earlier: &Self) -> Result<Nanos> {
        // SAFETY: both events are live.
        let milliseconds: f32 =
            unsafe { cuda!(current, cuEventElapsedTime(earlier.handle(), self.handle()) -> _) }?;
        Ok((f64::from(milliseconds) * 1e6).round() as Nanos)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let mut events = self.pool.events.lock();
        if events.len() < MAX_POOLED_EVENTS {
            events.extend(self.owned.take());
        }
    }
}
