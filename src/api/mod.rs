//! The C API: converts pointers to typed values and errors to error codes.
//!
//! Every entry point has the same safety requirement: its arguments satisfy the OpenCL
//! specification. The wrappers in `pointers.rs` can only be obtained as such arguments. Where a
//! pointer's length is a separate argument, an `unsafe` block combines the two.

#![allow(non_snake_case, clippy::too_many_arguments, clippy::missing_safety_doc)]

#[macro_use]
mod boundary;

mod command_buffer;
mod context;
mod copy;
mod device;
mod dispatch;
mod enqueue;
mod event;
mod external_memory;
mod gl_sharing;
mod global_variables;
mod image;
mod kernel;
mod launch;
mod memory;
mod mutable_dispatch;
mod platform;
mod pointers;
mod program;
mod queue;
mod recording;
mod sampler;
mod semaphore;
mod svm;
mod transfer;
mod unsupported;
mod usm;

/// Imports shared by the entry point modules.
mod prelude {
    pub use std::ffi::c_void;

    pub use super::boundary::{
        run_create_entry_point, run_entry_point, run_info_query, run_pointer_entry_point,
    };
    pub use super::enqueue::{EventArgs, build_and_enqueue_command, run_enqueue_entry_point};
    pub use super::pointers::*;
    pub use crate::cl::*;
    pub use crate::command::Address;
    pub use crate::error::Result;
    pub use crate::objects::*;
}
