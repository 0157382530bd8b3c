//! The CUDA backend's tests, which need no GPU. Each body runs in a child process, through the real
//! loader, over the mock vendor and the mock `libcuda` in `mocks/`. They need a C compiler.

#[macro_use]
extern crate clutch_test_attribute;

#[macro_use]
#[path = "../driver/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "shared with the driver's tests")]
mod harness;

#[path = "../driver/interop/api.rs"]
#[allow(dead_code, reason = "shared with the driver's tests")]
mod interop_api;

#[path = "../driver/opengl/gl.rs"]
#[allow(dead_code, unused_imports, reason = "shared with the driver's tests")]
mod gl;

mod failures;
mod graphs;
mod images;
mod interop;
mod launches;
mod memory;
mod mock;
mod opengl;
mod priorities_and_timers;
mod programs;
mod selection;
mod tracing;
mod unified;

fn main() -> std::process::ExitCode {
    harness::runner::run_tests()
}
