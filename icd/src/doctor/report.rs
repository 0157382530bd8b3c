//! The report of `clutch doctor`, as JSON and as text.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::Serialize;

use crate::probe::DeviceInfo;
use crate::self_test::Check;

const LINE_WIDTH: usize = 100;
const LABEL_WIDTH: usize = 14;

#[derive(Default, Serialize)]
pub struct Report {
    pub version: &'static str,
    pub driver: Option<String>,
    pub has_clang: bool,
    pub vendors: Vec<VendorReport>,
    pub devices: Vec<DeviceReport>,
    /// The platform names that are visible without `clutch run`, in order.
    pub platforms: Vec<String>,
    /// Whether the first of `platforms` is Clutch's.
    pub is_clutch_first: bool,
    /// These do not affect the exit status.
    pub warnings: Vec<Problem>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct VendorReport {
    pub library: String,
    #[serde(rename = "devices")]
    pub device_count: usize,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct DeviceReport {
    /// For `CLUTCH_DEVICES`.
    #[serde(rename = "number")]
    pub index: usize,
    pub vendor: DeviceInfo,
    pub added: BTreeSet<String>,
    pub hidden: BTreeSet<String>,
    /// The backend of a context of this device alone, and the reason for it.
    pub backend: Option<String>,
    pub self_test: Vec<Check>,
}

#[derive(Serialize)]
pub struct Problem {
    #[serde(rename = "what")]
    pub description: String,
    pub advice: &'static str,
}

/// Writes `label` followed by `words`, wrapped at `LINE_WIDTH`.
fn write_word_list(out: &mut fmt::Formatter, label: &str, words: &BTreeSet<String>) -> fmt::Result {
    let mut line = format!("{:LABEL_WIDTH$}", format!("  {label}"));
    for word in words {
        if line.len() + word.len() >= LINE_WIDTH {
            writeln!(out, "{line}")?;
            line = " ".repeat(LABEL_WIDTH);
        }
        line = line + " " + word;
    }
    writeln!(out, "{line}{}", if words.is_empty() { " nothing" } else { "" })
}

impl Display for DeviceReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let DeviceInfo { platform, name, version, driver_version, features, .. } = &self.vendor;
        writeln!(out, "Device {}: {name}", self.index)?;
        writeln!(out, "{:LABEL_WIDTH$} {platform} {driver_version}: {version}", "  vendor")?;
        if let Some(backend) = &self.backend {
            writeln!(out, "{:LABEL_WIDTH$} {backend}", "  backend")?;
        }
        write_word_list(out, "vendor has", features)?;
        write_word_list(out, "Clutch adds", &self.added)?;
        write_word_list(out, "Clutch hides", &self.hidden)?;
        let format_check = |check: &Check| {
            format!("{} {}", check.name, if check.error.is_none() { "ok" } else { "FAILED" })
        };
        let check_results = Vec::from_iter(self.self_test.iter().map(format_check));
        writeln!(out, "{:LABEL_WIDTH$} {}", "  self-test", check_results.join(", "))
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let driver = self.driver.as_deref().unwrap_or("no driver");
        writeln!(out, "Clutch {} ({driver})\n\nVendors", self.version)?;
        for VendorReport { library, device_count, error } in &self.vendors {
            match (error, device_count) {
                (Some(error), _) => writeln!(out, "  {library}: {error}"),
                (None, 1) => writeln!(out, "  {library}: 1 device"),
                (None, _) => writeln!(out, "  {library}: {device_count} devices"),
            }?;
        }
        for device in &self.devices {
            write!(out, "\n{device}")?;
        }

        let platforms = self.platforms.join(", ");
        let platforms = if platforms.is_empty() { "no platform" } else { &platforms };
        writeln!(out, "\nPrograms started from here see: {platforms}")?;
        if self.is_clutch_first {
            writeln!(out, "The first platform is Clutch's.")?;
        } else {
            writeln!(out, "To run a program on Clutch: clutch run -- PROGRAM")?;
        }
        if !self.has_clang {
            writeln!(
                out,
                "For the OpenCL C features that Clutch can add, install clang and llvm-spirv of one version."
            )?;
        }

        if self.problems.is_empty() && self.warnings.is_empty() {
            writeln!(out, "\nNo problems found.")?;
        }
        for (label, entries) in [("Warning", &self.warnings), ("Problem", &self.problems)] {
            for Problem { description, advice } in entries {
                writeln!(out, "\n{label}: {description}\n  {}", advice.replace('\n', "\n  "))?;
            }
        }
        Ok(())
    }
}
