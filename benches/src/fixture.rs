//! The device, context, queue and program that all cases share, and the timing functions.

use std::time::{Instant, UNIX_EPOCH};

use anyhow::{Context as _, Result};
use clutch_client::sys::*;
use clutch_client::{Context, Device, Info, Kernel, Program, Queue};

use crate::protocol::{WorkerConfig, require_feature};

pub const SOURCE: &str = include_str!("kernels.cl");

pub struct Fixture {
    pub config: WorkerConfig,
    pub device: Device,
    /// The device's index in its platform.
    pub device_index: usize,
    pub context: Context,
    /// In order, and not profiled.
    pub queue: Queue,
    pub program: Program,
}

impl Fixture {
    pub fn open(config: WorkerConfig) -> Result<Self> {
        Self::open_with_source(config, SOURCE)
    }

    /// `source` must define the kernels of [`SOURCE`].
    pub fn open_with_source(config: WorkerConfig, source: &str) -> Result<Self> {
        let mut devices = Device::list_all()?.into_iter().enumerate();
        let (device_index, device) = devices
            .find(|(_, device)| device.name().is_ok_and(|name| name == config.device))
            .with_context(|| format!("no platform has a device named {:?}", config.device))?;
        let context = Context::new(&[device])?;
        let queue = Queue::new(&context, device, 0)?;
        let program = Program::build_from_source(&context, source, "")?;
        Ok(Self { config, device, device_index, context, queue, program })
    }

    /// Builds the `advance` kernel under another name, so that a driver sees a distinct kernel.
    pub fn build_renamed_kernel(&self, name: &str) -> Result<Kernel> {
        let source = format!("#define advance {name}\n{SOURCE}");
        Ok(Program::build_from_source(&self.context, &source, "")?.create_kernel(name)?)
    }

    pub fn create_queue(&self, properties: cl_command_queue_properties) -> Result<Queue> {
        if properties != 0 {
            let supported: u64 = self.device.get_info(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)?;
            require_feature(
                supported & properties == properties,
                &format!("queue properties {properties:#x}"),
            )?;
        }
        Ok(Queue::new(&self.context, self.device, properties)?)
    }
}

/// A name, unlike a comment, survives preprocessing, so a program that has it misses every cache.
pub fn generate_unique_name() -> Result<String> {
    Ok(format!("unique_{}", UNIX_EPOCH.elapsed()?.as_nanos()))
}

/// The seconds that `operation` takes.
pub fn measure_seconds(operation: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    operation()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The mean seconds per call over `call_count` calls of `step`.
pub fn measure_per_call(call_count: u32, mut step: impl FnMut() -> Result<()>) -> Result<f64> {
    Ok(measure_seconds(|| (0..call_count).try_for_each(|_| step()))? / f64::from(call_count))
}

/// As [`measure_per_call`], including the time until `queue` has finished.
pub fn measure_until_finished(
    queue: &Queue,
    call_count: u32,
    step: impl FnMut() -> Result<()>,
) -> Result<f64> {
    let enqueue_seconds = measure_per_call(call_count, step)?;
    Ok(enqueue_seconds + measure_seconds(|| Ok(queue.finish()?))? / f64::from(call_count))
}

/// The seconds that `operation` takes, and the process's CPU use as a fraction of one core.
pub fn measure_seconds_and_cpu(operation: impl FnOnce() -> Result<()>) -> Result<[f64; 2]> {
    let cpu_seconds_before = get_cpu_seconds()?;
    let seconds = measure_seconds(operation)?;
    Ok([seconds, (get_cpu_seconds()? - cpu_seconds_before) / seconds])
}

fn get_cpu_seconds() -> Result<f64> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    if unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) } != 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    Ok(now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9)
}
