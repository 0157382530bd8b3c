//! The latency of waits, and the CPU use of a process while it waits and while it is idle.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clutch_client::Queue;
use clutch_client::sys::CL_COMPLETE;

use super::create_verified_trial;
use crate::case::{Case, Row};
use crate::fixture::{measure_per_call, measure_seconds_and_cpu};
use crate::workload::Workload;

/// The callback cases are last, because a thread of NVIDIA's driver spins after the first callback.
pub fn create_cases() -> Vec<Case> {
    vec![
        create_idle_case(),
        create_wait_case("clFinish", wait_with_finish),
        create_first_launch_case(),
        create_wait_case("callback", wait_with_callback),
        create_callback_latency_case(),
    ]
}

fn create_idle_case() -> Case {
    // The vendor's threads and the clock calls make this slightly above zero.
    Case::new([Row::cpu_share("CPU use when idle", 0.005)], |fixture| {
        Ok(create_verified_trial(fixture, Workload::minimal(fixture)?, |workload| {
            (0..100).try_for_each(|_| workload.launch(fixture.queue.enqueue()))?;
            fixture.queue.finish()?;
            thread::sleep(Duration::from_millis(20));
            let [_, share] = measure_seconds_and_cpu(|| {
                thread::sleep(Duration::from_millis(100));
                Ok(())
            })?;
            Ok([share])
        }))
    })
}

fn create_wait_case(
    wait_method: &str,
    launch_and_wait: fn(&Queue, &mut Workload) -> Result<()>,
) -> Case {
    const KERNEL_COUNT: u32 = 3;
    let rows = [
        Row::speedup(format!("20 ms kernel, waited for by {wait_method}"), 0.99),
        Row::cpu_share(format!("CPU use while waiting by {wait_method}"), 0.05),
    ];
    Case::new(rows, move |fixture| {
        Ok(create_verified_trial(
            fixture,
            Workload::with_duration(fixture, 20e-3)?,
            move |workload| {
                let [seconds, share] = measure_seconds_and_cpu(|| {
                    (0..KERNEL_COUNT).try_for_each(|_| launch_and_wait(&fixture.queue, workload))
                })?;
                Ok([seconds / f64::from(KERNEL_COUNT), share])
            },
        ))
    })
}

fn create_first_launch_case() -> Case {
    Case::new([Row::cpu_share("CPU use while waiting, a kernel's first launch", 0.05)], |fixture| {
        Ok(|| {
            let mut workload = Workload::with_unique_kernel(fixture, 20e-3)?;
            let [_, share] =
                measure_seconds_and_cpu(|| wait_with_finish(&fixture.queue, &mut workload))?;
            workload.verify(&fixture.queue)?;
            Ok([share])
        })
    })
}

/// The host cannot observe a kernel's end, so this is the time from the enqueue to the callback
/// less the kernel's calibrated duration. It includes the latency of the launch.
fn create_callback_latency_case() -> Case {
    const KERNEL_SECONDS: f64 = 20e-6;
    Case::timed("from a 20 µs kernel's end to its callback", 1.0, |fixture| {
        let workload = Workload::with_duration(fixture, KERNEL_SECONDS)?;
        Ok(create_verified_trial(fixture, workload, |workload| {
            let seconds = measure_per_call(10, || wait_with_callback(&fixture.queue, workload))?;
            Ok(seconds - KERNEL_SECONDS)
        }))
    })
}

fn wait_with_finish(queue: &Queue, workload: &mut Workload) -> Result<()> {
    workload.launch(queue.enqueue())?;
    Ok(queue.finish()?)
}

fn wait_with_callback(queue: &Queue, workload: &mut Workload) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let launch = workload.launch(queue.enqueue_after(&[]))?;
    // The receiver is dropped only if this function has already failed.
    launch.set_callback(CL_COMPLETE, move |status| _ = sender.send(status))?;
    queue.flush()?;
    let status = receiver.recv()?;
    ensure!(status == CL_COMPLETE, "the launch completed with status {status}");
    Ok(())
}
