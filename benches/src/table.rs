//! Formats results as the lines of a table.

use crate::Options;
use crate::case::{MIB, Row, Target};
use crate::results::{Measurements, RowResult, Verdict};
use crate::statistics::Difference;

const NAME_WIDTH: usize = 58;

/// What the table reports for each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Only that the result is correct, because one cold sample is not a measurement.
    Correctness,
    /// The two medians, their ratio, and whether the difference exceeds the spread.
    Ratios,
    /// The two medians, their ratio, and whether it meets the reference GPU's target.
    Targets,
}

impl Layout {
    pub fn from_options(options: &Options) -> Self {
        match (options.quick, options.targets) {
            (true, _) => Self::Correctness,
            (false, false) => Self::Ratios,
            (false, true) => Self::Targets,
        }
    }

    pub fn format_heading(self, group: &str) -> String {
        let title = group.to_uppercase();
        match self {
            Self::Correctness => format!("  {title}"),
            Self::Ratios => format_line(&title, ["vendor", "Clutch", "ratio"], ""),
            Self::Targets => format_line(&title, ["vendor", "Clutch", "ratio"], "  target"),
        }
    }

    pub fn format_row(self, result: &RowResult) -> String {
        let (row, label) = (&result.row, self.get_label(result));
        let measurements = match &result.verdict {
            Verdict::NotRun { reason } | Verdict::Failed { reason } => {
                return format!("  {:NAME_WIDTH$} {label}: {reason}", row.name);
            }
            Verdict::Met(measurements) | Verdict::Missed(measurements) => measurements,
        };
        let remark = match self {
            Self::Correctness => return format!("  {:NAME_WIDTH$} {label}", row.name),
            Self::Ratios => label.into(),
            Self::Targets => format!("{:>8}  {label}", format_target(row.target)),
        };
        let Measurements { vendor, clutch, ratio, difference } = measurements;
        let vendor = difference.map(|_| format_value(row, vendor.median)).unwrap_or_default();
        let ratio = ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default();
        format_line(&row.name, [&vendor, &format_value(row, clutch.median), &ratio], &remark)
    }

    /// The number of rows with each label, such as `3 faster, 1 slower`.
    pub fn format_totals(self, results: &[RowResult]) -> String {
        let mut labels = Vec::from_iter(results.iter().map(|row| self.get_label(row)));
        labels.sort_by_key(|label| label.to_lowercase());
        let totals =
            labels.chunk_by(|a, b| a == b).map(|rows| format!("{} {}", rows.len(), rows[0]));
        Vec::from_iter(totals).join(", ")
    }

    fn get_label(self, result: &RowResult) -> &'static str {
        match (self, &result.verdict) {
            (_, Verdict::NotRun { .. }) => "not run",
            (_, Verdict::Failed { .. }) => "FAILED",
            (Self::Correctness, _) => "correct",
            (Self::Targets, Verdict::Met(_)) => "met",
            (Self::Targets, Verdict::Missed(_)) => "MISSED",
            (Self::Ratios, Verdict::Met(measurements) | Verdict::Missed(measurements)) => {
                match (result.row.target, measurements.difference) {
                    (Target::ExtraBytes(_), Some(Difference::Faster)) => "smaller",
                    (Target::ExtraBytes(_), Some(Difference::Slower)) => "larger",
                    (_, difference) => difference.map_or("only on Clutch", Difference::as_str),
                }
            }
        }
    }
}

fn format_line(name: &str, [vendor, clutch, ratio]: [&str; 3], remark: &str) -> String {
    let line = format!("  {name:NAME_WIDTH$} {vendor:>10} {clutch:>10} {ratio:>8}  {remark}");
    line.trim_end().into()
}

pub fn format_target(target: Target) -> String {
    match target {
        Target::Speedup(ratio) => format!("{ratio}x"),
        Target::CpuShare(share) => format!("≤ {:.1}%", share * 100.0),
        Target::Seconds(seconds) => format!("≤ {} ms", seconds * 1e3),
        Target::ExtraSeconds(seconds) => format!("+{} ms", seconds * 1e3),
        Target::ExtraBytes(bytes) => format!("+{} MiB", bytes / MIB as f64),
    }
}

fn format_value(row: &Row, value: f64) -> String {
    let (number, unit) = match (row.target, row.bytes) {
        (Target::CpuShare(_), _) => (value * 100.0, "%"),
        (Target::ExtraBytes(_), _) => (value / MIB as f64, " MiB"),
        (_, Some(bytes)) => (bytes as f64 / value / 1e9, " GB/s"),
        _ if value < 1e-6 => (value * 1e9, " ns"),
        _ if value < 1e-3 => (value * 1e6, " µs"),
        _ => (value * 1e3, " ms"),
    };
    let decimals = usize::from(number < 100.0) + usize::from(number < 10.0);
    format!("{number:.decimals$}{unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn target_appears_only_in_targets_layout() {
        let samples =
            [[4.0, 4.1, 3.9], [2.0, 2.1, 1.9]].map(|side| side.map(|ms| vec![ms / 1e3]).into());
        let results = [RowResult::new("group", Row::speedup("row", 16.0), 0, &Ok(samples))];
        for (layout, expected_row, expected_totals) in [
            (Layout::Correctness, "row correct", "1 correct"),
            (Layout::Ratios, "row 4.00 ms 2.00 ms 2.00x faster", "1 faster"),
            (Layout::Targets, "row 4.00 ms 2.00 ms 2.00x 16x MISSED", "1 MISSED"),
        ] {
            let row = layout.format_row(&results[0]);
            assert_eq!(Vec::from_iter(row.split_whitespace()).join(" "), expected_row);
            assert_eq!(layout.format_totals(&results), expected_totals);
        }
    }
}
