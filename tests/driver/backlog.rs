//! Many pending commands or queues: CPU time is linear and the thread count is bounded.
//! `DRIVER_TESTS_VERBOSE=1` prints the measurements.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::harness::*;

const MAX_DRIVER_THREADS: usize = 64;

/// Returns the CPU time to enqueue `command_count` commands behind a user event, and to run them.
fn measure_deferred_commands(
    fixture: &Fixture,
    queue: &Queue,
    command_count: u32,
) -> TestResult<[Duration; 2]> {
    let fill_count = command_count as usize / 100;
    let (buffer, user_event) =
        (fixture.create_buffer(&vec![0u32; fill_count])?, fixture.create_user_event()?);
    let enqueue = || queue.enqueue_after(&[&user_event]).without_event();
    let start_time = process::get_cpu_time();
    for index in 0..fill_count {
        enqueue().fill(&buffer, 1u32, 4 * index, 4)?;
        (1..100).try_for_each(|_| enqueue().marker())?;
    }
    let enqueued_time = process::get_cpu_time();
    user_event.complete()?;
    queue.finish()?;
    let times = [enqueued_time - start_time, process::get_cpu_time() - enqueued_time];
    println!("{command_count} commands: {:?} to enqueue, {:?} to run", times[0], times[1]);
    assert_slices_equal(&fixture.read_buffer::<u32>(&buffer)?, &vec![1; fill_count], "the buffer");
    Ok(times)
}

fn assert_deferred_commands_take_linear_time(properties: cl_command_queue_properties) {
    run_plain(|fixture| {
        let measure =
            |count| measure_deferred_commands(fixture, &fixture.create_queue(properties)?, count);
        let baseline = measure(25_000)?;
        for command_count in [225_000, 1_000_000] {
            // Allows four times the baseline's cost per command.
            let max_ratio = 4 * command_count / 25_000;
            for (time, baseline_time) in measure(command_count)?.into_iter().zip(baseline) {
                let limit = baseline_time * max_ratio + Duration::from_millis(500);
                assert!(
                    time < limit,
                    "{command_count} commands took {time:?}; the limit is {limit:?}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn million_in_order_commands_behind_user_event_take_linear_time() {
    assert_deferred_commands_take_linear_time(0);
}

#[test]
fn million_out_of_order_commands_behind_user_event_take_linear_time() {
    assert_deferred_commands_take_linear_time(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

#[test]
fn out_of_order_finish_cost_is_independent_of_earlier_burst() {
    run_plain_and_discrete(|fixture| {
        let (queue, buffer) = (fixture.create_out_of_order_queue()?, fixture.create_counters()?);
        // The minimum over batches excludes interference from other processes.
        let measure_fill_and_finish = || -> TestResult<Duration> {
            let mut min_time = Duration::MAX;
            for _ in 0..5 {
                let start_time = process::get_thread_cpu_time();
                for _ in 0..40 {
                    queue.enqueue().fill(&buffer, 1u32, 0, 4)?;
                    queue.finish()?;
                }
                min_time = min_time.min((process::get_thread_cpu_time() - start_time) / 40);
            }
            Ok(min_time)
        };
        let baseline = measure_fill_and_finish()?;
        for burst_size in [16_000, 100_000] {
            measure_deferred_commands(fixture, &queue, burst_size)?;
            let time = measure_fill_and_finish()?;
            println!(
                "fill + clFinish: {baseline:?} at first, {time:?} after {burst_size} commands"
            );
            assert!(time < 4 * baseline + Duration::from_micros(50));
        }
        Ok(())
    });
}

/// Enqueues a command on each of 100,000 queues, each of which waits for the previous one.
fn check_chained_queues(fixture: &Fixture, is_deferred: bool) -> TestResult {
    const QUEUE_COUNT: u32 = 100_000;
    let (buffer, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
    if !is_deferred {
        user_event.complete()?;
    }
    let (mut queues, mut last) = (Vec::new(), Event::clone(&user_event));
    for index in 0..QUEUE_COUNT {
        let queue = fixture.create_in_order_queue()?;
        last = queue.enqueue_after(&[&last]).fill(&buffer, index, 0, 4)?;
        queue.flush()?;
        queues.push(queue);
    }
    if is_deferred {
        user_event.complete()?;
    }
    last.wait()?;
    assert_eq!(fixture.read_buffer::<u32>(&buffer)?[0], QUEUE_COUNT - 1);
    Ok(())
}

fn assert_thread_count_is_bounded(is_deferred: bool) {
    run_on_discrete_backend(|fixture| {
        static IS_FINISHED: AtomicBool = AtomicBool::new(false);
        let sampler = thread::spawn(|| {
            let mut max_count = 0;
            while !IS_FINISHED.load(Ordering::Relaxed) {
                max_count = max_count.max(process::count_driver_threads());
                if max_count > MAX_DRIVER_THREADS {
                    eprintln!("{max_count} driver threads; the limit is {MAX_DRIVER_THREADS}");
                    std::process::abort();
                }
                thread::sleep(Duration::from_millis(20));
            }
            max_count
        });
        check_chained_queues(fixture, is_deferred)?;
        IS_FINISHED.store(true, Ordering::Relaxed);
        let max_count = sampler.join().unwrap();
        println!("at most {max_count} driver threads; {:?} of CPU time", process::get_cpu_time());
        Ok(())
    });
}

#[test]
fn chained_queues_use_bounded_thread_count() {
    assert_thread_count_is_bounded(false);
}

#[test]
fn chained_queues_behind_user_event_use_bounded_thread_count() {
    assert_thread_count_is_bounded(true);
}
