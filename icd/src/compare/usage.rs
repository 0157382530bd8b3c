//! Observes whether a program uses OpenCL. Only the untimed warm-up run is observed.
//!
//! The driver doubles as a loader layer that creates marker files. The dynamic linker's log
//! distinguishes a program without OpenCL from one whose loader does not support layers.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use clutch_discovery::{USAGE_DIRECTORY_VARIABLE, UsageMarker};
use serde::Serialize;
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Usage {
    Unused,
    /// The program loaded the vendor's library itself, on the side where it should load Clutch.
    BypassedClutch,
    NoContext,
    NoKernel,
    LaunchedKernels,
    UnknownLoader,
    UnknownCommandBuffers,
}

impl Usage {
    /// Whether the side's time may depend on its OpenCL driver.
    pub fn may_use_driver(self) -> bool {
        !matches!(self, Self::Unused | Self::BypassedClutch | Self::NoContext)
    }

    /// The predicate of a sentence about the program, or `None` if there is nothing to report.
    pub fn describe(self) -> Option<&'static str> {
        Some(match self {
            Self::LaunchedKernels => return None,
            Self::Unused => "never used OpenCL",
            Self::BypassedClutch => "loaded the vendor's library directly, and never used Clutch",
            Self::NoContext => "queried OpenCL, but created no context and launched no kernel",
            Self::NoKernel => "created an OpenCL context, but launched no kernel",
            Self::UnknownLoader => {
                "loaded OpenCL without a loader that supports layers, so it is unknown whether it \
                 launched a kernel"
            }
            Self::UnknownCommandBuffers => {
                "launched no kernel directly, and launches in command buffers are not observed"
            }
        })
    }
}

pub struct UsageObserver(TempDir);

impl UsageObserver {
    pub fn attach(command: &mut Command, driver: &Path) -> Result<Self> {
        let directory = TempDir::with_prefix("clutch-")?;
        let inherited_layers = env::var_os("OPENCL_LAYERS").filter(|layers| !layers.is_empty());
        let layers = inherited_layers.iter().flat_map(env::split_paths).chain([driver.into()]);
        command
            .env("OPENCL_LAYERS", env::join_paths(layers)?)
            .env(USAGE_DIRECTORY_VARIABLE, directory.path())
            .env("LD_DEBUG", "files")
            .env("LD_DEBUG_OUTPUT", directory.path().join("libraries"));
        Ok(Self(directory))
    }

    /// `driver` is `None` on the bare side.
    pub fn read_usage(&self, vendor: &OsStr, driver: Option<&Path>) -> Result<Usage> {
        let markers = [
            (UsageMarker::LaunchedKernel, Usage::LaunchedKernels),
            (UsageMarker::QueriedCommandBufferFunction, Usage::UnknownCommandBuffers),
            (UsageMarker::CreatedContext, Usage::NoKernel),
            (UsageMarker::InitializedLoader, Usage::NoContext),
        ];
        let found = markers.into_iter().find(|(marker, _)| marker.get_path(self.0.path()).exists());
        Ok(match (found, driver) {
            (Some((_, usage)), _) => usage,
            _ if !self.has_loaded(vendor.as_ref())? => Usage::Unused,
            (None, Some(driver)) if !self.has_loaded(driver)? => Usage::BypassedClutch,
            _ => Usage::UnknownLoader,
        })
    }

    fn has_loaded(&self, library: &Path) -> Result<bool> {
        let file_name = library.file_name().unwrap_or_default().to_string_lossy();
        for entry in fs::read_dir(self.0.path())? {
            if String::from_utf8_lossy(&fs::read(entry?.path())?).contains(&*file_name) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
