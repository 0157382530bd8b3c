//! The commands of a queue. Offsets are in bytes.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;

use bytemuck::Pod;

use crate::ffi::to_raw_list;
use crate::sys::*;
use crate::{Buffer, Event, Image, Kernel, Memory, Queue, Result, call};

/// The shape of a launch: `1024`, `[64, 64]` or `NdRange::new([1024]).local([64])`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NdRange {
    dimensions: cl_uint,
    global: [usize; 3],
    with_local_size: Option<[usize; 3]>,
    with_offset: Option<[usize; 3]>,
}

#[inline]
fn pad_dimensions<const N: usize>(values: [usize; N], padding: usize) -> [usize; 3] {
    const { assert!(N <= 3, "a launch has at most three dimensions") };
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(padding))
}

impl NdRange {
    #[inline]
    pub fn new<const N: usize>(global: [usize; N]) -> Self {
        Self {
            dimensions: N as cl_uint,
            global: pad_dimensions(global, 1),
            with_local_size: None,
            with_offset: None,
        }
    }

    #[must_use]
    pub fn with_local_size<const N: usize>(self, local: [usize; N]) -> Self {
        Self { with_local_size: Some(pad_dimensions(local, 1)), ..self }
    }

    #[must_use]
    pub fn with_offset<const N: usize>(self, offset: [usize; N]) -> Self {
        Self { with_offset: Some(pad_dimensions(offset, 0)), ..self }
    }

    /// The dimension count, offset, global size and local size, as the C API takes them.
    #[inline]
    pub fn as_raw_parts(&self) -> (cl_uint, *const usize, *const usize, *const usize) {
        let to_pointer =
            |sizes: &Option<[usize; 3]>| sizes.as_ref().map_or(ptr::null(), |s| s.as_ptr());
        (
            self.dimensions,
            to_pointer(&self.with_offset),
            self.global.as_ptr(),
            to_pointer(&self.with_local_size),
        )
    }
}

impl From<usize> for NdRange {
    #[inline]
    fn from(global: usize) -> Self {
        Self::new([global])
    }
}

impl<const N: usize> From<[usize; N]> for NdRange {
    fn from(global: [usize; N]) -> Self {
        Self::new(global)
    }
}

/// The geometry of a rectangular transfer. Pitches are `[row, slice]`; 0 means tightly packed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub buffer_origin: [usize; 3],
    pub host_origin: [usize; 3],
    pub region: [usize; 3],
    pub buffer_pitch: [usize; 2],
    pub host_pitch: [usize; 2],
}

/// What an enqueue returns: `()` or an [`Event`].
pub trait EnqueueOutput: Sized {
    /// Runs `enqueue` with the `event` argument that this outcome needs.
    ///
    /// # Safety
    /// On success `enqueue` has stored a new event through the pointer, unless it is null.
    unsafe fn run_enqueue(enqueue: impl FnOnce(*mut cl_event) -> Result<()>) -> Result<Self>;
}

impl EnqueueOutput for () {
    #[inline]
    unsafe fn run_enqueue(enqueue: impl FnOnce(*mut cl_event) -> Result<()>) -> Result<()> {
        enqueue(ptr::null_mut())
    }
}

impl EnqueueOutput for Event {
    #[inline]
    unsafe fn run_enqueue(enqueue: impl FnOnce(*mut cl_event) -> Result<()>) -> Result<Self> {
        let mut event = ptr::null_mut();
        enqueue(&mut event)?;
        // SAFETY: the caller upholds this function's safety contract.
        Ok(unsafe { Event::from_raw(event) })
    }
}

/// A command about to be enqueued; see [`Queue::enqueue`] and [`Queue::after`].
#[must_use]
pub struct Enqueue<'a, O> {
    queue: &'a Queue,
    wait_list: Vec<cl_event>,
    outcome: PhantomData<O>,
}

/// Calls a `clEnqueue*` function, adding the queue, the wait list and the event.
macro_rules! enqueue {
    ($this:ident, $name:ident($($argument:expr),* $(,)?)) => {
        $this.enqueue_raw(|queue, count, wait_events, event| call!($name(queue, $($argument,)* count, wait_events, event)))
    };
}

impl<'a, O: EnqueueOutput> Enqueue<'a, O> {
    #[inline]
    pub(crate) fn new(queue: &'a Queue, events: &[&Event]) -> Self {
        let wait_list = events.iter().map(|event| event.raw()).collect();
        Self { queue, wait_list, outcome: PhantomData }
    }

    /// Keeps the wait list but requests no event.
    pub fn without_event(self) -> Enqueue<'a, ()> {
        Enqueue { queue: self.queue, wait_list: self.wait_list, outcome: PhantomData }
    }

    /// Any other command: `enqueue` gets the queue, the wait list and the `event` argument.
    ///
    /// # Safety
    /// `enqueue` passes them to a `clEnqueue*` function and returns its result.
    #[inline]
    pub unsafe fn enqueue_raw(
        self,
        enqueue: impl FnOnce(cl_command_queue, cl_uint, *const cl_event, *mut cl_event) -> Result<()>,
    ) -> Result<O> {
        let (count, wait_events) = to_raw_list(&self.wait_list);
        // SAFETY: the caller upholds this function's safety contract.
        unsafe { O::run_enqueue(|event| enqueue(self.queue.raw(), count, wait_events, event)) }
    }

    #[inline]
    pub fn launch(self, kernel: &Kernel, range: impl Into<NdRange>) -> Result<O> {
        let range = range.into();
        let (dimensions, offset, global, local) = range.as_raw_parts();
        // SAFETY: the sizes outlive the call.
        unsafe {
            enqueue!(self, clEnqueueNDRangeKernel(kernel.raw(), dimensions, offset, global, local))
        }
    }

    pub fn marker(self) -> Result<O> {
        // SAFETY: no argument points to host memory.
        unsafe { enqueue!(self, clEnqueueMarkerWithWaitList()) }
    }

    pub fn barrier(self) -> Result<O> {
        // SAFETY: no argument points to host memory.
        unsafe { enqueue!(self, clEnqueueBarrierWithWaitList()) }
    }

    pub fn fill<T: Pod>(
        self,
        buffer: &Buffer,
        pattern: T,
        offset: usize,
        size: usize,
    ) -> Result<O> {
        let pattern = ptr::from_ref(&pattern).cast();
        // SAFETY: the pattern is copied during the call.
        unsafe {
            enqueue!(self, clEnqueueFillBuffer(buffer.raw(), pattern, size_of::<T>(), offset, size))
        }
    }

    /// Copies `size` bytes; each side is a buffer and an offset.
    pub fn copy(
        self,
        source: (&Buffer, usize),
        destination: (&Buffer, usize),
        size: usize,
    ) -> Result<O> {
        // SAFETY: no argument points to host memory.
        unsafe {
            enqueue!(
                self,
                clEnqueueCopyBuffer(
                    source.0.raw(),
                    destination.0.raw(),
                    source.1,
                    destination.1,
                    size
                )
            )
        }
    }

    /// A blocking read.
    pub fn read<T: Pod>(self, buffer: &Buffer, offset: usize, destination: &mut [T]) -> Result<O> {
        let (size, host) = (size_of_val(destination), destination.as_mut_ptr().cast());
        // SAFETY: the call blocks while `destination` is borrowed.
        unsafe { enqueue!(self, clEnqueueReadBuffer(buffer.raw(), CL_TRUE, offset, size, host)) }
    }

    /// A blocking write.
    pub fn write<T: Pod>(self, buffer: &Buffer, offset: usize, data: &[T]) -> Result<O> {
        let (size, host) = (size_of_val(data), data.as_ptr().cast());
        // SAFETY: the call blocks while `data` is borrowed.
        unsafe { enqueue!(self, clEnqueueWriteBuffer(buffer.raw(), CL_TRUE, offset, size, host)) }
    }

    /// # Safety
    /// `destination` stays alive and is not accessed until the command completes.
    pub unsafe fn read_async<T: Pod>(
        self,
        buffer: &Buffer,
        offset: usize,
        destination: &mut [T],
    ) -> Result<O> {
        let (size, host) = (size_of_val(destination), destination.as_mut_ptr().cast());
        // SAFETY: the caller upholds this function's safety contract.
        unsafe { enqueue!(self, clEnqueueReadBuffer(buffer.raw(), CL_FALSE, offset, size, host)) }
    }

    /// # Safety
    /// `data` stays alive until the command completes.
    pub unsafe fn write_async<T: Pod>(
        self,
        buffer: &Buffer,
        offset: usize,
        data: &[T],
    ) -> Result<O> {
        let (size, host) = (size_of_val(data), data.as_ptr().cast());
        // SAFETY: the caller upholds this function's safety contract.
        unsafe { enqueue!(self, clEnqueueWriteBuffer(buffer.raw(), CL_FALSE, offset, size, host)) }
    }

    /// A blocking rectangular read.
    ///
    /// # Safety
    /// The host side of `rect` lies within `destination`.
    pub unsafe fn read_rect<T: Pod>(
        self,
        buffer: &Buffer,
        rect: &Rect,
        destination: &mut [T],
    ) -> Result<O> {
        // SAFETY: the caller upholds this function's safety contract.
        unsafe {
            enqueue!(
                self,
                clEnqueueReadBufferRect(
                    buffer.raw(),
                    CL_TRUE,
                    rect.buffer_origin.as_ptr(),
                    rect.host_origin.as_ptr(),
                    rect.region.as_ptr(),
                    rect.buffer_pitch[0],
                    rect.buffer_pitch[1],
                    rect.host_pitch[0],
                    rect.host_pitch[1],
                    destination.as_mut_ptr().cast(),
                )
            )
        }
    }

    /// A blocking rectangular write.
    ///
    /// # Safety
    /// The host side of `rect` lies within `data`.
    pub unsafe fn write_rect<T: Pod>(self, buffer: &Buffer, rect: &Rect, data: &[T]) -> Result<O> {
        // SAFETY: the caller upholds this function's safety contract.
        unsafe {
            enqueue!(
                self,
                clEnqueueWriteBufferRect(
                    buffer.raw(),
                    CL_TRUE,
                    rect.buffer_origin.as_ptr(),
                    rect.host_origin.as_ptr(),
                    rect.region.as_ptr(),
                    rect.buffer_pitch[0],
                    rect.buffer_pitch[1],
                    rect.host_pitch[0],
                    rect.host_pitch[1],
                    data.as_ptr().cast(),
                )
            )
        }
    }

    /// A blocking read of tightly packed pixels.
    ///
    /// # Safety
    /// `destination` is valid for writing the pixels of `region`.
    pub unsafe fn read_image<T: Pod>(
        self,
        image: &Image,
        origin: [usize; 3],
        region: [usize; 3],
        destination: &mut [T],
    ) -> Result<O> {
        let (origin, region, host) =
            (origin.as_ptr(), region.as_ptr(), destination.as_mut_ptr().cast());
        // SAFETY: the caller upholds this function's safety contract.
        unsafe {
            enqueue!(self, clEnqueueReadImage(image.raw(), CL_TRUE, origin, region, 0, 0, host))
        }
    }

    /// A blocking write of tightly packed pixels.
    ///
    /// # Safety
    /// `data` holds the pixels of `region`.
    pub unsafe fn write_image<T: Pod>(
        self,
        image: &Image,
        origin: [usize; 3],
        region: [usize; 3],
        data: &[T],
    ) -> Result<O> {
        let (origin, region) = (origin.as_ptr(), region.as_ptr());
        let host = data.as_ptr().cast_mut().cast();
        // SAFETY: the caller upholds this function's safety contract.
        unsafe {
            enqueue!(self, clEnqueueWriteImage(image.raw(), CL_TRUE, origin, region, 0, 0, host))
        }
    }

    /// A blocking `clEnqueueSVMMemcpy`.
    ///
    /// # Safety
    /// Each pointer is to `size` bytes of host or shared virtual memory.
    pub unsafe fn copy_svm(
        self,
        source: *const c_void,
        destination: *mut c_void,
        size: usize,
    ) -> Result<O> {
        // SAFETY: the caller upholds this function's safety contract.
        unsafe { enqueue!(self, clEnqueueSVMMemcpy(CL_TRUE, destination, source, size)) }
    }

    /// # Safety
    /// `mapped` is not used afterwards.
    pub unsafe fn unmap(self, memory: &Memory, mapped: *mut c_void) -> Result<O> {
        // SAFETY: the caller upholds this function's safety contract.
        unsafe { enqueue!(self, clEnqueueUnmapMemObject(memory.raw(), mapped)) }
    }
}
