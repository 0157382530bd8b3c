//! The result of one test, on one side of the comparison.

use std::collections::BTreeSet;
use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Vendor,
    Clutch,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Vendor, Self::Clutch];
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Skip,
    Fail,
    Crash,
    Timeout,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Pass, Self::Skip, Self::Fail, Self::Crash, Self::Timeout];

    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Pass | Self::Skip)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub seconds: f64,
    /// One line that says why the test did not pass.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The image suites continue after a format fails, and name each such format.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_subtests: BTreeSet<String>,
    /// The test's output; empty for a pass.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The failure in a shared process that caused a retry in a separate process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_batch: Option<Box<Outcome>>,
}

impl Outcome {
    pub fn new(status: Status) -> Self {
        Self {
            status,
            seconds: 0.0,
            detail: String::new(),
            failed_subtests: BTreeSet::new(),
            output: String::new(),
            in_batch: None,
        }
    }
}

/// The identifier of a test in filters, expectations and reports.
pub fn format_test_id(suite: &str, test: &str) -> String {
    format!("{suite}/{test}")
}

/// The suite and the test in a [`format_test_id`].
pub fn split_test_id(id: &str) -> (&str, &str) {
    id.split_once('/').unwrap_or((id, ""))
}

/// Whether any of `patterns` (a suite's name, or a [`format_test_id`] with `*` and `?`) matches
/// `id`.
pub fn matches_any_pattern(patterns: &[String], id: &str) -> bool {
    patterns.iter().any(|pattern| {
        let pattern = wildmatch::WildMatch::new(pattern);
        pattern.matches(id) || pattern.matches(split_test_id(id).0)
    })
}
