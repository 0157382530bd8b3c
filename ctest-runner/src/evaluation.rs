//! Compares Clutch's results with the expectations and with the bare vendor's.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::expectations::{Entry, ExpectationFile, Expectations};
use crate::journal::History;
use crate::outcome::{Outcome, Side, Status, split_test_id};

/// A reason to reject the results, in decreasing severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Regression,
    PassBecameSkip,
    MoreSubtestsFail,
    FailsInBatch,
    NewFailure,
    UnexpectedPass,
    NewSkip,
    Missing,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Regression => "Passes on the bare vendor, fails on Clutch",
            Self::PassBecameSkip => "Passes on the bare vendor, is skipped on Clutch",
            Self::MoreSubtestsFail => "Fails sub-tests that the bare vendor does not",
            Self::FailsInBatch => "Failed after other tests in one process, but not alone",
            Self::NewFailure => "Fails in a way that no expectation names",
            Self::UnexpectedPass => "Passes, but is expected not to",
            Self::NewSkip => "Is skipped, and no expectation says why",
            Self::Missing => "Has no result",
        })
    }
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub test: String,
    pub vendor: Option<&'a Outcome>,
    pub clutch: Option<&'a Outcome>,
    /// The expectation's reason.
    pub reason: Option<&'a str>,
    pub finding: Option<Finding>,
}

impl Row<'_> {
    pub fn get_outcome(&self, side: Side) -> Option<&Outcome> {
        match side {
            Side::Vendor => self.vendor,
            Side::Clutch => self.clutch,
        }
    }

    pub fn get_status(&self, side: Side) -> Option<Status> {
        self.get_outcome(side).map(|outcome| outcome.status)
    }

    /// Whether the test passes on the bare vendor and not on Clutch, expected or not.
    pub fn passes_only_on_vendor(&self) -> bool {
        self.get_status(Side::Vendor) == Some(Status::Pass)
            && self.get_status(Side::Clutch).is_some_and(|status| status != Status::Pass)
    }
}

/// The side whose plans define the evaluated tests: Clutch, unless it has no plan.
pub fn select_evaluated_side<'a>(vendor: &'a History, clutch: &'a History) -> &'a History {
    if clutch.plans.is_empty() { vendor } else { clutch }
}

/// A row for each test in [`select_evaluated_side`].
pub fn evaluate_results<'a>(
    vendor: &'a History,
    clutch: &'a History,
    expectations: &'a Expectations,
) -> Result<Vec<Row<'a>>> {
    ensure_comparable(vendor, clutch)?;
    let planned_on_vendor = vendor.list_planned_tests();
    let tests = select_evaluated_side(vendor, clutch).list_planned_tests();
    ensure!(!tests.is_empty(), "there are no results to judge");
    let create_row = |test: String| {
        let (vendor, clutch) = (vendor.outcomes.get(&test), clutch.outcomes.get(&test));
        let entry = expectations.get(&test);
        let lacks_baseline = vendor.is_none() && planned_on_vendor.contains(&test);
        let finding =
            clutch.map_or(Some(Finding::Missing), |clutch| classify_outcome(vendor, clutch, entry));
        let finding = finding.or(lacks_baseline.then_some(Finding::Missing));
        Row { test, vendor, clutch, reason: entry.map(|e| e.reason.as_str()), finding }
    };
    Ok(tests.into_iter().map(create_row).collect())
}

fn ensure_comparable(vendor: &History, clutch: &History) -> Result<()> {
    let iter_plans = || vendor.plans.iter().chain(&clutch.plans);
    let mut devices = Vec::from_iter(iter_plans().map(|plan| &plan.setup.device.name));
    devices.dedup();
    ensure!(devices.len() <= 1, "the results are from different devices: {devices:?}");
    let mut commits = Vec::from_iter(iter_plans().filter_map(|plan| plan.cts_commit.as_ref()));
    commits.dedup();
    ensure!(commits.len() <= 1, "the results are from different CTS commits: {commits:?}");
    for name in clutch.iter_suites().map(|suite| &suite.name) {
        if let Some((bare, on_clutch)) = vendor.find_suite(name).zip(clutch.find_suite(name)) {
            ensure!(bare.config == on_clutch.config, "the two sides ran {name} in different modes");
        }
    }
    Ok(())
}

fn classify_outcome(
    vendor: Option<&Outcome>,
    clutch: &Outcome,
    entry: Option<&Entry>,
) -> Option<Finding> {
    let expected = entry.map_or(&[Status::Pass][..], |entry| &entry.status);
    let bare = vendor.map(|vendor| vendor.status);
    if !expected.contains(&clutch.status) {
        return Some(match (clutch.status, bare) {
            (Status::Pass, _) => Finding::UnexpectedPass,
            (Status::Skip, Some(Status::Pass)) => Finding::PassBecameSkip,
            (Status::Skip, _) => Finding::NewSkip,
            (_, Some(Status::Pass)) => Finding::Regression,
            _ => Finding::NewFailure,
        });
    }
    if clutch.in_batch.as_ref().is_some_and(|first| !expected.contains(&first.status)) {
        return Some(Finding::FailsInBatch);
    }
    // Only a vendor run that completed the test has executed every sub-test.
    let vendor = vendor.filter(|vendor| vendor.status == Status::Fail)?;
    let has_new_subtest_failures = !clutch.failed_subtests.is_subset(&vendor.failed_subtests);
    has_new_subtest_failures.then_some(Finding::MoreSubtestsFail)
}

/// Entries for the results that have none. If the bare vendor has the same status, that is the
/// reason. Otherwise the reason is empty, and `judge` rejects the entry until one is written.
pub fn draft_expectations(rows: &[Row]) -> ExpectationFile {
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    for row in rows.iter().filter(|row| row.reason.is_none()) {
        let Some(clutch) = row.clutch.filter(|clutch| clutch.status != Status::Pass) else {
            continue;
        };
        let reason = match row.vendor.filter(|vendor| vendor.status == clutch.status) {
            Some(_) if clutch.detail.is_empty() => "The same on the bare vendor.".into(),
            Some(_) => format!("The same on the bare vendor: {}", clutch.detail),
            None => String::new(),
        };
        let key = (split_test_id(&row.test).0, clutch.status, reason, &clutch.detail);
        groups.entry(key).or_default().push(row.test.clone());
    }
    let create_entry =
        |((_, status, reason, _), tests)| Entry { status: vec![status], reason, tests };
    ExpectationFile { expect: groups.into_iter().map(create_entry).collect() }
}

#[cfg(test)]
mod tests {
    use super::{Finding::*, *};
    use Status::*;

    fn create_expectation(status: &[Status]) -> Entry {
        Entry { status: status.into(), reason: "why".into(), tests: Vec::new() }
    }

    #[test]
    fn unexpected_status_is_a_finding() {
        let cases: [(_, _, &[Status], _); 11] = [
            (Fail, Pass, &[], None),
            (Pass, Crash, &[], Some(Regression)),
            (Pass, Skip, &[], Some(PassBecameSkip)),
            (Fail, Fail, &[], Some(NewFailure)),
            (Skip, Skip, &[], Some(NewSkip)),
            (Skip, Skip, &[Skip], None),
            (Fail, Fail, &[Fail], None),
            (Fail, Timeout, &[Fail], Some(NewFailure)),
            (Fail, Skip, &[Fail], Some(NewSkip)),
            (Fail, Pass, &[Fail], Some(UnexpectedPass)),
            (Fail, Pass, &[Pass, Fail], None),
        ];
        for (vendor, clutch, expected, finding) in cases {
            let entry = (!expected.is_empty()).then(|| create_expectation(expected));
            let found = classify_outcome(
                Some(&Outcome::new(vendor)),
                &Outcome::new(clutch),
                entry.as_ref(),
            );
            assert_eq!(found, finding, "{vendor} then {clutch}, expecting {expected:?}");
        }
    }

    #[test]
    fn expected_failure_excludes_new_subtest_failures() {
        let create_failure = |subtests: &[&str]| Outcome {
            failed_subtests: subtests.iter().map(|&s| s.into()).collect(),
            ..Outcome::new(Fail)
        };
        let (one_failure, two_failures, entry) =
            (create_failure(&["R"]), create_failure(&["R", "RG"]), create_expectation(&[Fail]));
        assert_eq!(classify_outcome(Some(&two_failures), &one_failure, Some(&entry)), None);
        assert_eq!(
            classify_outcome(Some(&one_failure), &two_failures, Some(&entry)),
            Some(MoreSubtestsFail)
        );
    }
}
