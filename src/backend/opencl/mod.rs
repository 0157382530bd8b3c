//! The backend that drives a vendor's OpenCL driver through its dispatch table.
//!
//! Every `unsafe` block here is a call into the vendor. It is sound when the handles are live,
//! which their owning wrappers guarantee, and the pointers cover what OpenCL says the call reads
//! and writes; each block says why that holds.

#[macro_use]
mod dispatch_table;

mod context;
mod cuda_graphs;
mod enqueue;
mod extension_table;
mod gl_sharing;
mod kernel;
mod library;
mod memory;
mod platform;
mod pointer_table;
mod program;
mod properties;
mod queue;
mod quirks;
mod relocation;
mod semaphore;
mod source_workarounds;
mod unified;
mod vendor_context;

pub use library::discover_platforms;
