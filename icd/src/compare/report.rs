//! The report of `clutch compare`, as JSON and as text.

use std::fmt::{self, Display};

use clutch_bench::statistics::{Difference, Distribution};
use serde::Serialize;

use super::output::OutputComparison;
use super::usage::Usage;

#[derive(Serialize)]
pub struct Report {
    pub device: String,
    pub vendor_library: String,
    #[serde(rename = "runs")]
    pub run_count: usize,
    pub usage: SideUsages,
    pub wall_time: TimeComparison,
    pub cpu_time: TimeComparison,
    pub output: OutputComparison,
}

#[derive(Serialize)]
pub struct SideUsages {
    pub vendor: Usage,
    pub clutch: Usage,
}

/// In seconds. `ratio` and `difference` are `None` if a side did not use its OpenCL driver.
#[derive(Serialize)]
pub struct TimeComparison {
    vendor: Distribution,
    clutch: Distribution,
    ratio: Option<f64>,
    difference: Option<Difference>,
}

impl TimeComparison {
    pub fn new(seconds: [Vec<f64>; 2], usage: &SideUsages) -> Self {
        let [vendor, clutch] = seconds.map(Distribution::from_values);
        let is_comparable = usage.vendor.may_use_driver() && usage.clutch.may_use_driver();
        let ratio = is_comparable.then_some(vendor.median / clutch.median);
        let difference = is_comparable.then(|| Difference::from_distributions(&vendor, &clutch));
        Self { vendor, clutch, ratio, difference }
    }

    fn format_cells(&self) -> [String; 3] {
        let [vendor, clutch] = [self.vendor, self.clutch].map(|side| {
            format!("{:.3} s ({:.3} to {:.3})", side.median, side.spread[0], side.spread[1])
        });
        let result = match self.ratio.zip(self.difference) {
            None => "not comparable".into(),
            Some((_, Difference::WithinSpread)) => Difference::WithinSpread.as_str().into(),
            Some((ratio, difference)) => format!("{ratio:.2}x, {}", difference.as_str()),
        };
        [vendor, clutch, result]
    }
}

impl Display for SideUsages {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sides: &[_] = match self.vendor == self.clutch {
            true => &[("both sides", self.vendor)],
            false => &[("the bare vendor", self.vendor), ("Clutch", self.clutch)],
        };
        for (side, usage) in sides {
            if let Some(predicate) = usage.describe() {
                writeln!(out, "Warning: on {side}, the program {predicate}.")?;
            }
        }
        Ok(())
    }
}

impl Display for OutputComparison {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => writeln!(out, "The program printed no output to compare."),
            Self::Identical => writeln!(out, "The outputs are identical."),
            Self::Varying { varying_line_count } => writeln!(
                out,
                "The outputs match, apart from the lines that also vary between runs on the bare \
                 vendor: {varying_line_count}."
            ),
            Self::Different { line_number, vendor, clutch, varies_on_clutch } => {
                let [vendor, clutch] = [vendor, clutch].map(|line| {
                    line.as_ref().map_or("(end of output)".into(), |line| format!("{line:?}"))
                });
                let note = if *varies_on_clutch { ", which varies between runs" } else { "" };
                writeln!(out, "Warning: the outputs differ, first at line {line_number}:")?;
                writeln!(out, "  bare vendor  {vendor}\n  Clutch       {clutch}{note}")
            }
        }
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { device, vendor_library, run_count, .. } = self;
        writeln!(out, "{device} ({vendor_library}), median of {run_count} (spread)")?;
        let rows = [
            ("", ["bare vendor", "Clutch", "vendor / Clutch"].map(String::from)),
            ("wall time", self.wall_time.format_cells()),
            ("CPU time", self.cpu_time.format_cells()),
        ];
        let time_cells = rows.iter().flat_map(|(_, cells)| &cells[..2]);
        let width = time_cells.map(String::len).max().unwrap_or_default();
        for (label, [vendor, clutch, result]) in rows {
            writeln!(out, "{label:9}  {vendor:width$}  {clutch:width$}  {result}")?;
        }
        write!(out, "\n{}{}", self.usage, self.output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratio_is_shown_only_outside_spread() {
        let usage = SideUsages { vendor: Usage::LaunchedKernels, clutch: Usage::LaunchedKernels };
        let format_cells = |clutch_seconds: [f64; 3]| {
            TimeComparison::new([vec![3.0, 4.0, 5.0], clutch_seconds.into()], &usage).format_cells()
        };
        let expected = ["4.000 s (3.000 to 5.000)", "2.000 s (1.000 to 3.500)", "no difference"];
        assert_eq!(format_cells([1.0, 2.0, 3.5]), expected);
        assert_eq!(format_cells([1.0, 2.0, 2.5])[2], "2.00x, faster");
        assert_eq!(format_cells([6.0, 8.0, 9.0])[2], "0.50x, slower");
    }
}
