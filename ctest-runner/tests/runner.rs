//! The runner end to end, through the real loader, on a mock suite and mock drivers.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use quick_xml::events::Event;
use serde_json::Value;
use tempfile::TempDir;

const RUNNER: &str = env!("CARGO_BIN_EXE_ctest-runner");
const SOURCE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
const SELECTIONS: &str = "
    selections.core = { about = 'mock', suites = ['mock'], leave_out = ['mock/slow*'], long = ['*/z'] }
    suites.mock.binary = 'test_mock'";

struct Fixture(TempDir);

impl Fixture {
    /// `tests` is in the form that `mock_suite` describes, with commas between the lines.
    fn new(tests: &str) -> Self {
        let fixture = Self(TempDir::with_prefix("a cts ").unwrap());
        fs::create_dir(fixture.get_path("test_conformance")).unwrap();
        symlink(
            format!("{SOURCE_DIRECTORY}/mock_suite"),
            fixture.get_path("test_conformance/test_mock"),
        )
        .unwrap();
        fixture.set_tests(tests);
        fixture.write_file("selections.toml", SELECTIONS);
        fixture.build_driver("libvendor.so", "1.0");
        fixture.build_driver("libclutch.so", "1.0 Clutch 0.1");
        fixture
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_file(&self, name: &str, text: &str) {
        fs::write(self.get_path(name), text).unwrap();
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    fn set_tests(&self, tests: &str) {
        self.write_file("test_conformance/tests", &(tests.replace(", ", "\n") + "\n"));
    }

    fn build_driver(&self, name: &str, version: &str) {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(self.get_path(name));
        cc.arg(format!("-DDRIVER_VERSION=\"{version}\""))
            .arg(format!("{SOURCE_DIRECTORY}/mock_driver.c"));
        assert!(cc.status().unwrap().success());
    }

    /// Expects the exit `status`, and returns everything printed.
    #[track_caller]
    fn run_command(&self, status: i32, arguments: &str) -> String {
        let mut command = Command::new(RUNNER);
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
            .env("RUNNER", RUNNER)
            .env("CLUTCH_VENDORS", "libabsent.so:libpocl.so.2:./libvendor.so");
        command
            .env("BEFORE_LOADER", fs::read_to_string(self.get_path("before")).unwrap_or_default());
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{text}");
        text
    }

    #[track_caller]
    fn run_suite(&self, status: i32, arguments: &str) -> String {
        let common =
            "run --cts . --selections selections.toml --library libclutch.so --results out";
        self.run_command(status, &format!("{common} {arguments}"))
    }

    /// The tests given to each process since the last call.
    fn take_invocations(&self) -> Vec<String> {
        let invocations = self.read_file("test_conformance/starts");
        self.write_file("test_conformance/starts", "");
        invocations.lines().map(String::from).collect()
    }

    /// One field of every row of the judge's JSON.
    #[track_caller]
    fn read_report_column(&self, status: i32, arguments: &str, field: &str) -> Vec<String> {
        self.run_command(status, &format!("judge out --json out.json {arguments}"));
        let report: Value = serde_json::from_str(&self.read_file("out.json")).unwrap();
        let value = |row: &Value| row.pointer(field).and_then(Value::as_str).unwrap_or("-").into();
        report["tests"].as_array().unwrap().iter().map(value).collect()
    }
}

#[test]
fn each_test_runs_in_own_process_and_reports_status() {
    let fixture = Fixture::new(
        "a pass pass, b pass skip, c pass fail, d pass crash, e pass hang, slow hang hang",
    );
    fixture.run_suite(0, "--timeout 5 --jobs 2");
    let mut invocations = fixture.take_invocations();
    invocations.sort();
    assert_eq!(invocations.concat(), "aabbccddee");
    assert_eq!(invocations.len(), 10);
    assert_eq!(fixture.read_report_column(1, "", "/vendor/status"), ["pass"; 5]);
    assert_eq!(
        fixture.read_report_column(1, "", "/clutch/status"),
        ["pass", "skip", "fail", "crash", "timeout"]
    );
    assert_eq!(
        fixture.read_report_column(1, "", "/finding")[..3],
        ["-", "pass-became-skip", "regression"]
    );
    assert!(fixture.run_command(0, "show mock/d out").contains("final output"));

    fixture.run_command(1, "judge out --markdown out.md");
    let table = fixture.read_file("out.md");
    let row = "| mock | 5 | 5 pass | 1 pass, 1 skip, 1 fail, 1 crash, 1 timeout | 4 |";
    for part in [row, "Clutch: Mock GPU on Mock, driver 1.0 Clutch 0.1", "Left out: mock/slow."] {
        assert!(table.contains(part), "{table}");
    }
}

#[test]
fn batch_continues_after_crash_and_reports_it() {
    let fixture =
        Fixture::new("a - pass, b - crash, c - pass, d - order_dependent, e - skip, f - pass");
    fixture.run_suite(0, "--side clutch --batch 100");
    assert_eq!(fixture.take_invocations(), ["a b c d e f", "b", "c d e f", "d", "e f"]);
    assert_eq!(
        fixture.read_report_column(1, "", "/clutch/status"),
        ["pass", "crash", "pass", "pass", "skip", "pass"]
    );
    assert_eq!(
        fixture.read_report_column(1, "", "/finding"),
        ["-", "new-failure", "-", "fails-in-batch", "new-skip", "-"]
    );
}

#[test]
fn run_stops_at_deadline_and_resumes_after_truncated_line() {
    let fixture = Fixture::new("a - pass, b - hang, c - pass");
    fixture.run_suite(0, "--side clutch mock/a");
    assert!(fixture.run_suite(3, "--side clutch --budget 3").contains("2 tests remaining"));
    assert_eq!(fixture.read_report_column(1, "", "/finding"), ["-", "missing", "missing"]);

    let mut journal =
        fs::File::options().append(true).open(fixture.get_path("out/clutch.jsonl")).unwrap();
    journal.write_all(b"{\"result\":{\"te").unwrap();
    fixture.set_tests("a - fail, b - pass, c - pass");
    fixture.take_invocations();
    fixture.run_suite(0, "--side clutch");
    assert_eq!(fixture.take_invocations(), ["b", "c"]);
    assert_eq!(fixture.read_report_column(0, "", "/clutch/status"), ["pass"; 3]);
}

#[test]
fn results_of_another_build_are_kept_only_on_request() {
    let fixture = Fixture::new("a - pass, b - fail");
    fixture.run_suite(0, "--side clutch");
    assert!(fixture.run_suite(2, "--side clutch --env A=1").contains("another environment"));
    fixture.build_driver("libclutch.so", "1.0 Clutch 0.2");
    assert!(fixture.run_suite(2, "--side clutch").contains("another device or driver"));
    fixture.take_invocations();
    fixture.run_suite(0, "--side clutch --rerun not-passed");
    assert_eq!(fixture.take_invocations(), ["b"]);
    fixture.run_suite(3, "--side clutch --rerun all --budget 0");
    assert_eq!(fixture.read_report_column(1, "", "/finding"), ["missing"; 2]);
}

#[test]
fn full_run_adds_tests_excluded_by_short_run() {
    let fixture = Fixture::new("a - pass, z - pass");
    fixture.run_suite(0, "--side clutch --short");
    assert!(fixture.run_command(0, "judge out").contains("Left out: mock/z."));
    fixture.run_suite(0, "--side clutch");
    assert_eq!(fixture.take_invocations(), ["a", "z"]);
    assert!(!fixture.run_command(0, "judge out").contains("Left out"));
}

#[test]
fn shards_merge_and_missing_shard_is_reported() {
    let fixture = Fixture::new("a pass pass, b pass pass, c pass pass");
    fixture.run_suite(0, "--shard 2/2");
    assert_eq!(fixture.read_report_column(1, "", "/finding"), ["missing", "-", "missing"]);
    fs::rename(fixture.get_path("out"), fixture.get_path("second")).unwrap();
    fixture.run_suite(0, "--shard 1/2");
    assert_eq!(fixture.take_invocations(), ["b", "b", "a", "c", "a", "c"]);
    assert_eq!(fixture.read_report_column(0, "second", "/clutch/status"), ["pass"; 3]);
}

#[test]
fn draft_requires_reasons_and_matches_until_result_changes() {
    let fixture = Fixture::new("a fail fail, b skip skip, c pass crash");
    fixture.run_suite(0, "");
    let draft = fixture.run_command(0, "draft out");
    fixture.write_file("known.toml", &draft);
    let message = fixture.run_command(2, "judge out --expectations known.toml");
    assert!(message.contains("mock/c gives no reason"), "{message}");
    fixture.write_file("known.toml", &draft.replace("reason = \"\"", "reason = 'looked into'"));
    let reasons = fixture.read_report_column(0, "--expectations known.toml", "/reason");
    assert_eq!(reasons[1..], ["The same on the bare vendor: no \"such\" feature", "looked into"]);

    fixture.set_tests("a fail pass, b skip skip, c pass crash");
    fixture.run_suite(0, "--rerun all mock/a");
    assert_eq!(
        fixture.read_report_column(1, "--expectations known.toml", "/finding"),
        ["unexpected-pass", "-", "-"]
    );
}

#[test]
fn junit_is_well_formed_for_arbitrary_output() {
    let fixture = Fixture::new("a - pass, b - fail");
    fixture.run_suite(0, "--side clutch");
    fixture.run_command(1, "judge out --junit out.xml");
    let xml = fixture.read_file("out.xml");
    assert!(
        xml.contains(r#"tests="2" failures="1" skipped="0""#) && !xml.contains('\x1b'),
        "{xml}"
    );
    let mut reader = quick_xml::Reader::from_str(&xml);
    let failure = loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().as_ref() == "failure" => break tag,
            event => assert_ne!(event, Event::Eof),
        }
    };
    let text = reader.read_text(failure.name()).unwrap();
    assert!(quick_xml::escape::unescape(&text).unwrap().starts_with("ERROR: <a> & "));
}

#[test]
fn run_on_wrong_device_or_driver_is_rejected() {
    let fixture = Fixture::new("a pass pass");
    assert!(
        fixture
            .run_suite(2, "--side vendor --device-type cpu")
            .contains("ran on Mock GPU, not on ")
    );
    fs::remove_dir_all(fixture.get_path("out")).unwrap();

    fixture.write_file("before", "env OCL_ICD_VENDORS=../libvendor.so OCL_ICD_FILENAMES=");
    assert!(fixture.run_suite(2, "--side clutch").contains("did not load Clutch"));
    fixture.write_file(
        "before",
        "env OCL_ICD_VENDORS=../libclutch.so OCL_ICD_FILENAMES=../libclutch.so",
    );
    assert!(fixture.run_suite(2, "--side vendor").contains("vendor side loaded Clutch"));
    assert_eq!(fixture.read_report_column(1, "", "/finding"), ["missing"]);

    fixture.build_driver("libclutch.so", "1.0");
    assert!(fixture.run_suite(2, "").contains("is not Clutch"));
}

#[test]
fn results_of_version_0_1_0_give_the_same_report() {
    let fixture = Fixture(TempDir::new().unwrap());
    symlink(format!("{SOURCE_DIRECTORY}/samples/results-0.1.0"), fixture.get_path("out")).unwrap();
    let table = fixture.run_command(1, "judge out --json report.json");
    assert!(
        table.contains("CTS of unknown commit; `A=1`") && table.contains("Left out: mock/slow.")
    );
    let parse = |name| serde_json::from_str::<Value>(&fixture.read_file(name)).unwrap();
    assert_eq!(parse("report.json"), parse("out/report.json"));
}

#[test]
fn errors_name_invalid_arguments() {
    let fixture = Fixture::new("a pass pass");
    for (arguments, message) in [
        ("mock/typo", "matches `mock/typo`"),
        ("--selection typo", "there are: core"),
        ("--shard 0/2", "from 1 to N"),
        ("--env NAME", "NAME=VALUE"),
        ("--device-type accelerator", "no vendor has such a device"),
    ] {
        assert!(fixture.run_suite(2, arguments).contains(message), "{arguments}");
    }
    assert!(fixture.run_command(2, "judge .").contains("no results"));
    assert!(fixture.run_command(2, "run --cts absent --results out").contains("not a build"));
}

#[test]
fn unbuilt_suite_is_reported_until_it_is_built() {
    let fixture = Fixture::new("a pass pass");
    let selections = SELECTIONS.replace("['mock']", "['later', 'mock']");
    fixture.write_file(
        "selections.toml",
        &format!("{selections}\nsuites.later.binary = 'test_later'"),
    );
    assert!(fixture.run_suite(2, "").contains("these suites are not built: later"));
    assert_eq!(fixture.read_report_column(1, "", "/test"), ["later/(not built)", "mock/a"]);
    assert_eq!(fixture.read_report_column(1, "", "/finding"), ["missing", "-"]);

    symlink("test_mock", fixture.get_path("test_conformance/test_later")).unwrap();
    fixture.take_invocations();
    fixture.run_suite(0, "");
    assert_eq!(fixture.take_invocations(), ["a", "a"]);
    assert_eq!(fixture.read_report_column(0, "", "/test"), ["later/a", "mock/a"]);
}

#[test]
fn cpu_only_tests_are_excluded_on_gpu() {
    let fixture = Fixture::new("a pass pass, b fail fail");
    fixture
        .write_file("selections.toml", &SELECTIONS.replace("long =", "cpu_only = ['*/b'], long ="));
    fixture.run_suite(0, "");
    assert!(fixture.run_command(0, "judge out").contains("Left out: mock/b."));
}
