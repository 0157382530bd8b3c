//! The `run` command: decides which tests still have to run, and where.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use clutch_discovery::{expand_library_list, find_driver, find_vendor_libraries};

use crate::device::DeviceType;
use crate::execute::{Batch, Limits, execute_batches};
use crate::journal::{History, Journal, Plan, Record};
use crate::outcome::{Outcome, Status, format_test_id};
use crate::selection::{Cts, SelectionCatalog, Suite};
use crate::target::Target;

const DEADLINE_EXCEEDED_STATUS: u8 = 3;

#[derive(Args)]
pub struct Options {
    /// Only these tests: a suite, or SUITE/TEST, with * and ? as wildcards
    filters: Vec<String>,
    /// The directory in which the CTS was built
    #[arg(long, value_name = "DIR")]
    cts: PathBuf,
    /// The CTS's commit, for a build that was copied away from its checkout
    #[arg(long, value_name = "COMMIT")]
    cts_commit: Option<String>,
    /// Where results are saved; tests that already have one there are not run again
    #[arg(long, value_name = "DIR")]
    results: PathBuf,
    /// Which selection to run (see the `selections` command)
    #[arg(long, value_name = "NAME", default_value = "core")]
    selection: String,
    /// Exclude the selection's long tests; a later run without this adds them
    #[arg(long)]
    short: bool,
    /// A file of selections to use instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    selections: Option<PathBuf>,
    /// Run on the bare vendor, on Clutch, or on both
    #[arg(long, value_enum, default_value = "both")]
    side: Sides,
    /// The vendor's library, .icd file or directory [default: the loaders' search path]
    #[arg(long, value_name = "LIBRARY")]
    vendor: Option<OsString>,
    /// The type of device [default: the first of these that exists]
    #[arg(long, value_enum, value_name = "TYPE")]
    device_type: Option<DeviceType>,
    /// Clutch's library [default: libclutch.so beside this program]
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Set a variable for the tests, on both sides (repeatable)
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = parse_variable)]
    environment: Vec<(String, String)>,
    /// How many processes run at once
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// How many tests may share a process; one that fails there runs again alone
    #[arg(long, value_name = "N", default_value = "1")]
    batch: NonZeroUsize,
    /// The timeout of each test
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    timeout: u32,
    /// Stop after this long with exit status 3; the same command resumes
    #[arg(long, value_name = "SECONDS")]
    budget: Option<u32>,
    /// Run the Ith of N equal shards of the tests, from 1
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = parse_shard)]
    shard: Shard,
    /// Run tests again that already have a result, even if the driver or its settings changed
    #[arg(long, value_enum, value_name = "WHICH")]
    rerun: Option<Rerun>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sides {
    Vendor,
    Clutch,
    Both,
}

#[derive(Clone, Copy, ValueEnum)]
enum Rerun {
    NotPassed,
    All,
}

#[derive(Clone, Copy)]
struct Shard {
    index: usize,
    count: usize,
}

fn parse_variable(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn parse_shard(text: &str) -> Result<Shard> {
    let (number, count) = text.split_once('/').context("expected I/N, such as 1/4")?;
    let (number, count) = (number.parse()?, count.parse()?);
    ensure!(
        (1..=count).contains(&number),
        "I must be from 1 to N, but is {number} with N = {count}"
    );
    Ok(Shard { index: number - 1, count })
}

pub fn run_tests(options: &Options) -> Result<ExitCode> {
    let to_duration = |count: u32| Duration::from_secs(count.into());
    let limits = Limits {
        jobs: options.jobs.get(),
        test_timeout: to_duration(options.timeout),
        run_deadline: options.budget.map(|budget| Instant::now() + to_duration(budget)),
    };
    let cts = Cts::open(&options.cts)?;
    let mut catalog = SelectionCatalog::load(options.selections.as_deref())?;
    if options.short {
        catalog.exclude_long_tests();
    }
    let targets = options.find_targets()?;
    if targets[0].setup.device.kind != DeviceType::Cpu {
        catalog.exclude_cpu_only_tests();
    }
    let suites = catalog.resolve_selection(&options.selection, &options.filters, &cts)?;
    let unbuilt_suites = Vec::from_iter(suites.iter().filter(|suite| suite.is_unbuilt));
    for Suite { name, config, .. } in &unbuilt_suites {
        eprintln!("{name} is not built: {} does not exist", cts.get_binary_path(config).display());
    }

    let mut sides = Vec::new();
    for target in targets {
        let device = &target.setup.device;
        eprintln!(
            "{}: {} on {}, driver {}",
            target.side(),
            device.name,
            device.platform,
            device.driver_version
        );
        let journal = Journal::open(&options.results, target.side())?;
        let pending = options.record_plan(&target, &journal, &cts, &suites)?;
        sides.push((target, journal, pending));
    }

    // Suite by suite, so that an interrupted run has both sides' results for the completed suites.
    let mut batches = Vec::new();
    for (index, suite) in suites.iter().enumerate() {
        let batch_size =
            if suite.config.harness.supports_batches() { options.batch.get() } else { 1 };
        for (target, journal, pending) in &sides {
            let chunks = pending[index].chunks(batch_size);
            batches.extend(chunks.map(|tests| Batch {
                target,
                journal,
                suite,
                tests: tests.into(),
            }));
        }
    }
    let unfinished_count = execute_batches(batches, &cts, &limits)?;
    if unfinished_count > 0 {
        eprintln!(
            "--budget expired with {unfinished_count} tests remaining. Run it again, without --rerun, to resume."
        );
        return Ok(DEADLINE_EXCEEDED_STATUS.into());
    }
    ensure!(
        unbuilt_suites.is_empty(),
        "every other test has a result, but these suites are not built: {}",
        Vec::from_iter(unbuilt_suites.iter().map(|suite| suite.name.as_str())).join(", ")
    );
    eprintln!("Finished. Next: ctest-runner judge {}", options.results.display());
    Ok(ExitCode::SUCCESS)
}

impl Options {
    fn find_targets(&self) -> Result<Vec<Target>> {
        let vendors =
            self.vendor.as_deref().map_or_else(find_vendor_libraries, expand_library_list);
        let environment = self.environment.iter().cloned().collect();
        let vendor = Target::find_vendor(vendors, self.device_type, &environment)?;
        let create_clutch_target = || {
            let driver = self.library.clone().map_or_else(find_driver, Ok);
            vendor.wrap_with_clutch(&driver.context("name Clutch's library with --library")?)
        };
        Ok(match self.side {
            Sides::Vendor => vec![vendor],
            Sides::Clutch => vec![create_clutch_target()?],
            Sides::Both => {
                let clutch = create_clutch_target()?;
                vec![vendor, clutch]
            }
        })
    }

    /// Records what `target` is to run, and returns each suite's tests that need a result.
    fn record_plan(
        &self,
        target: &Target,
        journal: &Journal,
        cts: &Cts,
        suites: &[Suite],
    ) -> Result<Vec<Vec<String>>> {
        let history = History::read(std::slice::from_ref(&self.results), target.side())?;
        if self.rerun.is_none() {
            ensure_resumable(&history, target, suites)?;
        }
        let is_reusable = |outcome: &Outcome| match self.rerun {
            None => true,
            Some(Rerun::NotPassed) => outcome.status == Status::Pass && outcome.in_batch.is_none(),
            Some(Rerun::All) => false,
        };
        let mut shard_indices = (0..self.shard.count).cycle();
        let mut discarded = Vec::new();
        let mut pending = Vec::new();
        for suite in suites {
            let mut tests = suite.tests.clone();
            tests.retain(|_| shard_indices.next() == Some(self.shard.index));
            tests.retain(|test| {
                let id = format_test_id(&suite.name, test);
                match history.outcomes.get(&id) {
                    Some(outcome) if is_reusable(outcome) => return false,
                    Some(_) => discarded.push(id),
                    None => {}
                }
                true
            });
            pending.push(tests);
        }
        if !discarded.is_empty() {
            journal.append(&Record::Discard(discarded))?;
        }
        // The plan covers every shard, so that `judge` detects a shard that never ran.
        journal.append(&Record::Plan(Plan {
            setup: target.setup.clone(),
            cts_commit: self.cts_commit.clone().or_else(|| cts.read_commit()),
            suites: suites.to_vec(),
        }))?;
        Ok(pending)
    }
}

/// Rejects saved results from a different build, device or setting.
fn ensure_resumable(history: &History, target: &Target, suites: &[Suite]) -> Result<()> {
    let advice = "use a new results directory, or --rerun";
    let side = target.side();
    if let Some(Plan { setup, .. }) = history.plans.last() {
        let current = &target.setup;
        let changes = [
            (setup.device != current.device, "device or driver"),
            (setup.driver_checksum != current.driver_checksum, "build of Clutch"),
            (setup.environment != current.environment, "environment"),
        ];
        for (changed, description) in changes {
            ensure!(!changed, "the saved {side} results are from another {description}: {advice}");
        }
    }
    for Suite { name, config, .. } in suites {
        let same = history.find_suite(name).is_none_or(|before| before.config == *config);
        ensure!(same, "the saved {side} results ran {name} in another mode: {advice}");
    }
    Ok(())
}
