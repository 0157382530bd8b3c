//! The driver's integration tests. Each body runs in a child process, through the real loader, on
//! a GPU if there is one. The binary needs only `libclutch.so`, in its directory or an ancestor.
//! A test that cannot run calls `skip_test`, and is counted as ignored with its reason.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `CLUTCH_VENDORS`, `CLUTCH_BACKEND` | the vendors and the backend to run over; other `CLUTCH_*` settings are each test's own |
//! | `DRIVER_TESTS_LIBRARY` | the driver to test |
//! | `DRIVER_TESTS_BARE` | if set, run on the vendor alone, where tests of Clutch's additions fail |
//! | `DRIVER_TESTS_VERBOSE` | if set, also print the output of children that pass |
//! | `DRIVER_TESTS_SEED` | the first seed of the random command graphs (default 1) |
//! | `DRIVER_TESTS_SECONDS` | the timeout of one child (default 300, or what the test sets) |

#[macro_use]
extern crate clutch_test_attribute;

#[macro_use]
mod harness;

mod argument_kinds;
mod backlog;
mod buffers;
mod callbacks;
mod command_buffers;
mod device_addresses;
mod devices;
mod exit;
mod exit_callbacks;
mod failures;
mod fault_injection;
mod host_dependencies;
mod host_pointers;
mod images;
mod interop;
mod invalid_arguments;
mod invalid_handles;
mod kernels;
mod lifetimes;
mod non_blocking;
mod opengl;
mod ordering;
mod pointer_origins;
mod pool;
mod programs;
mod queries;
mod random;
mod scale;
mod staging;
mod svm;
mod thread_failures;
mod tracing;
mod usm;
mod vendors;
mod waiting;

fn main() -> std::process::ExitCode {
    harness::runner::run_tests()
}
