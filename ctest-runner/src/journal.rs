//! The results directory: one append-only file of JSON lines for each side.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::outcome::{Outcome, Side, format_test_id};
use crate::selection::Suite;
use crate::target::Setup;

/// The tests that a run is to execute. Written first, so that missing results are detected.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub setup: Setup,
    pub cts_commit: Option<String>,
    pub suites: Vec<Suite>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    Plan(Plan),
    /// The earlier results of these tests are invalidated.
    Discard(Vec<String>),
    Result {
        test: String,
        outcome: Outcome,
    },
}

/// One side's records, replayed.
#[derive(Default)]
pub struct History {
    pub plans: Vec<Plan>,
    pub outcomes: BTreeMap<String, Outcome>,
}

impl History {
    /// Reads `side` from each of `directories`. A later result replaces an earlier one.
    pub fn read(directories: &[PathBuf], side: Side) -> Result<Self> {
        let mut history = Self::default();
        for directory in directories {
            ensure!(
                directory.is_dir(),
                "the results directory {} does not exist",
                directory.display()
            );
            let path = get_journal_path(directory, side);
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                other => other.with_context(|| format!("cannot read {}", path.display()))?,
            };
            for record in
                serde_json::Deserializer::from_slice(trim_incomplete_line(&bytes)).into_iter()
            {
                history.apply_record(
                    record.with_context(|| format!("{} is corrupt", path.display()))?,
                );
            }
        }
        Ok(history)
    }

    fn apply_record(&mut self, record: Record) {
        match record {
            Record::Plan(plan) => self.plans.push(plan),
            Record::Discard(tests) => self.outcomes.retain(|test, _| !tests.contains(test)),
            Record::Result { test, outcome } => drop(self.outcomes.insert(test, outcome)),
        }
    }

    pub fn iter_suites(&self) -> impl DoubleEndedIterator<Item = &Suite> {
        self.plans.iter().flat_map(|plan| &plan.suites)
    }

    /// The suite `name` as it was last planned.
    pub fn find_suite(&self, name: &str) -> Option<&Suite> {
        self.iter_suites().rfind(|suite| suite.name == name)
    }

    /// A suite that was not built when it was last planned counts as one test, which has no result.
    pub fn list_planned_tests(&self) -> BTreeSet<String> {
        let unbuilt_suites = self.iter_suites().filter(|suite| {
            suite.is_unbuilt && self.find_suite(&suite.name).is_some_and(|last| last.is_unbuilt)
        });
        let placeholders = unbuilt_suites.map(|suite| format_test_id(&suite.name, "(not built)"));
        self.iter_suites().flat_map(Suite::iter_test_ids).chain(placeholders).collect()
    }
}

pub struct Journal(File);

impl Journal {
    pub fn open(directory: &Path, side: Side) -> Result<Self> {
        let path = get_journal_path(directory, side);
        let open = || {
            fs::create_dir_all(directory)?;
            let file = File::options().append(true).create(true).open(&path)?;
            file.try_lock().context("another run holds its lock")?;
            file.set_len(trim_incomplete_line(&fs::read(&path)?).len() as u64)?;
            anyhow::Ok(Self(file))
        };
        open().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn append(&self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        // One appending write, so that workers need no lock.
        (&self.0).write_all(&line).context("cannot save a result")
    }
}

fn get_journal_path(directory: &Path, side: Side) -> PathBuf {
    directory.join(format!("{side}.jsonl"))
}

/// Removes the incomplete last line that a killed run may have written.
fn trim_incomplete_line(bytes: &[u8]) -> &[u8] {
    let last_newline = bytes.iter().rposition(|&byte| byte == b'\n');
    &bytes[..last_newline.map_or(0, |index| index + 1)]
}
