//! Times the same work on the bare vendor and on Clutch.
//!
//! The coordinator makes no OpenCL call. For each group of cases it starts two workers, one that
//! sees only the vendor and one that sees only Clutch, and alternates between them. Each worker
//! loads the driver as an application does, and its crash or hang does not terminate the run.

mod case;
mod cases;
mod coordinator;
mod fixture;
mod options;
mod process;
mod protocol;
mod report;
mod results;
pub mod statistics;
mod suite_summary;
mod table;
mod worker;
mod workload;

use std::process::ExitCode;

use clap::Parser;

pub use options::Options;

/// Times the same work on the bare vendor and on Clutch, and prints the ratios.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
}

/// The entry point of the stand-alone program.
pub fn main() -> ExitCode {
    run(&Arguments::parse().options).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Runs the benchmark. Fails if a result is wrong or missing, but not if a target is missed.
///
/// Workers are started by repeating this process's command line with hidden options added, so the
/// caller must parse [`Options`] from the end of its own.
pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    if let Some(device) = &options.first_result {
        cases::compute_first_result(device, options.cold_start)?;
    } else if options.worker {
        worker::serve_requests()?;
    } else {
        return coordinator::run(options);
    }
    Ok(ExitCode::SUCCESS)
}
