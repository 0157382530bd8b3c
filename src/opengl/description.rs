//! Validates an OpenGL object, and queries the size and format of its storage.

use std::fmt;
use std::num::NonZeroU32;

use glow::*;

use super::formats::PixelFormat;
use super::functions::Gl;
use crate::cl::*;
use crate::command::{Extent, ImageLayout};
use crate::error::Result;

const TEXTURE_BORDER: u32 = 0x1005;
const CUBE_FACES: std::ops::RangeInclusive<u32> =
    TEXTURE_CUBE_MAP_POSITIVE_X..=TEXTURE_CUBE_MAP_NEGATIVE_Z;

/// The arguments with which the application identifies an object.
#[derive(Clone, Copy, PartialEq)]
pub enum GlName {
    Buffer(u32),
    Texture { name: u32, target: u32, level: i32 },
    Renderbuffer(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub struct GlStorage {
    /// In bytes.
    pub size: usize,
    /// `None` for a buffer.
    pub image: Option<ImageLayout>,
    pub(super) format: Option<PixelFormat>,
    /// The name of the buffer that holds the bytes, and their offset in it.
    pub buffer_range: Option<(NonZeroU32, usize)>,
}

impl fmt::Display for GlName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Buffer(name) => write!(formatter, "OpenGL buffer {name}"),
            Self::Texture { name, .. } => write!(formatter, "OpenGL texture {name}"),
            Self::Renderbuffer(name) => write!(formatter, "OpenGL renderbuffer {name}"),
        }
    }
}

/// The OpenCL image type and OpenGL object type of a texture target.
fn get_texture_types(target: u32) -> Option<(cl_mem_object_type, cl_gl_object_type)> {
    Some(match target {
        TEXTURE_1D => (CL_MEM_OBJECT_IMAGE1D, CL_GL_OBJECT_TEXTURE1D),
        TEXTURE_1D_ARRAY => (CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_GL_OBJECT_TEXTURE1D_ARRAY),
        TEXTURE_BUFFER => (CL_MEM_OBJECT_IMAGE1D_BUFFER, CL_GL_OBJECT_TEXTURE_BUFFER),
        TEXTURE_2D_ARRAY => (CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_GL_OBJECT_TEXTURE2D_ARRAY),
        TEXTURE_3D => (CL_MEM_OBJECT_IMAGE3D, CL_GL_OBJECT_TEXTURE3D),
        _ if [TEXTURE_2D, TEXTURE_RECTANGLE].contains(&target) || CUBE_FACES.contains(&target) => {
            (CL_MEM_OBJECT_IMAGE2D, CL_GL_OBJECT_TEXTURE2D)
        }
        _ => return None,
    })
}

impl GlName {
    pub fn get_number(self) -> u32 {
        let (Self::Buffer(name) | Self::Texture { name, .. } | Self::Renderbuffer(name)) = self;
        name
    }

    /// `None` for an invalid texture target.
    pub fn get_object_type(self) -> Option<cl_gl_object_type> {
        match self {
            Self::Buffer(_) => Some(CL_GL_OBJECT_BUFFER),
            Self::Texture { target, .. } => get_texture_types(target).map(|types| types.1),
            Self::Renderbuffer(_) => Some(CL_GL_OBJECT_RENDERBUFFER),
        }
    }

    /// The target that the object is bound to, and the face of a cube map or else 0.
    pub fn get_binding_target(self) -> (u32, u32) {
        match self {
            Self::Buffer(_) => (COPY_READ_BUFFER, 0),
            Self::Texture { target, .. } if CUBE_FACES.contains(&target) => {
                (TEXTURE_CUBE_MAP, target - TEXTURE_CUBE_MAP_POSITIVE_X)
            }
            Self::Texture { target, .. } => (target, 0),
            Self::Renderbuffer(_) => (RENDERBUFFER, 0),
        }
    }

    /// Binds the object until the result is dropped. A binding would keep a deleted object alive.
    pub(super) fn bind(self, gl: &Gl) -> Result<impl Sized> {
        let target = self.get_binding_target().0;
        // SAFETY: see `Gl`.
        let set_binding = move |name: Option<NonZeroU32>| unsafe {
            match self {
                Self::Buffer(_) => gl.bind_buffer(target, name.map(NativeBuffer)),
                Self::Texture { .. } => gl.bind_texture(target, name.map(NativeTexture)),
                Self::Renderbuffer(_) => gl.bind_renderbuffer(target, name.map(NativeRenderbuffer)),
            }
        };
        // Binding an unused name would create an object in the application's share group.
        // SAFETY: see `Gl`.
        let name = NonZeroU32::new(self.get_number()).filter(|&name| unsafe {
            match self {
                Self::Buffer(_) => gl.is_buffer(NativeBuffer(name)),
                Self::Texture { .. } => gl.is_texture(NativeTexture(name)),
                Self::Renderbuffer(_) => gl.is_renderbuffer(NativeRenderbuffer(name)),
            }
        });
        ensure!(name.is_some(), CL_INVALID_GL_OBJECT, "{self} does not exist");
        set_binding(name);
        ensure!(
            gl.take_error().is_none(),
            CL_INVALID_GL_OBJECT,
            "the type of {self} does not match target {target:#x}"
        );
        Ok(scopeguard::guard((), move |()| set_binding(None)))
    }

    /// The object must be bound.
    pub(super) fn query_storage(self, gl: &Gl) -> Result<GlStorage> {
        let storage = match self {
            Self::Buffer(name) => {
                let mut size = 0;
                // SAFETY: the query writes one value.
                unsafe {
                    (gl.extra.glGetBufferParameteri64v)(COPY_READ_BUFFER, BUFFER_SIZE, &mut size)
                };
                let buffer_range = NonZeroU32::new(name).map(|name| (name, 0));
                GlStorage { size: size as usize, image: None, format: None, buffer_range }
            }
            Self::Texture { target, level, .. } => self.query_texture(gl, target, level)?,
            Self::Renderbuffer(_) => {
                // SAFETY: see `Gl`.
                let query = |name| unsafe { gl.get_renderbuffer_parameter_i32(RENDERBUFFER, name) };
                let sample_count = query(RENDERBUFFER_SAMPLES);
                ensure!(
                    sample_count == 0,
                    CL_INVALID_OPERATION,
                    "{self} has {sample_count} samples"
                );
                let extent = [query(RENDERBUFFER_WIDTH), query(RENDERBUFFER_HEIGHT), 1];
                let format = [RENDERBUFFER_INTERNAL_FORMAT, RENDERBUFFER_RED_SIZE].map(query);
                self.describe_image(CL_MEM_OBJECT_IMAGE2D, extent.map(|size| size as _), format)?
            }
        };
        ensure!(storage.size > 0, CL_INVALID_GL_OBJECT, "{self} has no data store");
        Ok(storage)
    }

    fn query_texture(self, gl: &Gl, target: u32, level: i32) -> Result<GlStorage> {
        // SAFETY: see `Gl`.
        let query = |name| unsafe { gl.get_tex_level_parameter_i32(target, level, name) };
        let kind = get_texture_types(target).unwrap_or_default().0;
        let format = [TEXTURE_INTERNAL_FORMAT, TEXTURE_RED_SIZE].map(query);
        let mut storage = self.describe_image(kind, query_extent(gl, target, level), format)?;
        // A version or profile that lacks one of these queries leaves its result 0.
        let border = query(TEXTURE_BORDER);
        if target == TEXTURE_BUFFER {
            let buffer = NonZeroU32::new(query(TEXTURE_BUFFER_DATA_STORE_BINDING) as u32);
            ensure!(buffer.is_some(), CL_INVALID_GL_OBJECT, "{self} has no buffer");
            storage.buffer_range = buffer.zip(Some(query(TEXTURE_BUFFER_OFFSET) as usize));
        }
        gl.take_error();
        ensure!(border == 0, CL_INVALID_OPERATION, "{self} has a border of width {border}");
        Ok(storage)
    }

    fn describe_image(
        self,
        kind: cl_mem_object_type,
        extent: Extent,
        [internal_format, red_bit_count]: [i32; 2],
    ) -> Result<GlStorage> {
        ensure!(!extent.contains(&0), CL_INVALID_GL_OBJECT, "{self} has the size {extent:?}");
        let Some(format) = PixelFormat::from_internal_format(internal_format as u32, red_bit_count)
        else {
            bail!(
                CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
                "internal format {internal_format:#x} of {self} has no OpenCL image format"
            )
        };
        let PixelFormat { channel_order, channel_type, pixel_size, .. } = format;
        let layout =
            ImageLayout { kind, channel_order, channel_type, pixel_size, extent, mip_level: 0 };
        let size = layout.get_byte_count();
        Ok(GlStorage { size, image: Some(layout), format: Some(format), buffer_range: None })
    }

    /// Checks the level of a bound texture, and that the texture is complete.
    pub(super) fn check_levels(self, gl: &Gl) -> Result<()> {
        let Self::Texture { target, level, .. } = self else { return Ok(()) };
        if target == TEXTURE_BUFFER {
            ensure!(
                level == 0,
                CL_INVALID_MIP_LEVEL,
                "miplevel {level} of a buffer texture is not 0"
            );
            return Ok(());
        }
        let binding_target = self.get_binding_target().0;
        // SAFETY: see `Gl`.
        let query = |name| unsafe { gl.get_tex_parameter_i32(binding_target, name) };
        let base_level = query(TEXTURE_BASE_LEVEL);
        let base_extent = query_extent(gl, target, base_level);
        ensure!(!base_extent.contains(&0), CL_INVALID_GL_OBJECT, "{self} has no base level");
        let axis_count = match target {
            TEXTURE_1D_ARRAY => 1,
            TEXTURE_2D_ARRAY => 2,
            TEXTURE_RECTANGLE => 0,
            _ => 3,
        };
        let max_size = base_extent[..axis_count].iter().max().unwrap_or(&1);
        let mut last_level = query(TEXTURE_MAX_LEVEL).min(base_level + max_size.ilog2() as i32);
        if query(TEXTURE_IMMUTABLE_FORMAT) != 0 {
            last_level = last_level.min(query(TEXTURE_IMMUTABLE_LEVELS) - 1);
        }
        let first_level = if gl.is_embedded() { 0 } else { base_level };
        ensure!(
            (first_level..=last_level).contains(&level),
            CL_INVALID_MIP_LEVEL,
            "miplevel {level} is outside the levels {first_level} to {last_level} of {self}"
        );

        let has_mipmaps = ![NEAREST, LINEAR].contains(&(query(TEXTURE_MIN_FILTER) as u32));
        let faces = if CUBE_FACES.contains(&target) { CUBE_FACES } else { target..=target };
        for level in base_level..=if has_mipmaps { last_level } else { base_level } {
            let mut expected = base_extent;
            let reduce = |size: &mut usize| *size = (*size >> (level - base_level)).max(1);
            expected[..axis_count].iter_mut().for_each(reduce);
            ensure!(
                faces.clone().all(|face| query_extent(gl, face, level) == expected),
                CL_INVALID_GL_OBJECT,
                "{self} is incomplete: level {level} does not have the size {expected:?}"
            );
        }
        gl.take_error();
        Ok(())
    }
}

fn query_extent(gl: &Gl, target: u32, level: i32) -> Extent {
    // SAFETY: see `Gl`.
    let query = |name| unsafe { gl.get_tex_level_parameter_i32(target, level, name) } as usize;
    [query(TEXTURE_WIDTH), query(TEXTURE_HEIGHT).max(1), query(TEXTURE_DEPTH).max(1)]
}
