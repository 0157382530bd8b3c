//! The result of a row, computed from its samples.

use serde::Serialize;

use crate::case::{Row, Target};
use crate::protocol::{MeasurementError, Reply};
use crate::statistics::{Difference, Distribution};

/// The vendor's samples and Clutch's. A sample has one value per row of its case.
pub type Samples = [Vec<Vec<f64>>; 2];

#[derive(Serialize)]
pub struct Measurements {
    pub vendor: Distribution,
    pub clutch: Distribution,
    /// How many times faster Clutch is; only for rows that compare two times.
    pub ratio: Option<f64>,
    /// `None` for a `Target::Seconds` row, which does not involve the vendor.
    pub difference: Option<Difference>,
}

/// Whether the row meets the reference GPU's target.
#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    Met(Measurements),
    Missed(Measurements),
    NotRun { reason: String },
    Failed { reason: String },
}

impl Verdict {
    pub fn new(target: Target, [vendor, clutch]: [Distribution; 2]) -> Self {
        let ratio = vendor.median / clutch.median;
        let difference = Some(Difference::from_distributions(&vendor, &clutch));
        let excess = clutch.median - vendor.median;
        let (is_met, ratio, difference) = match target {
            Target::Speedup(min_ratio) => (ratio >= min_ratio, Some(ratio), difference),
            Target::CpuShare(max_share) => (clutch.median <= max_share, None, difference),
            Target::Seconds(max_seconds) => (clutch.median <= max_seconds, None, None),
            Target::ExtraSeconds(max_excess) => (excess <= max_excess, Some(ratio), difference),
            Target::ExtraBytes(max_excess) => (excess <= max_excess, None, difference),
        };
        let measurements = Measurements { vendor, clutch, ratio, difference };
        if is_met { Self::Met(measurements) } else { Self::Missed(measurements) }
    }
}

#[derive(Serialize)]
pub struct RowResult {
    pub group: &'static str,
    #[serde(flatten)]
    pub row: Row,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl RowResult {
    /// `row_index` is the index of `row` in its case.
    pub fn new(group: &'static str, row: Row, row_index: usize, outcome: &Reply<Samples>) -> Self {
        let summarize_side = |side: &Vec<Vec<f64>>| {
            Distribution::from_values(side.iter().map(|sample| sample[row_index]).collect())
        };
        let verdict = match outcome {
            Ok(samples) => Verdict::new(row.target, samples.each_ref().map(summarize_side)),
            Err(MeasurementError::Unsupported(reason)) => {
                Verdict::NotRun { reason: reason.clone() }
            }
            Err(error) => Verdict::Failed { reason: error.to_string() },
        };
        Self { group, row, verdict }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdict_follows_target_direction() {
        let is_met = |target, medians: [f64; 2]| {
            let sides = medians.map(|median| Distribution::from_values(vec![median]));
            matches!(Verdict::new(target, sides), Verdict::Met(_))
        };
        assert!(is_met(Target::Speedup(2.0), [4.0, 2.0]));
        assert!(!is_met(Target::Speedup(2.0), [4.0, 2.1]));
        assert!(is_met(Target::CpuShare(0.05), [1.0, 0.04]));
        assert!(!is_met(Target::CpuShare(0.05), [0.01, 0.06]));
        assert!(is_met(Target::ExtraSeconds(0.12), [1.0, 1.1]));
        assert!(!is_met(Target::ExtraBytes(64.0), [500.0, 565.0]));
    }
}
