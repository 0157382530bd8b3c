//! The interface to a window system's OpenGL binding.

use std::ffi::{CStr, c_void};

use crate::command::Address;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum WindowSystem {
    Egl,
    Glx,
}

/// Identifies an OpenGL context.
#[derive(Clone, Copy)]
pub struct GlHandles {
    pub window_system: WindowSystem,
    pub display: Address,
    pub context: Address,
}

/// A context of Clutch's own, which is destroyed when this is dropped. It stays on one thread.
pub trait NativeContext {
    fn handle(&self) -> Address;
    /// Makes the context current until [`Self::leave`].
    fn enter(&self) -> Result<()>;
    fn leave(&self);
    /// Null if the function is unknown.
    fn get_function(&self, name: &CStr) -> *const c_void;
}
