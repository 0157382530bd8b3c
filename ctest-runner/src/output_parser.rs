//! Parses the output of a CTS process into outcomes.
//!
//! The harness (`test_common/harness/testHarness.cpp`) prints a test's name before it and a
//! verdict after it, and only then finishes and releases the test's queue and context. A verdict is
//! therefore final once the next test has begun, or the process has exited cleanly.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use crate::outcome::{Outcome, Status};

/// How many lines are kept from each end of a test's output.
const MAX_EXCERPT_LINES: usize = 60;
const MAX_LINE_LENGTH: usize = 400;

pub enum ParserEvent {
    /// The process printed its device name.
    Device(String),
    /// A test began, which makes the previous test's outcome final.
    TestStarted(Option<(String, Outcome)>),
}

pub struct OutputParser {
    /// The shared libraries that the process has initialised.
    pub loaded_libraries: Vec<PathBuf>,
    pending_tests: Vec<String>,
    current: TestRun,
    /// The status of every test, if the suite's initialization failed or skipped them.
    suite_verdict: Option<Status>,
    /// The harness has printed its totals.
    has_totals: bool,
    subtests_failed: bool,
    has_failed_test: bool,
}

/// One test or, without a name, the start-up before the first.
struct TestRun {
    name: Option<String>,
    start_time: Instant,
    verdict: Option<Status>,
    detail: Option<String>,
    last_message: String,
    failed_subtests: BTreeSet<String>,
    output: Excerpt,
}

impl OutputParser {
    pub fn new(tests: &[String]) -> Self {
        Self {
            loaded_libraries: Vec::new(),
            pending_tests: tests.to_vec(),
            current: TestRun::new(None),
            suite_verdict: None,
            has_totals: false,
            subtests_failed: false,
            has_failed_test: false,
        }
    }

    pub fn parse_line(&mut self, line: &str) -> Option<ParserEvent> {
        if let Some(message) = parse_linker_message(line) {
            self.loaded_libraries.extend(message.strip_prefix("calling init: ").map(PathBuf::from));
            return None;
        }
        let text = line.trim();
        if let Some(name) = self.take_started_test(text) {
            let previous = mem::replace(&mut self.current, TestRun::new(Some(name)));
            self.has_failed_test |= previous.verdict == Some(Status::Fail);
            self.has_totals = false;
            self.subtests_failed = false;
            let completed_tests = previous.name.clone().zip(previous.verdict);
            return Some(ParserEvent::TestStarted(
                completed_tests.map(|(name, status)| (name, previous.into_outcome(status))),
            ));
        }
        self.current.output.push(line);
        match text {
            "Test skipped while initialization" => self.suite_verdict = Some(Status::Skip),
            "Test failed while initialization" => self.suite_verdict = Some(Status::Fail),
            _ if self.suite_verdict.is_some() => {}
            // The last line of the harness's preamble.
            _ if self.current.name.is_none() && text.starts_with("sizeof( void*)") => {
                self.current.last_message = "the suite does not apply to the device".into();
            }
            _ if self.current.verdict.is_some() && is_totals_line(text) => {
                self.has_totals = true;
                self.subtests_failed |= text.starts_with("FAILED") && text.contains("sub-test");
            }
            _ => self.current.parse_line(text),
        }
        let header = text.strip_prefix("Compute Device Name = ")?;
        let (device, _) = header.split_once(", Compute Device Vendor = ")?;
        Some(ParserEvent::Device(device.into()))
    }

    /// Removes from `pending_tests` the test that `text` announces. A test that is still running
    /// may print any text, including another test's name.
    fn take_started_test(&mut self, text: &str) -> Option<String> {
        if self.current.name.is_some() && self.current.verdict.is_none() {
            return None;
        }
        let name = text.strip_suffix("...")?;
        let index = self.pending_tests.iter().position(|test| test == name)?;
        Some(self.pending_tests.remove(index))
    }

    /// The outcomes that become final when the process exits; always at least one. `exit` is `None`
    /// after a timeout. A failure before any test starts is attributed to the first test.
    pub fn finish(mut self, exit: Option<ExitStatus>) -> Vec<(String, Outcome)> {
        if let (Some(status), Some(_)) = (self.suite_verdict, exit.and_then(|exit| exit.code())) {
            let outcome = self.current.into_outcome(status);
            return Vec::from_iter(
                self.pending_tests.into_iter().map(|test| (test, outcome.clone())),
            );
        }
        let name = self.current.name.take();
        let name = name.unwrap_or_else(|| self.pending_tests.remove(0));
        let phase = if self.has_totals { " after the last test" } else { "" };
        let has_failure = self.has_failed_test || self.current.verdict == Some(Status::Fail);
        let (status, detail) = match (exit, self.current.verdict) {
            (None, _) => (Status::Timeout, format!("timed out{phase}")),
            (Some(exit), _) if exit.code().is_none() => (Status::Crash, format!("{exit}{phase}")),
            (Some(exit), Some(verdict)) if self.has_totals => {
                if has_failure || (exit.success() && !self.subtests_failed) {
                    return vec![(name, self.current.into_outcome(verdict))];
                }
                (Status::Fail, format!("a sub-test or the process failed ({exit}), but no test"))
            }
            (Some(exit), _) => {
                (Status::Fail, format!("ended before the harness's totals ({exit})"))
            }
        };
        self.current.detail = Some(detail);
        vec![(name, self.current.into_outcome(status))]
    }
}

impl TestRun {
    fn new(name: Option<String>) -> Self {
        Self {
            name,
            start_time: Instant::now(),
            verdict: None,
            detail: None,
            last_message: String::new(),
            failed_subtests: BTreeSet::new(),
            output: Excerpt::default(),
        }
    }

    fn parse_line(&mut self, text: &str) {
        let is_error_line = ["ERROR", "FAILED", "failed"].iter().any(|word| text.contains(word));
        if is_error_line && self.detail.is_none() {
            self.detail = Some(truncate_line(text));
        }
        if let Some(subtest) = text.strip_prefix("FAILED: ") {
            self.failed_subtests.insert(truncate_line(subtest));
        }
        match self.parse_verdict(text) {
            Some(verdict) => self.verdict = Some(verdict),
            None if self.verdict.is_none() && text.contains(char::is_alphabetic) => {
                self.last_message = truncate_line(text)
            }
            None => {}
        }
    }

    fn parse_verdict(&mut self, text: &str) -> Option<Status> {
        let name = self.name.as_deref()?;
        if text.starts_with("ERROR: Unable to create testing ")
            || (self.verdict.is_some() && text.starts_with("clFinish failed: "))
        {
            return Some(Status::Fail);
        }
        if let Some(reason) = text.strip_prefix(name).and_then(|t| t.strip_prefix(" skipped (")) {
            self.last_message = reason.trim_end_matches(')').into();
            return reason.starts_with("requires at least").then_some(Status::Skip);
        }
        // The test's own last line may lack its newline, so only the suffix is matched.
        let verdicts = [
            (" passed", Status::Pass),
            (" FAILED", Status::Fail),
            (" test not supported", Status::Skip),
            (" test currently not implemented", Status::Skip),
        ];
        let has_ending = |ending| text.strip_suffix(ending).is_some_and(|t| t.ends_with(name));
        verdicts.into_iter().find_map(|(ending, status)| has_ending(ending).then_some(status))
    }

    fn into_outcome(self, status: Status) -> Outcome {
        let mut outcome = Outcome::new(status);
        outcome.seconds = self.start_time.elapsed().as_millis() as f64 / 1000.0;
        if status != Status::Pass {
            let error_line = self.detail.filter(|_| status.is_failure());
            outcome.detail = error_line.unwrap_or(self.last_message);
            outcome.failed_subtests = self.failed_subtests;
            outcome.output = self.output.into_text();
        }
        outcome
    }
}

/// The message in a line of `LD_DEBUG` output, which starts with a process id.
fn parse_linker_message(line: &str) -> Option<&str> {
    let (pid, message) = line.split_once(":\t")?;
    pid.trim_start().parse::<u32>().is_ok().then_some(message)
}

fn is_totals_line(text: &str) -> bool {
    (text.starts_with("PASSED ") || text.starts_with("FAILED "))
        && (text.ends_with("test.") || text.ends_with("tests."))
}

fn truncate_line(text: &str) -> String {
    text.chars().take(MAX_LINE_LENGTH).collect()
}

/// The beginning and the end of an output of any length.
#[derive(Default)]
struct Excerpt {
    head: Vec<String>,
    omitted_count: usize,
    tail: VecDeque<String>,
}

impl Excerpt {
    fn push(&mut self, line: &str) {
        if self.head.len() < MAX_EXCERPT_LINES {
            return self.head.push(truncate_line(line));
        }
        if self.tail.len() == MAX_EXCERPT_LINES {
            self.tail.pop_front();
            self.omitted_count += 1;
        }
        self.tail.push_back(truncate_line(line));
    }

    fn into_text(mut self) -> String {
        if self.omitted_count > 0 {
            self.head.push(format!("[{} lines omitted]", self.omitted_count));
        }
        self.head.extend(self.tail);
        self.head.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Status::*;
    use std::os::unix::process::ExitStatusExt;

    const SUCCESS: i32 = 0;
    const FAILURE: i32 = 1 << 8;

    fn parse_outcomes(output: &str, exit: i32) -> Vec<Outcome> {
        let mut parser = OutputParser::new(&["a".into(), "b".into()]);
        let mut completed_tests = Vec::new();
        for line in output.lines() {
            if let Some(ParserEvent::TestStarted(previous)) = parser.parse_line(line) {
                completed_tests.extend(previous);
            }
        }
        completed_tests.extend(parser.finish(Some(ExitStatus::from_raw(exit))));
        completed_tests.into_iter().map(|(_, outcome)| outcome).collect()
    }

    fn parse_statuses(output: &str, exit: i32) -> Vec<Status> {
        parse_outcomes(output, exit).iter().map(|o| o.status).collect()
    }

    #[test]
    fn both_skip_formats_are_parsed_despite_passing_totals() {
        let output = "a...\nno images\n a test not supported\nb...\n\
                      b skipped (requires at least OpenCL version 3.1)\nPASSED test.";
        let found = parse_outcomes(output, SUCCESS);
        assert_eq!((found[0].status, &*found[0].detail), (Skip, "no images"));
        assert_eq!(
            (found[1].status, &*found[1].detail),
            (Skip, "requires at least OpenCL version 3.1")
        );
    }

    #[test]
    fn test_output_resembling_harness_output_is_ignored() {
        let output = "a...\nb...\na passed\n....a FAILED\nb...\n..b passed\nFAILED 1 of 2 tests.";
        assert_eq!(parse_statuses(output, FAILURE), [Fail, Pass]);
    }

    #[test]
    fn error_after_verdict_overrides_verdict() {
        let output = "a...\na passed\nclFinish failed: CL_OUT_OF_RESOURCES\nb...\nb passed";
        assert_eq!(parse_statuses(output, libc::SIGSEGV), [Fail, Crash]);
        let passed = "a...\na passed\nPASSED sub-test.\nPASSED test.";
        assert_eq!(parse_statuses(passed, SUCCESS), [Pass]);
        assert_eq!(parse_statuses(passed, libc::SIGABRT), [Crash]);
        assert_eq!(parse_statuses(passed, FAILURE), [Fail]);
        assert_eq!(
            parse_statuses("a...\na passed\nFAILED 1 of 9 sub-tests.\nPASSED test.", SUCCESS),
            [Fail]
        );
    }

    #[test]
    fn successful_exit_without_verdict_is_failure() {
        assert_eq!(parse_statuses("Usage: test_api", SUCCESS), [Fail]);
        assert_eq!(parse_statuses("a...", SUCCESS), [Fail]);
    }

    #[test]
    fn context_creation_error_fails_one_test() {
        let output = "a...\nERROR: Unable to create testing context! (CL_OUT_OF_HOST_MEMORY)\n\
                      b...\nb passed\nFAILED 1 of 2 tests.";
        assert_eq!(parse_statuses(output, FAILURE), [Fail, Pass]);
    }

    #[test]
    fn initialization_result_applies_to_every_test() {
        assert_eq!(parse_statuses("Test skipped while initialization", SUCCESS), [Skip, Skip]);
        assert_eq!(parse_statuses("Test failed while initialization", FAILURE), [Fail, Fail]);
    }

    #[test]
    fn long_output_keeps_head_tail_and_failed_subtests() {
        let filler = "filler\n".repeat(1000);
        let output = format!("a...\nfirst\n{filler}FAILED: [CL_R]\n{filler}a FAILED\nFAILED test.");
        let outcome = &parse_outcomes(&output, FAILURE)[0];
        assert_eq!(Vec::from_iter(&outcome.failed_subtests), ["[CL_R]"]);
        assert!(outcome.output.starts_with("first\n") && outcome.output.ends_with("FAILED test."));
        assert_eq!(outcome.output.lines().count(), 2 * MAX_EXCERPT_LINES + 1);
    }
}
