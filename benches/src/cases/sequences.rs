//! Sequences of ordinary launches that end in a wait, which a driver may or may not see again.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;

use super::create_minimal_kernel_case;
use crate::case::Case;
use crate::fixture::{measure_per_call, measure_until_finished};
use crate::workload::Workload;

const SEQUENCE_LENGTH: u32 = 200;
const SEQUENCES_PER_SAMPLE: u32 = 4;

pub fn create_cases() -> Vec<Case> {
    vec![create_repeated_case(), create_random_case()]
}

fn create_repeated_case() -> Case {
    create_minimal_kernel_case("200 launches + clFinish, repeated", 4.0, |fixture, workload| {
        let queue = &fixture.queue;
        measure_per_call(SEQUENCES_PER_SAMPLE, || {
            measure_until_finished(queue, SEQUENCE_LENGTH, || workload.launch(queue.enqueue()))
                .map(drop)
        })
    })
}

/// Each launch is a pseudo-random one of `KERNEL_COUNT` kernels, the same on both sides.
fn create_random_case() -> Case {
    const KERNEL_COUNT: usize = 16;
    Case::timed("200 launches + clFinish, never the same sequence", 1.0, |fixture| {
        let queue = &fixture.queue;
        let create_workload = |index| {
            let mut workload = Workload::minimal(fixture)?;
            workload.replace_kernel(fixture.build_renamed_kernel(&format!("advance_{index}"))?)?;
            Ok(workload)
        };
        let mut workloads = (0..KERNEL_COUNT).map(create_workload).collect::<Result<Vec<_>>>()?;
        let mut hasher = DefaultHasher::new();
        let mut generate_index = move || {
            0u8.hash(&mut hasher);
            hasher.finish() as usize % KERNEL_COUNT
        };
        Ok(move || {
            let seconds = measure_per_call(SEQUENCES_PER_SAMPLE, || {
                let launch_kernel = || workloads[generate_index()].launch(queue.enqueue());
                measure_until_finished(queue, SEQUENCE_LENGTH, launch_kernel).map(drop)
            })?;
            workloads.iter().try_for_each(|workload| workload.verify(queue))?;
            Ok(seconds)
        })
    })
}
