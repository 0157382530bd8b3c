//! A user event with an error status cancels exactly the commands that depend on it.

use crate::harness::*;

#[test]
fn failure_cancels_dependents_across_queues() {
    run_plain_and_discrete(|fixture| {
        let (out_of_order_queue, in_order_queue) =
            (fixture.create_out_of_order_queue()?, fixture.create_in_order_queue()?);
        let (data, unaffected_data) = (fixture.create_counters()?, fixture.create_counters()?);
        let (failing_event, succeeding_event) =
            (fixture.create_user_event()?, fixture.create_user_event()?);
        let kernels = [
            fixture.create_advance_kernel(&data, 1)?,
            fixture.create_advance_kernel(&unaffected_data, 2)?,
        ];
        let mut host = [77u32; COUNTER_COUNT];
        let launch = out_of_order_queue
            .enqueue_after(&[&failing_event])
            .launch(&kernels[0], COUNTER_COUNT)?;
        let unaffected_launch = out_of_order_queue
            .enqueue_after(&[&succeeding_event])
            .launch(&kernels[1], COUNTER_COUNT)?;
        let marker = in_order_queue.enqueue_after(&[&launch]).marker()?;
        // SAFETY: `host` outlives the wait for the read.
        let read = unsafe {
            out_of_order_queue.enqueue_after(&[&marker]).read_async(&data, 0, &mut host)
        }?;
        failing_event.set_status(-1)?;
        succeeding_event.complete()?;
        for event in [&read, &marker, &launch] {
            assert_fails(event);
        }
        unaffected_launch.wait()?;
        assert_eq!(host, [77; COUNTER_COUNT]);
        fixture.assert_advanced(&data, []);
        fixture.assert_advanced(&unaffected_data, [2]);
        Ok(())
    });
}

#[test]
fn queue_is_usable_after_cancelled_command() {
    run_plain_and_discrete(|fixture| {
        for queue in [fixture.create_in_order_queue()?, fixture.create_out_of_order_queue()?] {
            let data = fixture.create_counters()?;
            for key in 0..10 {
                let (user_event, cancelled_kernel) =
                    (fixture.create_user_event()?, fixture.create_advance_kernel(&data, 999)?);
                let cancelled =
                    queue.enqueue_after(&[&user_event]).launch(&cancelled_kernel, COUNTER_COUNT)?;
                user_event.set_status(-1)?;
                assert_fails(&cancelled);
                queue.launch(&fixture.create_advance_kernel(&data, key)?, COUNTER_COUNT)?;
                queue.finish()?;
            }
            assert_eq!(
                queue.read_vec::<u32>(&data, COUNTER_COUNT)?,
                compute_advanced_counters(0..10)
            );
        }
        Ok(())
    });
}

#[test]
fn cancelled_command_preserves_queue_order() {
    run_plain_and_discrete(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        fixture
            .queue
            .launch(&fixture.create_delayed_advance_kernel(&data, 1, 50)?, COUNTER_COUNT)?;
        let cancelled = fixture.queue.enqueue_after(&[&user_event]).fill(&data, 9u32, 0, 4)?;
        user_event.set_status(-1)?;
        assert_fails(&cancelled);
        fixture.queue.launch(&fixture.create_advance_kernel(&data, 2)?, COUNTER_COUNT)?;
        fixture.assert_advanced(&data, [1, 2]);
        Ok(())
    });
}

#[test]
fn blocking_calls_report_failed_dependency() {
    run_plain(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        user_event.set_status(-1)?;
        let enqueue = || fixture.queue.enqueue_after(&[&user_event]).without_event();
        assert_rejected! {
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: user_event.wait();
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: enqueue().read(&data, 0, &mut [0u32]);
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: enqueue().write(&data, 0, &[5u32]);
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
                cl_map!(enqueue() => clEnqueueMapBuffer(data.raw(), CL_TRUE, CL_MAP_READ, 0, 4));
        }
        assert_eq!(data.get_info::<cl_uint>(CL_MEM_MAP_COUNT)?, 0);
        fixture.assert_advanced(&data, []);
        Ok(())
    });
}

#[test]
fn failure_wakes_blocked_caller() {
    run_plain_and_discrete(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        std::thread::scope(|scope| {
            let read = scope
                .spawn(|| fixture.queue.enqueue_after(&[&user_event]).read(&data, 0, &mut [0u32]));
            sleep_for_state_change();
            user_event.set_status(-1)?;
            let code = read.join().unwrap().unwrap_err().code();
            assert_eq!(code, Some(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST));
            Ok(())
        })
    });
}
