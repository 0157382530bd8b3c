//! Ordinary memory that holds the contents of an OpenGL object while it is acquired.

use super::context::Allocation;
use crate::cl::*;
use crate::command::Mem;
use crate::error::Result;
use crate::opengl::GlStorage;

/// Allocates ordinary memory with the size and format of `storage`. The root of the result is a
/// buffer exactly if the OpenGL object's bytes are in one.
pub fn allocate_gl_replica(
    storage: &GlStorage,
    flags: cl_mem_flags,
    allocate: impl Fn(&Allocation) -> Result<Mem>,
) -> Result<Mem> {
    let allocate_buffer =
        || allocate(&Allocation::Buffer { flags, size: storage.size, host: None });
    let Some(layout) = storage.image else { return allocate_buffer() };
    let parent = storage.buffer_range.map(|_| allocate_buffer()).transpose()?;
    allocate(&Allocation::Image { flags, layout, pitch: None, host: None, parent: parent.as_ref() })
}
