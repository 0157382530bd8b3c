//! Runs batches of tests on worker threads, and saves each result immediately.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::harness::OutputTranslator;
use crate::journal::{Journal, Record};
use crate::outcome::{Outcome, format_test_id};
use crate::output_parser::{OutputParser, ParserEvent};
use crate::process::{Event, Process};
use crate::selection::{Cts, Suite};
use crate::target::Target;

/// Tests of one suite that share a process, unless one of them terminates it.
pub struct Batch<'a> {
    pub target: &'a Target,
    pub journal: &'a Journal,
    pub suite: &'a Suite,
    pub tests: Vec<String>,
}

pub struct Limits {
    pub jobs: usize,
    pub test_timeout: Duration,
    pub run_deadline: Option<Instant>,
}

/// Runs `batches` in order, and returns the number of tests that have no result at `run_deadline`.
pub fn execute_batches(batches: Vec<Batch>, cts: &Cts, limits: &Limits) -> Result<u64> {
    let test_count = batches.iter().map(|batch| batch.tests.len() as u64).sum();
    let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} {pos}/{len} {wide_msg}")?;
    let executor = Executor {
        cts,
        limits,
        test_count,
        progress: ProgressBar::new(test_count).with_style(style),
        aborted: AtomicBool::new(false),
    };
    let queue = Mutex::new(batches.into_iter());
    let take_batch = || queue.lock().expect("taking a batch cannot panic").next();
    let run_worker = || {
        let result =
            std::iter::from_fn(take_batch).try_for_each(|batch| executor.run_batch(&batch));
        result.inspect_err(|_| executor.aborted.store(true, Ordering::Relaxed))
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..limits.jobs).map(|_| scope.spawn(run_worker)));
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;
    let unfinished_count = test_count - executor.progress.position();
    executor.progress.finish_and_clear();
    Ok(unfinished_count)
}

struct Executor<'a> {
    cts: &'a Cts,
    limits: &'a Limits,
    test_count: u64,
    progress: ProgressBar,
    aborted: AtomicBool,
}

impl Executor<'_> {
    fn should_stop(&self) -> bool {
        let is_past_deadline = self.limits.run_deadline.is_some_and(|end| Instant::now() >= end);
        is_past_deadline || self.aborted.load(Ordering::Relaxed)
    }

    fn run_batch(&self, batch: &Batch) -> Result<()> {
        let mut pending_tests = batch.tests.clone();
        while !pending_tests.is_empty() && !self.should_stop() {
            // An earlier test may have caused a failure, so a failed test is retried in a new
            // process.
            let mut retry_tests = Vec::new();
            let mut is_first = true;
            self.run_process(batch, &pending_tests.clone(), |test, outcome| {
                pending_tests.retain(|other| *other != test);
                if !std::mem::take(&mut is_first) && outcome.status.is_failure() {
                    retry_tests.push((test, outcome));
                    return Ok(());
                }
                self.save_outcome(batch, &test, outcome)
            })?;
            for (test, first_outcome) in retry_tests {
                self.run_process(batch, &[test], |test, mut outcome| {
                    if !outcome.status.is_failure() {
                        outcome.in_batch = Some(Box::new(first_outcome.clone()));
                    }
                    self.save_outcome(batch, &test, outcome)
                })?;
            }
        }
        Ok(())
    }

    /// Starts one process for `tests`, and passes each outcome that it yields to `report_outcome`.
    fn run_process(
        &self,
        Batch { target, suite, .. }: &Batch,
        tests: &[String],
        mut report_outcome: impl FnMut(String, Outcome) -> Result<()>,
    ) -> Result<()> {
        let command =
            target.build_command(&self.cts.get_binary_path(&suite.config), &suite.config, tests)?;
        let mut process = Process::spawn(command).context("cannot run stdbuf (from coreutils)")?;
        let mut parser = OutputParser::new(tests);
        let mut translator = OutputTranslator::new(suite.config.harness, tests);
        let mut is_device_verified = false;
        let mut deadline = Instant::now() + self.limits.test_timeout;
        let exit = loop {
            let end = self.limits.run_deadline.map_or(deadline, |end| end.min(deadline));
            let line = match process.wait_for_event(end)? {
                Event::Line(line) => line,
                Event::Exit(status) => break Some(status),
                // `run_deadline` expired before `test_timeout`, so the test has no result.
                Event::Deadline if end < deadline => return Ok(()),
                Event::Deadline => break None,
            };
            for line in translator.translate_line(line) {
                match parser.parse_line(&line) {
                    Some(ParserEvent::Device(name)) if !is_device_verified => {
                        target
                            .verify_device(&name, &parser.loaded_libraries)
                            .context(suite.name.clone())?;
                        is_device_verified = true;
                    }
                    Some(ParserEvent::TestStarted(previous)) => {
                        ensure!(is_device_verified, "{} did not print its device name", suite.name);
                        previous.map_or(Ok(()), |(test, outcome)| report_outcome(test, outcome))?;
                        deadline = Instant::now() + self.limits.test_timeout;
                    }
                    _ => {}
                }
            }
        };
        parser
            .finish(exit)
            .into_iter()
            .try_for_each(|(test, outcome)| report_outcome(test, outcome))
    }

    fn save_outcome(&self, batch: &Batch, test: &str, outcome: Outcome) -> Result<()> {
        let test = format_test_id(&batch.suite.name, test);
        let summary = format!("{} {test}: {}", batch.target.side(), outcome.status);
        let failed = outcome.status.is_failure();
        batch.journal.append(&Record::Result { test, outcome })?;
        self.progress.inc(1);
        let completed_count = self.progress.position();
        // Without a terminal there is no progress bar, so every 100th result is printed.
        if failed || (self.progress.is_hidden() && completed_count.is_multiple_of(100)) {
            self.progress
                .suspend(|| eprintln!("[{completed_count}/{}] {summary}", self.test_count));
        }
        self.progress.set_message(summary);
        Ok(())
    }
}
