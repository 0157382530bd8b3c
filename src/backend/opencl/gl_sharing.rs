//! Forwards `cl_khr_gl_sharing` to the vendor.
//!
//! The vendor's context shares with Clutch's OpenGL context, which is current during each call.

use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::memory::{self, get_handle};
use super::vendor_context::VendorContext;
use crate::backend::GlImport;
use crate::cl::*;
use crate::command::{Mem, OwnershipDirection};
use crate::error::Result;
use crate::opengl::{GlName, GlObject};

pub fn import_gl_object(
    context: &Arc<VendorContext>,
    object: &GlObject,
    flags: cl_mem_flags,
) -> Result<GlImport> {
    let (table, mut layout) = (context.table, object.storage.image);
    // SAFETY: only a live handle and values are passed.
    let handle = object.group.run_with_context(|| unsafe {
        let context = context.handle.raw();
        match object.name {
            GlName::Buffer(name) => {
                create!(table, clCreateFromGLBuffer(context, flags, name) => clReleaseMemObject)
            }
            GlName::Texture { name, target, level } => {
                create!(table, clCreateFromGLTexture(context, flags, target, level, name) => clReleaseMemObject)
            }
            GlName::Renderbuffer(name) => {
                create!(table, clCreateFromGLRenderbuffer(context, flags, name) => clReleaseMemObject)
            }
        }
    })?;
    if let Some(layout) = &mut layout {
        // The specification lets a vendor choose `CL_BGRA` for `GL_RGBA8`.
        // SAFETY: `query!` sizes the result.
        let format = unsafe { query!(table, clGetImageInfo(handle.raw(), CL_IMAGE_FORMAT)) }?;
        [layout.channel_order, _] = format.to_value::<[cl_uint; 2]>()?;
    }
    let memory = memory::wrap_shared_memory(context, handle, object.storage.size, layout);
    let (context, object, shared) = (context.clone(), object.clone(), memory.clone());
    let transfer = move |direction| {
        object.access_contents(|| transfer_ownership(&context, &shared, direction))
    };
    Ok(GlImport { memory, transfer: Box::new(transfer) })
}

fn transfer_ownership(
    context: &VendorContext,
    memory: &Mem,
    direction: OwnershipDirection,
) -> Result<()> {
    let (table, handle) = (context.table, get_handle(memory));
    // SAFETY: the list is one live handle.
    context.with_utility_queue(|queue| unsafe {
        match direction {
            OwnershipDirection::Acquire => {
                call!(table, clEnqueueAcquireGLObjects(queue, 1, &handle, 0, null(), null_mut()))
            }
            OwnershipDirection::Release => {
                call!(table, clEnqueueReleaseGLObjects(queue, 1, &handle, 0, null(), null_mut()))
            }
        }
    })
}
