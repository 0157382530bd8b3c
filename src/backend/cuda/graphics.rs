//! Shares OpenGL objects through CUDA's graphics interoperation.
//!
//! An acquire or release maps the object and copies between it and a replica, within the device.
//! Kernels cannot use the mapping itself: its address may change with each map, and CUDA maps a
//! normalised format as an integer array, into which a surface store does not convert.

use std::ffi::c_uint;
use std::sync::Arc;

use cudarc::driver::sys::{CUarray, CUgraphicsResource};

use super::copy::{BoxCopy, Endpoint};
use super::device::{CurrentContext, Handle, Owned};
use super::memory::{allocate_memory, get_endpoint};
use super::stream::Stream;
use crate::backend::{GlImport, allocate_gl_replica};
use crate::cl::*;
use crate::command::{Address, Mem, MemoryLocation, OwnershipDirection};
use crate::error::Result;
use crate::opengl::{GlName, GlObject};
use crate::process;

/// `CU_GRAPHICS_REGISTER_FLAGS_NONE`: a transfer command may write a `CL_MEM_READ_ONLY` object.
const REGISTER_FLAGS: c_uint = 0;

struct Registration {
    /// `None` only during the drop.
    resource: Option<Owned<CUgraphicsResource>>,
    object: GlObject,
    replica: Mem,
    stream: Arc<Stream>,
}

/// `None` if CUDA cannot register `object`: it supports neither every target and format, nor the
/// context of another vendor's device.
pub fn import_gl_object(
    stream: &Arc<Stream>,
    object: &GlObject,
    flags: cl_mem_flags,
) -> Result<Option<GlImport>> {
    let device = &stream.0.context;
    let memory = allocate_gl_replica(&object.storage, flags, |request| {
        allocate_memory(&device.make_current()?, stream, request)
    })?;
    let resource =
        match object.group.run_with_context(|| register_object(&device.make_current()?, object)) {
            Ok(resource) => Some(resource),
            Err(error) => {
                log::info!("{} is copied through the host: {}", object.name, error.reason);
                return Ok(None);
            }
        };
    let (object, replica, stream) = (object.clone(), memory.get_root().clone(), stream.clone());
    let registration = Registration { resource, object, replica, stream };
    let transfer = move |direction| {
        registration.object.access_contents(|| registration.copy_contents(direction))
    };
    Ok(Some(GlImport { memory, transfer: Box::new(transfer) }))
}

fn register_object(
    current: &CurrentContext,
    object: &GlObject,
) -> Result<Owned<CUgraphicsResource>> {
    let (name, target) = (object.name.get_number(), object.name.get_binding_target().0);
    // SAFETY: only values are passed, and an OpenGL context is current.
    unsafe {
        match object.storage.buffer_range {
            Some((buffer, _)) => {
                create_owned!(current, cuGraphicsGLRegisterBuffer(buffer.get(), REGISTER_FLAGS) => cuGraphicsUnregisterResource)
            }
            None => {
                create_owned!(current, cuGraphicsGLRegisterImage(name, target, REGISTER_FLAGS) => cuGraphicsUnregisterResource)
            }
        }
    }
}

impl Registration {
    fn copy_contents(&self, direction: OwnershipDirection) -> Result<()> {
        let (current, stream) = (self.stream.0.context.make_current()?, self.stream.handle());
        let mut resource = self.resource.as_ref().map(Owned::handle).unwrap_or_default();
        // SAFETY: the list is one live resource. Both boxes have the object's size, which
        // `access_contents` has checked, and the stream is waited for.
        unsafe {
            cuda!(current, cuGraphicsMapResources(1, &mut resource, stream))?;
            let copy_result = self.describe_copy(&current, resource, direction);
            let copy_result = copy_result.and_then(|copy| copy.enqueue(&current, &self.stream));
            let unmap_result = cuda!(current, cuGraphicsUnmapResources(1, &mut resource, stream));
            copy_result.and(unmap_result).and(self.stream.synchronize(&current))
        }
    }

    /// `resource` is mapped.
    fn describe_copy(
        &self,
        current: &CurrentContext,
        resource: CUgraphicsResource,
        direction: OwnershipDirection,
    ) -> Result<BoxCopy> {
        let (GlObject { name, storage, .. }, memory) = (&self.object, self.replica.clone());
        let (mapped, replica, extent) = match self.replica.image {
            Some(layout) => {
                let level = if let GlName::Texture { level, .. } = *name { level as _ } else { 0 };
                let face = name.get_binding_target().1;
                // SAFETY: the resource is live.
                let array: CUarray = unsafe {
                    cuda!(current, cuGraphicsSubResourceGetMappedArray(resource, face, level) -> _)
                }?;
                let [width, rows, slices] = layout.extent;
                (
                    Endpoint::Array { array: Handle(array), origin: [0; 3], is_1d_array: false },
                    MemoryLocation::Image { memory, origin: [0; 3] },
                    [width * layout.pixel_size, rows, slices],
                )
            }
            None => {
                let (mut size, offset) = (0, storage.buffer_range.map_or(0, |range| range.1));
                // SAFETY: the resource is live, and the results are locals.
                let address = unsafe {
                    cuda!(current, cuGraphicsResourceGetMappedPointer_v2(&mut size, resource) -> _)
                }?;
                ensure!(
                    offset + storage.size <= size,
                    CL_INVALID_GL_OBJECT,
                    "CUDA maps only {size} bytes of {name}"
                );
                (
                    Endpoint::from_device_address(Address(address as usize + offset), [0; 2]),
                    MemoryLocation::from_buffer_offset(memory, 0),
                    [storage.size, 1, 1],
                )
            }
        };
        let replica = get_endpoint(&replica)?;
        Ok(match direction {
            OwnershipDirection::Acquire => BoxCopy { source: mapped, destination: replica, extent },
            OwnershipDirection::Release => BoxCopy { source: replica, destination: mapped, extent },
        })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if !process::is_exiting() {
            // If the OpenGL context no longer exists, the resource is unregistered without one.
            let _ = self.object.group.run_with_context(|| {
                self.resource = None;
                Ok(())
            });
        }
    }
}
