//! Command queues, with shorthands for the most common commands.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use bytemuck::Pod;

use crate::ffi::{define_handle, impl_sync};
use crate::sys::*;
use crate::{
    Buffer, Context, Device, Enqueue, Error, Event, Kernel, NdRange, Result, call, create,
};

define_handle!(Queue, clGetCommandQueueInfo, clRetainCommandQueue, clReleaseCommandQueue);
impl_sync!(Queue);

impl Queue {
    /// `properties` is 0 or `CL_QUEUE_*_ENABLE` bits.
    pub fn new(
        context: &Context,
        device: Device,
        properties: cl_command_queue_properties,
    ) -> Result<Self> {
        // SAFETY: the handles are live.
        unsafe { create!(clCreateCommandQueue(context.raw(), device.raw(), properties)) }.map(Self)
    }

    /// A queue from `[name, value]` pairs.
    pub fn with_properties(
        context: &Context,
        device: Device,
        properties: &[[cl_queue_properties; 2]],
    ) -> Result<Self> {
        let list = [properties.as_flattened(), &[0]].concat();
        let (context, device) = (context.raw(), device.raw());
        // SAFETY: the list ends in 0.
        unsafe { create!(clCreateCommandQueueWithProperties(context, device, list.as_ptr())) }
            .map(Self)
    }

    #[inline]
    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is live.
        unsafe { call!(clFlush(self.0)) }
    }

    #[inline]
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the queue is live.
        unsafe { call!(clFinish(self.0)) }
    }

    /// Starts a command with no wait list and no event: `queue.enqueue().marker()`.
    #[inline]
    pub fn enqueue(&self) -> Enqueue<'_, ()> {
        Enqueue::new(self, &[])
    }

    /// Starts a command that waits for `events` and returns its own: `queue.after(&[]).marker()`.
    #[inline]
    pub fn enqueue_after(&self, events: &[&Event]) -> Enqueue<'_, Event> {
        Enqueue::new(self, events)
    }

    #[inline]
    pub fn launch(&self, kernel: &Kernel, range: impl Into<NdRange>) -> Result<()> {
        self.enqueue().launch(kernel, range)
    }

    /// A blocking write to the start of `buffer`.
    pub fn write<T: Pod>(&self, buffer: &Buffer, data: &[T]) -> Result<()> {
        self.enqueue().write(buffer, 0, data)
    }

    /// A blocking read of the first `count` elements of `buffer`.
    pub fn read_vec<T: Pod>(&self, buffer: &Buffer, count: usize) -> Result<Vec<T>> {
        let mut data = vec![T::zeroed(); count];
        self.enqueue().read(buffer, 0, &mut data)?;
        Ok(data)
    }

    /// A blocking map of `count` elements from byte `offset`.
    pub fn map<T: Pod>(
        &self,
        buffer: &Buffer,
        flags: cl_map_flags,
        offset: usize,
        count: usize,
    ) -> Result<Mapping<T>> {
        let size = count.saturating_mul(size_of::<T>());
        // SAFETY: there is no wait list and no event.
        let start = unsafe {
            create!(clEnqueueMapBuffer(
                self.0,
                buffer.raw(),
                CL_TRUE,
                flags,
                offset,
                size,
                0,
                ptr::null(),
                ptr::null_mut(),
            ))
        }?;
        let start = NonNull::new(start.cast::<T>()).filter(|start| start.is_aligned());
        let start = start.ok_or(Error::Unavailable("a mapping aligned for this type"))?;
        Ok(Mapping {
            queue: self.clone(),
            buffer: buffer.clone(),
            elements: NonNull::slice_from_raw_parts(start, count),
        })
    }
}

/// A mapped part of a buffer. Dropping it enqueues the unmap.
#[derive(Debug)]
pub struct Mapping<T> {
    queue: Queue,
    buffer: Buffer,
    elements: NonNull<[T]>,
}

impl<T> Deref for Mapping<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the region stays mapped until `self` drops.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> DerefMut for Mapping<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the region stays mapped until `self` drops.
        unsafe { self.elements.as_mut() }
    }
}

impl<T> Drop for Mapping<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from mapping this buffer, and is not used again.
        let _ = unsafe { self.queue.enqueue().unmap(&self.buffer, self.elements.as_ptr().cast()) };
    }
}
