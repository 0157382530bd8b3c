//! Prints the table and the progress bar, and saves the JSON.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::Options;
use crate::case::{Group, Row};
use crate::protocol::{DeviceInfo, Reply};
use crate::results::{RowResult, Samples, Verdict};
use crate::suite_summary::SuiteSummary;
use crate::table::{Layout, format_target};

#[derive(Serialize)]
pub struct Report {
    vendor: DeviceInfo,
    clutch: DeviceInfo,
    host_cores: usize,
    quick: bool,
    rows: Vec<RowResult>,
    /// `None` until a row of the application suite has a ratio, and in a quick run.
    application_suite: Option<SuiteSummary>,
    #[serde(skip)]
    json: Option<PathBuf>,
    #[serde(skip)]
    layout: Layout,
    #[serde(skip)]
    progress_bar: ProgressBar,
}

impl Report {
    pub fn begin(
        vendor: DeviceInfo,
        clutch: DeviceInfo,
        groups: &[Group],
        options: &Options,
    ) -> Result<Self> {
        let host_cores = std::thread::available_parallelism()?.get();
        println!("device  {} ({host_cores} host cores)", vendor.name);
        println!("vendor  {}, driver {}", vendor.platform, vendor.driver);
        println!("Clutch  {}, driver {}", clutch.platform, clutch.driver);
        let layout = Layout::from_options(options);
        let notes = [
            (options.baseline.is_some(), "The vendor column is the --baseline build of Clutch."),
            (options.control, "Control run: both columns are the bare vendor."),
            (options.quick, "Quick run: it verifies results, and does not measure speed."),
            (layout == Layout::Ratios, "A ratio above 1 means that Clutch is faster."),
            (options.targets, "The targets are those of the reference GPU, an NVIDIA H100."),
            (
                options.targets && !vendor.is_gpu,
                "Not a GPU: only the applications' targets apply to this device.",
            ),
        ];
        notes.iter().filter(|note| note.0).for_each(|note| println!("{}", note.1));
        let cases = groups.iter().flat_map(|group| &group.cases);
        let report = Self {
            vendor,
            clutch,
            host_cores,
            quick: options.quick,
            rows: Vec::new(),
            application_suite: None,
            json: options.json.clone(),
            layout,
            progress_bar: create_progress_bar(cases.map(|case| case.rows.len() as u64).sum())?,
        };
        report.save_json()?;
        Ok(report)
    }

    pub fn print_heading(&self, group: &str) {
        self.progress_bar.suspend(|| println!("\n{}", self.layout.format_heading(group)));
    }

    pub fn show_running_case(&self, name: &str) {
        self.progress_bar.set_message(name.to_owned());
    }

    pub fn add_results(
        &mut self,
        group: &'static str,
        rows: &[Row],
        outcome: &Reply<Samples>,
    ) -> Result<()> {
        for (index, row) in rows.iter().enumerate() {
            let result = RowResult::new(group, row.clone(), index, outcome);
            self.progress_bar.inc(1);
            self.progress_bar.suspend(|| println!("{}", self.layout.format_row(&result)));
            self.rows.push(result);
        }
        if !self.quick {
            self.application_suite = SuiteSummary::from_results(&self.rows, &self.vendor);
        }
        self.save_json()
    }

    pub fn finish(self) -> ExitCode {
        self.progress_bar.finish_and_clear();
        if let Some(summary) = &self.application_suite {
            println!("\n{}", summary.format_lines(self.layout == Layout::Targets));
        }
        let seconds = self.progress_bar.elapsed().as_secs_f64();
        println!("\n{}, in {seconds:.0} s", self.layout.format_totals(&self.rows));
        let has_failed = self.rows.iter().any(|row| matches!(row.verdict, Verdict::Failed { .. }));
        ExitCode::from(u8::from(has_failed))
    }

    fn save_json(&self) -> Result<()> {
        let Some(path) = &self.json else {
            return Ok(());
        };
        fs::write(path, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("writing {}", path.display()))
    }
}

/// The bar is drawn on standard error if that is a terminal. It has no timer thread, which would
/// compete with the workers for a core.
fn create_progress_bar(row_count: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} rows, {elapsed}  {wide_msg}")?;
    Ok(ProgressBar::new(row_count).with_style(style).with_finish(ProgressFinish::AndClear))
}

pub fn print_row_list(groups: &[Group], shows_targets: bool) {
    for group in groups {
        for row in group.cases.iter().flat_map(|case| &case.rows) {
            if shows_targets {
                print!("{:>7}  ", format_target(row.target));
            }
            println!("{}: {}", group.name, row.name);
        }
    }
}
