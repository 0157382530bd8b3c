//! End-to-end tests of the `clutch` command, with the real driver over PoCL.

mod compare;
mod doctor;
mod replace;
mod samples;
mod trace;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

const VENDOR_LIBRARY: &str = "libpocl.so.2";
const SQUARE_SOURCE: &str = include_str!("../square.c");

/// A temporary directory with `build/clutch` and `build/libclutch.so`, and a quote and a space in
/// its name.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        let sandbox =
            Self(TempDir::with_prefix_in("it's a ", env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::create_dir(sandbox.get_path("build")).unwrap();
        fs::create_dir(sandbox.get_path("tmp")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_clutch"), sandbox.get_path("build/clutch")).unwrap();
        let driver = Path::new(env!("CARGO_BIN_EXE_clutch")).with_file_name("libclutch.so");
        fs::hard_link(driver, sandbox.get_path("build/libclutch.so")).unwrap();
        sandbox
    }

    fn get_path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative)
    }

    fn build_command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.get_path(program));
        command.args(arguments).current_dir(&self.0);
        command.env("CLUTCH_VENDORS", VENDOR_LIBRARY).env("TMPDIR", self.get_path("tmp"));
        command
    }

    /// Compiles `source` into `output`.
    fn compile_c(&self, source: &str, output: &str, options: &[&str]) {
        fs::write(self.get_path("source.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["source.c", "-o", output]).args(options);
        expect_stdout(&compiler.current_dir(&self.0).output().unwrap());
    }

    fn run_clutch(&self, arguments: &[&str]) -> Output {
        self.build_command("build/clutch", arguments).output().unwrap()
    }
}

#[track_caller]
fn expect_stdout(output: &Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

#[track_caller]
fn assert_fails(output: &Output, status: i32, message: &str) {
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
}

fn list_entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten() {
        let path = entry.unwrap().path();
        paths.extend(list_entries(&path));
        paths.push(path);
    }
    paths.sort();
    paths
}

#[test]
fn run_exposes_only_driver_and_forwards_vendor_list() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.get_path("build/pocl.icd"), format!("{VENDOR_LIBRARY}\r\n")).unwrap();
    let names = ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "CLUTCH_VENDORS"];
    let mut command = sandbox.build_command("build/clutch", &["run", "--", "printenv"]);
    command.args(names).env_remove("CLUTCH_VENDORS");
    command.env("OCL_ICD_VENDORS", "build").env("OCL_ICD_FILENAMES", "libabsent.so");
    let driver = sandbox.get_path("build/libclutch.so");
    let expected = format!("{0}\n{0}\nlibabsent.so:{VENDOR_LIBRARY}:@bundled\n", driver.display());
    assert_eq!(expect_stdout(&command.output().unwrap()), expected);
    assert!(list_entries(&sandbox.get_path("tmp")).is_empty());
}

#[test]
fn run_with_sycl_sets_variables_that_are_unset() {
    let sandbox = Sandbox::new();
    let names = ["CLUTCH_PLATFORM_NAME", "SYCL_DEVICE_ALLOWLIST", "ONEAPI_DEVICE_SELECTOR"];
    let mut command = sandbox.build_command("build/clutch", &["run", "--sycl", "--", "printenv"]);
    for name in names {
        command.arg(name).env_remove(name);
    }
    command.arg("CLUTCH_BACKEND").env("CLUTCH_BACKEND", "opencl");
    assert_eq!(expect_stdout(&command.output().unwrap()), "clutch\n\nopencl:*\nopencl\n");
}

#[test]
fn run_forwards_arguments_status_and_signals() {
    let sandbox = Sandbox::new();
    let output = sandbox.run_clutch(&["run", "printf", "[%s]", "--help", "a  b", "$HOME", ""]);
    assert_eq!(expect_stdout(&output), "[--help][a  b][$HOME][]");
    let run_script = |script| sandbox.run_clutch(&["run", "--", "sh", "-c", script]).status;
    assert_eq!(run_script("exit 42").code(), Some(42));
    assert_eq!(run_script("kill -TERM $$").signal(), Some(libc::SIGTERM));
    assert_eq!(run_script("kill -PIPE $$").signal(), Some(libc::SIGPIPE));
}

#[test]
fn run_reports_missing_program_vendor_and_driver() {
    let sandbox = Sandbox::new();
    assert_fails(&sandbox.run_clutch(&["run", "no-such-program"]), 127, "no-such-program");
    assert_fails(&sandbox.run_clutch(&["run", "./tmp"]), 126, "./tmp");

    let mut command = sandbox.build_command("build/clutch", &["run", "true"]);
    let output = command.env("CLUTCH_VENDORS", "libabsent.so:libm.so.6").output().unwrap();
    for message in ["libabsent.so: cannot open", "libm.so.6: not an OpenCL", "pocl-opencl-icd"] {
        assert_fails(&output, 125, message);
    }

    // With `@bundled` the vendors depend on the program's loader, so the driver reports the error.
    let mut command = sandbox.build_command("build/clutch", &["run", "build/clutch", "probe"]);
    let output = command.env("CLUTCH_VENDORS", "@bundled").output().unwrap();
    assert_fails(&output, 0, "found no OpenCL vendor");

    fs::remove_file(sandbox.get_path("build/libclutch.so")).unwrap();
    assert_fails(&sandbox.run_clutch(&["run", "true"]), 125, "lib/libclutch.so");
}

#[test]
fn installation_is_independent_of_build_and_uninstalls_exactly() {
    let sandbox = Sandbox::new();
    let prefix = sandbox.get_path("prefix");
    fs::create_dir_all(prefix.join("lib")).unwrap();
    fs::create_dir_all(prefix.join("etc/OpenCL/vendors")).unwrap();
    fs::write(prefix.join("etc/OpenCL/vendors/vendor.icd"), VENDOR_LIBRARY).unwrap();
    let before = list_entries(&prefix);

    let report = expect_stdout(&sandbox.run_clutch(&["install", "--prefix", "prefix"]));
    assert!(report.contains("Applications see this platform first: "), "{report}");
    fs::remove_dir_all(sandbox.get_path("build")).unwrap();

    let driver = format!("{}\n", prefix.join("lib/libclutch.so").display());
    let registration = prefix.join("etc/OpenCL/vendors/clutch.icd");
    assert_eq!(fs::read_to_string(&registration).unwrap(), driver);
    assert_eq!(registration.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    let run_installed = |arguments| {
        expect_stdout(&sandbox.build_command("prefix/bin/clutch", arguments).output().unwrap())
    };
    assert_eq!(run_installed(&["run", "printenv", "OCL_ICD_VENDORS"]), driver);
    let advice = format!("{}; printenv OCL_ICD_VENDORS", report.lines().last().unwrap());
    assert_eq!(expect_stdout(&Command::new("sh").args(["-c", &advice]).output().unwrap()), driver);

    run_installed(&["install", "--prefix", "tmp/../prefix/"]);
    run_installed(&["uninstall", "--prefix", "prefix"]);
    assert_eq!(list_entries(&prefix), before);
}

#[test]
fn uninstall_keeps_non_empty_directory() {
    let sandbox = Sandbox::new();
    expect_stdout(&sandbox.run_clutch(&["install", "--prefix", "new"]));
    fs::write(sandbox.get_path("new/bin/other"), "").unwrap();
    expect_stdout(&sandbox.run_clutch(&["uninstall", "--prefix", "new"]));
    assert_eq!(
        list_entries(&sandbox.get_path("new")),
        ["new/bin", "new/bin/other"].map(|p| sandbox.get_path(p))
    );
    assert_fails(
        &sandbox.run_clutch(&["uninstall", "--prefix", "new"]),
        1,
        "has installed nothing in",
    );
}

#[test]
fn install_rejects_overwriting_foreign_file() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.get_path("tmp/bin")).unwrap();
    fs::write(sandbox.get_path("tmp/bin/clutch"), "mine").unwrap();
    assert_fails(&sandbox.run_clutch(&["install", "--prefix", "tmp"]), 1, "bin/clutch exists");
    assert_eq!(list_entries(&sandbox.get_path("tmp")).len(), 2);
    assert_eq!(fs::read(sandbox.get_path("tmp/bin/clutch")).unwrap(), b"mine");
    assert_fails(&sandbox.run_clutch(&["install", "--prefix", "a:b"]), 1, "colon");
}

#[test]
fn bash_completes_commands() {
    let script = "source <(\"$0\" completions bash); COMP_WORDS=(clutch unin); COMP_CWORD=1
                  _clutch clutch unin clutch; echo \"${COMPREPLY[@]}\"";
    let bash = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_clutch")]).output();
    assert_eq!(expect_stdout(&bash.unwrap()), "uninstall\n");
}

#[test]
fn bench_times_both_sides_with_the_driver_beside_the_command() {
    let sandbox = Sandbox::new();
    let filter = "launch + clFinish";
    expect_stdout(
        &sandbox.run_clutch(&["bench", "--quick", "--filter", filter, "--json", "out.json"]),
    );
    let report: serde_json::Value =
        serde_json::from_slice(&fs::read(sandbox.get_path("out.json")).unwrap()).unwrap();
    assert_eq!(report["clutch"]["platform"], "Portable Computing Language");
    assert_eq!(report["clutch"]["is_clutch"], true);
    assert!(report["rows"][0]["ratio"].is_f64(), "{report}");
    assert_fails(
        &sandbox.run_clutch(&["bench", "--filter", "no such row"]),
        1,
        "no row is selected",
    );
}
