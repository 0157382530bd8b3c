//! Relocates a buffer to memory that CUDA has exported.

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;

use super::memory::{MEMORY_OBJECTS, create_sub_buffer, get_handle};
use crate::cl::*;
use crate::command::{Mem, NativeHandle, Resource};
use crate::error::Result;

/// The CUDA address of a root buffer, if it has been relocated.
pub fn get_cuda_address(buffer: &Mem) -> Option<NativeHandle> {
    MEMORY_OBJECTS.get(&buffer.resource).ok()?.cuda_mapping.get().map(Resource::handle)
}

/// Checks that a root buffer has been or can be relocated.
pub fn check_relocatable(buffer: &Mem) -> Result<()> {
    let object = MEMORY_OBJECTS.get(&buffer.resource)?;
    ensure!(buffer.image.is_none(), CL_INVALID_OPERATION, "an image cannot be relocated");
    ensure!(
        !buffer.is_externally_accessible,
        CL_INVALID_OPERATION,
        "a buffer of {} bytes is in host or imported memory",
        buffer.size
    );
    let is_relocatable =
        object.cuda_mapping.get().is_some() || !buffer.is_address_retained.load(Relaxed);
    ensure!(
        is_relocatable,
        CL_INVALID_OPERATION,
        "an image or a kernel may have retained the address of a buffer of {} bytes",
        buffer.size
    );
    Ok(())
}

/// Replaces the vendor's buffer and its sub-buffers with imports of the `size` bytes of
/// `descriptor`, preserving the contents. No command may use the buffer, or be submitted, during
/// the call.
pub fn relocate_buffer(
    buffer: &Mem,
    descriptor: OwnedFd,
    size: usize,
    cuda_mapping: Resource,
) -> Result<()> {
    let object = MEMORY_OBJECTS.get(&buffer.resource)?;
    let (context, table) = (&object.context, object.context.table);
    let views = object.views.lock();
    check_relocatable(buffer)?;
    ensure!(
        object.mapping_count.load(Relaxed) == 0,
        CL_INVALID_OPERATION,
        "a buffer of {} bytes is mapped",
        buffer.size
    );

    let properties = [
        CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR.into(),
        descriptor.as_raw_fd() as cl_mem_properties,
        0,
    ];
    // SAFETY: the properties are zero-terminated, and the descriptor's memory has `size` bytes.
    let imported = unsafe {
        create!(table, clCreateBufferWithProperties(context.handle.raw(), properties.as_ptr(), CL_MEM_READ_WRITE, size, null_mut()) => clReleaseMemObject)
    }?;
    // A successful import takes ownership of the descriptor.
    let _ = descriptor.into_raw_fd();
    // SAFETY: both buffers are live and have at least `buffer.size` bytes.
    context.with_utility_queue(|queue| unsafe {
        call!(
            table,
            clEnqueueCopyBuffer(
                queue,
                get_handle(buffer),
                imported.raw(),
                0,
                0,
                buffer.size,
                0,
                null(),
                null_mut()
            )
        )
    })?;

    let views: Vec<Mem> = views.iter().filter_map(|view| view.upgrade()).collect();
    let mut replacements = Vec::new();
    for view in &views {
        let offset = view.view.as_ref().map_or(0, |view| view.offset);
        replacements
            .push((view, create_sub_buffer(context, imported.raw(), 0, offset, view.size)?));
    }
    for (memory, replacement) in replacements.into_iter().chain([(buffer, imported)]) {
        memory.resource.set_handle(NativeHandle::from_pointer(replacement.raw()));
        *MEMORY_OBJECTS.get(&memory.resource)?.owner.lock() = replacement;
    }
    object.cuda_mapping.get_or_init(|| cuda_mapping);
    buffer.is_reusable.store(false, Relaxed);
    Ok(())
}
