//! systemd units that repeat `clutch install --replace` after an installer other than dpkg has
//! written an `.icd` file.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Root;
use crate::manifest::{self, Contents, File};

const PATH_UNIT: &str = "clutch-replace.path";
const SERVICE_UNIT: &str = "clutch-replace.service";
const UNIT_DIRECTORY: &str = "etc/systemd/system";
const MANIFEST_PATH: &str = "etc/OpenCL/clutch-replace.json";
/// Lets an installer finish, and coalesces its changes into one run.
const START_DELAY_SECONDS: u32 = 10;

/// Does nothing on a system without systemd, or for an installation that is not system-wide.
pub fn install_units(root: &Root, command: &Path) -> Result<()> {
    let directory = root.0.join(UNIT_DIRECTORY);
    let command = Path::new("/").join(command.strip_prefix(&root.0)?);
    if !directory.is_dir() || !command.starts_with("/usr") {
        return Ok(());
    }
    let path_unit = format!(
        "[Unit]\nDescription=Watch the OpenCL vendors that Clutch replaces\n\n\
         [Path]\nPathChanged={}\n",
        clutch_discovery::SYSTEM_REGISTRY
    );
    // The service also runs at boot: an upgraded GPU driver may offer no device before then.
    let service_unit = format!(
        "[Unit]\nDescription=Replace the OpenCL vendors with Clutch\n\n\
         [Service]\nType=exec\n\
         ExecStart=/bin/sh -c 'sleep {START_DELAY_SECONDS}; exec {} install --replace'\n",
        command.display()
    );
    let mut files = Vec::new();
    for (name, text) in [(SERVICE_UNIT, service_unit), (PATH_UNIT, path_unit)] {
        files.push(File::with_data(directory.join(name), text));
        files.push(File {
            path: directory.join("multi-user.target.wants").join(name),
            contents: Contents::Symlink(PathBuf::from("..").join(name)),
        });
    }
    manifest::install_files(&root.0.join(MANIFEST_PATH), &files)?;
    run_systemctl(root, &["daemon-reload"]);
    run_systemctl(root, &["start", PATH_UNIT]);
    Ok(())
}

pub fn remove_units(root: &Root) -> Result<()> {
    let manifest_path = root.0.join(MANIFEST_PATH);
    if manifest_path.exists() {
        run_systemctl(root, &["stop", PATH_UNIT, SERVICE_UNIT]);
    }
    if manifest::remove_files(&manifest_path)?.is_some() {
        run_systemctl(root, &["daemon-reload"]);
    }
    Ok(())
}

/// Runs only if `root` is the running system. A failure must not prevent restoring the vendors.
fn run_systemctl(root: &Root, arguments: &[&str]) {
    if root.0 == Path::new("/") && Path::new("/run/systemd/system").is_dir() {
        let status = Command::new("systemctl").args(arguments).status();
        if !status.as_ref().is_ok_and(|status| status.success()) {
            eprintln!("clutch: systemctl {} failed: {status:?}", arguments.join(" "));
        }
    }
}
