//! An application's buffer, texture level or renderbuffer.

use std::sync::Arc;

use glow::HasContext;

use super::description::{GlName, GlStorage};
use super::functions::Gl;
use super::pixels::{self, BoundImage};
use super::share_group::ShareGroup;
use crate::cl::*;
use crate::error::Result;

#[derive(Clone)]
pub struct GlObject {
    pub group: Arc<ShareGroup>,
    pub name: GlName,
    pub storage: GlStorage,
}

impl GlObject {
    pub fn new(group: &Arc<ShareGroup>, name: GlName) -> Result<Self> {
        // Other contexts see an object only after the commands that define it have completed.
        group.finish_caller_context();
        group.run_job(|gl| {
            let _binding = name.bind(gl)?;
            name.check_levels(gl)?;
            let object = Self { group: group.clone(), name, storage: name.query_storage(gl)? };
            object.check_readable(gl).map(|()| object)
        })
    }

    /// A framebuffer cannot read every format, in particular in OpenGL ES.
    fn check_readable(&self, gl: &Gl) -> Result<()> {
        let image = self.get_bound_image(gl).filter(BoundImage::is_read_by_framebuffer);
        let Some(image) = image else { return Ok(()) };
        let mut pixel = vec![0; image.format.pixel_size];
        // SAFETY: `pixel` has the size of the extent, and a framebuffer reads it.
        unsafe { BoundImage { extent: [1; 3], ..image }.read_pixels(&mut pixel) }?;
        let operation = format!("reading format {:#x}", image.format.internal_format);
        gl.check_error(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, &operation)
    }

    /// `None` if the contents are in a buffer.
    fn get_bound_image<'a>(&self, gl: &'a Gl) -> Option<BoundImage<'a>> {
        let GlStorage { image, format, buffer_range: None, .. } = self.storage else { return None };
        Some(BoundImage { gl, name: self.name, format: format?, extent: image?.extent })
    }

    /// Calls `job` with the object bound, unless it has been deleted or redefined.
    fn run_bound<T: Send>(&self, job: impl FnOnce(&Gl) -> Result<T> + Send) -> Result<T> {
        self.group.run_job(|gl| {
            let _binding = self.name.bind(gl)?;
            ensure!(
                self.name.query_storage(gl).is_ok_and(|storage| storage == self.storage),
                CL_INVALID_GL_OBJECT,
                "the size or format of {} has changed since its memory object was created",
                self.name
            );
            job(gl)
        })
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.run_bound(|_| Ok(()))
    }

    /// Calls `access` with a context current. Every context then sees what it has written.
    pub fn access_contents(&self, access: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        self.run_bound(|gl| {
            access()?;
            // SAFETY: see `Gl`.
            unsafe { gl.finish() };
            Ok(())
        })
    }

    /// `bytes` receives the packed contents, and has their size.
    pub fn read_contents(&self, bytes: &mut [u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.storage.size);
        self.run_bound(|gl| {
            match (self.get_bound_image(gl), self.storage.buffer_range) {
                // SAFETY: `run_bound` has checked that the storage, and so the size, is current.
                (Some(image), _) => unsafe { image.read_pixels(bytes) },
                (_, range) => range.map_or(Ok(()), |range| pixels::read_buffer(gl, range, bytes)),
            }?;
            gl.check_error(CL_INVALID_GL_OBJECT, &format!("reading {}", self.name))
        })
    }

    /// The inverse of [`Self::read_contents`]. Every context then sees the new contents.
    pub fn write_contents(&self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.storage.size);
        self.run_bound(|gl| {
            match (self.get_bound_image(gl), self.storage.buffer_range) {
                // SAFETY: `bytes` has the size of the extent.
                (Some(image), _) => unsafe { image.write_pixels(bytes) },
                (_, range) => range.map_or(Ok(()), |range| pixels::write_buffer(gl, range, bytes)),
            }?;
            // SAFETY: see `Gl`.
            unsafe { gl.finish() };
            gl.check_error(CL_INVALID_GL_OBJECT, &format!("writing {}", self.name))
        })
    }
}
