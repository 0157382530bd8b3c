//! Clutch's context in an application's share group, and the thread on which it is current.

use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use x11_dl::xlib::{Display, XExtCodes};

use super::binding::{GlHandles, NativeContext, WindowSystem};
use super::functions::Gl;
use super::{egl, glx};
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;
use crate::process;

struct ThreadState {
    gl: Gl,
    context: Box<dyn NativeContext>,
}

thread_local! {
    /// Set on a share group's thread until the context is destroyed.
    static THREAD_STATE: RefCell<Option<ThreadState>> = const { RefCell::new(None) };
}

/// Each open X display that has the close hook, with the threads whose context is on it.
static X_DISPLAYS: Mutex<Vec<(Address, Vec<Weak<ThreadPool>>)>> = Mutex::new(Vec::new());

pub struct ShareGroup {
    /// A pool of one thread.
    thread: Arc<ThreadPool>,
    /// Of Clutch's context.
    pub handles: GlHandles,
    /// Of the device that renders.
    pub device_uuid: Option<[u8; 16]>,
}

impl ShareGroup {
    pub fn join(application: GlHandles) -> Result<Arc<Self>> {
        let builder = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "clutch-gl".into());
        let thread =
            Arc::new(builder.build().map_err(|error| {
                error!(CL_OUT_OF_HOST_MEMORY, "cannot start clutch-gl: {error}")
            })?);
        let (context, device_uuid) = thread.install(|| create_context(application))?;
        let group = Self { thread, handles: GlHandles { context, ..application }, device_uuid };
        if application.window_system == WindowSystem::Glx {
            group.register_with_display()?;
        }
        Ok(Arc::new(group))
    }

    /// Applications close their display before they release their OpenCL context.
    fn register_with_display(&self) -> Result<()> {
        unsafe extern "C" fn destroy_contexts(display: *mut Display, _: *mut XExtCodes) -> c_int {
            let address = Address::from_pointer(display.cast());
            let entry = X_DISPLAYS.lock().extract_if(.., |(other, _)| *other == address).next();
            let threads = entry.into_iter().flat_map(|(_, threads)| threads);
            if !process::is_forked() {
                threads.filter_map(|thread| thread.upgrade()).for_each(|thread| {
                    thread.install(destroy_context);
                });
            }
            0
        }
        let (display, mut displays) = (self.handles.display, X_DISPLAYS.lock());
        let index = match displays.iter().position(|(other, _)| *other == display) {
            Some(index) => index,
            None => {
                // SAFETY: the application has just passed the display to OpenCL.
                unsafe { glx::add_close_hook(display, destroy_contexts) }?;
                displays.push((display, Vec::new()));
                displays.len() - 1
            }
        };
        displays[index].1.retain(|thread| thread.strong_count() > 0);
        displays[index].1.push(Arc::downgrade(&self.thread));
        Ok(())
    }

    /// Calls `job` on the group's thread, with Clutch's context current and no error flag set.
    pub(super) fn run_job<T: Send>(&self, job: impl FnOnce(&Gl) -> Result<T> + Send) -> Result<T> {
        let is_nested = self.thread.current_thread_index().is_some();
        self.thread.install(|| {
            THREAD_STATE.with_borrow(|state| {
                let Some(ThreadState { gl, context }) = state else {
                    bail!(CL_INVALID_GL_OBJECT, "the display of the OpenGL context has been closed")
                };
                if is_nested {
                    return job(gl);
                }
                context.enter()?;
                scopeguard::defer!(context.leave());
                gl.take_error();
                job(gl)
            })
        })
    }

    /// Calls `job` with a context of the share group current, as vendors' interoperation requires.
    pub fn run_with_context<T: Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.run_job(|_| job())
    }

    /// Whether the application has an OpenGL context current on this thread.
    pub fn has_caller_context(&self) -> bool {
        match self.handles.window_system {
            WindowSystem::Egl => egl::has_current_context(),
            WindowSystem::Glx => glx::has_current_context(),
        }
    }

    /// Waits for the commands of the context that is current on this thread, if there is one.
    pub fn finish_caller_context(&self) {
        self.call_in_caller_context(c"glFinish");
    }

    pub(super) fn flush_caller_context(&self) {
        self.call_in_caller_context(c"glFlush");
    }

    /// `name` is a function without parameters.
    fn call_in_caller_context(&self, name: &CStr) {
        if self.has_caller_context() {
            let address = match self.handles.window_system {
                WindowSystem::Egl => egl::get_function(name),
                WindowSystem::Glx => glx::get_function(name),
            };
            // SAFETY: the address is null or that of a function without parameters.
            let function =
                unsafe { std::mem::transmute::<*const c_void, Option<extern "C" fn()>>(address) };
            function.inspect(|function| function());
        }
    }
}

impl Drop for ShareGroup {
    fn drop(&mut self) {
        if process::is_exiting() {
            // OpenGL may have destroyed its own state, so the thread must not run its destructors.
            std::mem::forget(self.thread.clone());
        } else if self.thread.current_thread_index().is_none() {
            self.thread.install(destroy_context);
        }
    }
}

/// Returns the context's handle and its device's UUID.
fn create_context(application: GlHandles) -> Result<(Address, Option<[u8; 16]>)> {
    let context: Box<dyn NativeContext> = match application.window_system {
        WindowSystem::Egl => Box::new(egl::EglContext::new(application)?),
        // SAFETY: closing the display destroys the context; see `register_with_display`.
        WindowSystem::Glx => Box::new(unsafe { glx::GlxContext::new(application) }?),
    };
    context.enter().map_err(|error| error.with_code(CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR))?;
    // SAFETY: `run_job` lends the functions only while the context is current.
    let gl = unsafe { Gl::new(&*context) };
    let device_uuid = gl.as_ref().ok().and_then(Gl::get_device_uuid);
    context.leave();
    let handle = context.handle();
    THREAD_STATE.set(Some(ThreadState { gl: gl?, context }));
    Ok((handle, device_uuid))
}

fn destroy_context() {
    drop(THREAD_STATE.take());
}
