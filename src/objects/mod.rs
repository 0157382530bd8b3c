//! OpenCL's objects, in safe Rust.

mod command_buffer;
mod command_builder;
mod context;
mod copy;
mod device;
mod event;
mod gl_context;
mod interop;
mod kernel;
mod launch;
mod mapping;
mod memory;
mod object;
mod platform;
mod program;
mod queue;
mod rect;
mod sampler;
mod semaphore;
mod svm;
mod usm;

pub use command_buffer::{CommandBuffer, DispatchUpdate, MutableCommand, RecordTarget};
pub use command_builder::{CommandBuilder, Enqueued};
pub use context::Context;
pub use copy::HostOperand;
pub use device::Device;
pub use event::Event;
pub use interop::is_list_property;
pub use kernel::{ArgValue, ExecInfoValue, Kernel};
pub use launch::WorkSizes;
pub use memory::{HostData, ImageRequest, Memory};
pub use object::{DISPATCH_TABLE, Object, ObjectType};
pub use platform::{Platform, get_platforms};
pub use program::Program;
pub use queue::Queue;
pub use rect::Rect;
pub use sampler::Sampler;
pub use semaphore::Semaphore;

use crate::cl::*;
use crate::error::Result;

/// Returns the name-value pairs of `properties`, without the terminator. A duplicate name fails
/// with `error_code`.
pub fn parse_property_pairs(
    properties: &[cl_properties],
    error_code: cl_int,
) -> Result<impl Iterator<Item = (cl_properties, cl_properties)>> {
    let iterate_pairs = || properties.as_chunks().0.iter().map(|&[name, value]| (name, value));
    for (index, (name, _)) in iterate_pairs().enumerate() {
        ensure!(
            iterate_pairs().take(index).all(|(previous_name, _)| previous_name != name),
            error_code,
            "duplicate property {name:#x}"
        );
    }
    Ok(iterate_pairs())
}
