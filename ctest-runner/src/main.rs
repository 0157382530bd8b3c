//! Runs the Khronos OpenCL-CTS on a bare vendor and on Clutch, and judges the results.

mod device;
mod evaluation;
mod execute;
mod expectations;
mod harness;
mod journal;
mod outcome;
mod output_parser;
mod process;
mod report;
mod result_commands;
mod run;
mod selection;
mod target;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Differs from the status 1 of `judge`, and equals clap's status for a usage error.
const ERROR_STATUS: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run a selection of tests and save the results
    Run(run::Options),
    /// Compare saved results with the expectations; exit with status 1 if they differ
    Judge(result_commands::JudgeOptions),
    /// Print expectation entries for the results that have none
    Draft(result_commands::Inputs),
    /// Print saved results, with the output of the tests that did not pass
    Show(result_commands::ShowOptions),
    /// List the built-in selections
    Selections,
    /// Print the devices that the loader offers, as JSON
    Devices,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run::run_tests(&options),
        Command::Judge(options) => result_commands::judge_results(&options),
        Command::Draft(inputs) => result_commands::print_draft(&inputs),
        Command::Show(options) => result_commands::show_results(&options),
        Command::Selections => print_selections(),
        Command::Devices => print_devices(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("ctest-runner: {error:#}");
        ERROR_STATUS.into()
    })
}

fn print_selections() -> Result<ExitCode> {
    for (name, selection) in selection::SelectionCatalog::load(None)?.selections {
        println!("{name}: {}\n    {}", selection.description, selection.suites.join(" "));
    }
    Ok(ExitCode::SUCCESS)
}

fn print_devices() -> Result<ExitCode> {
    println!("{}", serde_json::to_string(&device::list_devices()?)?);
    Ok(ExitCode::SUCCESS)
}
