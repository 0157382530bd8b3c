//! Semaphores, imported memory and `cl_nv_create_buffer`, over a mock vendor that adds them to PoCL.

mod api;
mod blocked_waits;
mod fault_injection;
mod graphics;
mod memory;
mod reporting;
mod semaphores;

use std::fs;
use std::process::Command;

use clutch_discovery::find_vendor_libraries;

use crate::harness::*;

/// Runs `body` over the mock, on the plain and discrete backends.
fn run_mocked(body: impl FnOnce(&Fixture) -> TestResult) {
    run_mocked_with([Setup::plain(), Setup::with_test_backend("discrete")], body);
}

fn run_mocked_with(
    setups: impl IntoIterator<Item = Setup>,
    body: impl FnOnce(&Fixture) -> TestResult,
) {
    let test = isolate_test(|| Fixture::run_with_fixture(body));
    with_mock(|use_mock| _ = test.run_each(setups.into_iter().map(use_mock)));
}

/// Builds the mock, and passes `body` a function that makes a setup use it.
fn with_mock(body: impl FnOnce(&(dyn Fn(Setup) -> Setup + Sync))) {
    let is_pocl = |name: &std::ffi::OsString| name.to_string_lossy().contains("pocl");
    let Some(pocl) = find_vendor_libraries().into_iter().find(is_pocl) else {
        skip_test("the mock vendor wraps PoCL, which is not among the vendors");
    };
    let build_directory = tempfile::tempdir().unwrap();
    let (source, mock) =
        (build_directory.path().join("mock.c"), build_directory.path().join("libmock.so"));
    fs::write(&source, include_str!("mock_vendor.c")).unwrap();
    let graphics_source = source.with_file_name("mock_graphics.c");
    fs::write(graphics_source, include_str!("mock_graphics.c")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror", "-o"]);
    assert!(compiler.arg(&mock).arg(source).arg("-ldl").status().unwrap().success());
    body(&|setup| setup.with_variable("CLUTCH_VENDORS", &mock).with_variable("MOCK_WRAPS", &pocl));
}

/// Polls `event`, so that a deadlock fails the test with a short timeout.
#[track_caller]
fn assert_completes(event: &Event) {
    wait_until("the command completes", || event.get_status() == Ok(CL_COMPLETE));
}

/// Asserts that `event` does not complete. A queue's first submitted command may be `CL_RUNNING`.
#[track_caller]
fn assert_incomplete(event: &Event) {
    sleep_for_state_change();
    assert!(event.get_status().unwrap() > CL_COMPLETE);
}
