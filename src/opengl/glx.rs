//! Contexts of GLX.
//!
//! The application's `Display` is used only to create and destroy a context. The context has no
//! drawable, so OpenGL calls send no X requests.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use x11_dl::glx::{GLX_FBCONFIG_ID, GLX_SCREEN, GLXContext, GLXFBConfig, Glx, arb::*};
use x11_dl::xlib::{Display, XErrorEvent, XExtCodes, Xlib};

use super::binding::{GlHandles, NativeContext};
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;

const GLX_CONTEXT_RESET_NOTIFICATION_STRATEGY_ARB: c_int = 0x8256;
const GLX_LOSE_CONTEXT_ON_RESET_ARB: c_int = 0x8252;
const GLX_CONTEXT_OPENGL_NO_ERROR_ARB: c_int = 0x31B3;

type CreateContextFn =
    unsafe extern "C" fn(*mut Display, GLXFBConfig, GLXContext, c_int, *const c_int) -> GLXContext;
type ErrorHandler = Option<unsafe extern "C" fn(*mut Display, *mut XErrorEvent) -> c_int>;

struct Libraries {
    xlib: Xlib,
    glx: Glx,
}

fn get_libraries() -> Result<&'static Libraries> {
    static LIBRARIES: LazyLock<Result<Libraries>> = LazyLock::new(|| {
        Xlib::open()
            .and_then(|xlib| Ok(Libraries { xlib, glx: Glx::open()? }))
            .map_err(|error| error!(CL_INVALID_OPERATION, "cannot load GLX: {error}"))
    });
    LIBRARIES.as_ref().map_err(Clone::clone)
}

pub fn get_function(name: &CStr) -> *const c_void {
    // SAFETY: the name is NUL-terminated.
    let find = |libraries: &Libraries| unsafe {
        (libraries.glx.glXGetProcAddressARB)(name.as_ptr().cast())
    };
    get_libraries().ok().and_then(find).map_or(std::ptr::null(), |function| function as _)
}

pub fn has_current_context() -> bool {
    // SAFETY: the call has no arguments.
    get_libraries()
        .is_ok_and(|libraries| unsafe { !(libraries.glx.glXGetCurrentContext)().is_null() })
}

/// Calls `body` with the X errors of `display` ignored. Xlib's default handler exits the process.
///
/// # Safety
/// `display` must be open.
unsafe fn ignore_errors<T>(xlib: &Xlib, display: *mut Display, body: impl FnOnce() -> T) -> T {
    static SECTION_LOCK: Mutex<()> = Mutex::new(());
    static IGNORED_DISPLAY: AtomicUsize = AtomicUsize::new(0);
    static PREVIOUS_HANDLER: Mutex<ErrorHandler> = Mutex::new(None);
    unsafe extern "C" fn handle_error(display: *mut Display, event: *mut XErrorEvent) -> c_int {
        let handler = *PREVIOUS_HANDLER.lock();
        let handler = handler.filter(|_| display.addr() != IGNORED_DISPLAY.load(SeqCst));
        // SAFETY: these are the arguments with which Xlib would have called it.
        handler.map_or(0, |handler| unsafe { handler(display, event) })
    }
    let _section_guard = SECTION_LOCK.lock();
    IGNORED_DISPLAY.store(display.addr(), SeqCst);
    // SAFETY: this function's contract. The first round trip delivers the application's errors to
    // its own handler.
    unsafe {
        (xlib.XSync)(display, 0);
        let previous_handler = (xlib.XSetErrorHandler)(Some(handle_error));
        *PREVIOUS_HANDLER.lock() = previous_handler;
        let result = body();
        (xlib.XSync)(display, 0);
        (xlib.XSetErrorHandler)(previous_handler);
        result
    }
}

/// Makes `XCloseDisplay` call `hook` while GLX still works on the display: Xlib calls the hooks of
/// newer extensions first.
///
/// # Safety
/// `display` must be open.
pub unsafe fn add_close_hook(
    display: Address,
    hook: unsafe extern "C" fn(*mut Display, *mut XExtCodes) -> c_int,
) -> Result<()> {
    let (xlib, display) = (&get_libraries()?.xlib, display.as_pointer().cast());
    // SAFETY: this function's contract. The library that contains `hook` is never unloaded.
    unsafe {
        let codes = (xlib.XAddExtension)(display);
        ensure!(!codes.is_null(), CL_OUT_OF_HOST_MEMORY, "XAddExtension failed");
        (xlib.XESetCloseDisplay)(display, (*codes).extension, Some(hook));
    }
    Ok(())
}

/// It is current on its thread for its whole life, because `glXMakeContextCurrent` uses the display.
pub struct GlxContext {
    libraries: &'static Libraries,
    display: *mut Display,
    context: GLXContext,
}

impl GlxContext {
    /// Creates a context that shares objects with `application`.
    ///
    /// # Safety
    /// The display must stay open until the result is dropped.
    pub unsafe fn new(application: GlHandles) -> Result<Self> {
        let libraries = get_libraries()?;
        let (display, shared) =
            (application.display.as_pointer().cast(), application.context.as_pointer().cast());
        // SAFETY: this function's contract. GLX validates a context handle.
        let context = unsafe {
            ignore_errors(&libraries.xlib, display, || create_context(libraries, display, shared))
        };
        context.map(|context| Self { libraries, display, context }).map_err(|reason| {
            error!(
                CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR,
                "cannot share with GLX context {shared:p} of display {display:p}: {reason}"
            )
        })
    }
}

/// Returns a context that is current on this thread.
///
/// # Safety
/// `display` must be open.
unsafe fn create_context(
    Libraries { xlib, glx }: &Libraries,
    display: *mut Display,
    shared: GLXContext,
) -> Result<GLXContext, &'static str> {
    // SAFETY: this function's contract. The attribute lists are zero-terminated, and the function
    // has the signature that `GLX_ARB_create_context` specifies.
    unsafe {
        let (mut screen, mut config_id, mut config_count) = (0, 0, 0);
        if (glx.glXQueryContext)(display, shared, GLX_SCREEN, &mut screen) != 0 {
            return Err("it is not a valid context");
        }
        (glx.glXQueryContext)(display, shared, GLX_FBCONFIG_ID, &mut config_id);
        // A context that was created from a visual may have no configuration.
        let criteria = if config_id > 0 { [GLX_FBCONFIG_ID, config_id, 0] } else { [0; 3] };
        let configs =
            (glx.glXChooseFBConfig)(display, screen, criteria.as_ptr(), &mut config_count);
        if configs.is_null() {
            return Err("its framebuffer configuration was not found");
        }
        let config = *configs;
        (xlib.XFree)(configs.cast());

        let create = get_function(c"glXCreateContextAttribsARB");
        let create = std::mem::transmute::<*const c_void, Option<CreateContextFn>>(create)
            .ok_or("GLX_ARB_create_context is unavailable")?;
        let is_direct = (glx.glXIsDirect)(display, shared);
        let context = (list_attribute_candidates().iter())
            .map(|attributes| create(display, config, shared, is_direct, attributes.as_ptr()))
            .find(|context| !context.is_null())
            .ok_or("no OpenGL 3.2 context can join its share group")?;
        if (glx.glXMakeContextCurrent)(display, 0, 0, context) == 0 {
            (glx.glXDestroyContext)(display, context);
            return Err("a context cannot be made current without a drawable");
        }
        Ok(context)
    }
}

/// Contexts that share must agree on the reset notification strategy and the no-error mode, and GLX
/// has no query for either. Only the compatibility profile reports a texture's border.
fn list_attribute_candidates() -> Vec<Vec<c_int>> {
    let version = [GLX_CONTEXT_MAJOR_VERSION_ARB, 3, GLX_CONTEXT_MINOR_VERSION_ARB, 2];
    let modes: [&[_]; 3] = [
        &[],
        &[GLX_CONTEXT_RESET_NOTIFICATION_STRATEGY_ARB, GLX_LOSE_CONTEXT_ON_RESET_ARB],
        &[GLX_CONTEXT_OPENGL_NO_ERROR_ARB, 1],
    ];
    let combine = |profile| {
        modes.map(|mode| [&version, mode, &[GLX_CONTEXT_PROFILE_MASK_ARB, profile, 0]].concat())
    };
    let profiles = [GLX_CONTEXT_COMPATIBILITY_PROFILE_BIT_ARB, GLX_CONTEXT_CORE_PROFILE_BIT_ARB];
    profiles.into_iter().flat_map(combine).collect()
}

impl NativeContext for GlxContext {
    fn handle(&self) -> Address {
        Address::from_pointer(self.context.cast())
    }

    fn enter(&self) -> Result<()> {
        Ok(())
    }

    fn leave(&self) {}

    fn get_function(&self, name: &CStr) -> *const c_void {
        get_function(name)
    }
}

impl Drop for GlxContext {
    fn drop(&mut self) {
        let glx = &self.libraries.glx;
        // SAFETY: the display is open by the contract of `new`, and the context is this object's.
        unsafe {
            (glx.glXMakeContextCurrent)(self.display, 0, 0, null_mut());
            (glx.glXDestroyContext)(self.display, self.context);
        }
    }
}
