//! The command line.

use std::path::PathBuf;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The driver to time [default: the libclutch.so that belongs to this program]
    #[arg(long, value_name = "PATH")]
    pub library: Option<PathBuf>,
    /// Use the device whose name contains this [default: the first GPU, or else the first device]
    #[arg(long, value_name = "TEXT")]
    pub device: Option<String>,
    /// Run only the rows whose "group: name" contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub filter: Vec<String>,
    /// Skip the rows whose "group: name" contains this; may be repeated
    #[arg(long, value_name = "TEXT")]
    pub skip: Vec<String>,
    /// Also write the results to this file, after every row
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Take SPIR-V modules from this directory, and cache there those that clang compiles
    #[arg(long, value_name = "DIRECTORY")]
    pub modules: Option<PathBuf>,
    /// List the rows, and run nothing
    #[arg(long)]
    pub list: bool,
    /// Compare each row with the project's target for its reference GPU, an NVIDIA H100
    #[arg(long, conflicts_with_all = ["quick", "baseline"])]
    pub targets: bool,
    /// A smoke test: verify the results of the small sizes, and report no timing
    #[arg(long)]
    pub quick: bool,
    /// Time the vendor against itself, which shows this machine's noise
    #[arg(long, conflicts_with = "library")]
    pub control: bool,
    /// Time another build of Clutch in place of the bare vendor, to measure a change
    #[arg(long, value_name = "PATH", conflicts_with = "control")]
    pub baseline: Option<PathBuf>,
    /// How long to sample a row for; slow rows take three rounds regardless
    #[arg(long, value_name = "MS", default_value_t = 250)]
    pub row_ms: u32,
    /// Abort a group after this long without a reply, or six times as long for applications
    /// [default: 10 on a GPU, otherwise 60; 360 for applications]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,

    #[arg(long, hide = true)]
    pub(crate) worker: bool,
    #[arg(long, hide = true)]
    pub(crate) first_result: Option<String>,
    #[arg(long, hide = true)]
    pub(crate) cold_start: bool,
}

impl Options {
    pub(crate) fn selects_row(&self, group: &str, row: &str) -> bool {
        let title = format!("{group}: {row}");
        let matches = |text: &String| contains_ignoring_case(&title, text);
        (self.filter.is_empty() || self.filter.iter().any(matches))
            && !self.skip.iter().any(matches)
    }

    pub(crate) fn accepts_device(&self, name: &str) -> bool {
        self.device.as_ref().is_none_or(|text| contains_ignoring_case(name, text))
    }
}

fn contains_ignoring_case(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
