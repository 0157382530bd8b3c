//! Serializes the launches of one kernel across vendor queues, for a vendor that needs it.

use std::ptr::null_mut;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::backend::opencl::dispatch_table::OwnedHandle;
use crate::backend::opencl::enqueue::Enqueuer;
use crate::cl::*;
use crate::command::NdRange;
use crate::error::Result;

/// Makes each launch wait for the previous one. This cannot deadlock: the previous launch is
/// already submitted, and without semaphores nothing submitted waits for a later command.
#[derive(Default)]
pub struct LaunchSerializer {
    previous: Mutex<Option<SubmittedLaunch>>,
}

struct SubmittedLaunch {
    event: OwnedHandle,
    queue: OwnedHandle,
}

impl LaunchSerializer {
    pub fn enqueue_launch(
        &self,
        enqueuer: &Enqueuer,
        kernel: cl_kernel,
        range: &NdRange,
    ) -> Result<()> {
        let (table, queue) = (enqueuer.context.table, enqueuer.queue);
        let mut previous = self.previous.lock();
        let mut wait_list: SmallVec<cl_event, 4> = enqueuer.wait_list.iter().copied().collect();
        // A failed launch must not fail the later ones, so only a pending one is awaited.
        if let Some(previous) = previous.as_ref().filter(|launch| launch.queue.raw() != queue) {
            let (event, name) = (previous.event.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
            // SAFETY: `previous` owns the event, and `query!` sizes the result.
            let status = unsafe { query!(table, clGetEventInfo(event, name)) }?;
            if status.to_value::<cl_int>()? > CL_COMPLETE {
                // SAFETY: `previous` owns the queue.
                unsafe { call!(table, clFlush(previous.queue.raw())) }?;
                wait_list.push(event);
            }
        }
        // SAFETY: the queue is live, and `OwnedHandle` takes ownership of the new reference.
        let owned_queue = unsafe {
            call!(table, clRetainCommandQueue(queue))?;
            OwnedHandle::new(table, queue, table.clReleaseCommandQueue)
        };
        let mut event = null_mut();
        Enqueuer { wait_list: &wait_list, event: &raw mut event, ..*enqueuer }
            .enqueue_kernel(kernel, range)?;
        // SAFETY: a successful enqueue returns one reference to the event.
        let owned_event = unsafe { OwnedHandle::new(table, event, table.clReleaseEvent) };
        *previous = Some(SubmittedLaunch { event: owned_event, queue: owned_queue });
        if !enqueuer.event.is_null() {
            // SAFETY: the event is live, and a non-null `enqueuer.event` is writable.
            unsafe {
                call!(table, clRetainEvent(event))?;
                enqueuer.event.write(event);
            }
        }
        Ok(())
    }
}
