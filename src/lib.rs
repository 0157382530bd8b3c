//! Clutch, an OpenCL driver that drives a GPU through its vendor's driver.
//!
//! Each module imports only the modules listed after it; `docs/architecture.md` gives the reasons.

#[macro_use]
mod error;

mod usage_layer;

mod api;

mod objects;

mod scheduler;

mod device_enqueue;

mod trace;

mod memory;

mod backend;

mod opengl;

mod cl;
mod clock;
mod command;
mod features;
mod info;
mod process;
mod settings;

/// Thousands of commands are allocated on one thread and freed on another. That pattern is slow in
/// the C library's allocator, and slows the vendor driver's allocations too. Debug builds keep the
/// C allocator because the leak tests read its statistics.
#[cfg(not(debug_assertions))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
#[cfg(debug_assertions)]
use mimalloc as _;
