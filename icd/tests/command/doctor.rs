//! `clutch doctor`.

use serde_json::{Value, json};

use super::*;

fn run_doctor(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Value {
    let mut command = sandbox.build_command("build/clutch", &["doctor", "--json"]);
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.success(), report["problems"] == json!([]));
    report
}

#[track_caller]
fn assert_problems(report: &Value, expected: &[&str]) {
    let problems = report["problems"].as_array().unwrap();
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, part) in problems.iter().zip(expected) {
        assert!(problem["what"].as_str().unwrap().contains(part), "{problem}");
    }
}

#[test]
fn report_lists_added_and_hidden_features() {
    let sandbox = Sandbox::new();
    let report = run_doctor(&sandbox, &[("CLUTCH_EXTENSIONS", "-cl_khr_fp64")]);
    assert_problems(&report, &[]);
    let device = &report["devices"][0];
    let contains_name = |list: &Value, name| list.as_array().unwrap().contains(&json!(name));
    assert!(contains_name(&device["vendor"]["features"], "cl_khr_fp64"));
    assert!(contains_name(&device["hidden"], "cl_khr_fp64"));
    assert!(contains_name(&device["added"], "cl_khr_throttle_hints"));
    assert_eq!(device["backend"], "opencl (the vendor is not NVIDIA)");

    let text = expect_stdout(&sandbox.run_clutch(&["doctor"]));
    assert!(text.contains("transfer ok, kernel ok, events ok, command buffer ok"), "{text}");
    assert!(text.ends_with("No problems found.\n"), "{text}");
}

#[test]
fn load_errors_are_reported_and_valid_vendor_is_tested() {
    let sandbox = Sandbox::new();
    let crash = "#include <stdlib.h>\n__attribute__((constructor)) void f(void) { abort(); }";
    sandbox.compile_c(crash, "libcrash.so", &["-shared", "-fPIC"]);
    let vendors =
        format!("libabsent.so:libm.so.6:./libcrash.so:build/libclutch.so:{VENDOR_LIBRARY}");
    let report = run_doctor(&sandbox, &[("CLUTCH_VENDORS", &vendors)]);
    let reasons = ["libabsent.so does not load: cannot open", "not an OpenCL driver", "SIGABRT"];
    assert_problems(&report, &reasons);
    assert_eq!(
        report["vendors"][3],
        json!({"library": VENDOR_LIBRARY, "devices": 1, "error": null})
    );
    assert_eq!(report["devices"][0]["self_test"][1], json!({"name": "kernel", "error": null}));
}

#[test]
fn invalid_settings_and_failing_device_are_problems() {
    let sandbox = Sandbox::new();
    let report = run_doctor(&sandbox, &[("CLUTCH_DEVICES", "7"), ("CLUTCH_GRAPH", "never")]);
    assert_problems(&report, &["the nearest is CLUTCH_GRAPHS", "names device 7"]);
    assert_eq!(report["devices"][0]["number"], 0);

    let report = run_doctor(&sandbox, &[("CLUTCH_TEST_BACKEND", "memory=1000000")]);
    assert_problems(&report, &["device 0 fails its transfer test"]);
}

#[test]
fn missing_driver_and_missing_vendor_are_problems() {
    let sandbox = Sandbox::new();
    fs::remove_file(sandbox.get_path("build/libclutch.so")).unwrap();
    let report = run_doctor(&sandbox, &[("CLUTCH_VENDORS", "tmp")]);
    assert_problems(&report, &["libclutch.so", "no vendor offers a device"]);
}
