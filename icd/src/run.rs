//! `clutch run`.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use clutch_discovery::{
    DRIVER_FILE, Loader, TRACE_HEADER, expose_clutch, expose_libraries, find_driver,
    find_vendor_libraries, get_secure_variable, is_loader_entry, list_vendor_entries, open_trace,
};
use tempfile::TempDir;

use crate::summary::{Summary, append_run_event, read_trace_clock};
use crate::supervise::supervise_child;
use crate::vendors::{ensure_vendor_loads, remove_duplicate_vendors};

// The exit statuses of `env` and the shells, which programs rarely use themselves.
const SETUP_FAILURE_STATUS: u8 = 125;
const NOT_EXECUTABLE_STATUS: u8 = 126;
const NOT_FOUND_STATUS: u8 = 127;

/// What `--sycl` sets, unless the variable is set already.
const SYCL_VARIABLES: [(&str, &str); 4] = [
    // DPC++ ignores an OpenCL platform that has the name of NVIDIA's or AMD's.
    ("CLUTCH_PLATFORM_NAME", "clutch"),
    // On NVIDIA only this backend has host and shared allocations. Other vendors are unaffected.
    ("CLUTCH_BACKEND", "cuda"),
    // Overrides the list in DPC++'s `sycl.conf`, which has only Intel's OpenCL devices.
    ("SYCL_DEVICE_ALLOWLIST", ""),
    // DPC++ prefers its other backends, which do not go through Clutch.
    ("ONEAPI_DEVICE_SELECTOR", "opencl:*"),
];

#[derive(Args)]
pub struct Options {
    /// Write a timeline for Perfetto, and print the time per kernel and the bytes per transfer
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Run the program on the vendors without Clutch, also after `install --replace`
    #[arg(long, conflicts_with = "trace")]
    bare: bool,
    /// Set the platform name, the backend and the variables that a SYCL program from DPC++ needs
    #[arg(long, conflicts_with = "bare")]
    sycl: bool,
    #[command(flatten)]
    program: Program,
}

#[derive(Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        value_name = "PROGRAM",
        value_hint = ValueHint::CommandWithArguments
    )]
    arguments: Vec<OsString>,
}

impl Program {
    pub fn build_command(&self) -> Command {
        let mut command = Command::new(&self.arguments[0]);
        command.args(&self.arguments[1..]);
        command
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.arguments[0].display()
    }
}

/// Replaces this process with the program, unless a trace must be summarised or a temporary
/// directory removed afterwards.
pub fn run_program(options: &Options) -> ExitCode {
    let report_error = |message: String, status: u8| {
        eprintln!("clutch: {message}");
        ExitCode::from(status)
    };
    let mut command = options.program.build_command();
    let prepared = match options.bare {
        true => configure_bare(&mut command),
        false => configure_clutch(&mut command, options).map(|()| None),
    };
    let registry = match prepared {
        Ok(registry) => registry,
        Err(error) => return report_error(format!("{error:#}"), SETUP_FAILURE_STATUS),
    };
    let exit_code = match &options.trace {
        Some(trace) => supervise_traced_child(&mut command, trace),
        None if registry.is_some() => supervise_child(&mut command),
        None => Err(command.exec()),
    };
    exit_code.unwrap_or_else(|error| {
        let status = match error.kind() {
            ErrorKind::NotFound => NOT_FOUND_STATUS,
            _ => NOT_EXECUTABLE_STATUS,
        };
        report_error(format!("cannot run {}: {error}", options.program.name()), status)
    })
}

/// Returns the directory of `.icd` files that `command` reads, unless Clutch is not registered.
fn configure_bare(command: &mut Command) -> Result<Option<TempDir>> {
    let is_clutch = |library: &OsStr| Path::new(library).ends_with(DRIVER_FILE);
    let mut vendors = find_vendor_libraries();
    let listed_libraries = Loader::default().list_libraries();
    if get_secure_variable("CLUTCH_VENDORS").is_none()
        && !vendors.iter().any(|library| is_clutch(library))
        && !listed_libraries.iter().any(|library| is_clutch(&library.name))
    {
        return Ok(None);
    }
    vendors.retain(|library| !is_clutch(library));
    let registry =
        TempDir::with_prefix("clutch-").context("cannot create a temporary directory")?;
    expose_libraries(command, &remove_duplicate_vendors(vendors)?, registry.path())?;
    Ok(Some(registry))
}

fn configure_clutch(command: &mut Command, options: &Options) -> Result<()> {
    let driver = find_driver().context("the driver is missing")?;
    let entries = list_vendor_entries();
    // The program's loader may have vendors of its own. If it has none, the driver reports that.
    if !entries.iter().any(|entry| is_loader_entry(entry)) {
        ensure_vendor_loads(&entries)?;
    }
    expose_clutch(command, &driver, &entries)?;
    if options.sycl {
        command
            .envs(SYCL_VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    }
    if let Some(trace) = &options.trace {
        let path = create_trace(trace);
        let path = path.with_context(|| format!("cannot trace to {}", trace.display()))?;
        command.env("CLUTCH_TRACE", path);
    }
    Ok(())
}

/// Truncates an existing trace. Returns an absolute path, since the program may change directory.
fn create_trace(trace: &Path) -> io::Result<PathBuf> {
    open_trace(trace)?.set_len(TRACE_HEADER.len() as u64)?;
    path::absolute(trace)
}

/// Prints the summary to standard error, so that standard output contains only the program's output.
fn supervise_traced_child(command: &mut Command, trace: &Path) -> io::Result<ExitCode> {
    let start_time = read_trace_clock();
    let exit_code = supervise_child(command)?;
    if let Err(error) = append_run_event(trace, start_time..read_trace_clock()) {
        eprintln!("clutch: cannot write to {}: {error}", trace.display());
    }
    match Summary::read(trace) {
        Ok(summary) => {
            eprint!("\nOpen {} in Perfetto for the timeline.\n\n{summary}", trace.display())
        }
        Err(error) => eprintln!("clutch: {error:#}"),
    }
    Ok(exit_code)
}
