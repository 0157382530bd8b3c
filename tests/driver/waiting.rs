//! CPU usage while waiting or idle. The limits only distinguish sleeping from spinning; the
//! benchmark measures it.

use std::thread;
use std::time::{Duration, Instant};

use crate::harness::*;

/// Asserts that `wait` mostly sleeps through a long kernel on `queue`.
fn assert_sleeps(
    fixture: &Fixture,
    queue: &Queue,
    wait_method: &str,
    wait: impl Fn(&Event) -> TestResult,
) -> TestResult {
    let read_cpu_time =
        if fixture.is_cpu_device()? { process::get_thread_cpu_time } else { process::get_cpu_time };
    let data = fixture.create_counters()?;
    let kernel = fixture.create_delayed_advance_kernel(&data, 1, 100)?;
    let (start, start_cpu_time) = (Instant::now(), read_cpu_time());
    let mut launch_count = 0;
    while launch_count < 3 || start.elapsed() < Duration::from_millis(300) {
        wait(&queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?)?;
        launch_count += 1;
    }
    let (wall_elapsed, cpu_elapsed) = (start.elapsed(), read_cpu_time() - start_cpu_time);
    assert!(
        cpu_elapsed < wall_elapsed / 3,
        "{wait_method} took {cpu_elapsed:?} of CPU in {wall_elapsed:?}"
    );
    fixture.assert_advanced(&data, vec![1; launch_count]);
    Ok(())
}

#[test]
fn wait_for_long_kernel_uses_little_cpu_time() {
    run_on_discrete_backend(|fixture| {
        let (queue, other_data) = (&fixture.queue, fixture.create_counters()?);
        assert_sleeps(fixture, queue, "clFinish", |_| Ok(queue.finish()?))?;
        assert_sleeps(fixture, queue, "clWaitForEvents", |launch| Ok(launch.wait()?))?;
        assert_sleeps(fixture, queue, "a blocking read", |_| {
            fixture.assert_advanced(&other_data, []);
            Ok(())
        })?;
        assert_sleeps(fixture, queue, "a callback", |launch| {
            assert_eq!(subscribe_to_completion(launch)?.recv(), Ok(CL_COMPLETE));
            Ok(())
        })
    });
}

#[test]
fn driver_threads_avoid_backend_queue_during_finish() {
    const CONTENTION_MARKER: &str = "a submission overlapped a finish";
    run_with_setups(
        [Setup::with_test_backend("discrete").with_variable("CLUTCH_LOG", "info")],
        |fixture| {
            // With this hint the caller blocks in the vendor's `clFinish` regardless of the kernel's
            // duration.
            let hint = [CL_QUEUE_THROTTLE_KHR as _, CL_QUEUE_THROTTLE_HIGH_KHR.into()];
            let queue = Queue::with_properties(&fixture.context, fixture.device, &[hint])?;
            let data = fixture.create_counters()?;
            let kernel = fixture.create_delayed_advance_kernel(&data, 1, 30)?;
            for _ in 0..5 {
                queue.launch(&kernel, COUNTER_COUNT)?;
                queue.finish()?;
            }
            assert!(!log::read_log().contains(CONTENTION_MARKER));

            // An application's second thread is not blocked for the kernel's duration.
            wait_until("another thread submits during a finish", || {
                thread::scope(|scope| {
                    queue.launch(&kernel, COUNTER_COUNT).unwrap();
                    scope.spawn(|| queue.finish().unwrap());
                    thread::sleep(Duration::from_millis(5));
                    queue.launch(&kernel, COUNTER_COUNT).unwrap();
                });
                log::read_log().contains(CONTENTION_MARKER)
            });
            Ok(queue.finish()?)
        },
    );
}

#[test]
fn throttle_hints_are_stored_and_validated() {
    run_on_discrete_backend(|fixture| {
        assert!(fixture.device.has_extension("cl_khr_throttle_hints")?);
        let name = CL_QUEUE_THROTTLE_KHR as cl_queue_properties;
        let create_throttled_queue =
            |hint| Queue::with_properties(&fixture.context, fixture.device, &[[name, hint]]);
        let hints =
            [CL_QUEUE_THROTTLE_HIGH_KHR, CL_QUEUE_THROTTLE_MED_KHR, CL_QUEUE_THROTTLE_LOW_KHR];
        let [high, medium, low] = hints.map(cl_queue_properties::from);
        for hint in [high, medium, low] {
            let (queue, data) = (create_throttled_queue(hint)?, fixture.create_counters()?);
            let properties =
                queue.get_info_vec::<cl_queue_properties>(CL_QUEUE_PROPERTIES_ARRAY)?;
            assert_eq!(properties, [name, hint, 0]);
            queue.launch(&fixture.create_delayed_advance_kernel(&data, 3, 5)?, COUNTER_COUNT)?;
            assert_eq!(
                queue.read_vec::<u32>(&data, COUNTER_COUNT)?,
                compute_advanced_counters([3])
            );
        }
        assert_rejected! {
            CL_INVALID_VALUE: create_throttled_queue(high | low);
            CL_INVALID_VALUE: create_throttled_queue(1 << 10);
        }
        let queue = create_throttled_queue(low)?;
        assert_sleeps(fixture, &queue, "a low throttle", |_| Ok(queue.finish()?))
    });
}

fn assert_becomes_idle(condition_text: &str) {
    wait_until(condition_text, || {
        let (window, before) = (Duration::from_millis(400), process::get_cpu_time());
        thread::sleep(window);
        process::get_cpu_time() - before < window / 200
    });
}

#[test]
fn idle_driver_uses_no_cpu_and_its_threads_exit() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            let (data, large) =
                (fixture.create_counters()?, fixture.create_uninitialized_buffer(24 * MIB)?);
            let (kernel, user_event) =
                (fixture.create_advance_kernel(&data, 1)?, fixture.create_user_event()?);
            let queues = [fixture.create_in_order_queue()?, fixture.create_out_of_order_queue()?];
            for queue in &queues {
                queue.write(&large, &generate_random_data::<u8>(1, 24 * MIB))?;
                let launch = queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
                assert_eq!(subscribe_to_completion(&launch)?.recv(), Ok(CL_COMPLETE));
            }
            assert!(process::count_driver_threads() > 0);
            assert_becomes_idle("empty queues use no CPU");

            let receiver = subscribe_to_completion(
                &queues[0].enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?,
            )?;
            assert_becomes_idle("a blocked command uses no CPU");
            user_event.complete()?;
            assert_eq!(receiver.recv(), Ok(CL_COMPLETE));
            Ok(())
        })?;
        wait_until("every driver thread has exited", || process::count_driver_threads() == 0);
        Ok(())
    });
    test.run(&Setup::with_test_backend("discrete"));
}
