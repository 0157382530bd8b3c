//! `clutch install --replace`: hides the vendors' `.icd` files from loaders, and restores them.
//!
//! `NAME.icd` is renamed to `NAME.icd.replaced-by-clutch`, which only the driver reads. The rename
//! is atomic and is the only state, so every vendor is reachable after an interruption at any step.

mod dpkg;
pub mod filenames;
mod watcher;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clutch_discovery::{IcdFile, SYSTEM_REGISTRY, expose_library, list_icd_files};

use crate::manifest::{ignore_not_found, rename_durably};
use crate::probe::{DeviceInfo, Probe, probe_vendor};
use dpkg::Dpkg;

/// The directory that contains `etc/OpenCL/vendors`: `/`, or the value of `--prefix`.
pub struct Root(pub PathBuf);

impl Root {
    pub fn get_registry(&self) -> PathBuf {
        self.0.join(SYSTEM_REGISTRY.trim_start_matches('/'))
    }

    pub fn get_clutch_icd_path(&self) -> PathBuf {
        self.get_registry().join("clutch.icd")
    }

    /// Excludes subdirectories, which in a conda environment link to the system's registry.
    fn list_own_icd_files(&self) -> Vec<IcdFile> {
        let registry = self.get_registry();
        let mut files = list_icd_files(&registry);
        files.retain(|file| file.path.parent() == Some(&registry));
        files
    }

    /// Serialises the command and the systemd service. Some network file systems have no locks.
    fn lock_registry(&self) -> Option<fs::File> {
        fs::File::open(self.get_registry()).ok().filter(|directory| directory.lock().is_ok())
    }

    /// Hides each vendor whose devices the registered driver offers. `command` is the installed
    /// `clutch`, which the systemd service runs.
    pub fn replace_vendors(&self, command: &Path) -> Result<()> {
        let _lock = self.lock_registry();
        let clutch_icd = IcdFile::new(self.get_clutch_icd_path());
        let driver = clutch_icd.read();
        let driver =
            driver.with_context(|| format!("cannot read {}", clutch_icd.path.display()))?;
        let dpkg = Dpkg::find(&self.0);
        let mut replaced_count = 0;
        for file in self.list_own_icd_files().iter().filter(|file| file.path != clutch_icd.path) {
            if file.is_registered
                && let Err(error) = check_vendor_is_wrapped(file, &driver)
            {
                println!("kept {}: {error:#}", file.path.display());
                continue;
            }
            if let Some(dpkg) = &dpkg {
                if dpkg.is_packaged(&file.path)? {
                    dpkg.add_diversion(&file.path)?;
                } else if file.is_registered {
                    // A diversion left by a purged package would mark this file as obsolete.
                    dpkg.remove_diversion(&file.path)?;
                }
            }
            if file.is_registered {
                rename_durably(&file.path, &file.get_replaced_path())
                    .with_context(|| format!("cannot rename {}", file.path.display()))?;
                println!("replaced {}", file.path.display());
            }
            replaced_count += 1;
        }
        ensure!(
            replaced_count > 0,
            "no vendor in {} can be replaced",
            self.get_registry().display()
        );
        watcher::install_units(self, command)
    }

    /// Reverts `replace_vendors`, also after an interruption of either function. Returns the number
    /// of files that were replaced.
    pub fn restore_vendors(&self) -> Result<usize> {
        watcher::remove_units(self)?;
        let _lock = self.lock_registry();
        let dpkg = Dpkg::find(&self.0);
        let diverted_paths =
            dpkg.as_ref().map(Dpkg::list_diversions).transpose()?.unwrap_or_default();
        let mut files = self.list_own_icd_files();
        files.retain(|file| file.is_replaced);
        for file in &files {
            // dpkg does not delete a diverted configuration file when its package is purged.
            let is_purged = match &dpkg {
                Some(dpkg) if diverted_paths.contains(&file.path) => {
                    !dpkg.is_packaged(&file.path)?
                }
                _ => false,
            };
            let replaced_path = file.get_replaced_path();
            let context = || format!("cannot restore {}", file.path.display());
            if file.is_registered || is_purged {
                ignore_not_found(fs::remove_file(&replaced_path)).with_context(context)?;
                println!("removed obsolete {}", replaced_path.display());
            } else {
                rename_durably(&replaced_path, &file.path).with_context(context)?;
                println!("restored {}", file.path.display());
            }
        }
        if let Some(dpkg) = &dpkg {
            diverted_paths.iter().try_for_each(|path| dpkg.remove_diversion(path))?;
        }
        Ok(files.len())
    }
}

/// Succeeds if `driver`, loaded as a loader would load it, offers every device of the vendor.
fn check_vendor_is_wrapped(file: &IcdFile, driver: &OsStr) -> Result<()> {
    let library: OsString = file.read().context("it names no library")?;
    let sort_names = |devices: Vec<DeviceInfo>| {
        let mut names = Vec::from_iter(devices.into_iter().map(|device| device.name));
        names.sort();
        names
    };
    let bare = probe_vendor(&library)?;
    ensure!(!bare.is_copy_of_clutch, "it is a copy of Clutch");
    ensure!(!bare.devices.is_empty(), "{} has no device", library.display());
    let wrapped = Probe::for_devices().run_child(|command: &mut Command| {
        expose_library(command.env("CLUTCH_VENDORS", &library).env_remove("CLUTCH_DEVICES"), driver)
    })?;
    let (expected, actual) = (sort_names(bare.devices), sort_names(wrapped.devices));
    ensure!(actual == expected, "the vendor offers {expected:?}, but Clutch offers {actual:?}");
    Ok(())
}
