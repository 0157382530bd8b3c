//! The `clutch` command.

mod compare;
mod doctor;
mod install;
mod manifest;
mod probe;
mod replace;
mod run;
mod self_test;
mod summary;
mod supervise;
mod vendors;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

#[derive(Parser)]
#[command(name = "clutch", version, about)]
enum Command {
    /// Run a program with Clutch as its only OpenCL platform
    Run(run::Options),
    /// Print the time per kernel and the bytes per transfer of a trace
    Summary { trace: PathBuf },
    /// Check the vendors, show what Clutch adds and hides, and test each device
    Doctor(doctor::Options),
    /// Time the benchmark on the bare vendor and on Clutch
    Bench(clutch_bench::Options),
    /// Time a program on the bare vendor and on Clutch
    Compare(compare::Options),
    /// Install Clutch and register it with the OpenCL loader
    Install(install::InstallOptions),
    /// Remove exactly what `install` created, and restore the vendors that it replaced
    Uninstall(install::UninstallOptions),
    /// Print the completion script for a shell
    Completions { shell: Shell },
    /// Describe the devices that this process sees, for `doctor` and `compare`
    #[command(hide = true)]
    Probe(probe::Options),
}

impl Command {
    fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Run(options) => return Ok(run::run_program(&options)),
            Self::Doctor(options) => return doctor::run_diagnostics(&options),
            Self::Bench(options) => return clutch_bench::run(&options),
            Self::Summary { trace } => write_stdout(summary::Summary::read(&trace)?.to_string()),
            Self::Compare(options) => compare::compare_timings(&options),
            Self::Install(options) => install::install(&options, generate_completions),
            Self::Uninstall(options) => install::uninstall(&options),
            Self::Completions { shell } => write_stdout(generate_completions(shell)),
            Self::Probe(options) => probe::print_report(&options),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    Command::parse().execute().unwrap_or_else(|error| {
        eprintln!("clutch: {error:#}");
        ExitCode::FAILURE
    })
}

fn generate_completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "clutch", &mut script);
    script
}

fn write_stdout(text: impl AsRef<[u8]>) -> Result<()> {
    Ok(io::stdout().write_all(text.as_ref())?)
}
