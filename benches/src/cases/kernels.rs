//! Long-running kernels: concurrent, serial, and saturating the device.

use anyhow::Result;
use clutch_client::Buffer;
use clutch_client::sys::*;

use super::create_verified_trial;
use crate::case::{Case, MIB, PARITY_RATIO};
use crate::fixture::{Fixture, measure_per_call, measure_seconds};
use crate::workload::{Affine, WORD_SIZE, Workload, generate_sequence};

type WorkloadFactory = fn(&Fixture) -> Result<Workload>;

pub fn create_cases() -> Vec<Case> {
    let create_small: WorkloadFactory = |fixture| Workload::with_duration(fixture, 300e-6);
    let create_large: WorkloadFactory = |fixture| Workload::saturating(fixture, 500e-6);
    let out_of_order = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    let mut cases = vec![
        create_independent_kernels_case(
            "32 independent 300 µs kernels, out-of-order queue",
            12.0,
            out_of_order,
            32,
            create_small,
        ),
        create_independent_kernels_case(
            "32 independent 300 µs kernels, in-order queue",
            8.0,
            0,
            32,
            create_small,
        ),
        create_independent_kernels_case(
            "1 kernel that fills the device",
            PARITY_RATIO,
            0,
            1,
            create_large,
        ),
        create_independent_kernels_case(
            "8 kernels that fill the device, in-order queue",
            PARITY_RATIO,
            0,
            8,
            create_large,
        ),
        create_independent_kernels_case(
            "8 kernels that fill the device, out-of-order queue",
            PARITY_RATIO,
            out_of_order,
            8,
            create_large,
        ),
        create_write_after_kernel_case(),
    ];
    cases.extend([20, 100, 500, 2000].map(create_serial_wait_case));
    cases
}

fn create_independent_kernels_case(
    name: &str,
    ratio: f64,
    properties: cl_command_queue_properties,
    kernel_count: usize,
    create_workload: WorkloadFactory,
) -> Case {
    Case::timed(name, ratio, move |fixture| {
        let queue = fixture.create_queue(properties)?;
        let mut workloads =
            (0..kernel_count).map(|_| create_workload(fixture)).collect::<Result<Vec<_>>>()?;
        Ok(move || {
            let seconds = measure_seconds(|| {
                workloads.iter_mut().try_for_each(|workload| workload.launch(queue.enqueue()))?;
                Ok(queue.finish()?)
            })?;
            workloads.iter().try_for_each(|workload| workload.verify(&queue))?;
            Ok(seconds)
        })
    })
}

fn create_serial_wait_case(microseconds: u32) -> Case {
    let name = format!("{microseconds} µs kernels, waited for one by one");
    Case::timed(name, PARITY_RATIO, move |fixture| {
        let workload = Workload::with_duration(fixture, f64::from(microseconds) * 1e-6)?;
        Ok(create_verified_trial(fixture, workload, move |workload| {
            measure_per_call(2000 / microseconds, || {
                workload.launch(fixture.queue.enqueue())?;
                Ok(fixture.queue.finish()?)
            })
        }))
    })
}

fn create_write_after_kernel_case() -> Case {
    const SIZE: usize = 16 * MIB;
    Case::timed("2 ms kernel + non-blocking 16 MiB write elsewhere", PARITY_RATIO, |fixture| {
        let queue = &fixture.queue;
        let data = generate_sequence(SIZE / WORD_SIZE);
        let buffer = Buffer::new(&fixture.context, CL_MEM_READ_WRITE, SIZE)?;
        Ok(create_verified_trial(
            fixture,
            Workload::with_duration(fixture, 2e-3)?,
            move |workload| {
                queue.enqueue().fill(&buffer, 0u32, 0, SIZE)?;
                queue.finish()?;
                let seconds = measure_seconds(|| {
                    workload.launch(queue.enqueue())?;
                    // SAFETY: the queue finishes while `data` is alive.
                    unsafe { queue.enqueue().write_async(&buffer, 0, &data) }?;
                    Ok(queue.finish()?)
                })?;
                Affine::IDENTITY.verify(&queue.read_vec(&buffer, data.len())?)?;
                Ok(seconds)
            },
        ))
    })
    .with_data_size(SIZE)
}
