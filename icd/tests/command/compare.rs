//! `clutch compare`.

use serde_json::{Value, json};

use super::*;

/// A shell condition that holds only on the bare side.
const IS_BARE: &str = r#"test -d "$OCL_ICD_VENDORS""#;

fn compare_script(sandbox: &Sandbox, options: &[&str], script: &str) -> String {
    let arguments = [&["compare", "--runs", "1"], options, &["sh", "-c", script]].concat();
    expect_stdout(&sandbox.run_clutch(&arguments))
}

fn compare_script_as_json(sandbox: &Sandbox, script: &str) -> Value {
    serde_json::from_str(&compare_script(sandbox, &["--json", "--show-output"], script)).unwrap()
}

#[test]
fn compare_alternates_the_sides_after_a_warm_up() {
    let sandbox = Sandbox::new();
    let script = r#"echo noise; basename "$(cat "$OCL_ICD_VENDORS"/*.icd || echo "$OCL_ICD_VENDORS")" >>log"#;
    let table =
        expect_stdout(&sandbox.run_clutch(&["compare", "--runs", "2", "--", "sh", "-c", script]));
    let labels =
        Vec::from_iter(table.lines().skip(2).take(2).filter_map(|line| line.split("  ").next()));
    assert_eq!(labels, ["wall time", "CPU time"], "{table}");
    let log = fs::read_to_string(sandbox.get_path("log")).unwrap();
    assert_eq!(log, format!("{VENDOR_LIBRARY}\nlibclutch.so\n").repeat(3));
}

#[test]
fn compare_names_the_side_on_which_the_program_failed() {
    let script = "test -d \"$OCL_ICD_VENDORS\"";
    let output = Sandbox::new().run_clutch(&["compare", "sh", "-c", script]);
    assert_fails(&output, 1, "on Clutch: sh failed");
}

#[test]
fn program_without_opencl_has_warning_and_no_ratio() {
    let sandbox = Sandbox::new();
    let text = expect_stdout(&sandbox.run_clutch(&["compare", "--", "true"]));
    assert!(text.contains("Warning: on both sides, the program never used OpenCL."), "{text}");
    assert_eq!(text.matches("not comparable").count(), 2, "{text}");
    let report = compare_script_as_json(&sandbox, "true");
    assert_eq!(report["usage"], json!({"vendor": "unused", "clutch": "unused"}));
    assert_eq!(report["wall_time"]["ratio"], Value::Null);
    assert_eq!(report["output"]["result"], "empty");
    assert!(list_entries(&sandbox.get_path("tmp")).is_empty());
}

#[test]
fn usage_is_reported_for_each_side() {
    let sandbox = Sandbox::new();
    let compile_until = |name, statement: &str| {
        let source = SQUARE_SOURCE.replace(statement, &format!("return 0; {statement}"));
        sandbox.compile_c(&source, name, &["-lOpenCL"]);
    };
    compile_until("launched_kernels", "puts(");
    compile_until("no_kernel", "cl_command_queue queue");
    compile_until("no_context", "cl_context context");
    for (vendor, clutch) in [
        ("launched_kernels", "no_kernel"),
        ("no_kernel", "no_context"),
        ("no_context", "launched_kernels"),
    ] {
        let script = format!("if {IS_BARE}; then ./{vendor}; else ./{clutch}; fi");
        let report = compare_script_as_json(&sandbox, &script);
        assert_eq!(report["usage"], json!({"vendor": vendor, "clutch": clutch}));
        assert_eq!(report["wall_time"]["ratio"].is_f64(), clutch == "no_kernel", "{report}");
    }
    let text = compare_script(&sandbox, &[], &format!("{IS_BARE} && ./no_kernel; true"));
    for warning in [
        "on the bare vendor, the program created an OpenCL context, but launched no kernel.",
        "on Clutch, the program never used OpenCL.",
    ] {
        assert!(text.contains(warning), "{text}");
    }
}

#[test]
fn unobserved_use_is_not_reported_as_no_use() {
    let sandbox = Sandbox::new();
    sandbox.compile_c(SQUARE_SOURCE, "square", &["-lOpenCL"]);
    // The loader then behaves as one without layers does.
    let report = compare_script_as_json(&sandbox, "unset OPENCL_LAYERS; ./square");
    assert_eq!(report["usage"], json!({"vendor": "unknown_loader", "clutch": "unknown_loader"}));

    let report = compare_script_as_json(&sandbox, &format!("LD_PRELOAD={VENDOR_LIBRARY} env true"));
    assert_eq!(report["usage"]["clutch"], "bypassed_clutch");

    let query = r#"return !clGetExtensionFunctionAddressForPlatform(
        platform, "clEnqueueCommandBufferKHR"); cl_command_queue queue"#;
    let source = SQUARE_SOURCE.replace("cl_command_queue queue", query);
    sandbox.compile_c(&source, "query", &["-lOpenCL"]);
    let report = compare_script_as_json(&sandbox, "./query || true");
    assert_eq!(report["usage"]["clutch"], "unknown_command_buffers");
}

#[test]
fn only_warm_up_is_observed() {
    let sandbox = Sandbox::new();
    compare_script(&sandbox, &[], r#"echo "${OPENCL_LAYERS+layer} ${LD_DEBUG-}" >>log"#);
    let log = fs::read_to_string(sandbox.get_path("log")).unwrap();
    assert_eq!(log, "layer files\nlayer files\n \n \n");
}

#[test]
fn differing_output_is_reported_and_process_id_is_not() {
    let sandbox = Sandbox::new();
    sandbox.compile_c(SQUARE_SOURCE, "square", &["-lOpenCL"]);
    let text = compare_script(&sandbox, &[], "echo $$; ./square");
    assert!(text.contains("Warning: the outputs differ, first at line 2:"), "{text}");
    assert_eq!(text.matches("Warning").count(), 1, "{text}");
    assert!(compare_script(&sandbox, &[], "echo a").ends_with("The outputs are identical.\n"));
    let report = compare_script_as_json(&sandbox, "echo $$; echo a");
    assert_eq!(report["output"], json!({"result": "varying", "varying_line_count": 1}));
}

#[test]
fn difference_within_spread_is_no_difference() {
    let sandbox = Sandbox::new();
    sandbox.compile_c(SQUARE_SOURCE, "square", &["-lOpenCL"]);
    // Only the warm-up needs OpenCL. The first timed run of each side is the slowest of all.
    let script = r#"echo >>log; case $(wc -l <log) in 1|2) ./square;; 3|4) sleep 1;; esac"#;
    let output = sandbox.run_clutch(&["compare", "--runs", "3", "--json", "sh", "-c", script]);
    let times = &serde_json::from_str::<Value>(&expect_stdout(&output)).unwrap()["wall_time"];
    assert_eq!(times["difference"], "no_difference");
    assert!(times["clutch"]["spread"][1].as_f64().unwrap() >= 1.0, "{times}");
}
