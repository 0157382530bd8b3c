//! Replays command buffers as CUDA graphs, alongside NVIDIA's OpenCL driver.
//!
//! The vendor's PTX is loaded into a CUDA context, and the command buffer's buffers are relocated
//! to memory that both drivers map. A command buffer that cannot be proven to behave identically
//! falls back to replay through the vendor.

#[macro_use]
mod driver;

mod compiler;
mod device;
mod graph;
mod node;

pub use compiler::CudaGraphCompiler;
