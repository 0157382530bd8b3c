//! The environment of one child process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use clutch_discovery::{DRIVER_FILE, expose_clutch, expose_libraries, find_vendor_libraries};

/// Whether the tests run on the vendor without Clutch.
pub fn is_bare() -> bool {
    env::var_os("DRIVER_TESTS_BARE").is_some()
}

/// The driver under test.
pub fn get_driver_path() -> PathBuf {
    let override_path = env::var_os("DRIVER_TESTS_LIBRARY").map(std::path::absolute);
    let driver = override_path.unwrap_or_else(find_built_driver);
    driver.expect("run `cargo build --lib`, or set DRIVER_TESTS_LIBRARY")
}

/// Searches the test binary's directory and its ancestors, because Cargo puts a test binary several
/// levels below the library.
fn find_built_driver() -> io::Result<PathBuf> {
    let executable = env::current_exe()?;
    let mut candidates = executable.ancestors().skip(1).map(|parent| parent.join(DRIVER_FILE));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        let message = format!("no {DRIVER_FILE} in any ancestor of {}", executable.display());
        io::Error::new(io::ErrorKind::NotFound, message)
    })
}

#[derive(Clone, Debug, Default)]
pub struct Setup {
    variables: Vec<(&'static str, OsString)>,
    exposes_vendors: bool,
}

impl Setup {
    /// Clutch as the only platform, with its default settings.
    pub fn plain() -> Self {
        Self::default()
    }

    /// The test backend, with these options.
    pub fn with_test_backend(options: &str) -> Self {
        Self::plain().with_variable("CLUTCH_TEST_BACKEND", options)
    }

    /// The vendors' own platforms as well as Clutch's.
    pub fn with_vendor_platforms() -> Self {
        Self { exposes_vendors: true, ..Self::default() }
    }

    /// Loads the driver without a loader, like a program that links it directly.
    pub fn without_loader() -> Self {
        if is_bare() {
            return Self::plain();
        }
        Self::plain().with_variable("OPENCL_DYLIB_PATH", get_driver_path())
    }

    pub fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub(super) fn apply(&self, command: &mut Command, empty_directory: &Path) -> io::Result<()> {
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"CLUTCH_") && name != "CLUTCH_BACKEND" {
                command.env_remove(name);
            }
        }
        let mut libraries = find_vendor_libraries();
        if !is_bare() {
            expose_clutch(command, &get_driver_path(), &libraries)?;
            libraries.push(get_driver_path().into());
        }
        if is_bare() || self.exposes_vendors {
            expose_libraries(command, &libraries, empty_directory)?;
        }
        command.env("CLUTCH_LOG", "warn");
        // PoCL would otherwise compile each kernel again for every work-group size.
        command.env("POCL_WORK_GROUP_SPECIALIZATION", "0");
        command.envs(self.variables.iter().cloned());
        Ok(())
    }
}
