//! Copies the contents of an OpenGL object to and from host memory.

use std::num::NonZeroU32;

use glow::*;

use super::description::GlName;
use super::formats::PixelFormat;
use super::functions::Gl;
use crate::cl::*;
use crate::command::Extent;
use crate::error::{Error, Result};

/// A buffer is copied through a temporary one of at most this size, because its own storage flags
/// may forbid both mapping and `glBufferSubData`.
const CHUNK_SIZE: usize = 16 << 20;

fn to_creation_error(reason: String) -> Error {
    error!(CL_OUT_OF_RESOURCES, "cannot create a temporary OpenGL object: {reason}")
}

/// Binds `buffer` to `COPY_READ_BUFFER` and a temporary one to `COPY_WRITE_BUFFER`.
fn bind_buffer_pair(gl: &Gl, buffer: NonZeroU32) -> Result<impl Sized> {
    // SAFETY: see `Gl`.
    unsafe {
        let binding = GlName::Buffer(buffer.get()).bind(gl)?;
        let temporary = gl.create_buffer().map_err(to_creation_error)?;
        gl.bind_buffer(COPY_WRITE_BUFFER, Some(temporary));
        Ok(scopeguard::guard(binding, move |_| gl.delete_buffer(temporary)))
    }
}

pub fn read_buffer(gl: &Gl, (buffer, start): (NonZeroU32, usize), bytes: &mut [u8]) -> Result<()> {
    let _bindings = bind_buffer_pair(gl, buffer)?;
    for (index, chunk) in bytes.chunks_mut(CHUNK_SIZE).enumerate() {
        let (offset, size) = ((start + index * CHUNK_SIZE) as isize, chunk.len());
        // SAFETY: a successful map covers `size` bytes until the unmap.
        unsafe {
            gl.buffer_data_size(COPY_WRITE_BUFFER, size as i32, STREAM_READ);
            (gl.extra.glCopyBufferSubData)(
                COPY_READ_BUFFER,
                COPY_WRITE_BUFFER,
                offset,
                0,
                size as _,
            );
            let mapping = gl.map_buffer_range(COPY_WRITE_BUFFER, 0, size as i32, MAP_READ_BIT);
            ensure!(
                !mapping.is_null(),
                CL_OUT_OF_RESOURCES,
                "glMapBufferRange of {size} bytes failed"
            );
            chunk.copy_from_slice(std::slice::from_raw_parts(mapping, size));
            gl.unmap_buffer(COPY_WRITE_BUFFER);
        }
    }
    Ok(())
}

pub fn write_buffer(gl: &Gl, (buffer, start): (NonZeroU32, usize), bytes: &[u8]) -> Result<()> {
    let _bindings = bind_buffer_pair(gl, buffer)?;
    for (index, chunk) in bytes.chunks(CHUNK_SIZE).enumerate() {
        let (offset, size) = ((start + index * CHUNK_SIZE) as isize, chunk.len() as isize);
        // SAFETY: the size is the slice's own.
        unsafe {
            gl.buffer_data_u8_slice(COPY_WRITE_BUFFER, chunk, STREAM_COPY);
            (gl.extra.glCopyBufferSubData)(COPY_WRITE_BUFFER, COPY_READ_BUFFER, 0, offset, size);
        }
    }
    Ok(())
}

/// A bound texture level or renderbuffer, with its current format and extent.
pub struct BoundImage<'a> {
    pub gl: &'a Gl,
    pub name: GlName,
    pub format: PixelFormat,
    pub extent: Extent,
}

impl BoundImage<'_> {
    /// # Safety
    /// `bytes` must have the size of `extent` packed pixels, and `extent` must be the image's own
    /// unless [`Self::is_read_by_framebuffer`].
    pub unsafe fn read_pixels(&self, bytes: &mut [u8]) -> Result<()> {
        let (gl, [width, height, depth]) = (self.gl, self.extent);
        let PixelFormat { transfer_format: format, transfer_type: kind, .. } = self.format;
        // SAFETY: this function's contract.
        unsafe {
            if let GlName::Texture { target, level, .. } = self.name
                && !self.is_read_by_framebuffer()
            {
                gl.get_tex_image(target, level, format, kind, PixelPackData::Slice(Some(bytes)));
                return Ok(());
            }
            let _framebuffer = bind_new_framebuffer(gl, READ_FRAMEBUFFER)?;
            for (layer, slice) in bytes.chunks_exact_mut(bytes.len() / depth).enumerate() {
                self.attach_layer(READ_FRAMEBUFFER, layer as i32);
                let pixels = PixelPackData::Slice(Some(slice));
                gl.read_pixels(0, 0, width as i32, height as i32, format, kind, pixels);
            }
        }
        Ok(())
    }

    /// OpenGL ES has no `glGetTexImage`.
    pub fn is_read_by_framebuffer(&self) -> bool {
        self.gl.is_embedded() || matches!(self.name, GlName::Renderbuffer(_))
    }

    /// # Safety
    /// `bytes` must have the size of `extent` packed pixels.
    pub unsafe fn write_pixels(&self, bytes: &[u8]) -> Result<()> {
        let (gl, [width, height, depth]) = (self.gl, self.extent.map(|size| size as i32));
        let PixelFormat { transfer_format: format, transfer_type: kind, .. } = self.format;
        let pixels = PixelUnpackData::Slice(Some(bytes));
        // SAFETY: this function's contract.
        unsafe {
            match self.name {
                GlName::Texture { target: target @ TEXTURE_1D, level, .. } => {
                    let pixels = bytes.as_ptr().cast();
                    (gl.extra.glTexSubImage1D)(target, level, 0, width, format, kind, pixels)
                }
                GlName::Texture {
                    target: target @ (TEXTURE_3D | TEXTURE_2D_ARRAY), level, ..
                } => gl.tex_sub_image_3d(
                    target, level, 0, 0, 0, width, height, depth, format, kind, pixels,
                ),
                GlName::Texture { target, level, .. } => {
                    gl.tex_sub_image_2d(target, level, 0, 0, width, height, format, kind, pixels)
                }
                // Pixels reach a renderbuffer only through a framebuffer.
                _ => {
                    let texture = gl.create_texture().map_err(to_creation_error)?;
                    scopeguard::defer!(gl.delete_texture(texture));
                    gl.bind_texture(TEXTURE_2D, Some(texture));
                    let internal = self.format.internal_format as i32;
                    gl.tex_image_2d(
                        TEXTURE_2D, 0, internal, width, height, 0, format, kind, pixels,
                    );
                    let _source = bind_new_framebuffer(gl, READ_FRAMEBUFFER)?;
                    let name =
                        GlName::Texture { name: texture.0.get(), target: TEXTURE_2D, level: 0 };
                    Self { name, ..*self }.attach_layer(READ_FRAMEBUFFER, 0);
                    let _destination = bind_new_framebuffer(gl, DRAW_FRAMEBUFFER)?;
                    self.attach_layer(DRAW_FRAMEBUFFER, 0);
                    let mask = COLOR_BUFFER_BIT;
                    gl.blit_framebuffer(0, 0, width, height, 0, 0, width, height, mask, NEAREST);
                }
            }
        }
        Ok(())
    }

    fn attach_layer(&self, framebuffer: u32, layer: i32) {
        let (gl, name, slot) =
            (self.gl, NonZeroU32::new(self.name.get_number()), COLOR_ATTACHMENT0);
        let (texture, renderbuffer) = (name.map(NativeTexture), name.map(NativeRenderbuffer));
        // SAFETY: see `Gl`.
        unsafe {
            match self.name {
                GlName::Texture { target: TEXTURE_3D | TEXTURE_2D_ARRAY, level, .. } => {
                    gl.framebuffer_texture_layer(framebuffer, slot, texture, level, layer)
                }
                GlName::Texture { target, level, .. } => {
                    gl.framebuffer_texture_2d(framebuffer, slot, target, texture, level)
                }
                _ => gl.framebuffer_renderbuffer(framebuffer, slot, RENDERBUFFER, renderbuffer),
            }
        }
    }
}

/// The framebuffer is deleted when the result is dropped.
fn bind_new_framebuffer(gl: &Gl, target: u32) -> Result<impl Sized> {
    // SAFETY: see `Gl`.
    unsafe {
        let framebuffer = gl.create_framebuffer().map_err(to_creation_error)?;
        gl.bind_framebuffer(target, Some(framebuffer));
        Ok(scopeguard::guard((), move |()| gl.delete_framebuffer(framebuffer)))
    }
}
