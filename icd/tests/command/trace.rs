//! `clutch run --trace` and `clutch summary`.

use super::*;

fn run_traced(sandbox: &Sandbox, script: &str) -> Output {
    sandbox.run_clutch(&["run", "--trace", "trace.json", "--", "sh", "-c", script])
}

/// The count in the summary's row for the kernel.
fn parse_launch_count(summary: &[u8]) -> Option<u32> {
    let summary = String::from_utf8_lossy(summary);
    let row = summary.lines().find_map(|line| line.strip_prefix("square "))?;
    row.split_whitespace().next()?.parse().ok()
}

#[test]
fn processes_share_a_trace_and_the_next_run_replaces_it() {
    let sandbox = Sandbox::new();
    sandbox.compile_c(SQUARE_SOURCE, "square", &["-lOpenCL"]);
    let output = run_traced(&sandbox, "cd tmp; ../square & ../square; wait");
    assert_eq!(expect_stdout(&output).matches(" Clutch ").count(), 2);
    assert_eq!(parse_launch_count(&output.stderr), Some(2), "{output:?}");

    let output = run_traced(&sandbox, "./square; exit 42");
    assert_fails(&output, 42, "device to host");
    assert_eq!(parse_launch_count(&output.stderr), Some(1));
    assert_eq!(parse_launch_count(&sandbox.run_clutch(&["summary", "trace.json"]).stdout), Some(1));
}

#[test]
fn trace_of_killed_program_is_complete_up_to_last_call() {
    let sandbox = Sandbox::new();
    // The program prints once it has its result.
    let killed = SQUARE_SOURCE.replace("puts(", "raise(SIGKILL), puts(");
    sandbox.compile_c(&killed, "square", &["-include", "signal.h", "-lOpenCL"]);
    let output = run_traced(&sandbox, "exec ./square");
    assert_fails(&output, 128 + libc::SIGKILL, "SIGKILL");
    assert_eq!(parse_launch_count(&output.stderr), Some(1), "{output:?}");
}

#[test]
fn signal_is_forwarded_to_program() {
    // The delay lets `clutch` install its signal handler.
    let output = run_traced(&Sandbox::new(), "sleep 1; kill -TERM $PPID; exec sleep 60");
    assert_fails(&output, 128 + libc::SIGTERM, "0 commands");
}

#[test]
fn non_trace_file_is_neither_overwritten_nor_summarized() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.get_path("trace.json"), "mine").unwrap();
    assert_fails(&run_traced(&sandbox, "true"), 125, "not a Clutch trace");
    assert_fails(&sandbox.run_clutch(&["summary", "trace.json"]), 1, "not a Clutch trace");
    assert_eq!(fs::read(sandbox.get_path("trace.json")).unwrap(), b"mine");
}

#[test]
fn summary_names_what_bounds_program() {
    let sandbox = Sandbox::new();
    sandbox.compile_c(include_str!("../bound.c"), "bound", &["-lOpenCL"]);
    for activity in ["kernels", "transfers", "launches", "the host"] {
        let output = run_traced(&sandbox, &format!("./bound '{activity}'"));
        assert_fails(&output, 0, &format!("The program is bound by {activity}.\n"));
        assert_fails(&output, 0, "1 × clCreateBuffer: CL_INVALID_BUFFER_SIZE (-61)\n      size");
        assert_fails(&output, 0, "builds: 1, which took");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("never returned"), "{output:?}");
    }
    assert_fails(&run_traced(&sandbox, "true"), 0, "made no OpenCL call");
}

#[test]
fn program_killed_inside_build_is_bound_by_builds() {
    let sandbox = Sandbox::new();
    sandbox.compile_c(include_str!("../bound.c"), "bound", &["-lOpenCL"]);
    assert_fails(&run_traced(&sandbox, "exec ./bound builds"), 128 + libc::SIGKILL, "SIGKILL");
    let summary = expect_stdout(&sandbox.run_clutch(&["summary", "trace.json"]));
    let (_, rest) = summary.split_once("never returned: clBuildProgram, entered ").expect(&summary);
    let seconds: f64 = rest.split_once("s before").unwrap().0.parse().unwrap();
    assert!(seconds >= 3.0, "{summary}");
    assert!(summary.ends_with("The program is bound by builds.\n"), "{summary}");
}
