//! The functions of Clutch's OpenGL context.

use std::ffi::c_void;
use std::ops::Deref;

use glow::HasContext;

use super::binding::NativeContext;
use crate::cl::*;
use crate::error::Result;

const DEVICE_UUID_EXT: u32 = 0x9597;

macro_rules! define_extra_functions {
    ($($name:ident($($type:ty),*);)+) => {
        /// The functions that `glow` lacks, or limits to 32-bit sizes.
        #[allow(non_snake_case)]
        pub struct ExtraFunctions {
            $(pub $name: unsafe extern "C" fn($($type),*),)+
        }

        fn load_extra_functions(context: &dyn NativeContext) -> Result<ExtraFunctions> {
            Ok(ExtraFunctions {$($name: {
                let name = std::ffi::CString::new(stringify!($name)).unwrap_or_default();
                let address = context.get_function(&name);
                ensure!(
                    !address.is_null(),
                    CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR,
                    "the OpenGL implementation has no {name:?}"
                );
                // SAFETY: the signature is the one in the OpenGL specification.
                unsafe { std::mem::transmute::<*const c_void, unsafe extern "C" fn($($type),*)>(address) }
            },)+})
        }
    };
}

define_extra_functions! {
    glClampColor(u32, u32);
    glCopyBufferSubData(u32, u32, isize, isize, isize);
    glGetBufferParameteri64v(u32, u32, *mut i64);
    glGetUnsignedBytei_vEXT(u32, u32, *mut u8);
    glTexSubImage1D(u32, i32, i32, i32, u32, u32, *const c_void);
}

/// A reference to this proves that Clutch's context is current on the thread, with no buffer bound
/// for pixel transfers and a pixel alignment of 1. OpenGL then validates names and enumerants, so
/// only a call with a pointer has further requirements.
pub struct Gl {
    functions: glow::Context,
    pub extra: ExtraFunctions,
}

impl Deref for Gl {
    type Target = glow::Context;

    fn deref(&self) -> &glow::Context {
        &self.functions
    }
}

impl Gl {
    /// # Safety
    /// `context` must be new, and current whenever the result is borrowed.
    pub unsafe fn new(context: &dyn NativeContext) -> Result<Self> {
        let extra = load_extra_functions(context)?;
        // SAFETY: this function's contract.
        unsafe {
            let functions =
                glow::Context::from_loader_function_cstr(|name| context.get_function(name));
            functions.pixel_store_i32(glow::PACK_ALIGNMENT, 1);
            functions.pixel_store_i32(glow::UNPACK_ALIGNMENT, 1);
            functions.disable(glow::DITHER);
            if !functions.version().is_embedded {
                (extra.glClampColor)(glow::CLAMP_READ_COLOR, glow::FALSE.into());
            }
            Ok(Self { functions, extra })
        }
    }

    pub fn is_embedded(&self) -> bool {
        self.version().is_embedded
    }

    /// Clears the error flags, and returns one that was set.
    pub fn take_error(&self) -> Option<u32> {
        /// A lost context may report its error on every call.
        const MAX_FLAG_COUNT: usize = 8;
        // SAFETY: see `Gl`.
        let errors = (0..MAX_FLAG_COUNT).map(|_| unsafe { self.get_error() });
        errors.take_while(|&error| error != glow::NO_ERROR).last()
    }

    /// Fails with `code` if a call since the previous check has failed.
    pub fn check_error(&self, code: cl_int, operation: &str) -> Result<()> {
        match self.take_error() {
            None => Ok(()),
            Some(glow::OUT_OF_MEMORY) => bail!(CL_OUT_OF_RESOURCES, "{operation} is out of memory"),
            Some(error) => bail!(code, "{operation} failed with OpenGL error {error:#x}"),
        }
    }

    pub fn get_device_uuid(&self) -> Option<[u8; 16]> {
        self.supported_extensions().contains("GL_EXT_memory_object").then(|| {
            let mut uuid = [0; 16];
            // SAFETY: the query writes `GL_UUID_SIZE_EXT`, which is 16, bytes.
            unsafe { (self.extra.glGetUnsignedBytei_vEXT)(DEVICE_UUID_EXT, 0, uuid.as_mut_ptr()) };
            uuid
        })
    }
}
