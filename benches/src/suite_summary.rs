//! The geometric mean and the worst row of the application suite.

use std::env;

use serde::Serialize;

use crate::case::Target;
use crate::protocol::DeviceInfo;
use crate::results::{RowResult, Verdict};

pub const SUITE_GROUP_NAME: &str = "applications";

const GEOMETRIC_MEAN_TARGET: f64 = 2.0;
/// The worst row must reach this, or its own target if that is lower.
const MAX_WORST_ROW_TARGET: f64 = 1.0;

/// Whether the suite's targets are gains. On a CPU and on the `opencl` backend they are parity.
pub fn expects_application_gain(device: &DeviceInfo) -> bool {
    device.is_gpu && !env::var_os("CLUTCH_BACKEND").is_some_and(|backend| backend == "opencl")
}

#[derive(Debug, PartialEq, Serialize)]
struct Score {
    ratio: f64,
    target: Option<f64>,
}

impl Score {
    fn format_ratio(&self, shows_target: bool) -> String {
        let remark = self.target.filter(|_| shows_target).map(|target| {
            format!(" (target {target}x, {})", if self.ratio >= target { "met" } else { "MISSED" })
        });
        format!("{:.2}x{}", self.ratio, remark.unwrap_or_default())
    }
}

#[derive(Serialize)]
pub struct SuiteSummary {
    /// The selected rows, including those that failed or were not run.
    row_count: usize,
    measured_row_count: usize,
    geometric_mean: Score,
    worst_row: Score,
    worst_row_name: String,
}

impl SuiteSummary {
    /// `None` if no row of the suite has a ratio.
    pub fn from_results(results: &[RowResult], device: &DeviceInfo) -> Option<Self> {
        let rows = || results.iter().filter(|result| result.group == SUITE_GROUP_NAME);
        let scores = Vec::from_iter(rows().filter_map(|result| {
            match (&result.verdict, result.row.target) {
                (Verdict::Met(values) | Verdict::Missed(values), Target::Speedup(target)) => {
                    Some((&result.row.name, values.ratio?, target))
                }
                _ => None,
            }
        }));
        let &(name, ratio, target) = scores.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let logarithm_sum: f64 = scores.iter().map(|(_, ratio, _)| ratio.ln()).sum();
        Some(Self {
            row_count: rows().count(),
            measured_row_count: scores.len(),
            geometric_mean: Score {
                ratio: (logarithm_sum / scores.len() as f64).exp(),
                target: expects_application_gain(device).then_some(GEOMETRIC_MEAN_TARGET),
            },
            worst_row: Score { ratio, target: Some(target.min(MAX_WORST_ROW_TARGET)) },
            worst_row_name: name.clone(),
        })
    }

    pub fn format_lines(&self, shows_targets: bool) -> String {
        format!(
            "applications, {} of {} rows measured\n  geometric mean  {}\n  worst row       {}: {}",
            self.measured_row_count,
            self.row_count,
            self.geometric_mean.format_ratio(shows_targets),
            self.worst_row.format_ratio(shows_targets),
            self.worst_row_name,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Row;
    use crate::protocol::MeasurementError;

    #[test]
    fn summary_covers_measured_rows_of_suite() {
        let create_result = |group, name, target, ratio: Option<f64>| {
            let samples = ratio.map(|ratio| [vec![vec![ratio]], vec![vec![1.0]]]);
            let outcome = samples.ok_or(MeasurementError::Unsupported("missing".into()));
            RowResult::new(group, Row::speedup(name, target), 0, &outcome)
        };
        let results = [
            create_result("launches", "other group", 1.0, Some(0.1)),
            create_result(SUITE_GROUP_NAME, "not run", 1.0, None),
            create_result(SUITE_GROUP_NAME, "fast", 1.0, Some(4.5)),
            create_result(SUITE_GROUP_NAME, "slow", 3.0, Some(0.5)),
        ];
        let [platform, name, driver] = Default::default();
        let device = DeviceInfo { platform, name, driver, is_gpu: false, is_clutch: false };
        assert!(SuiteSummary::from_results(&results[..2], &device).is_none());
        let summary = SuiteSummary::from_results(&results, &device).unwrap();
        let expected = "applications, 2 of 3 rows measured\n  geometric mean  1.50x\n  \
            worst row       0.50x (target 1x, MISSED): slow";
        assert_eq!(summary.format_lines(true), expected);
        assert!(!summary.format_lines(false).contains("target"));
    }
}
