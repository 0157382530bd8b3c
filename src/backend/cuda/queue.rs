//! A backend queue on a stream. `submit` launches everything it accepts before it returns, so
//! progress never depends on a flush or on later commands.

use std::sync::Arc;

use parking_lot::Mutex;

use super::device::CurrentContext;
use super::encoder::{Encoder, EncoderState};
use super::fence::{DeviceClock, Fence};
use super::stream::{EventPool, Stream};
use super::timeline::Timeline;
use super::transfer_kernels::TransferKernels;
use crate::backend::{self, BackendQueue, FenceList, QueuePriority, Submission, Timing};
use crate::command::Command;
use crate::error::Result;
use crate::process;
use crate::settings::settings;

pub struct Queue {
    stream: Stream,
    events: Arc<EventPool>,
    /// Set if the queue is profiled.
    clock: Option<Arc<DeviceClock>>,
    state: Mutex<EncoderState>,
}

impl Queue {
    pub fn new(
        current: &CurrentContext,
        transfer_kernels: Arc<TransferKernels>,
        clock: Option<Arc<DeviceClock>>,
        priority: QueuePriority,
    ) -> Result<Self> {
        let get_timed_events = |clock: &Arc<DeviceClock>| clock.timed_events.clone();
        Ok(Self {
            stream: Stream::with_priority(current, priority)?,
            events: clock.as_ref().map_or_else(|| EventPool::new(false), get_timed_events),
            clock,
            state: Mutex::new(EncoderState::new(transfer_kernels, settings().graphs)),
        })
    }

    fn submit_command(
        &self,
        current: &CurrentContext,
        encoder: &mut Encoder,
        is_profiled: bool,
        &Submission { command, dependencies, needs_fence }: &Submission,
    ) -> Result<Option<Arc<dyn backend::Fence>>> {
        let clock = self.clock.as_ref().filter(|_| needs_fence && is_profiled);
        if clock.is_some() || !dependencies.is_empty() {
            encoder.end_batch()?;
        }
        for fence in dependencies {
            // SAFETY: the fence is of this context, so its handle is an event that it keeps alive.
            unsafe { self.stream.wait_for_event(current, fence.handle().as_pointer().cast()) }?;
        }
        let start = clock.map(|clock| clock.record_start(current, &self.stream)).transpose()?;
        match command {
            Command::Launch(launch) if launch.split.is_some() => {
                launch.iter_regions().try_for_each(|region| {
                    encoder.encode_command(&Command::Launch(Box::new(region)))
                })?
            }
            _ => encoder.encode_command(command)?,
        }
        if !needs_fence {
            return Ok(None);
        }
        encoder.end_batch()?;
        let end = self.events.record_event(current, &self.stream)?;
        Ok(Some(Arc::new(Fence { end, start, context: current.context.clone() })))
    }

    /// # Safety
    /// As for [`BackendQueue::submit`]. `state` must be this queue's.
    unsafe fn submit_batch(
        &self,
        state: &mut EncoderState,
        batch: &[Submission],
        is_profiled: bool,
        fences: &mut FenceList,
    ) -> Result<()> {
        let current = self.stream.0.context.make_current()?;
        let result = batch.iter().try_for_each(|submission| {
            // SAFETY: this function's contract covers the command, and `drop` the state.
            let mut encoder = unsafe { Encoder::new(&current, &self.stream, state, fences.len()) };
            fences.push(self.submit_command(&current, &mut encoder, is_profiled, submission)?);
            Ok(())
        });
        // The nodes precede a command that has failed, so their error comes first.
        let result = state.batcher.flush(&current, &self.stream).and(result);
        if let Some(index) = state.batcher.take_failed_command_index() {
            fences.truncate(index);
        }
        if result.is_err() && !state.has_external_wait {
            // Part of the rejected command may be on the stream, and its memory is released next.
            let _ = self.stream.synchronize(&current);
        }
        result
    }
}

impl BackendQueue for Queue {
    unsafe fn submit(&self, batch: &[Submission], fences: &mut FenceList) -> Result<()> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.submit_batch(&mut self.state.lock(), batch, self.clock.is_some(), fences) }
    }

    unsafe fn submit_timed(
        &self,
        batch: &[Submission],
        is_profiled: bool,
        fences: &mut FenceList,
        timings: &mut Vec<Timing>,
    ) -> Result<()> {
        let state = &mut *self.state.lock();
        state.batcher.timeline = self.clock.clone().map(Timeline::new);
        // SAFETY: the caller's contract is the same.
        let result = unsafe { self.submit_batch(state, batch, is_profiled, fences) };
        timings.extend(state.batcher.timeline.take().into_iter().flat_map(Timeline::into_timings));
        result
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        self.stream.synchronize(&self.stream.0.context.make_current()?)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !process::is_exiting() {
            // After a fault, the stream runs nothing that could use the state.
            let _ = self.finish();
        } else {
            // The stream cannot be waited for, and a host function may still use the state.
            self.state.get_mut().leak_printf_buffer();
        }
    }
}
