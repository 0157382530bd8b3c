//! Benchmark cases, their rows and the rows' targets.

use anyhow::Result;
use serde::Serialize;

use crate::fixture::Fixture;

/// The target ratio of a row for which no speed-up is expected.
pub const PARITY_RATIO: f64 = 0.95;

/// The target ratio of a row that may take 10% longer than its CUDA equivalent.
pub const NEAR_PARITY_RATIO: f64 = 0.91;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// The largest size that a quick run includes.
const MAX_QUICK_SIZE: usize = MIB;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
pub enum Target {
    /// The values are seconds, and the vendor's divided by Clutch's is at least this.
    Speedup(f64),
    /// The values are fractions of one core, and Clutch's is at most this.
    CpuShare(f64),
    /// The values are seconds of work that does not involve the vendor, and at most this.
    Seconds(f64),
    /// The values are seconds, and Clutch's exceeds the vendor's by at most this.
    ExtraSeconds(f64),
    /// The values are bytes, and Clutch's exceeds the vendor's by at most this.
    ExtraBytes(f64),
}

/// One line of the table.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub target: Target,
    /// The bytes transferred in the measured time, if the row is shown as a bandwidth.
    pub bytes: Option<usize>,
}

impl Row {
    pub fn new(name: impl Into<String>, target: Target) -> Self {
        Self { name: name.into(), target, bytes: None }
    }

    pub fn speedup(name: impl Into<String>, ratio: f64) -> Self {
        Self::new(name, Target::Speedup(ratio))
    }

    pub fn cpu_share(name: impl Into<String>, share: f64) -> Self {
        Self::new(name, Target::CpuShare(share))
    }

    pub fn time_limit(name: impl Into<String>, seconds: f64) -> Self {
        Self::new(name, Target::Seconds(seconds))
    }

    pub fn with_byte_count(self, bytes: usize) -> Self {
        Self { bytes: (bytes >= MIB).then_some(bytes), ..self }
    }
}

/// Runs the workload once, verifies the result, and returns one value for each row of its case.
pub type Trial = Box<dyn FnMut() -> Result<Vec<f64>>>;
type TrialFactory = Box<dyn Fn(&'static Fixture) -> Result<Trial>>;

/// A workload that yields one or more rows.
pub struct Case {
    pub rows: Vec<Row>,
    /// Excluded from a quick run.
    pub is_large: bool,
    /// The trial does its own warm-up and averaging, so each worker runs it once.
    pub runs_once: bool,
    prepare: TrialFactory,
}

impl Case {
    pub fn new<const N: usize, T>(
        rows: [Row; N],
        prepare: impl Fn(&'static Fixture) -> Result<T> + 'static,
    ) -> Self
    where
        T: FnMut() -> Result<[f64; N]> + 'static,
    {
        let prepare: TrialFactory = Box::new(move |fixture| {
            let mut trial = prepare(fixture)?;
            Ok(Box::new(move || trial().map(Vec::from)))
        });
        Self { rows: rows.into(), is_large: false, runs_once: false, prepare }
    }

    /// A case with one row, whose trial returns seconds.
    pub fn timed<T>(
        name: impl Into<String>,
        ratio: f64,
        prepare: impl Fn(&'static Fixture) -> Result<T> + 'static,
    ) -> Self
    where
        T: FnMut() -> Result<f64> + 'static,
    {
        Self::new([Row::speedup(name, ratio)], move |fixture| {
            let mut trial = prepare(fixture)?;
            Ok(move || Ok([trial()?]))
        })
    }

    pub fn with_data_size(self, bytes: usize) -> Self {
        self.with_large_size(bytes > MAX_QUICK_SIZE)
    }

    pub fn with_large_size(self, is_large: bool) -> Self {
        Self { is_large, ..self }
    }

    pub fn with_target_ratio(mut self, ratio: f64) -> Self {
        self.set_target_ratio(ratio);
        self
    }

    pub fn set_target_ratio(&mut self, ratio: f64) {
        self.rows.iter_mut().for_each(|row| row.target = Target::Speedup(ratio));
    }

    pub fn with_single_run(self) -> Self {
        Self { runs_once: true, is_large: true, ..self }
    }

    pub fn name(&self) -> &str {
        &self.rows[0].name
    }

    pub fn prepare(&self, fixture: &'static Fixture) -> Result<Trial> {
        (self.prepare)(fixture)
    }
}

/// Cases that share one pair of worker processes.
pub struct Group {
    pub name: &'static str,
    /// Runs applications or `nvcc`: the timeout is longer, and a CPU device's target is parity.
    pub is_application_group: bool,
    pub cases: Vec<Case>,
}

/// Formats a size as `4 B` or `16 MiB`.
pub fn format_size(bytes: usize) -> String {
    let units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
    let (size, unit) = units.into_iter().find(|unit| bytes >= unit.0).unwrap_or((1, "B"));
    format!("{} {unit}", bytes / size)
}
