//! `clutch doctor`.

mod report;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Args;
use clutch_compiler::clang::Toolchain;
use clutch_discovery::{Loader, NVIDIA_LIBRARY, expose_clutch, find_driver, find_vendor_libraries};

use crate::probe::{DUPLICATE_ADVICE, DeviceInfo, Probe, probe_vendor};
use crate::replace::filenames::{
    FILENAMES_ADVICE, describe_unhidden_vendors, is_registry_replaced,
};
use crate::self_test::Check;
use crate::vendors::VENDOR_INSTALL_ADVICE;
use report::{DeviceReport, Problem, Report, VendorReport};

/// Present wherever NVIDIA's kernel driver is.
const NVIDIA_DEVICE_PATH: &str = "/dev/nvidiactl";

const LOADER_ADVICE: &str = "Install a loader: ocl-icd-libopencl1 on Debian and Ubuntu.";
const DRIVER_ADVICE: &str = "Keep libclutch.so beside the clutch command, or in ../lib.";
const VENDOR_ADVICE: &str = "Reinstall that vendor's driver, or remove the .icd file or CLUTCH_VENDORS entry that names it.";
const NVIDIA_ADVICE: &str = "Install NVIDIA's OpenCL library (nvidia-opencl-icd, or \
    libnvidia-compute-<version>). In a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES.";
const BUG_REPORT_ADVICE: &str = "Run `CLUTCH_LOG=info clutch run -- clinfo` for Clutch's reasons. If \
    programs work on the bare vendor, report this with the output of `clutch doctor --json`.";
const REPLACE_ADVICE: &str = "Run `sudo clutch install --replace` again.";
const SETTING_ADVICE: &str = "Correct or unset the variable.";

#[derive(Args)]
pub struct Options {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// Returns exit status 1 if the report contains a problem.
pub fn run_diagnostics(options: &Options) -> Result<ExitCode> {
    let report = Report::collect();
    let text = match options.json {
        true => serde_json::to_string_pretty(&report)? + "\n",
        false => report.to_string(),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::from(u8::from(!report.problems.is_empty())))
}

impl Report {
    fn collect() -> Self {
        let mut report = Self { version: env!("CARGO_PKG_VERSION"), ..Self::default() };
        let path = env::var_os("PATH").unwrap_or_default();
        report.has_clang = Toolchain::from_search_path(&path).is_some();
        let driver =
            find_driver().inspect_err(|error| report.add_problem(error, DRIVER_ADVICE)).ok();
        report.driver = driver.as_ref().map(|driver| driver.display().to_string());
        // SAFETY: no function of the loader is called.
        if let Err(error) = unsafe { clutch_client::loader() } {
            report.add_problem(error, LOADER_ADVICE);
            return report;
        }
        let (usable_libraries, devices) = report.check_vendors();
        if usable_libraries.is_empty() {
            report.add_problem("no vendor offers a device", VENDOR_INSTALL_ADVICE);
        } else if let Some(driver) = driver
            && let Err(error) = report.check_clutch(&driver, &usable_libraries, devices)
        {
            report.add_problem(format_args!("Clutch does not start: {error:#}"), BUG_REPORT_ADVICE);
        }
        // `check_vendors` already reported the library that can make this probe fail.
        let visible = Probe::for_devices().run_child(|_| Ok(())).unwrap_or_default();
        let duplicates = visible.describe_duplicates();
        report.warnings.extend(
            duplicates.map(|description| Problem { description, advice: DUPLICATE_ADVICE }),
        );
        let reinstalled =
            Loader::default().list_libraries().into_iter().filter(|library| library.is_reinstalled);
        report.warnings.extend(reinstalled.map(|library| Problem {
            description: format!(
                "{} was registered again and runs without Clutch",
                library.name.display()
            ),
            advice: REPLACE_ADVICE,
        }));
        let unhidden = describe_unhidden_vendors().filter(|_| is_registry_replaced());
        report
            .warnings
            .extend(unhidden.map(|description| Problem { description, advice: FILENAMES_ADVICE }));
        report.is_clutch_first = visible.devices.first().is_some_and(|device| device.is_clutch);
        report.platforms = visible.devices.into_iter().map(|device| device.platform).collect();
        report.platforms.dedup();
        report
    }

    fn add_problem(&mut self, description: impl ToString, advice: &'static str) {
        self.problems.push(Problem { description: description.to_string(), advice });
    }

    /// Returns the libraries that have devices, and those devices.
    fn check_vendors(&mut self) -> (Vec<OsString>, Vec<DeviceInfo>) {
        let (mut usable_libraries, mut devices) = (Vec::new(), Vec::new());
        for library in find_vendor_libraries() {
            let name = library.display().to_string();
            let mut vendor = VendorReport { library: name.clone(), device_count: 0, error: None };
            match probe_vendor(&library) {
                Ok(probe_report) if probe_report.is_copy_of_clutch => continue,
                Ok(probe_report) => {
                    vendor.device_count = probe_report.devices.len();
                    usable_libraries.extend((vendor.device_count > 0).then_some(library));
                    devices.extend(probe_report.devices);
                }
                Err(error) => {
                    let error = format!("{error:#}");
                    let error = error.strip_prefix(&format!("{name}: ")).unwrap_or(&error);
                    let description = format!("{name} does not load: {error}");
                    // NVIDIA's library is probed on every machine, including those without the
                    // driver.
                    if name != NVIDIA_LIBRARY {
                        self.add_problem(description, VENDOR_ADVICE);
                    } else if Path::new(NVIDIA_DEVICE_PATH).exists() {
                        self.add_problem(description, NVIDIA_ADVICE);
                    }
                    vendor.error = Some(error.into());
                }
            }
            self.vendors.push(vendor);
        }
        (usable_libraries, devices)
    }

    fn check_clutch(
        &mut self,
        driver: &Path,
        vendors: &[OsString],
        mut vendor_devices: Vec<DeviceInfo>,
    ) -> Result<()> {
        let configure_with_settings =
            |command: &mut Command| expose_clutch(command, driver, vendors);
        let configure_all_devices =
            |command: &mut Command| configure_with_settings(command.env_remove("CLUTCH_DEVICES"));
        for message in Probe::for_devices().run_child(configure_with_settings)?.log_messages {
            self.add_problem(message, SETTING_ADVICE);
        }
        let devices = Probe::for_devices().run_child(configure_all_devices)?.devices;
        if devices.is_empty() {
            self.add_problem("Clutch offers none of the vendors' devices", BUG_REPORT_ADVICE);
        }
        for (index, clutch_device) in devices.into_iter().enumerate() {
            let is_wrapped = |vendor_device: &DeviceInfo| clutch_device.wraps(vendor_device);
            let Some(vendor_device) = vendor_devices
                .iter()
                .position(is_wrapped)
                .map(|index| vendor_devices.remove(index))
            else {
                self.add_problem(
                    format_args!("device {index} is on no vendor's platform"),
                    BUG_REPORT_ADVICE,
                );
                continue;
            };
            let probe_result = Probe::for_self_test(index)
                .run_child(|command| configure_all_devices(command.env("CLUTCH_LOG", "info")));
            let backend = probe_result.as_ref().ok().and_then(|probe_report| {
                let mut messages = probe_report.log_messages.iter();
                messages.find_map(|message| message.strip_prefix("backend: ")).map(String::from)
            });
            let self_test = match probe_result {
                Ok(probe_report) => probe_report.checks,
                Err(error) => {
                    vec![Check { name: "set-up".into(), error: Some(format!("{error:#}")) }]
                }
            };
            for Check { name, error } in &self_test {
                if let Some(error) = error {
                    self.add_problem(
                        format_args!("device {index} fails its {name} test: {error}"),
                        BUG_REPORT_ADVICE,
                    );
                }
            }
            self.devices.push(DeviceReport {
                index,
                added: clutch_device
                    .features
                    .difference(&vendor_device.features)
                    .cloned()
                    .collect(),
                hidden: vendor_device
                    .features
                    .difference(&clutch_device.features)
                    .cloned()
                    .collect(),
                vendor: vendor_device,
                backend,
                self_test,
            });
        }
        Ok(())
    }
}
