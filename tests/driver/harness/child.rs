//! Runs a test's body in a child process: this binary again, with the test's name in a variable.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::str::FromStr;
use std::sync::{Condvar, Mutex};
use std::{env, io};

use super::runner::{CURRENT_TEST, Skip, skip_test};
use super::{Setup, TestResult};

const TEST_NAME_VARIABLE: &str = "DRIVER_TESTS_CHILD";
/// Distinguishes a body that returned from one that never started or that called `exit`.
const PASS_MARKER: &str = "the body passed";
/// Precedes the reason for a skip, on the same line.
const SKIP_MARKER: &str = "the body was skipped: ";
/// More processes on one GPU reduce the throughput.
const MAX_CHILD_COUNT: usize = 6;

/// Parses the environment variable `name`.
pub fn parse_variable<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    let value = text.trim().parse();
    Some(value.unwrap_or_else(|_| panic!("invalid {name} value {text:?}")))
}

/// The test to run, if this process is a child.
pub(super) fn get_test_name() -> Option<String> {
    parse_variable(TEST_NAME_VARIABLE)
}

pub(super) fn exit_as_skipped(reason: &str) -> ! {
    println!("{SKIP_MARKER}{reason}");
    process::exit(0)
}

/// In the child, runs `body` and exits. In the parent, returns a handle that spawns children.
pub fn isolate_test(body: impl FnOnce() -> TestResult) -> IsolatedTest {
    if get_test_name().is_some() {
        set_timeout(300);
        body().unwrap();
        println!("{PASS_MARKER}");
        process::exit(0);
    }
    IsolatedTest { name: CURRENT_TEST.get().expect("`isolate` is called on the test's thread") }
}

/// Makes `SIGALRM` terminate this child `seconds` from now, even if the parent has exited.
/// `DRIVER_TESTS_SECONDS` overrides `seconds`.
pub fn set_timeout(seconds: u32) {
    // SAFETY: takes no pointer.
    unsafe { libc::alarm(parse_variable("DRIVER_TESTS_SECONDS").unwrap_or(seconds)) };
}

pub struct IsolatedTest {
    name: &'static str,
}

impl IsolatedTest {
    /// Runs the body and returns the child's output and log. Propagates a failure or a skip.
    pub fn run(&self, setup: &Setup) -> String {
        self.try_run(setup).unwrap_or_else(|skip| skip_test(skip.0))
    }

    /// Runs the body under every setup. A skip is propagated after the other setups have run.
    pub fn run_each(&self, setups: impl IntoIterator<Item = Setup>) -> Vec<String> {
        let results: Vec<_> = setups.into_iter().map(|setup| self.try_run(&setup)).collect();
        results.into_iter().map(|result| result.unwrap_or_else(|skip| skip_test(skip.0))).collect()
    }

    fn try_run(&self, setup: &Setup) -> Result<String, Skip> {
        let (status, output) = self.spawn_child(setup).expect("failed to spawn the child process");
        if status.success()
            && let Some((_, reason)) = output.split_once(SKIP_MARKER)
        {
            return Err(Skip(reason.lines().next().unwrap_or_default().to_owned()));
        }
        let termination = match status.signal() {
            Some(libc::SIGALRM) => "timed out".to_owned(),
            _ => format!("terminated with {status}"),
        };
        let passed = status.success() && output.contains(PASS_MARKER);
        assert!(passed, "the child {termination} under {setup:?}\n{output}");
        if env::var_os("DRIVER_TESTS_VERBOSE").is_some() {
            println!("---- {} under {setup:?}\n{output}", self.name);
        }
        Ok(output)
    }

    fn spawn_child(&self, setup: &Setup) -> io::Result<(ExitStatus, String)> {
        let _permit = ChildPermit::acquire();
        let (registry, output_directory) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let path = output_directory.path().join("output");
        let output = File::options().create(true).append(true).open(&path)?;
        let mut command = Command::new(env::current_exe()?);
        setup.apply(&mut command, registry.path())?;
        let status = command
            .env(TEST_NAME_VARIABLE, self.name)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .status()?;
        Ok((status, String::from_utf8_lossy(&fs::read(path)?).into()))
    }
}

/// A permit of the semaphore that limits the running children to [`MAX_CHILD_COUNT`].
struct ChildPermit;

static CHILD_COUNT: Mutex<usize> = Mutex::new(0);
static CHILD_EXITED: Condvar = Condvar::new();

impl ChildPermit {
    fn acquire() -> Self {
        let child_count = CHILD_COUNT.lock().unwrap();
        let is_at_limit = |count: &mut usize| *count == MAX_CHILD_COUNT;
        *CHILD_EXITED.wait_while(child_count, is_at_limit).unwrap() += 1;
        Self
    }
}

impl Drop for ChildPermit {
    fn drop(&mut self) {
        *CHILD_COUNT.lock().unwrap() -= 1;
        CHILD_EXITED.notify_one();
    }
}
