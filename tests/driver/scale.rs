//! Large workloads take linear time, and release their memory and threads.

use std::time::Duration;

use crate::harness::*;

/// Runs `workload` at a quarter of `size` and at `size`, each in its own context.
fn assert_linear_scaling(setup: Setup, size: u32, workload: impl Fn(&Fixture, u32) -> TestResult) {
    let measure_cpu_time = |size| -> TestResult<Duration> {
        let start = process::get_cpu_time();
        Fixture::run_with_fixture(|fixture| workload(fixture, size))?;
        Ok(process::get_cpu_time() - start)
    };
    let test = isolate_test(|| {
        measure_cpu_time(size / 100)?;
        let initial_heap_bytes = process::get_heap_bytes();
        let (quarter_time, full_time) = (measure_cpu_time(size / 4)?, measure_cpu_time(size)?);
        // Linear work takes 4 times as long, and quadratic work 16 times.
        let time_limit = quarter_time * 10 + Duration::from_secs(1);
        assert!(full_time < time_limit, "{full_time:?}, but {quarter_time:?} for a quarter");
        wait_until("every driver thread has exited", || process::count_driver_threads() == 0);
        let retained_bytes = process::get_heap_bytes().saturating_sub(initial_heap_bytes);
        assert!(retained_bytes < 4 * MIB, "{retained_bytes} bytes were not freed");
        Ok(())
    });
    test.run(&setup);
}

#[test]
fn million_commands_scale_linearly() {
    assert_linear_scaling(Setup::plain(), 1_000_000, |fixture, command_count| {
        let (data, fill_data) = (fixture.create_counters()?, fixture.create_counters()?);
        let (kernel, initial_heap_bytes) =
            (fixture.create_advance_kernel(&data, 0)?, process::get_heap_bytes());
        let batch_count = command_count / 100;
        for key in 0..batch_count {
            kernel.set_arg(1, &key)?;
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
            for _ in 1..100 {
                fixture.queue.enqueue().fill(&fill_data, key, 0, 4)?;
            }
        }
        let backlog_bytes = process::get_heap_bytes().saturating_sub(initial_heap_bytes);
        assert!(backlog_bytes < 128 * MIB, "the backlog grew to {backlog_bytes} bytes");
        fixture.assert_advanced(&data, 0..batch_count);
        assert_eq!(fixture.read_buffer::<u32>(&fill_data)?[0], batch_count - 1);
        Ok(())
    });
}

/// Enqueues a dependency chain of `length` commands after `user_event`, and returns the last event.
fn enqueue_chain(
    fixture: &Fixture,
    user_event: &Event,
    data: &Buffer,
    length: u32,
) -> Result<Event> {
    let queues = [fixture.queue.clone(), fixture.create_out_of_order_queue()?];
    let (kernel, mut last) = (fixture.create_advance_kernel(data, 1)?, user_event.clone());
    for index in 0..length {
        let enqueue = queues[index as usize / 50 % 2].enqueue_after(&[&last]);
        last = match index % 100 {
            0 => enqueue.launch(&kernel, COUNTER_COUNT)?,
            _ => enqueue.marker()?,
        };
    }
    Ok(last)
}

#[test]
fn chain_of_200_000_events_scales_linearly() {
    assert_linear_scaling(Setup::plain(), 200_000, |fixture, length| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let last = enqueue_chain(fixture, &user_event, &data, length)?;
        user_event.complete()?;
        last.wait()?;
        fixture.assert_advanced(&data, (0..length / 100).map(|_| 1));
        Ok(())
    });
}

#[test]
fn cancelled_chain_of_200_000_events_scales_linearly() {
    assert_linear_scaling(Setup::plain(), 200_000, |fixture, length| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let last = enqueue_chain(fixture, &user_event, &data, length)?;
        user_event.set_status(-1)?;
        assert_fails(&last);
        fixture.assert_advanced(&data, []);
        Ok(())
    });
}

#[test]
fn two_thousand_queues_scale_linearly() {
    assert_linear_scaling(Setup::plain(), 2_000, |fixture, queue_count| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let (mut queues, mut last) = (Vec::new(), Event::clone(&user_event));
        for key in 0..queue_count {
            let (queue, kernel) =
                (fixture.create_in_order_queue()?, fixture.create_advance_kernel(&data, key)?);
            last = queue.enqueue_after(&[&last]).launch(&kernel, COUNTER_COUNT)?;
            queues.push(queue);
        }
        user_event.complete()?;
        queues.iter().try_for_each(Queue::finish)?;
        fixture.assert_advanced(&data, 0..queue_count);
        Ok(())
    });
}

#[test]
fn create_and_release_cycles_scale_linearly() {
    assert_linear_scaling(Setup::with_test_backend("discrete"), 100_000, |fixture, cycle_count| {
        fixture.skip_on_llvmpipe("retains the memory of some released queues")?;
        let result = fixture.create_counters()?;
        for cycle in 0..cycle_count {
            let data = fixture
                .create_uninitialized_buffer(4 * COUNTER_COUNT + cycle as usize % 7 * KIB)?;
            let (kernel, user_event) =
                (fixture.create_advance_kernel(&data, cycle)?, fixture.create_user_event()?);
            user_event.complete()?;
            if cycle % 100 == 99 {
                let (queue, size) = (fixture.create_in_order_queue()?, 4 * COUNTER_COUNT);
                queue.enqueue_after(&[&user_event]).fill(&data, 0u32, 0, size)?;
                queue.launch(&kernel, COUNTER_COUNT)?;
                queue.enqueue_after(&[]).copy((&data, 0), (&result, 0), size)?.wait()?;
            }
        }
        fixture.assert_advanced(&result, [cycle_count - 1]);
        Ok(())
    });
}
