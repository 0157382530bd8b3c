//! A small OpenCL client that opens the ICD loader at run time.
//!
//! Objects release their handle when dropped, and `raw()` exposes it to [`call!`], which calls any
//! core entry point, or to [`CommandBufferApi`]. A method makes the OpenCL call it is named after
//! and validates nothing, so that the caller observes the driver's own result and latency.
//!
//! Kernels are trusted: an out-of-bounds access can corrupt the process on a CPU device.

mod command_buffer;
mod command_buffer_api;
mod context;
mod enqueue;
mod error;
mod event;
mod ffi;
mod memory;
mod platform;
mod program;
mod queue;

pub use bytemuck::{self, Pod};
pub use cl3;
pub use command_buffer::{CommandBuffer, MutableCommand, MutableDispatchUpdate, SyncPoint};
pub use command_buffer_api::CommandBufferApi;
pub use context::Context;
pub use enqueue::{Enqueue, EnqueueOutput, NdRange, Rect};
pub use error::{Error, Result};
pub use event::{Event, UserEvent};
pub use ffi::{Info, check_status, create, loader};
pub use memory::{Buffer, Image, Memory, Svm};
pub use platform::{Device, Platform};
pub use program::{Argument, Kernel, LocalMemory, Program};
pub use queue::{Mapping, Queue};

/// Every OpenCL type and constant.
pub mod sys {
    pub use cl3::ext::*;

    /// As in the Khronos header; `opencl-sys` 0.6 has a wrong value.
    pub const CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR: cl_properties = 0x12B7;
}
