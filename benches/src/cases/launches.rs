//! The overhead of small commands. Times are per command.

use std::thread;

use anyhow::Result;
use clutch_client::Buffer;
use clutch_client::sys::CL_MEM_READ_WRITE;

use super::{create_minimal_kernel_case, create_verified_trial};
use crate::case::{Case, PARITY_RATIO};
use crate::fixture::{measure_per_call, measure_seconds, measure_until_finished};
use crate::workload::{WORD_SIZE, WORK_GROUP_SIZE, Workload};

const STREAM_LENGTH: u32 = 2000;
const ROUND_TRIP_COUNT: u32 = 50;

pub fn create_cases() -> Vec<Case> {
    vec![
        create_burst_case(200),
        create_burst_case(1000),
        create_minimal_kernel_case("stream of tiny launches", 5.0, |fixture, workload| {
            measure_until_finished(&fixture.queue, STREAM_LENGTH, || {
                workload.launch(fixture.queue.enqueue())
            })
        }),
        create_minimal_kernel_case(
            "stream of tiny launches, each event released at once",
            7.0,
            |fixture, workload| {
                measure_until_finished(&fixture.queue, STREAM_LENGTH, || {
                    workload.launch(fixture.queue.enqueue_after(&[])).map(drop)
                })
            },
        ),
        create_minimal_kernel_case("launch + clFinish", 1.0, |fixture, workload| {
            measure_per_call(ROUND_TRIP_COUNT, || {
                workload.launch(fixture.queue.enqueue())?;
                Ok(fixture.queue.finish()?)
            })
        }),
        create_minimal_kernel_case(
            "launch + clWaitForEvents",
            PARITY_RATIO,
            |fixture, workload| {
                measure_per_call(ROUND_TRIP_COUNT, || {
                    Ok(workload.launch(fixture.queue.enqueue_after(&[]))?.wait()?)
                })
            },
        ),
        create_minimal_kernel_case("launch + 4-byte read", 1.15, |fixture, workload| {
            measure_per_call(ROUND_TRIP_COUNT, || {
                workload.launch(fixture.queue.enqueue())?;
                workload.verify_first_word(&fixture.queue)
            })
        }),
        create_multithreaded_case(),
        create_fill_and_copy_case(),
    ]
}

fn create_burst_case(launch_count: u32) -> Case {
    let name = format!("caller's time for set-argument + launch, burst of {launch_count}");
    create_minimal_kernel_case(name, 8.0, move |fixture, workload| {
        let seconds = measure_per_call(launch_count, || workload.launch(fixture.queue.enqueue()))?;
        fixture.queue.finish()?;
        Ok(seconds)
    })
}

fn create_multithreaded_case() -> Case {
    const THREAD_COUNT: u32 = 4;
    const LAUNCHES_PER_THREAD: u32 = 1000;
    Case::timed("launches from 4 threads on 4 queues", 4.0, |fixture| {
        let streams =
            (0..THREAD_COUNT).map(|_| Ok((fixture.create_queue(0)?, Workload::minimal(fixture)?)));
        let mut streams = streams.collect::<Result<Vec<_>>>()?;
        Ok(move || {
            let seconds = measure_seconds(|| {
                thread::scope(|scope| {
                    let mut threads = Vec::new();
                    for (queue, workload) in &mut streams {
                        threads.push(scope.spawn(|| {
                            measure_until_finished(queue, LAUNCHES_PER_THREAD, || {
                                workload.launch(queue.enqueue())
                            })
                        }));
                    }
                    threads.into_iter().try_for_each(|thread| {
                        thread.join().expect("a launch thread panicked").map(drop)
                    })
                })
            })?;
            streams.iter().try_for_each(|(queue, workload)| workload.verify(queue))?;
            Ok(seconds / f64::from(THREAD_COUNT * LAUNCHES_PER_THREAD))
        })
    })
}

fn create_fill_and_copy_case() -> Case {
    const SIZE: usize = WORK_GROUP_SIZE * WORD_SIZE;
    Case::timed("small copy + fill + copy + marker + launch", PARITY_RATIO, |fixture| {
        let queue = &fixture.queue;
        let backup = Buffer::new(&fixture.context, CL_MEM_READ_WRITE, SIZE)?;
        Ok(create_verified_trial(fixture, Workload::minimal(fixture)?, move |workload| {
            measure_until_finished(queue, 100, || {
                queue.enqueue().copy((&workload.buffer, 0), (&backup, 0), SIZE)?;
                queue.enqueue().fill(&workload.buffer, 0u32, 0, SIZE)?;
                queue.enqueue().copy((&backup, 0), (&workload.buffer, 0), SIZE)?;
                queue.enqueue_after(&[]).marker()?;
                workload.launch(queue.enqueue())
            })
        }))
    })
}
