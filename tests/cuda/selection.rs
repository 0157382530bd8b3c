//! `CLUTCH_BACKEND`, and the log line that reports the selection.

use crate::harness::*;
use crate::mock::*;

#[test]
fn log_names_backend_and_reason() {
    let test = isolate_test(|| {
        Context::new(&list_devices(true)?)?;
        Ok(())
    });
    let setup = || create_mock_setup().with_variable("CLUTCH_LOG", "info");
    let with_backend = |name| setup().with_variable("CLUTCH_BACKEND", name);
    for (setup, expected) in [
        (setup(), "cuda (CLUTCH_BACKEND=cuda)"),
        (with_backend("opencl"), "opencl (CLUTCH_BACKEND=opencl)"),
        (with_backend("auto"), "opencl (cuda is experimental"),
        (setup().with_variable("MOCK_HIDES_DEVICE", "1"), "opencl (cuda failed: no CUDA device"),
    ] {
        let output = test.run(&setup);
        assert!(output.contains(&format!("clutch: backend: {expected}")), "{output}");
    }
}

#[test]
fn unloadable_libcuda_falls_back_to_opencl() {
    let test = isolate_test(|| {
        Context::new(&list_devices(true)?)?;
        Ok(())
    });
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("libcuda.so.1"), "not a library").unwrap();
    let output = test.run(&create_mock_setup().with_variable("LD_LIBRARY_PATH", directory.path()));
    assert!(output.contains("backend: opencl (cuda failed: cannot load libcuda.so.1"), "{output}");
}

#[test]
fn calls_leave_the_context_stack_unchanged() {
    run_mocked(|fixture| {
        assert_eq!(get_stack_depth(), 0);
        let counters = fixture.create_counters()?;
        fixture.queue.launch(&fixture.create_advance_kernel(&counters, 1)?, COUNTER_COUNT)?;
        fixture.assert_advanced(&counters, [1]);
        assert_eq!(get_stack_depth(), 0);
        Ok(())
    });
}
