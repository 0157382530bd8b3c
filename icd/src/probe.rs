//! Lists the visible devices in a child process. A loader reads its environment only once, and a
//! broken vendor may crash or hang the process that loads it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Error, Result, bail};
use clap::Args;
use clutch_client::sys::*;
use clutch_client::{Device, Info};
use clutch_discovery::expose_libraries;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::self_test::{self, Check};
use crate::vendors::{LibraryKind, load_library};

const TIMEOUT_SECONDS: u32 = 120;

pub const DUPLICATE_ADVICE: &str = "Programs that use every device, such as BOINC and darktable, \
    count these twice. Run `sudo clutch install --replace`, and remove the vendor from \
    OCL_ICD_FILENAMES if that is set.";

#[derive(Args)]
pub struct Options {
    #[arg(long)]
    vendor: Option<OsString>,
    #[arg(long)]
    test: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ProbeReport {
    pub is_copy_of_clutch: bool,
    pub devices: Vec<DeviceInfo>,
    pub checks: Vec<Check>,
    /// The messages that Clutch printed on standard error.
    pub log_messages: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub platform: String,
    pub name: String,
    pub is_gpu: bool,
    pub is_clutch: bool,
    pub version: String,
    pub driver_version: String,
    /// Extensions, OpenCL C features, intermediate languages, and `OpenCL_3.1` if the device
    /// reports that version.
    pub features: BTreeSet<String>,
}

impl DeviceInfo {
    /// Whether this is Clutch's device on top of `vendor_device`.
    pub fn wraps(&self, vendor_device: &Self) -> bool {
        let version_prefix = format!("{} Clutch ", vendor_device.driver_version);
        self.name == vendor_device.name && self.driver_version.starts_with(&version_prefix)
    }

    /// The platform name, with a note if it is Clutch's platform under the vendor's name.
    pub fn format_platform(&self) -> String {
        let needs_note = self.is_clutch && !self.platform.starts_with("Clutch");
        format!("{}{}", self.platform, if needs_note { " (on Clutch)" } else { "" })
    }
}

impl ProbeReport {
    /// A message that names the devices that both Clutch and their vendor offer, if there are any.
    pub fn describe_duplicates(&self) -> Option<String> {
        let is_wrapped =
            |device: &&DeviceInfo| self.devices.iter().any(|other| other.wraps(device));
        let names =
            Vec::from_iter(self.devices.iter().filter(is_wrapped).map(|device| &*device.name));
        (!names.is_empty())
            .then(|| format!("listed twice, by the vendor and by Clutch: {}", names.join(", ")))
    }

    /// The first GPU, or else the first device.
    pub fn into_preferred_device(self) -> Option<DeviceInfo> {
        self.devices.into_iter().min_by_key(|device| !device.is_gpu)
    }
}

/// The arguments of the child process.
pub struct Probe(Vec<OsString>);

impl Probe {
    pub fn for_devices() -> Self {
        Self(Vec::new())
    }

    /// Also runs the self-test on the device with this index.
    pub fn for_self_test(device: usize) -> Self {
        Self(vec![format!("--test={device}").into()])
    }

    pub fn run_child(
        self,
        prepare: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> Result<ProbeReport> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("probe").args(self.0).stdin(Stdio::null());
        command.env("CLUTCH_LOG", "error").env_remove("CLUTCH_TRACE");
        prepare(&mut command)?;
        let output = command.output()?;
        let stderr_text = String::from_utf8_lossy(&output.stderr);
        let log_messages = stderr_text.lines().filter_map(|line| line.strip_prefix("clutch: "));
        let log_messages = Vec::from_iter(log_messages.map(String::from));
        match output.status.signal() {
            Some(libc::SIGALRM) => bail!("the probe timed out after {TIMEOUT_SECONDS} seconds"),
            _ if output.status.success() => {}
            None if !log_messages.is_empty() => bail!("{}", log_messages.join("; ")),
            _ => bail!("{}", format!("the probe crashed ({}) {stderr_text}", output.status).trim()),
        }
        // A vendor may also write to standard output.
        let mut lines = output.stdout.split(|&byte| byte == b'\n');
        let probe_report = lines.find_map(|line| serde_json::from_slice(line).ok());
        Ok(ProbeReport { log_messages, ..probe_report.context("the probe printed no report")? })
    }
}

/// Lists the devices of `library` alone. Reports why it does not load, which loaders do not.
pub fn probe_vendor(library: &OsStr) -> Result<ProbeReport> {
    let registry = TempDir::new()?;
    let probe = Probe(vec![["--vendor=".as_ref(), library].into_iter().collect()]);
    probe.run_child(|command| expose_libraries(command, &[library], registry.path()))
}

/// The entry point of the child process.
pub fn print_report(options: &Options) -> Result<()> {
    // SAFETY: takes no pointer.
    unsafe { libc::alarm(TIMEOUT_SECONDS) };
    let kind = options.vendor.as_deref().map(load_library).transpose();
    let mut probe_report = ProbeReport {
        is_copy_of_clutch: kind.map_err(Error::msg)? == Some(LibraryKind::Clutch),
        ..ProbeReport::default()
    };
    if !probe_report.is_copy_of_clutch {
        let devices = Device::list_all()?;
        probe_report.devices = devices.iter().map(describe_device).collect::<Result<_>>()?;
        if let Some(index) = options.test {
            probe_report.checks = self_test::run_checks(
                *devices
                    .get(index)
                    .with_context(|| format!("device index {index} does not exist"))?,
            )?;
        }
    }
    println!("\n{}", serde_json::to_string(&probe_report)?);
    Ok(())
}

fn describe_device(device: &Device) -> Result<DeviceInfo> {
    let mut features = BTreeSet::from_iter(device.extensions()?);
    let version = device.get_info_string(CL_DEVICE_VERSION)?;
    features.extend(version.starts_with("OpenCL 3.1 ").then(|| "OpenCL_3.1".to_owned()));
    // Devices before OpenCL 2.1 and 3.0 support neither query.
    let languages = device.get_info_string(CL_DEVICE_IL_VERSION).unwrap_or_default();
    features.extend(languages.split_whitespace().map(String::from));
    let c_features = device.get_info_vec::<u8>(CL_DEVICE_OPENCL_C_FEATURES).unwrap_or_default();
    for entry in c_features.as_chunks::<{ size_of::<cl_name_version>() }>().0 {
        let name = entry[size_of::<cl_version>()..].split(|&byte| byte == 0).next();
        features.extend(name.map(|name| String::from_utf8_lossy(name).into()));
    }
    Ok(DeviceInfo {
        platform: device.platform()?.name()?,
        name: device.name()?,
        is_gpu: device.is_gpu()?,
        is_clutch: device.is_clutch()?,
        version,
        driver_version: device.get_info_string(CL_DRIVER_VERSION)?,
        features,
    })
}
