//! `clutch compare`.

mod output;
mod report;
mod usage;

use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::mem;
use std::num::NonZeroUsize;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clutch_discovery::{
    expand_library_list, expose_clutch, expose_libraries, find_driver, find_vendor_libraries,
};

use crate::probe::{Probe, probe_vendor};
use crate::run::Program;
use crate::vendors::ensure_vendor_loads;
use output::{SideOutput, compare_outputs};
use report::{Report, SideUsages, TimeComparison};
use usage::UsageObserver;

const SIDE_NAMES: [&str; 2] = ["on the bare vendor", "on Clutch"];

#[derive(Args)]
pub struct Options {
    /// The number of timed runs on each side, after one warm-up run
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,
    /// The vendor's library, .icd file or directory [default: the first with a GPU, or the first]
    #[arg(long, value_name = "LIBRARY")]
    vendor: Option<OsString>,
    /// Print the program's standard output after each run (with --json, on standard error)
    #[arg(long)]
    show_output: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: Program,
}

/// The results of the runs on the bare vendor, or on Clutch.
#[derive(Default)]
struct Side {
    wall_seconds: Vec<f64>,
    cpu_seconds: Vec<f64>,
    output: SideOutput,
}

pub fn compare_timings(options: &Options) -> Result<()> {
    let driver = find_driver().context("the driver is missing")?;
    let (vendor, device) = choose_vendor(options)?;
    let registry = tempfile::tempdir()?;
    let configure_bare =
        |command: &mut Command| expose_libraries(command, &[&vendor], registry.path());
    let configure_clutch = |command: &mut Command| expose_clutch(command, &driver, &[&vendor]);
    let clutch_device = Probe::for_devices().run_child(configure_clutch)?.into_preferred_device();
    let clutch_device = clutch_device.context("Clutch offers no device")?;
    ensure!(
        clutch_device.name == device,
        "the vendor offers {device}, but Clutch offers {}",
        clutch_device.name
    );

    let build_command = |side_index| {
        let mut command = options.program.build_command();
        match side_index {
            0 => configure_bare(&mut command),
            _ => configure_clutch(&mut command),
        }
        .map(|()| command)
    };
    let mut sides: [Side; 2] = Default::default();
    let mut warm_up = |side_index: usize, side_driver| {
        let mut command = build_command(side_index)?;
        let observer = UsageObserver::attach(&mut command, &driver)?;
        sides[side_index].run_program(command, options).context(SIDE_NAMES[side_index])?;
        observer.read_usage(&vendor, side_driver)
    };
    let usage = SideUsages { vendor: warm_up(0, None)?, clutch: warm_up(1, Some(&*driver))? };

    // The sides alternate, so that drift in the machine's speed affects both equally.
    for _ in 0..options.runs.get() {
        for (side_index, side) in sides.iter_mut().enumerate() {
            let command = build_command(side_index)?;
            let [wall_time, cpu_time] =
                side.run_program(command, options).context(SIDE_NAMES[side_index])?;
            side.wall_seconds.push(wall_time.as_secs_f64());
            side.cpu_seconds.push(cpu_time.as_secs_f64());
        }
    }

    let [bare, clutch] = sides;
    let report = Report {
        device,
        vendor_library: vendor.display().to_string(),
        run_count: options.runs.get(),
        wall_time: TimeComparison::new([bare.wall_seconds, clutch.wall_seconds], &usage),
        cpu_time: TimeComparison::new([bare.cpu_seconds, clutch.cpu_seconds], &usage),
        output: compare_outputs(&bare.output, &clutch.output),
        usage,
    };
    let text = match options.json {
        true => serde_json::to_string_pretty(&report)? + "\n",
        false => report.to_string(),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// One vendor and the name of its device. Clutch lists GPUs first and a loader may not, so with
/// several vendors the two sides could run on different devices.
fn choose_vendor(options: &Options) -> Result<(OsString, String)> {
    let libraries =
        options.vendor.as_deref().map_or_else(find_vendor_libraries, expand_library_list);
    ensure_vendor_loads(&libraries)?;
    let candidates = libraries.iter().filter_map(|library| {
        Some((library, probe_vendor(library).ok()?.into_preferred_device()?))
    });
    let best = candidates.min_by_key(|(_, device)| !device.is_gpu);
    let (library, device) = best.with_context(|| format!("none of {libraries:?} has a device"))?;
    Ok((library.clone(), device.name))
}

impl Side {
    /// Records the output of `command`, and returns its wall time and its CPU time.
    fn run_program(&mut self, mut command: Command, options: &Options) -> Result<[Duration; 2]> {
        // A pipe would need a reader that competes with the program for a core.
        let mut output_file = tempfile::tempfile().context("cannot create a temporary file")?;
        // Only the first run could consume standard input.
        command.stdin(Stdio::null()).stdout(output_file.try_clone()?);
        let name = options.program.name();
        let (start_time, cpu_before) = (Instant::now(), get_children_cpu_time());
        let status = command.status().with_context(|| format!("cannot run {name}"))?;
        let times = [start_time.elapsed(), get_children_cpu_time() - cpu_before];

        let mut output = Vec::new();
        output_file.rewind()?;
        output_file.read_to_end(&mut output)?;
        match (options.show_output, options.json) {
            (true, true) => io::stderr().write_all(&output)?,
            (true, false) => io::stdout().write_all(&output)?,
            (false, _) => {}
        }
        ensure!(status.success(), "{name} failed ({status})");
        self.output.add_run(output);
        Ok(times)
    }
}

/// User and system time of all the descendants that have been waited for.
fn get_children_cpu_time() -> Duration {
    // SAFETY: zeroes are a valid `rusage`, and `getrusage` writes only to that one.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let to_duration = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    to_duration(usage.ru_utime) + to_duration(usage.ru_stime)
}
