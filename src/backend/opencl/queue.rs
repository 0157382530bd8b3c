//! The vendor's queues and events, as backend queues and fences.

use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use smallvec::SmallVec;

use super::dispatch_table::OwnedHandle;
use super::enqueue::Enqueuer;
use super::kernel::Launcher;
use super::vendor_context::VendorObject;
use crate::backend::{self, FenceList, Submission, Tuning};
use crate::cl::*;
use crate::command::{Command, Launch, NativeHandle};
use crate::error::Result;

pub struct Queue {
    object: VendorObject,
    /// The number of enqueued commands, if the vendor's wait may run later commands.
    command_count: Option<Arc<AtomicU64>>,
}

struct Fence {
    event: VendorObject,
    /// A marker after the command, which is polled first if a query of `event` may block.
    trailing_marker: Option<Box<Fence>>,
    /// The first region of a split launch, whose last region `event` belongs to.
    first_region: Option<Box<Fence>>,
    /// The queue's `command_count`, and its value after this command.
    position: Option<(Arc<AtomicU64>, u64)>,
}

impl Queue {
    pub fn new(object: VendorObject) -> Self {
        let mut device_quirks = object.context.device_quirks.iter();
        let needs_count = device_quirks.any(|quirks| quirks.runs_later_commands_in_wait());
        Self { command_count: needs_count.then(Arc::default), object }
    }

    fn enqueue_command(
        &self,
        command: &Command,
        wait_list: &[cl_event],
        needs_fence: bool,
        launcher: &mut Launcher,
    ) -> Result<Option<Fence>> {
        let (table, mut event) = (self.object.table(), null_mut());
        let event_ret = if needs_fence { &raw mut event } else { null_mut() };
        let enqueuer = Enqueuer {
            context: &self.object.context,
            queue: self.object.raw(),
            wait_list,
            event: event_ret,
        };
        match command {
            Command::Launch(launch) if launch.split.is_some() => {
                return self.enqueue_regions(launch, wait_list, needs_fence, launcher);
            }
            Command::Launch(launch) => launcher.enqueue_launch(launch, &enqueuer),
            _ => enqueuer.enqueue_command(command),
        }?;
        let position = self
            .command_count
            .as_ref()
            .map(|count| (count.clone(), count.fetch_add(1, Relaxed) + 1));
        Ok(needs_fence.then(|| {
            // SAFETY: a successful enqueue returns one reference to the event.
            let event = unsafe { OwnedHandle::new(table, event, table.clReleaseEvent) };
            Fence {
                event: VendorObject::new(&self.object.context, event),
                trailing_marker: None,
                first_region: None,
                position,
            }
        }))
    }

    /// The queue is in order, so only the first region waits, and the last one completes the launch.
    #[cold]
    fn enqueue_regions(
        &self,
        launch: &Launch,
        wait_list: &[cl_event],
        needs_fence: bool,
        launcher: &mut Launcher,
    ) -> Result<Option<Fence>> {
        let mut regions = launch.iter_regions().map(|region| Command::Launch(Box::new(region)));
        let first_region = regions.next().unwrap_or(Command::MARKER);
        let mut fence = self.enqueue_command(&first_region, wait_list, needs_fence, launcher)?;
        let mut regions = regions.peekable();
        while let Some(region) = regions.next() {
            let is_last = regions.peek().is_none();
            // After an error the command is dropped, so its earlier regions must have ended.
            let result = self.enqueue_command(&region, &[], needs_fence && is_last, launcher);
            if let Some(last) = result.inspect_err(|_| _ = backend::BackendQueue::finish(self))? {
                fence = Some(Fence { first_region: fence.map(Box::new), ..last });
            }
        }
        Ok(fence)
    }

    /// Enqueues a marker to poll instead of the launch `command`, if the vendor needs one. The
    /// launch has been accepted, so a failure only leaves its own event to be polled.
    fn enqueue_trailing_marker(&self, command: &Command) -> Option<Box<Fence>> {
        let mut device_quirks = self.object.context.device_quirks.iter();
        if !matches!(command, Command::Launch(_))
            || !device_quirks.any(|quirks| quirks.blocks_status_query_during_launch())
        {
            return None;
        }
        let (table, mut event) = (self.object.table(), null_mut());
        // SAFETY: the queue is live, and a successful enqueue returns one reference to the event.
        let event = unsafe {
            call!(table, clEnqueueMarkerWithWaitList(self.object.raw(), 0, null(), &mut event))
                .ok()?;
            OwnedHandle::new(table, event, table.clReleaseEvent)
        };
        let event = VendorObject::new(&self.object.context, event);
        Some(Box::new(Fence { event, trailing_marker: None, first_region: None, position: None }))
    }
}

impl backend::BackendQueue for Queue {
    unsafe fn submit(&self, batch: &[Submission], fences: &mut FenceList) -> Result<()> {
        let mut launcher = Launcher::default();
        for &Submission { command, dependencies, needs_fence } in batch {
            let events: SmallVec<cl_event, 4> =
                dependencies.iter().map(|fence| fence.handle().as_pointer()).collect();
            let fence = self.enqueue_command(command, &events, needs_fence, &mut launcher)?;
            fences.push(fence.map(|fence| {
                let trailing_marker = self.enqueue_trailing_marker(command);
                Arc::new(Fence { trailing_marker, ..fence }) as _
            }));
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        // SAFETY: the queue is live.
        unsafe { call!(self.object.table(), clFlush(self.object.raw())) }
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the queue is live.
        unsafe { call!(self.object.table(), clFinish(self.object.raw())) }
    }
}

impl Fence {
    fn is_complete(&self) -> Result<bool> {
        let mut status: cl_int = CL_QUEUED;
        let (name, value) = (CL_EVENT_COMMAND_EXECUTION_STATUS, (&raw mut status).cast());
        // SAFETY: the result is a `cl_int`.
        unsafe {
            call!(
                self.event.table(),
                clGetEventInfo(self.event.raw(), name, size_of::<cl_int>(), value, null_mut())
            )
        }?;
        ensure!(
            status >= CL_COMPLETE,
            status,
            "a command failed on the device with status {status}"
        );
        Ok(status == CL_COMPLETE)
    }

    fn has_later_commands(&self) -> bool {
        self.position.as_ref().is_some_and(|(count, position)| count.load(Relaxed) > *position)
    }
}

impl backend::Fence for Fence {
    fn handle(&self) -> NativeHandle {
        NativeHandle::from_pointer(self.event.raw())
    }

    fn poll(&self) -> Result<bool> {
        if self.trailing_marker.as_ref().is_some_and(|marker| matches!(marker.poll(), Ok(false))) {
            return Ok(false);
        }
        // A status query is not a synchronization point, but a wait is.
        Ok(self.is_complete()? && self.wait().map(|()| true)?)
    }

    fn wait(&self) -> Result<()> {
        while self.has_later_commands() && !self.is_complete()? {
            thread::sleep(Duration::from_nanos(Tuning::default().fence_poll_interval));
        }
        // SAFETY: the list is one live handle.
        unsafe { call!(self.event.table(), clWaitForEvents(1, &self.event.raw())) }
    }

    fn get_timestamp(&self, name: cl_profiling_info) -> Result<cl_ulong> {
        if let Some(first_region) = &self.first_region
            && !matches!(name, CL_PROFILING_COMMAND_END | CL_PROFILING_COMMAND_COMPLETE)
        {
            return first_region.get_timestamp(name);
        }
        let mut time: cl_ulong = 0;
        // SAFETY: the result is a `cl_ulong`.
        unsafe {
            call!(
                self.event.table(),
                clGetEventProfilingInfo(
                    self.event.raw(),
                    name,
                    size_of::<cl_ulong>(),
                    (&raw mut time).cast(),
                    null_mut()
                )
            )
        }?;
        Ok(time)
    }
}
