//! Dependencies and independence between commands.

use crate::harness::*;

#[test]
fn blocked_command_does_not_block_out_of_order_queue() {
    run_plain_and_discrete(|fixture| {
        let (queue, user_event) =
            (fixture.create_out_of_order_queue()?, fixture.create_user_event()?);
        let (blocked_data, independent_data) =
            (fixture.create_counters()?, fixture.create_counters()?);
        let kernels = [
            fixture.create_advance_kernel(&blocked_data, 1)?,
            fixture.create_advance_kernel(&independent_data, 2)?,
        ];
        let blocked_launch =
            queue.enqueue_after(&[&user_event]).launch(&kernels[0], COUNTER_COUNT)?;
        queue.enqueue_after(&[]).launch(&kernels[1], COUNTER_COUNT)?.wait()?;
        assert_eq!(
            queue.read_vec::<u32>(&independent_data, COUNTER_COUNT)?,
            compute_advanced_counters([2])
        );
        assert_blocked(&blocked_launch);
        user_event.complete()?;
        queue.finish()?;
        fixture.assert_advanced(&blocked_data, [1]);
        Ok(())
    });
}

#[test]
fn blocked_command_blocks_in_order_queue() {
    run_plain_and_discrete(|fixture| {
        let (data, unrelated, user_event) =
            (fixture.create_counters()?, fixture.create_counters()?, fixture.create_user_event()?);
        let kernels = [
            fixture.create_advance_kernel(&data, 1)?,
            fixture.create_advance_kernel(&unrelated, 2)?,
        ];
        fixture.queue.enqueue_after(&[&user_event]).launch(&kernels[0], COUNTER_COUNT)?;
        let later = fixture.queue.enqueue_after(&[]).launch(&kernels[1], COUNTER_COUNT)?;
        fixture.queue.flush()?;
        assert_blocked(&later);
        assert_eq!(fixture.create_in_order_queue()?.read_vec::<u32>(&unrelated, 1)?, [0]);
        user_event.complete()?;
        fixture.assert_advanced(&unrelated, [2]);
        Ok(())
    });
}

#[test]
fn barriers_block_later_commands_and_markers_do_not() {
    run_plain_and_discrete(|fixture| {
        let (queue, user_event, data) = (
            fixture.create_out_of_order_queue()?,
            fixture.create_user_event()?,
            fixture.create_counters()?,
        );
        let kernels = [
            fixture.create_delayed_advance_kernel(&data, 1, 20)?,
            fixture.create_advance_kernel(&data, 2)?,
        ];
        let first = queue.enqueue_after(&[&user_event]).launch(&kernels[0], COUNTER_COUNT)?;
        let marker = queue.enqueue_after(&[]).marker()?;
        let independent_fill =
            queue.enqueue_after(&[]).fill(&fixture.create_counters()?, 0u32, 0, 4)?;
        queue.enqueue_after(&[&independent_fill]).marker()?.wait()?;
        queue.enqueue().barrier()?;
        let last = queue.enqueue_after(&[]).launch(&kernels[1], COUNTER_COUNT)?;
        assert_blocked(&marker);
        assert_blocked(&last);
        user_event.complete()?;
        marker.wait()?;
        assert_eq!(first.get_status()?, CL_COMPLETE);
        last.wait()?;
        fixture.assert_advanced(&data, [1, 2]);
        Ok(())
    });
}

#[test]
fn opencl_1_1_markers_and_barriers_order_commands() {
    run_plain(|fixture| {
        let (queue, user_event, data) = (
            fixture.create_out_of_order_queue()?,
            fixture.create_user_event()?,
            fixture.create_counters()?,
        );
        cl!(clEnqueueWaitForEvents(queue.raw(), 1, &mut user_event.raw()))?;
        let first = queue
            .enqueue_after(&[])
            .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
        cl!(clEnqueueBarrier(queue.raw()))?;
        queue.launch(&fixture.create_advance_kernel(&data, 2)?, COUNTER_COUNT)?;
        let mut marker = null_mut();
        cl!(clEnqueueMarker(queue.raw(), &mut marker))?;
        assert_blocked(&first);
        user_event.complete()?;
        cl!(clWaitForEvents(1, &marker))?;
        fixture.assert_advanced(&data, [1, 2]);
        Ok(cl!(clReleaseEvent(marker))?)
    });
}

#[test]
fn cross_queue_chain_completes_without_flush() {
    run_plain_and_discrete(|fixture| {
        let queues = [
            fixture.create_in_order_queue()?,
            fixture.create_out_of_order_queue()?,
            fixture.create_in_order_queue()?,
        ];
        let data = fixture.create_counters()?;
        let slow = fixture.create_delayed_advance_kernel(&data, 0, 20)?;
        let mut last = fixture.queue.enqueue_after(&[]).launch(&slow, COUNTER_COUNT)?;
        for (key, queue) in (1..100).zip(queues.iter().cycle()) {
            let kernel = fixture.create_advance_kernel(&data, key)?;
            last = queue.enqueue_after(&[&last]).launch(&kernel, COUNTER_COUNT)?;
        }
        last.wait()?;
        fixture.assert_advanced(&data, 0..100);
        Ok(())
    });
}

#[test]
fn commands_run_without_further_api_calls() {
    run_plain_and_discrete(|fixture| {
        let data = fixture.create_counters()?;
        let kernel = fixture.create_advance_kernel(&data, 5)?;
        let mut result = vec![0u32; COUNTER_COUNT];
        for _ in 0..20 {
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        }
        // SAFETY: `result` outlives the `finish` below.
        unsafe { fixture.queue.enqueue().read_async(&data, 0, &mut result) }?;
        // SAFETY: the element is live; the read is volatile since the driver changes it.
        let read_last_word = || unsafe { std::ptr::read_volatile(&result[COUNTER_COUNT - 1]) };
        wait_until("the result arrives", || {
            read_last_word() == compute_advanced_counters([5; 20])[0]
        });

        let polled = fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
        wait_until("the status is CL_COMPLETE", || polled.get_status() == Ok(CL_COMPLETE));
        Ok(fixture.queue.finish()?)
    });
}

#[test]
fn in_order_wait_covers_earlier_independent_commands() {
    run_plain_and_discrete(|fixture| {
        let (slow_data, data, other_queue) = (
            fixture.create_counters()?,
            fixture.create_counters()?,
            fixture.create_in_order_queue()?,
        );
        let (slow, fast) = (
            fixture.create_delayed_advance_kernel(&slow_data, 1, 30)?,
            fixture.create_advance_kernel(&data, 2)?,
        );
        let waits: [&dyn Fn() -> Result<()>; 4] = [
            &|| fixture.queue.enqueue_after(&[]).launch(&fast, COUNTER_COUNT)?.wait(),
            &|| fixture.queue.write(&data, &[0u32]),
            &|| fixture.read_buffer::<u32>(&data).map(drop),
            &|| {
                let launch = fixture.queue.enqueue_after(&[]).launch(&fast, COUNTER_COUNT)?;
                other_queue.enqueue_after(&[&launch]).marker()?.wait()
            },
        ];
        for (wait_index, wait) in waits.iter().enumerate() {
            fixture.queue.launch(&slow, COUNTER_COUNT)?;
            wait()?;
            let observed = other_queue.read_vec::<u32>(&slow_data, COUNTER_COUNT)?;
            assert_eq!(
                observed,
                compute_advanced_counters(vec![1; wait_index + 1]),
                "wait {wait_index}"
            );
        }
        Ok(())
    });
}

/// Runs a slow kernel that writes through a read-only argument, and then a fast kernel that reads
/// it.
fn assert_read_only_argument_write_is_ordered(
    fixture: &Fixture,
    name: &str,
    flags: cl_mem_flags,
) -> TestResult {
    let (data, observed) =
        (Buffer::new(&fixture.context, flags, 4 * COUNTER_COUNT)?, fixture.create_counters()?);
    fixture.queue.write(&data, &[0u32; COUNTER_COUNT])?;
    let writer =
        fixture.create_kernel(name, &[&data, &9u32, &fixture.compute_iteration_count(20)?])?;
    let reader = fixture.create_kernel("copy_delayed", &[&observed, &data, &0u32])?;
    // The driver may overlap kernels only after it has measured their durations.
    for launch_count in 1..=5 {
        fixture.queue.launch(&writer, COUNTER_COUNT)?;
        fixture.queue.launch(&reader, COUNTER_COUNT)?;
        fixture.assert_advanced(&observed, vec![9; launch_count]);
    }
    Ok(())
}

#[test]
fn kernel_that_casts_away_const_stays_ordered() {
    run_on_discrete_backend(|fixture| {
        assert_read_only_argument_write_is_ordered(fixture, "advance_const", CL_MEM_READ_WRITE)
    });
}

#[test]
fn kernel_that_writes_read_only_buffer_stays_ordered() {
    run_on_discrete_backend(|fixture| {
        assert_read_only_argument_write_is_ordered(fixture, "advance_delayed", CL_MEM_READ_ONLY)
    });
}

#[test]
fn write_waits_for_reader_of_overlapping_sub_buffer() {
    run_on_discrete_backend(|fixture| {
        let alignment = fixture.get_sub_buffer_alignment()?;
        let (parent, observed) =
            (fixture.create_uninitialized_buffer(3 * alignment)?, fixture.create_counters()?);
        let read = parent.create_sub_buffer(CL_MEM_READ_ONLY, alignment, alignment)?;
        let written = parent.create_sub_buffer(0, alignment, 2 * alignment)?;
        let reader = fixture.create_kernel(
            "copy_delayed",
            &[&observed, &read, &fixture.compute_iteration_count(20)?],
        )?;
        let writer = fixture.create_advance_kernel(&written, 4)?;
        fixture.queue.enqueue().fill(&parent, 0u32, 0, 3 * alignment)?;
        for write_count in 0..5 {
            fixture.queue.launch(&reader, COUNTER_COUNT)?;
            fixture.queue.launch(&writer, COUNTER_COUNT)?;
            fixture.assert_advanced(&observed, vec![4; write_count]);
        }
        Ok(())
    });
}
