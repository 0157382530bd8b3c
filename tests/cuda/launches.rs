//! Ranges, arguments, dependencies, profiling and `printf`.

use crate::harness::*;
use crate::mock::*;

#[test]
fn launch_passes_offset_and_selects_local_size() {
    run_mocked(|fixture| {
        let counters = fixture.create_buffer(&[0u32; 2000])?;
        let range = NdRange::new([1500]).with_offset([100]);
        fixture.queue.launch(&fixture.create_advance_kernel(&counters, 7)?, range)?;
        let expected = [vec![0u32; 100], vec![7; 1500], vec![0; 400]].concat();
        assert_slices_equal(&fixture.read_buffer::<u32>(&counters)?, &expected, "counters");
        Ok(())
    });
}

#[test]
fn range_beyond_grid_limit_runs_as_several_grids() {
    run_mocked(|fixture| {
        const GROUP_COUNT: u32 = 140_000;
        let ids = fixture.create_buffer(&vec![0u32; GROUP_COUNT as usize])?;
        let range = NdRange::new([1, 2 * GROUP_COUNT as usize]).with_local_size([1, 2]);
        let kernel = fixture.create_kernel("write_ids", &[&ids])?;
        fixture.queue.launch(&kernel, range.with_offset([0, 5]))?;
        let expected = Vec::from_iter((0..GROUP_COUNT).map(|group| GROUP_COUNT + 5 + 2 * group));
        assert_slices_equal(&fixture.read_buffer::<u32>(&ids)?, &expected, "ids");
        Ok(())
    });
}

#[test]
fn local_arguments_are_aligned_in_dynamic_shared_memory() {
    run_mocked(|fixture| {
        let output = fixture.create_buffer(&[0u32])?;
        let kernel = fixture
            .create_kernel("measure_local", &[&output, &LocalMemory(3), &LocalMemory(32)])?;
        fixture.queue.launch(&kernel, 1)?;
        let distance = fixture.read_buffer::<u32>(&output)?[0];
        assert!(distance > 0 && distance.is_multiple_of(16), "distance {distance}");
        assert_eq!(get_counter(c"shared_size"), i64::from(distance) + 32);
        Ok(())
    });
}

#[test]
fn invalid_launch_is_rejected_and_queue_continues() {
    run_mocked(|fixture| {
        let (counters, queue) = (fixture.create_counters()?, &fixture.queue);
        let kernel = fixture.create_advance_kernel(&counters, 1)?;
        let (first, second) = (LocalMemory(1), LocalMemory(48 * KIB - 1));
        let padded = fixture.create_kernel("measure_local", &[&counters, &first, &second])?;
        assert_rejected! {
            CL_OUT_OF_RESOURCES: queue.launch(&kernel, NdRange::new([1024]).with_local_size([1024]));
            CL_OUT_OF_RESOURCES: queue.launch(&padded, 1);
            CL_INVALID_GLOBAL_OFFSET: queue.launch(&kernel, NdRange::new([1]).with_offset([1 << 32]));
        }
        queue.launch(&kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&counters, [1]);
        Ok(())
    });
}

#[test]
fn events_order_launches_across_queues() {
    run_mocked(|fixture| {
        let counters = fixture.create_counters()?;
        // Queues of different classes cannot share a stream.
        let queues =
            [fixture.create_in_order_queue()?, fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?];
        let gate = fixture.create_user_event()?;
        let mut previous = queues[1].enqueue_after(&[&gate]).marker()?;
        for key in 0..40 {
            let kernel = fixture.create_advance_kernel(&counters, key)?;
            let enqueue = queues[key as usize % 2].enqueue_after(&[&previous]);
            previous = enqueue.launch(&kernel, COUNTER_COUNT)?;
        }
        gate.complete()?;
        previous.wait()?;
        fixture.assert_advanced(&counters, 0..40);
        assert!(get_counter(c"cuStreamWaitEvent") > 0);
        Ok(())
    });
}

#[test]
fn launch_completes_without_a_flush() {
    run_mocked(|fixture| {
        let counters = fixture.create_counters()?;
        let kernel = fixture.create_advance_kernel(&counters, 1)?;
        for _ in 0..3 {
            let event = fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
            assert_eq!(subscribe_to_completion(&event)?.recv(), Ok(CL_COMPLETE));
        }
        Ok(())
    });
}

#[test]
fn timestamps_increase_across_a_new_epoch() {
    run_mocked(|fixture| {
        let (counters, mut last_end) = (fixture.create_counters()?, 0);
        let kernel = fixture.create_advance_kernel(&counters, 1)?;
        let queue = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        for delay in [0, 0, 1_100, 0].map(std::time::Duration::from_millis) {
            std::thread::sleep(delay);
            let event = queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
            event.wait()?;
            let names = CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE;
            let times: Vec<_> =
                names.map(|name| event.get_profiling_time(name)).collect::<Result<_>>()?;
            assert!(times.is_sorted() && times[0] > 0, "{times:?}");
            assert!(times[2] >= last_end + delay.as_nanos() as u64, "{times:?} after {last_end}");
            last_end = times[3];
        }
        Ok(())
    });
}

#[test]
fn printf_output_is_complete_when_the_queue_finishes() {
    let output = run_mocked(|fixture| {
        for value in [1, -2, 3] {
            fixture.queue.launch(&fixture.create_kernel("print_value", &[&value])?, 1)?;
        }
        fixture.queue.finish()?;
        println!("finished");
        Ok(())
    });
    assert!(output.contains("value 1\nvalue -2\nvalue 3\nfinished\n"), "{output}");
}
