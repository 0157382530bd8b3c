//! The backend that runs a context of one NVIDIA GPU on the CUDA driver API. The vendor's OpenCL
//! driver still supplies device information, and compiles source to PTX.
//!
//! Each file imports only those that are declared before it.

#[macro_use]
mod driver;

#[macro_use]
mod device;

mod module;

mod kernel;

mod program_cache;

mod program;

mod stream;

mod fence;

mod allocation;

mod unified;

mod image_format;

mod image;

mod copy;

mod mapping;

mod memory;

mod graphics;

mod node;

mod launch;

mod timeline;
mod transfer_kernels;

mod graph;

mod graph_cache;

mod batch;

mod printf_buffer;

mod semaphore;

mod encoder;

mod queue;

mod context;

mod reported_device;

mod platform;

pub use platform::wrap_platform;
pub use reported_device::reports_cuda_capabilities;
