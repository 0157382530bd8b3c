//! Buffers, images and shared virtual memory. Sizes and offsets are in bytes.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;

use bytemuck::Pod;

use crate::ffi::{define_handle, impl_sync, invoke_destructor_callback, register_callback};
use crate::sys::*;
use crate::{Context, Error, Info, Result, call, create, raw_call};

define_handle!(
    /// What buffers and images have in common.
    Memory,
    clGetMemObjectInfo,
    clRetainMemObject,
    clReleaseMemObject
);
impl_sync!(Memory, Svm);

impl Memory {
    pub fn size(&self) -> Result<usize> {
        self.get_info(CL_MEM_SIZE)
    }

    /// Runs `callback` when the driver destroys the object.
    pub fn set_destructor_callback<F: FnOnce() + Send + 'static>(&self, callback: F) -> Result<()> {
        // SAFETY: `invoke_destructor_callback::<F>` consumes the user data from
        // `register_callback`.
        register_callback(callback, |data| unsafe {
            call!(clSetMemObjectDestructorCallback(
                self.0,
                Some(invoke_destructor_callback::<F>),
                data
            ))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Buffer(pub Memory);

impl Buffer {
    pub fn new(context: &Context, flags: cl_mem_flags, size: usize) -> Result<Self> {
        // SAFETY: there is no host pointer.
        unsafe { Self::with_host_ptr(context, flags, size, ptr::null_mut()) }
    }

    /// A read-write buffer that starts as a copy of `data`.
    pub fn from_slice<T: Pod>(context: &Context, data: &[T]) -> Result<Self> {
        let flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
        let host = data.as_ptr().cast_mut().cast();
        // SAFETY: the data is only read, and only during the call.
        unsafe { Self::with_host_ptr(context, flags, size_of_val(data), host) }
    }

    /// # Safety
    /// `host` is null or points at `size` bytes, which under `CL_MEM_USE_HOST_PTR` outlive the
    /// buffer and its commands.
    pub unsafe fn with_host_ptr(
        context: &Context,
        flags: cl_mem_flags,
        size: usize,
        host: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: the caller upholds this function's safety contract.
        unsafe { create!(clCreateBuffer(context.raw(), flags, size, host)) }
            .map(|raw| Self(Memory(raw)))
    }

    pub fn create_sub_buffer(
        &self,
        flags: cl_mem_flags,
        origin: usize,
        size: usize,
    ) -> Result<Self> {
        let region = cl_buffer_region { origin, size };
        let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, ptr::from_ref(&region).cast());
        // SAFETY: the description is of the stated kind.
        unsafe { create!(clCreateSubBuffer(self.raw(), flags, kind, region)) }
            .map(|raw| Self(Memory(raw)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Image(pub Memory);

impl Image {
    pub fn new_2d(
        context: &Context,
        flags: cl_mem_flags,
        (order, data_type): (cl_channel_order, cl_channel_type),
        [width, height]: [usize; 2],
    ) -> Result<Self> {
        let format =
            cl_image_format { image_channel_order: order, image_channel_data_type: data_type };
        let description = cl_image_desc {
            image_type: CL_MEM_OBJECT_IMAGE2D,
            image_width: width,
            image_height: height,
            // SAFETY: the remaining fields are integers and a pointer, for which zero means unused.
            ..unsafe { std::mem::zeroed() }
        };
        let host = ptr::null_mut();
        // SAFETY: there is no host pointer.
        unsafe { create!(clCreateImage(context.raw(), flags, &format, &description, host)) }
            .map(|raw| Self(Memory(raw)))
    }
}

impl Deref for Buffer {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}

impl Deref for Image {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}

/// A shared virtual memory allocation. Finish the commands that use it before dropping it.
#[derive(Debug)]
pub struct Svm {
    context: Context,
    pointer: *mut c_void,
}

// SAFETY: the allocation has no thread affinity.
unsafe impl Send for Svm {}

impl Svm {
    pub fn new(context: &Context, flags: cl_svm_mem_flags, size: usize) -> Result<Self> {
        // SAFETY: the context is live.
        let pointer = unsafe { raw_call!(clSVMAlloc(context.raw(), flags, size, 0)) }?;
        if pointer.is_null() {
            return Err(Error::Unavailable("shared virtual memory of this size and kind"));
        }
        let context = context.clone();
        Ok(Self { context, pointer })
    }

    pub fn raw(&self) -> *mut c_void {
        self.pointer
    }
}

impl Drop for Svm {
    fn drop(&mut self) {
        // SAFETY: the pointer came from this context and is freed once.
        let _ = unsafe { raw_call!(clSVMFree(self.context.raw(), self.pointer)) };
    }
}
