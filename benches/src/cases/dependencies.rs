//! Chains of events, profiling and user events. Times are per launch.

use anyhow::{Result, ensure};
use clutch_client::sys::*;
use clutch_client::{Event, UserEvent};

use super::{create_minimal_kernel_case, create_verified_trial};
use crate::case::{Case, PARITY_RATIO};
use crate::fixture::{measure_per_call, measure_seconds};
use crate::workload::Workload;

const CHAIN_LENGTH: usize = 200;
const OUT_OF_ORDER: cl_command_queue_properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

pub fn create_cases() -> Vec<Case> {
    vec![
        create_chain_case("chain of events, in-order queue", &[0], 0.0),
        create_chain_case("chain of events, out-of-order queue", &[OUT_OF_ORDER], 0.0),
        create_chain_case("chain of 20 µs kernels, out-of-order queue", &[OUT_OF_ORDER], 20e-6),
        create_chain_case("chain across two queues", &[0, 0], 0.0).with_target_ratio(2.0),
        create_chain_case("chain of 20 µs kernels across two queues", &[0, 0], 20e-6),
        create_profiled_case("profiled queue, waiting for each launch", 1),
        create_profiled_case("profiled queue, waiting for 200 launches", 200)
            .with_target_ratio(1.5),
        create_user_event_case("1 launch behind a user event", 1),
        create_user_event_case("50 launches behind a user event", 50),
    ]
}

/// Launches that each wait for the previous one, assigned round-robin to queues with `properties`.
fn create_chain_case(
    name: &str,
    properties: &'static [cl_command_queue_properties],
    kernel_seconds: f64,
) -> Case {
    Case::timed(name, PARITY_RATIO, move |fixture| {
        let queues = properties.iter().map(|&properties| fixture.create_queue(properties));
        let queues = queues.collect::<Result<Vec<_>>>()?;
        Ok(create_verified_trial(
            fixture,
            Workload::with_duration(fixture, kernel_seconds)?,
            move |workload| {
                let seconds = measure_seconds(|| {
                    let mut last_event: Option<Event> = None;
                    for queue in queues.iter().cycle().take(CHAIN_LENGTH) {
                        last_event = Some(
                            workload.launch(queue.enqueue_after(last_event.as_ref().as_slice()))?,
                        );
                        // Another queue may wait only for flushed commands.
                        if queues.len() > 1 {
                            queue.flush()?;
                        }
                    }
                    Ok(Event::wait_all(last_event.as_slice())?)
                })?;
                Ok(seconds / CHAIN_LENGTH as f64)
            },
        ))
    })
}

fn create_profiled_case(name: &str, batch_size: u32) -> Case {
    Case::timed(name, PARITY_RATIO, move |fixture| {
        let queue = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        Ok(create_verified_trial(fixture, Workload::minimal(fixture)?, move |workload| {
            let seconds = measure_per_call(CHAIN_LENGTH as u32 / batch_size, || {
                let launches = (0..batch_size).map(|_| workload.launch(queue.enqueue_after(&[])));
                let launches = launches.collect::<Result<Vec<_>>>()?;
                Event::wait_all(&launches)?;
                for launch in launches {
                    let start = launch.get_profiling_time(CL_PROFILING_COMMAND_START)?;
                    let end = launch.get_profiling_time(CL_PROFILING_COMMAND_END)?;
                    ensure!(
                        0 < start && start <= end,
                        "invalid profiling interval {start} to {end}"
                    );
                }
                Ok(())
            })?;
            Ok(seconds / f64::from(batch_size))
        }))
    })
}

fn create_user_event_case(name: &str, launches: u32) -> Case {
    create_minimal_kernel_case(name, PARITY_RATIO, move |fixture, workload| {
        let queue = &fixture.queue;
        let seconds = measure_per_call(5, || {
            let user_event = UserEvent::new(&fixture.context)?;
            workload.launch(queue.enqueue_after(&[&user_event]).without_event())?;
            (1..launches).try_for_each(|_| workload.launch(queue.enqueue()))?;
            user_event.complete()?;
            Ok(queue.finish()?)
        })?;
        Ok(seconds / f64::from(launches))
    })
}
