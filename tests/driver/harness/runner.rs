//! The test binary's `main`: libtest's command line and output, plus skips decided at run time.

use std::cell::Cell;
use std::panic;
use std::process::ExitCode;

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::child;

/// A function marked `#[test]`.
pub struct TestCase {
    /// The function's path, starting with the crate name.
    pub path: &'static str,
    pub function: fn(),
}

inventory::collect!(TestCase);

/// The unwind payload of a skipped test: the reason.
pub(super) struct Skip(pub String);

thread_local! {
    /// The name of the test that runs on this thread.
    pub(super) static CURRENT_TEST: Cell<Option<&'static str>> = const { Cell::new(None) };
    static PANIC_MESSAGE: Cell<Option<String>> = const { Cell::new(None) };
}

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    arguments: Arguments,
    /// More filters; a test runs if it matches any
    extra_filters: Vec<String>,
}

/// Ends the current test, which is counted as ignored with `reason`. Works in the child process
/// too.
pub fn skip_test(reason: impl Into<String>) -> ! {
    let reason = reason.into();
    if child::get_test_name().is_some() {
        child::exit_as_skipped(&reason);
    }
    panic::resume_unwind(Box::new(Skip(reason)))
}

/// Calls [`skip_test`] with `reason` if `condition` is false.
pub fn skip_unless(condition: bool, reason: &str) {
    if !condition {
        skip_test(reason);
    }
}

impl TestCase {
    fn name(&self) -> &'static str {
        self.path.split_once("::").expect("the path starts with the crate name").1
    }

    fn run(&self) -> Result<Completion, Failed> {
        CURRENT_TEST.set(Some(self.name()));
        let result = panic::catch_unwind(self.function);
        CURRENT_TEST.set(None);
        let panic_message = PANIC_MESSAGE.take();
        match result.map_err(|payload| payload.downcast::<Skip>()) {
            Ok(()) => Ok(Completion::Completed),
            Err(Ok(skip)) => Ok(Completion::ignored_with(skip.0)),
            Err(Err(_)) => Err(panic_message.map_or_else(Failed::without_message, Failed::from)),
        }
    }
}

/// Defers a test thread's panic message to the list of failures, as libtest does.
fn capture_panic_messages() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| match CURRENT_TEST.get() {
        Some(_) => PANIC_MESSAGE.set(Some(info.to_string())),
        None => default_hook(info),
    }));
}

/// Parses the command line. libtest-mimic takes one filter and libtest several, so the selection
/// is passed on as a list of exact names to exclude.
fn parse_arguments(trials: &[Trial]) -> Arguments {
    let CommandLine { arguments, extra_filters } = CommandLine::parse();
    let filters = extra_filters.into_iter().map(Some).chain([arguments.filter.clone()]);
    let selections: Vec<_> =
        filters.map(|filter| Arguments { filter, ..arguments.clone() }).collect();
    let is_excluded =
        |trial: &&Trial| selections.iter().all(|selection| selection.is_filtered_out(trial));
    Arguments {
        skip: trials.iter().filter(is_excluded).map(|trial| trial.name().to_owned()).collect(),
        exact: true,
        filter: None,
        test_threads: arguments.test_threads.or_else(|| child::parse_variable("RUST_TEST_THREADS")),
        ..arguments
    }
}

pub fn run_tests() -> ExitCode {
    let mut tests: Vec<&TestCase> = inventory::iter::<TestCase>().collect();
    if let Some(name) = child::get_test_name() {
        let test = tests.iter().find(|test| test.name() == name);
        (test.unwrap_or_else(|| panic!("no test is named {name}")).function)();
        panic!("{name} returned in the child process without calling `isolate`");
    }
    tests.sort_by_key(|test| test.path);
    let create_trial = |test: &'static TestCase| Trial::ignorable_test(test.name(), || test.run());
    let trials: Vec<_> = tests.into_iter().map(create_trial).collect();
    capture_panic_messages();
    libtest_mimic::run(&parse_arguments(&trials), trials).exit_code()
}
