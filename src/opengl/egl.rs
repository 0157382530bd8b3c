//! Contexts of EGL.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

use khronos_egl as egl;

use super::binding::{GlHandles, NativeContext};
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;

type Library = egl::DynamicInstance<egl::EGL1_4>;

const CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT: egl::Int = 0x3138;
const CONTEXT_OPENGL_NO_ERROR_KHR: egl::Int = 0x31B3;

fn get_library() -> Result<&'static Library> {
    static LIBRARY: LazyLock<Result<Library>> = LazyLock::new(|| {
        // SAFETY: the application has loaded the same library to create its context.
        unsafe { Library::load_required() }
            .map_err(|error| error!(CL_INVALID_OPERATION, "cannot load libEGL.so.1: {error}"))
    });
    LIBRARY.as_ref().map_err(Clone::clone)
}

pub fn get_function(name: &CStr) -> *const c_void {
    let function = get_library().ok().zip(name.to_str().ok());
    let function = function.and_then(|(library, name)| library.get_proc_address(name));
    function.map_or(std::ptr::null(), |function| function as _)
}

pub fn has_current_context() -> bool {
    get_library().is_ok_and(|library| library.get_current_context().is_some())
}

pub struct EglContext {
    library: &'static Library,
    display: egl::Display,
    context: egl::Context,
}

impl EglContext {
    /// Creates a context that shares objects with `application`.
    pub fn new(application: GlHandles) -> Result<Self> {
        let library = get_library()?;
        // SAFETY: EGL validates its handles.
        let (display, shared) = unsafe {
            (
                egl::Display::from_ptr(application.display.as_pointer()),
                egl::Context::from_ptr(application.context.as_pointer()),
            )
        };
        let create = || {
            let api = library.query_context(display, shared, egl::CONTEXT_CLIENT_TYPE)? as _;
            library.bind_api(api)?;
            let config = match library.query_context(display, shared, egl::CONFIG_ID)? {
                0 => None,
                id => library.choose_first_config(display, &[egl::CONFIG_ID, id, egl::NONE])?,
            };
            // SAFETY: null is `EGL_NO_CONFIG_KHR`, which the application's context has then.
            let config = config.unwrap_or(unsafe { egl::Config::from_ptr(std::ptr::null_mut()) });
            let mut result = Err(egl::Error::BadMatch);
            for attributes in list_attribute_candidates(api) {
                result = result.or_else(|_| {
                    library.create_context(display, config, Some(shared), &attributes)
                });
            }
            result
        };
        let context = create().map_err(|error| {
            error!(
                CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR,
                "cannot share with EGL context {:#x} of display {:#x}: {error:?}",
                application.context.0,
                application.display.0
            )
        })?;
        Ok(Self { library, display, context })
    }
}

/// Contexts that share must agree on the reset notification strategy and the no-error mode, and EGL
/// has no query for either.
fn list_attribute_candidates(api: egl::Enum) -> Vec<Vec<egl::Int>> {
    let (version, strategy_name) = match api {
        egl::OPENGL_ES_API => ([3, 1], CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT),
        _ => ([3, 2], egl::CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY),
    };
    let version = [egl::CONTEXT_MAJOR_VERSION, version[0], egl::CONTEXT_MINOR_VERSION, version[1]];
    // Only the compatibility profile reports a texture's border.
    let compatibility =
        [egl::CONTEXT_OPENGL_PROFILE_MASK, egl::CONTEXT_OPENGL_COMPATIBILITY_PROFILE_BIT];
    let profiles: &[&[_]] = if api == egl::OPENGL_API { &[&compatibility, &[]] } else { &[&[]] };
    let modes: [&[_]; 3] =
        [&[], &[strategy_name, egl::LOSE_CONTEXT_ON_RESET], &[CONTEXT_OPENGL_NO_ERROR_KHR, 1]];
    let combine = |profile: &[egl::Int]| {
        modes.map(|mode| [&version[..], profile, mode, &[egl::NONE]].concat())
    };
    profiles.iter().copied().flat_map(combine).collect()
}

impl NativeContext for EglContext {
    fn handle(&self) -> Address {
        Address::from_pointer(self.context.as_ptr())
    }

    fn enter(&self) -> Result<()> {
        self.library.make_current(self.display, None, None, Some(self.context)).map_err(|error| {
            error!(CL_INVALID_GL_OBJECT, "eglMakeCurrent failed for Clutch's context: {error:?}")
        })
    }

    /// A current context would outlive `eglTerminate`, and the native display with it.
    fn leave(&self) {
        let _ = self.library.make_current(self.display, None, None, None);
    }

    fn get_function(&self, name: &CStr) -> *const c_void {
        get_function(name)
    }
}

impl Drop for EglContext {
    fn drop(&mut self) {
        // After `eglTerminate`, the context no longer exists.
        let _ = self.library.destroy_context(self.display, self.context);
        let _ = self.library.release_thread();
    }
}
