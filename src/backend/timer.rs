//! Adds `clGetDeviceAndHostTimer` and `clGetHostTimer` to a platform that lacks them.
//!
//! The host timer is the monotonic clock. The device timer must be the clock of the device's
//! profiling timestamps, which is sampled as the time at which a marker is queued.

use std::sync::Arc;

use nix::time::ClockId;
use parking_lot::Mutex;

use super::context::Context;
use super::cuda;
use super::dedicated_queue::DedicatedQueue;
use super::platform::{ContextOptions, Device, Platform};
use super::queue::QueueClass;
use crate::cl::*;
use crate::clock;
use crate::command::{Command, NativeHandle};
use crate::error::Result;
use crate::features::CompilerProfile;
use crate::info::Info;
use crate::process;
use crate::settings::settings;

/// The name that `CLUTCH_EXTENSIONS` requests the timers by.
const TIMER_FEATURE: &str = "device_timer";

/// Returns `platform` itself unless it reports that it has no timers.
pub fn wrap_platform(platform: Box<dyn Platform>) -> Box<dyn Platform> {
    let resolution = platform.get_info(CL_PLATFORM_HOST_TIMER_RESOLUTION);
    if !resolution.and_then(|info| info.to_value::<cl_ulong>()).is_ok_and(|value| value == 0) {
        return platform;
    }
    let is_cpu = |device: &Arc<dyn Device>| {
        let device_type = device.get_info(CL_DEVICE_TYPE).and_then(|info| info.to_value());
        device_type.is_ok_and(|bits: cl_device_type| bits & CL_DEVICE_TYPE_CPU != 0)
    };
    let devices = platform.list_devices();
    let is_cuda = devices.iter().all(|device| {
        device.get_compiler_profile().ptx_architecture.is_some()
            && cuda::reports_cuda_capabilities(&**device)
    });
    // Whether a GPU's contexts share one clock is untested.
    if !(is_cuda || devices.iter().all(is_cpu) || settings().is_requested(TIMER_FEATURE)) {
        return platform;
    }
    let known_clock = is_cuda.then_some(ClockId::CLOCK_MONOTONIC);
    Box::new(TimerPlatform { inner: platform.into(), known_clock })
}

struct TimerPlatform {
    inner: Arc<dyn Platform>,
    known_clock: Option<ClockId>,
}

impl Platform for TimerPlatform {
    fn get_info(&self, name: cl_platform_info) -> Result<Info> {
        match name {
            CL_PLATFORM_HOST_TIMER_RESOLUTION => {
                let resolution = ClockId::CLOCK_MONOTONIC.res().map_or(1, |time| time.tv_nsec());
                Ok(Info::from_value(resolution as cl_ulong))
            }
            _ => self.inner.get_info(name),
        }
    }

    fn list_devices(&self) -> Vec<Arc<dyn Device>> {
        let wrap = |inner: Arc<dyn Device>| {
            let source = Mutex::new(self.known_clock.map(ClockSource::Host));
            let clock = DeviceClock { platform: self.inner.clone(), device: inner.clone(), source };
            Arc::new(TimerDevice { inner, clock: Arc::new(clock) }) as _
        };
        self.inner.list_devices().into_iter().map(wrap).collect()
    }

    fn create_context(
        &self,
        devices: &[Arc<dyn Device>],
        options: &ContextOptions,
    ) -> Result<Arc<dyn Context>> {
        self.inner.create_context(devices, options)
    }
}

struct TimerDevice {
    inner: Arc<dyn Device>,
    /// Shared with the sub-devices.
    clock: Arc<DeviceClock>,
}

impl Device for TimerDevice {
    fn handle(&self) -> NativeHandle {
        self.inner.handle()
    }

    fn get_info(&self, name: cl_device_info) -> Result<Info> {
        self.inner.get_info(name)
    }

    fn get_compiler_profile(&self) -> CompilerProfile {
        self.inner.get_compiler_profile()
    }

    fn create_sub_devices(
        &self,
        properties: &[cl_device_partition_property],
    ) -> Result<Vec<Arc<dyn Device>>> {
        let wrap = |inner| Arc::new(Self { inner, clock: self.clock.clone() }) as _;
        Ok(self.inner.create_sub_devices(properties)?.into_iter().map(wrap).collect())
    }

    fn get_device_and_host_time(&self) -> Result<[cl_ulong; 2]> {
        self.clock.read_times()
    }

    fn get_host_time(&self) -> Result<cl_ulong> {
        Ok(clock::now())
    }
}

struct DeviceClock {
    platform: Arc<dyn Platform>,
    device: Arc<dyn Device>,
    /// `None` until the first read.
    source: Mutex<Option<ClockSource>>,
}

enum ClockSource {
    /// The device's timestamps come from this clock of the host.
    Host(ClockId),
    Markers {
        queue: DedicatedQueue,
        _context: Arc<dyn Context>,
    },
}

impl DeviceClock {
    /// The device's time and the host's.
    fn read_times(&self) -> Result<[cl_ulong; 2]> {
        let mut guard = self.source.lock();
        let source = match guard.take() {
            Some(source) => source,
            None => self.find_source()?,
        };
        match guard.insert(source) {
            ClockSource::Host(id) => Ok([clock::read_clock(*id), clock::now()]),
            ClockSource::Markers { queue, .. } => {
                let [before, device_time, after] = sample_marker(queue, ClockId::CLOCK_MONOTONIC)?;
                Ok([device_time, before.midpoint(after)])
            }
        }
    }

    /// A marker waits for a free worker of a CPU device, so it is avoided where that is possible.
    fn find_source(&self) -> Result<ClockSource> {
        let devices = std::slice::from_ref(&self.device);
        let context = self.platform.create_context(devices, &ContextOptions::default())?;
        process::install_hooks();
        let class = QueueClass { is_profiled: true, ..QueueClass::default() };
        let mut queue = DedicatedQueue::new(&*context, class)?;
        // The first command is slow, so its interval could contain the time of a different clock.
        sample_marker(&mut queue, ClockId::CLOCK_MONOTONIC)?;
        for id in [ClockId::CLOCK_MONOTONIC_RAW, ClockId::CLOCK_MONOTONIC] {
            if sample_marker(&mut queue, id)?.is_sorted() {
                return Ok(ClockSource::Host(id));
            }
        }
        Ok(ClockSource::Markers { queue, _context: context })
    }
}

/// The time at which the device queues a marker, between two times of `host_clock`.
fn sample_marker(queue: &mut DedicatedQueue, host_clock: ClockId) -> Result<[cl_ulong; 3]> {
    let before = clock::read_clock(host_clock);
    let fence = queue.submit_with_fence(Command::MARKER)?;
    let after = clock::read_clock(host_clock);
    queue.finish()?;
    Ok([before, fence.get_timestamp(CL_PROFILING_COMMAND_QUEUED)?, after])
}
