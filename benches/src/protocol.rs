//! The messages between the coordinator and its workers.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Returns a list of [`DeviceInfo`].
    ListDevices,
    /// Opens the device, and returns its [`DeviceInfo`].
    Open(WorkerConfig),
    /// Returns the [`Calibration`] of the open device.
    Calibrate,
    /// Sets up the case with that name.
    Prepare(String),
    /// Returns samples, each of which has one value per row of the case.
    Measure(TimeSlice),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub platform: String,
    pub name: String,
    pub driver: String,
    pub is_gpu: bool,
    pub is_clutch: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub device: String,
    pub calibration: Calibration,
    /// Whether the replay cases use command buffers instead of ordinary enqueues.
    pub uses_command_buffers: bool,
    pub quick: bool,
    pub modules: Option<PathBuf>,
}

/// Kernel steps per second. They are measured once, so that both workers run the same workload.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Calibration {
    pub one_group_rate: f64,
    pub whole_device_rate: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TimeSlice {
    pub warm_up_duration: Duration,
    pub duration: Duration,
}

pub type Reply<T> = Result<T, MeasurementError>;

/// Why there is no measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MeasurementError {
    /// The device or the machine lacks a feature that the case needs.
    Unsupported(String),
    Failed(String),
    TimedOut,
}

impl fmt::Display for MeasurementError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported(reason) | Self::Failed(reason) => formatter.write_str(reason),
            Self::TimedOut => formatter.write_str("timed out waiting for a reply"),
        }
    }
}

impl std::error::Error for MeasurementError {}

impl From<anyhow::Error> for MeasurementError {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Failed(format!("{error:#}")))
    }
}

/// Returns [`MeasurementError::Unsupported`] unless `is_available`.
pub fn require_feature(is_available: bool, feature: &str) -> Reply<()> {
    is_available
        .then_some(())
        .ok_or_else(|| MeasurementError::Unsupported(format!("needs {feature}")))
}
