//! Selects the device, and alternates between the two workers in every case.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::case::{Case, Group, PARITY_RATIO};
use crate::process::{Peer, create_self_command};
use crate::protocol::{DeviceInfo, MeasurementError, Reply, Request, TimeSlice, WorkerConfig};
use crate::report::{self, Report};
use crate::results::Samples;
use crate::statistics::MIN_SAMPLE_COUNT;
use crate::suite_summary::{SUITE_GROUP_NAME, expects_application_gain};
use crate::{Options, cases};

const TIME_SLICE: TimeSlice =
    TimeSlice { warm_up_duration: Duration::from_millis(2), duration: Duration::from_millis(10) };
const ONE_TRIAL: TimeSlice =
    TimeSlice { warm_up_duration: Duration::ZERO, duration: Duration::ZERO };

const GPU_TIMEOUT: Duration = Duration::from_secs(10);
const CPU_TIMEOUT: Duration = Duration::from_secs(60);
const APPLICATION_TIMEOUT_FACTOR: u32 = 6;

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut groups = select_groups(options);
    ensure!(!groups.is_empty(), "no row is selected; --list without filters shows all rows");
    if options.list {
        report::print_row_list(&groups, options.targets);
        return Ok(ExitCode::SUCCESS);
    }
    let driver = find_driver_library(options)?;
    // This worker stays open, because a GPU without a client may reinitialise for each process.
    let (mut vendor, library, device) = choose_device(options)?;
    let mut config = WorkerConfig {
        device: device.name.clone(),
        quick: options.quick,
        modules: options.modules.clone(),
        ..WorkerConfig::default()
    };
    vendor.send_request::<DeviceInfo>(&Request::Open(config.clone()))?;
    config.calibration = vendor.send_request(&Request::Calibrate).context("calibrating")?;
    if !expects_application_gain(&device) {
        set_application_targets_to_parity(&mut groups, &device);
    }

    let default_timeout = if device.is_gpu { GPU_TIMEOUT } else { CPU_TIMEOUT };
    let timeout =
        options.timeout.map_or(default_timeout, |seconds| Duration::from_secs(seconds.into()));
    let temporary_directory = tempfile::tempdir().context("creating a temporary directory")?;
    let comparison = Comparison { options, library, driver, config, timeout, temporary_directory };
    let (workers, clutch_device) = comparison.start_workers(&groups[0])?;
    let mut report = Report::begin(device, clutch_device, &groups, options)?;
    let mut workers = Some(workers);
    for group in &groups {
        comparison.run_group(group, workers.take(), &mut report)?;
    }
    Ok(report.finish())
}

fn select_groups(options: &Options) -> Vec<Group> {
    let mut groups = cases::create_groups();
    for group in &mut groups {
        group.cases.retain(|case| {
            let is_selected =
                case.rows.iter().any(|row| options.selects_row(group.name, &row.name));
            is_selected && !(options.quick && case.is_large)
        });
    }
    groups.retain(|group| !group.cases.is_empty());
    groups
}

/// On a GPU, only the suite's targets depend on the backend.
fn set_application_targets_to_parity(groups: &mut [Group], device: &DeviceInfo) {
    let applications = groups.iter_mut().filter(|group| match device.is_gpu {
        true => group.name == SUITE_GROUP_NAME,
        false => group.is_application_group,
    });
    for case in applications.flat_map(|group| &mut group.cases) {
        case.set_target_ratio(PARITY_RATIO);
    }
}

/// `None` when the vendor is timed against itself.
fn find_driver_library(options: &Options) -> Result<Option<PathBuf>> {
    if options.control {
        return Ok(None);
    }
    let path = match &options.library {
        Some(path) => path.clone(),
        None => clutch_discovery::find_driver()
            .context("libclutch.so was not found; pass its path with --library")?,
    };
    ensure!(path.is_file(), "--library {} is not a file", path.display());
    Ok(Some(path))
}

/// Queries the devices of each vendor library in a separate process.
fn choose_device(options: &Options) -> Result<(Peer, OsString, DeviceInfo)> {
    let mut probes = Vec::new();
    for library in clutch_discovery::find_vendor_libraries() {
        let mut command = create_self_command(&["--worker"])?;
        clutch_discovery::expose_library(&mut command, &library)?;
        let mut probe = Peer::spawn(command, Some(CPU_TIMEOUT))?;
        probe.send(&Request::ListDevices);
        probes.push((probe, library));
    }
    let mut candidates = Vec::new();
    for (index, (probe, library)) in probes.iter_mut().enumerate() {
        match probe.receive::<Vec<DeviceInfo>>() {
            Ok(devices) => candidates.extend(devices.into_iter().map(|device| (index, device))),
            Err(error) => eprintln!("skipping {}: {error}", library.display()),
        }
    }
    candidates.retain(|(_, device)| !device.is_clutch);
    ensure!(!candidates.is_empty(), "no OpenCL device; install a GPU driver or pocl-opencl-icd");
    let names: Vec<_> = candidates.iter().map(|(_, device)| device.name.clone()).collect();
    let (index, device) = candidates
        .into_iter()
        .filter(|(_, device)| options.accepts_device(&device.name))
        .min_by_key(|(_, device)| !device.is_gpu)
        .with_context(|| format!("--device matches none of {names:?}"))?;
    let (probe, library) = probes.swap_remove(index);
    Ok((probe, library, device))
}

struct Comparison<'a> {
    options: &'a Options,
    library: OsString,
    driver: Option<PathBuf>,
    config: WorkerConfig,
    timeout: Duration,
    /// The workers' `TMPDIR`. They are killed, so they cannot remove their own files.
    temporary_directory: TempDir,
}

impl Comparison<'_> {
    /// Starts both workers, and returns the device that Clutch's worker opened.
    fn start_workers(&self, group: &Group) -> Result<(WorkerPair, DeviceInfo)> {
        let timeout = match (group.is_application_group, self.options.timeout) {
            (false, _) => self.timeout,
            (true, Some(_)) => self.timeout * APPLICATION_TIMEOUT_FACTOR,
            // A program's first run compiles its kernels on the host, for a GPU too.
            (true, None) => CPU_TIMEOUT * APPLICATION_TIMEOUT_FACTOR,
        };
        let start_worker = |driver: Option<&PathBuf>, uses_command_buffers| -> Result<Peer> {
            let mut command = create_self_command(&["--worker"])?;
            command.env("TMPDIR", self.temporary_directory.path());
            match driver {
                Some(driver) => {
                    clutch_discovery::expose_clutch(&mut command, driver, &[&self.library])
                }
                None => clutch_discovery::expose_library(&mut command, &self.library),
            }?;
            let mut worker = Peer::spawn(command, Some(timeout))?;
            worker
                .send(&Request::Open(WorkerConfig { uses_command_buffers, ..self.config.clone() }));
            Ok(worker)
        };
        let baseline = self.options.baseline.as_ref();
        let first_worker = start_worker(baseline, baseline.is_some())?;
        let mut workers = WorkerPair([first_worker, start_worker(self.driver.as_ref(), true)?]);
        let [first_device, clutch_device] = workers.receive_both::<DeviceInfo>()?;
        ensure!(first_device.is_clutch == baseline.is_some(), "--baseline is not a Clutch driver");
        ensure!(
            clutch_device.is_clutch == self.driver.is_some(),
            "--library is not a Clutch driver"
        );
        Ok((workers, clutch_device))
    }

    /// An error fails its own case. A timeout also fails the remaining cases of the group.
    fn run_group(
        &self,
        group: &Group,
        mut workers: Option<WorkerPair>,
        report: &mut Report,
    ) -> Result<()> {
        report.print_heading(group.name);
        let mut has_timed_out = false;
        for case in &group.cases {
            report.show_running_case(case.name());
            let outcome = match has_timed_out {
                true => Err(MeasurementError::Failed("skipped after a timeout".into())),
                false => self.measure(group, case, &mut workers),
            };
            if matches!(outcome, Err(MeasurementError::Failed(_) | MeasurementError::TimedOut)) {
                workers = None;
            }
            has_timed_out |= matches!(outcome, Err(MeasurementError::TimedOut));
            report.add_results(group.name, &case.rows, &outcome)?;
        }
        Ok(())
    }

    fn measure(
        &self,
        group: &Group,
        case: &Case,
        workers: &mut Option<WorkerPair>,
    ) -> Reply<Samples> {
        let workers = match workers {
            Some(workers) => workers,
            None => workers.insert(self.start_workers(group)?.0),
        };
        for worker in &mut workers.0 {
            worker.send(&Request::Prepare(case.name().into()));
        }
        workers.receive_both::<()>()?;

        let mut first_samples = Samples::default();
        workers.run_round(0, ONE_TRIAL, &mut first_samples)?;
        if case.runs_once || self.options.quick {
            return Ok(first_samples);
        }
        // The first round includes page faults and compilation, so it is discarded.
        let mut samples = Samples::default();
        let deadline = Instant::now() + Duration::from_millis(self.options.row_ms.into());
        for round in
            (0..).take_while(|&round| round < MIN_SAMPLE_COUNT || Instant::now() < deadline)
        {
            workers.run_round(round, TIME_SLICE, &mut samples)?;
        }
        Ok(samples)
    }
}

/// The vendor's worker and Clutch's.
struct WorkerPair([Peer; 2]);

impl WorkerPair {
    /// Runs one time slice on each worker. The order alternates, so drift affects both equally.
    fn run_round(
        &mut self,
        round_index: usize,
        time_slice: TimeSlice,
        samples: &mut Samples,
    ) -> Reply<()> {
        for side in [round_index % 2, 1 - round_index % 2] {
            self.0[side].send(&Request::Measure(time_slice));
            samples[side].extend(self.receive::<Vec<_>>(side)?);
        }
        Ok(())
    }

    fn receive_both<T: serde::de::DeserializeOwned>(&mut self) -> Reply<[T; 2]> {
        let (vendor, clutch) = (self.receive(0), self.receive(1));
        match (vendor, clutch) {
            // Clutch's error takes precedence over a feature that the vendor lacks.
            (Err(MeasurementError::Unsupported(_)), Err(error)) => Err(error),
            (vendor, clutch) => Ok([vendor?, clutch?]),
        }
    }

    fn receive<T: serde::de::DeserializeOwned>(&mut self, side: usize) -> Reply<T> {
        let name = ["vendor", "Clutch"][side];
        self.0[side].receive().map_err(|error| match error {
            MeasurementError::Unsupported(reason) => {
                MeasurementError::Unsupported(format!("{name}: {reason}"))
            }
            MeasurementError::Failed(reason) => {
                MeasurementError::Failed(format!("{name}: {reason}"))
            }
            MeasurementError::TimedOut => {
                eprintln!("the {name} worker timed out");
                MeasurementError::TimedOut
            }
        })
    }
}
