//! `cl_khr_gl_sharing` and `cl_khr_gl_event`, with Mesa's OpenGL.

#[macro_use]
pub mod gl;

mod contents;
mod errors;
mod glx;
mod ordering;

use gl::*;

use crate::harness::*;

/// Sharing is off by default on NVIDIA.
fn request_sharing(setup: Setup) -> Setup {
    setup.with_variable("CLUTCH_EXTENSIONS", "+cl_khr_gl_sharing")
}

/// Runs `body` with a core profile context, on the plain and discrete backends.
fn run_shared(body: impl FnOnce(&GlContext, &Fixture) -> TestResult) {
    let test = isolate_test(|| run_with_gl(&GlContext::new(), body));
    test.run_each([Setup::plain(), Setup::with_test_backend("discrete")].map(request_sharing));
}
