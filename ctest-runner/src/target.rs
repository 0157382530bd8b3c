//! One side of the comparison: a device, and an environment in which only its driver is visible.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clutch_discovery::{DRIVER_FILE, expose_clutch, expose_library};
use serde::{Deserialize, Serialize};

use crate::device::{Device, DeviceType};
use crate::outcome::Side;
use crate::process::{Event, Process};
use crate::selection::{Environment, SuiteConfig};

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// Everything about a side that could change its results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub device: Device,
    /// Distinguishes two builds of one version of Clutch.
    pub driver_checksum: Option<u32>,
    pub environment: Environment,
}

pub struct Target {
    pub setup: Setup,
    libraries: Libraries,
}

struct Libraries {
    vendor: OsString,
    clutch: Option<PathBuf>,
}

impl Target {
    /// The first device of type `kind` among `vendors`, or of the most preferred available type.
    pub fn find_vendor(
        vendors: Vec<OsString>,
        kind: Option<DeviceType>,
        environment: &Environment,
    ) -> Result<Self> {
        let mut candidates = Vec::new();
        let mut search_log = String::new();
        for vendor in vendors {
            search_log += &format!("\n  {}:", vendor.display());
            let libraries = Libraries { vendor, clutch: None };
            match libraries.probe_devices(environment) {
                Ok(devices) => {
                    for device in devices {
                        search_log += &format!(" {} ({:?})", device.name, device.kind);
                        if !device.is_clutch() && kind.is_none_or(|kind| kind == device.kind) {
                            candidates.push((device, libraries.vendor.clone()));
                        }
                    }
                }
                Err(error) => search_log += &format!(" {error}"),
            }
        }
        let best = candidates.into_iter().min_by_key(|(device, _)| device.kind);
        let (device, vendor) =
            best.with_context(|| format!("no vendor has such a device{search_log}"))?;
        Ok(Self {
            setup: Setup { device, driver_checksum: None, environment: environment.clone() },
            libraries: Libraries { vendor, clutch: None },
        })
    }

    /// The same device as `self`, through the build of Clutch at `driver`.
    pub fn wrap_with_clutch(&self, driver: &Path) -> Result<Self> {
        let driver_image =
            fs::read(driver).with_context(|| format!("cannot read {}", driver.display()))?;
        let mut environment: Environment = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| name.starts_with("CLUTCH_"))
            .collect();
        environment.extend(self.setup.environment.clone());
        let libraries =
            Libraries { vendor: self.libraries.vendor.clone(), clutch: Some(driver.into()) };
        let name = &self.setup.device.name;
        let device = (libraries.probe_devices(&environment))
            .with_context(|| format!("{} offers no device", driver.display()))?
            .into_iter()
            .find(|device| device.name == *name)
            .with_context(|| format!("{} does not offer {name}", driver.display()))?;
        ensure!(
            device.is_clutch(),
            "{} is not Clutch: its driver version is {}",
            driver.display(),
            device.driver_version
        );
        let driver_checksum = Some(crc32fast::hash(&driver_image));
        Ok(Self { setup: Setup { device, driver_checksum, environment }, libraries })
    }

    pub fn side(&self) -> Side {
        match self.libraries.clutch {
            Some(_) => Side::Clutch,
            None => Side::Vendor,
        }
    }

    /// The command that runs `tests` of the suite at `binary`.
    pub fn build_command(
        &self,
        binary: &Path,
        config: &SuiteConfig,
        tests: &[String],
    ) -> Result<Command> {
        // Line buffering keeps the final output of a test that crashes.
        let mut command = Command::new("stdbuf");
        (command.arg("-oL").arg(binary).args(&config.arguments))
            // Some suites look for their data files in the current directory.
            .current_dir(
                binary
                    .parent()
                    .with_context(|| format!("{} has no parent directory", binary.display()))?,
            )
            // This variable reduces test coverage without any record in the results.
            .env_remove("CL_WIMPY_MODE")
            // Clutch keeps the vendor's device name, which is all that the CTS prints. The dynamic
            // linker's log shows which driver a process loaded.
            .env("LD_DEBUG", "files")
            .envs(&self.setup.environment)
            .envs(&config.environment);
        config.harness.select_tests(&mut command, tests, &self.setup.device);
        self.libraries.configure_loader(&mut command)?;
        Ok(command)
    }

    /// Checks the `device` name that a process printed, and its `loaded_libraries` at that point.
    pub fn verify_device(&self, device: &str, loaded_libraries: &[PathBuf]) -> Result<()> {
        let side = self.side();
        let expected = &self.setup.device.name;
        ensure!(
            device.trim() == expected.trim(),
            "the {side} side ran on {device}, not on {expected}"
        );
        let is_loaded = |library: &OsStr| {
            let name = Path::new(library).file_name();
            loaded_libraries.iter().any(|path| path.file_name() == name)
        };
        match &self.libraries.clutch {
            Some(driver) => {
                ensure!(is_loaded(driver.as_ref()), "the {side} side did not load Clutch")
            }
            None => ensure!(!is_loaded(DRIVER_FILE.as_ref()), "the {side} side loaded Clutch"),
        }
        Ok(())
    }
}

impl Libraries {
    fn configure_loader(&self, command: &mut Command) -> Result<()> {
        match &self.clutch {
            Some(driver) => expose_clutch(command, driver, &[&self.vendor])?,
            None => expose_library(command, &self.vendor)?,
        }
        Ok(())
    }

    /// Runs a child process, because a loader reads its environment only once and a driver may
    /// crash.
    fn probe_devices(&self, environment: &Environment) -> Result<Vec<Device>> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("devices").envs(environment);
        self.configure_loader(&mut command)?;
        let mut process = Process::spawn(command)?;
        let deadline = Instant::now() + PROBE_TIMEOUT;
        let mut devices = None;
        let mut other_lines = Vec::new();
        loop {
            match process.wait_for_event(deadline)? {
                Event::Line(line) => match serde_json::from_str(&line) {
                    Ok(list) => devices = Some(list),
                    Err(_) => other_lines.push(line),
                },
                Event::Exit(status) => {
                    return devices
                        .with_context(|| format!("{} ({status})", other_lines.join("; ")));
                }
                Event::Deadline => bail!("listing its devices timed out after {PROBE_TIMEOUT:?}"),
            }
        }
    }
}
