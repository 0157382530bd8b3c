//! Seeded random command graphs, checked against a sequential model.
//!
//! A plan is a list of steps. Each waits only for the earlier steps that it conflicts with, so the
//! driver may reorder the rest, but the result must equal that of sequential execution.

mod executor;
mod hazards;
mod host_command;
mod launch;
mod model;
mod plan;

use std::thread;

pub use plan::RecordingKind;

use crate::harness::*;

const THREAD_COUNT: u64 = 3;

/// Executes `round_count` plans on each of several threads, which share two of their four queues.
pub fn run_plans(
    fixture: &Fixture,
    round_count: u64,
    step_count: usize,
    recordings: RecordingKind,
) -> TestResult {
    let first_seed = parse_variable("DRIVER_TESTS_SEED").unwrap_or(1);
    let (shared_queues, delay_iterations) = (
        [fixture.create_in_order_queue()?, fixture.create_out_of_order_queue()?],
        fixture.compute_iteration_count(1)?,
    );
    let run_seed = |seed| -> TestResult {
        let plan = plan::generate_plan(seed, step_count, recordings);
        let [in_order, out_of_order] = shared_queues.clone();
        let queues = [
            fixture.create_in_order_queue()?,
            fixture.create_out_of_order_queue()?,
            in_order,
            out_of_order,
        ];
        executor::execute_plan(fixture, &plan, queues, delay_iterations)
    };
    for round in 0..round_count {
        thread::scope(|scope| {
            for seed in (first_seed + round * THREAD_COUNT..).take(THREAD_COUNT as usize) {
                let thread = thread::Builder::new().name(format!("seed {seed}"));
                let body = move || {
                    let _abort = AbortOnPanic;
                    run_seed(seed).unwrap();
                };
                thread.spawn_scoped(scope, body).unwrap();
            }
        });
    }
    Ok(())
}

/// Aborts on a panic, which leaves user events unset and would block the other threads.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}

fn run_plans_with(setup: Setup) {
    run_with_setups([setup], |fixture| run_plans(fixture, 4, 300, RecordingKind::None));
}

#[test]
fn plain_backend() {
    run_plans_with(Setup::plain());
}

#[test]
fn plain_backend_with_delays() {
    run_plans_with(Setup::with_test_backend("delay=1"));
}

#[test]
fn discrete_backend() {
    run_plans_with(Setup::with_test_backend("discrete"));
}

#[test]
fn discrete_backend_with_delays() {
    run_plans_with(Setup::with_test_backend("discrete,delay=2"));
}

#[test]
fn discrete_backend_with_batches() {
    run_plans_with(Setup::with_test_backend("discrete,short"));
}
