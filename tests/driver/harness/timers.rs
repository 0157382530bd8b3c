//! A check of the device and host timers that the driver's and the CUDA backend's tests share.

use super::*;

fn read_timers(device: Device) -> Result<[u64; 2]> {
    let (mut device_time, mut host_time) = (0, 0);
    cl!(clGetDeviceAndHostTimer(device.raw(), &mut device_time, &mut host_time))?;
    Ok([device_time, host_time])
}

pub fn check_timer_brackets_launch(fixture: &Fixture) -> TestResult {
    let resolution = fixture.device.platform()?.get_info::<u64>(CL_PLATFORM_HOST_TIMER_RESOLUTION);
    skip_unless(
        resolution.is_ok_and(|nanoseconds| nanoseconds > 0) || fixture.is_cpu_device()?,
        "the GPU's platform has no host timer",
    );
    let (queue, counters) =
        (fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?, fixture.create_counters()?);
    let kernel = fixture.create_advance_kernel(&counters, 1)?;
    let ([device_start, host_start], mut host_time) = (read_timers(fixture.device)?, 0);
    let launch = queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
    launch.wait()?;
    cl!(clGetHostTimer(fixture.device.raw(), &mut host_time))?;
    // A GPU's timestamps are converted with an error of microseconds.
    sleep_for_state_change();
    let [device_end, host_end] = read_timers(fixture.device)?;
    let start = launch.get_profiling_time(CL_PROFILING_COMMAND_START)?;
    let end = launch.get_profiling_time(CL_PROFILING_COMMAND_END)?;
    let device_times = [device_start, start, end, device_end];
    assert!(device_times.is_sorted(), "{device_times:?}");
    assert!([host_start, host_time, host_end].is_sorted());
    Ok(())
}
