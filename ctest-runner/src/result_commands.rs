//! The commands that read saved results: `judge`, `draft` and `show`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::evaluation::{draft_expectations, evaluate_results};
use crate::expectations::Expectations;
use crate::journal::History;
use crate::outcome::{Outcome, Side, matches_any_pattern};
use crate::report::Report;

#[derive(Args)]
pub struct Inputs {
    /// Results directories; several are merged, such as shards or one for each side
    #[arg(required = true, value_name = "RESULTS")]
    directories: Vec<PathBuf>,
    /// The tests that are known not to pass over this vendor [default: none]
    #[arg(long, value_name = "FILE")]
    expectations: Option<PathBuf>,
}

#[derive(Args)]
pub struct JudgeOptions {
    #[command(flatten)]
    inputs: Inputs,
    /// List every finding, however many there are
    #[arg(long)]
    all: bool,
    /// Write every result as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write Clutch's results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the summary table as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

#[derive(Args)]
pub struct ShowOptions {
    /// A suite, or SUITE/TEST, with * and ? as wildcards
    filter: String,
    /// Results directories
    #[arg(required = true, value_name = "RESULTS")]
    directories: Vec<PathBuf>,
}

impl Inputs {
    fn with_report(&self, consume: impl FnOnce(&Report) -> Result<ExitCode>) -> Result<ExitCode> {
        let vendor = &History::read(&self.directories, Side::Vendor)?;
        let clutch = &History::read(&self.directories, Side::Clutch)?;
        let expectations = self.expectations.as_deref().map(Expectations::load);
        let expectations = expectations.transpose()?.unwrap_or_default();
        consume(&Report { vendor, clutch, rows: &evaluate_results(vendor, clutch, &expectations)? })
    }
}

pub fn judge_results(options: &JudgeOptions) -> Result<ExitCode> {
    options.inputs.with_report(|report| {
        save_report(&options.json, |out| report.write_json(out))?;
        save_report(&options.junit, |out| report.write_junit(out))?;
        save_report(&options.markdown, |out| report.write_markdown(out))?;
        report.write_markdown(&mut io::stdout())?;
        report.write_findings(&mut io::stdout(), options.all)?;
        let has_findings = report.rows.iter().any(|row| row.finding.is_some());
        Ok(u8::from(has_findings).into())
    })
}

fn save_report(
    path: &Option<PathBuf>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let result = File::create(path).map(BufWriter::new).and_then(|mut file| {
        write(&mut file)?;
        file.flush()
    });
    result.with_context(|| format!("cannot write {}", path.display()))
}

pub fn print_draft(inputs: &Inputs) -> Result<ExitCode> {
    inputs.with_report(|report| {
        writeln!(io::stdout(), "{}", toml::to_string_pretty(&draft_expectations(report.rows))?)?;
        Ok(ExitCode::SUCCESS)
    })
}

pub fn show_results(options: &ShowOptions) -> Result<ExitCode> {
    let mut has_match = false;
    for side in Side::BOTH {
        for (test, outcome) in History::read(&options.directories, side)?.outcomes {
            if matches_any_pattern(std::slice::from_ref(&options.filter), &test) {
                has_match = true;
                print_outcome(&format!("{side} {test}"), &outcome)?;
            }
        }
    }
    ensure!(has_match, "no result matches `{}`", options.filter);
    Ok(ExitCode::SUCCESS)
}

fn print_outcome(title: &str, outcome: &Outcome) -> io::Result<()> {
    let Outcome { status, seconds, detail, output, in_batch, .. } = outcome;
    let mut out = io::stdout();
    writeln!(out, "{title}: {status} in {seconds:.1} s {detail}")?;
    output.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
    in_batch.as_ref().map_or(Ok(()), |first| print_outcome("  before that, in a batch", first))
}
