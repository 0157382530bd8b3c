//! Device-side events, resource exhaustion and error codes.

use super::{KernelRunner, run_with_device_enqueue, run_with_program};
use crate::harness::*;
use crate::tools::include_kernel;

#[test]
fn commands_wait_for_events_including_descendants() {
    run_with_program(include_kernel!(events), |runner| {
        assert_eq!(
            runner.launch_and_read("run_in_event_order", 1, 6, &[&CL_COMPLETE])?,
            [4, 1, 2, 3, 4, 0]
        );
        Ok(())
    });
}

#[test]
fn failed_or_unset_event_fails_parent() {
    run_with_program(include_kernel!(events), |runner @ KernelRunner { fixture, .. }| {
        let outputs = [fixture.create_buffer(&[0; 3])?, fixture.create_buffer(&[0; 3])?];
        let kernels = [
            runner.create_kernel("run_in_event_order", &[&outputs[0], &-7])?,
            runner.create_kernel("leave_event_unset", &[&outputs[1]])?,
        ];
        for (kernel, out) in kernels.iter().zip(&outputs) {
            assert_fails(&fixture.queue.enqueue_after(&[]).launch(kernel, 1)?);
            assert_eq!(fixture.read_buffer::<i32>(out)?, [1, 1, 0]);
        }
        // The wait also consumes an earlier failure, so the next call reports none.
        let failed_event = fixture.queue.enqueue_after(&[]).launch(&kernels[1], 1)?;
        assert!(subscribe_to_completion(&failed_event)?.recv().unwrap() < 0);
        assert_fails(&failed_event);
        fixture.queue.finish()?;
        assert_eq!(
            runner.launch_and_read("run_in_event_order", 1, 5, &[&CL_COMPLETE])?,
            [4, 1, 2, 3, 4]
        );
        Ok(())
    });
}

#[test]
fn profiling_times_are_captured_before_dependents_run() {
    run_with_program(include_kernel!(events), |runner @ KernelRunner { fixture, .. }| {
        let (times, out) = (fixture.create_buffer(&[0_u64; 6])?, fixture.create_buffer(&[0; 4])?);
        fixture.queue.launch(&runner.create_kernel("capture_times", &[&times, &out])?, 1)?;
        assert_eq!(fixture.read_buffer::<i32>(&out)?, [3, 1, 2, 3]);
        let times = fixture.read_buffer::<u64>(&times)?;
        assert!(times[0] < times[1], "only the second includes descendants: {times:?}");
        assert!(times.chunks(2).all(|pair| 0 < pair[0] && pair[0] <= pair[1]), "{times:?}");
        Ok(())
    });
}

#[test]
fn full_queue_rejects_commands_and_runs_accepted_ones() {
    run_with_device_enqueue(|fixture| {
        for (options, rejection_index) in [("", 2), ("-g", 3)] {
            let runner =
                KernelRunner::new(fixture, include_kernel!(events), options, 16 * KIB - 16)?;
            // The later iterations verify that the queue was drained.
            for with_event in [0, 1, 0] {
                let counts =
                    runner.launch_and_read("fill_default_queue", 4096, 7, &[&with_event])?;
                assert_eq!([counts[0], counts[1], counts[rejection_index]], [127, 127, 4096 - 127]);
            }
        }
        Ok(())
    });
}

#[test]
fn full_event_table_rejects_commands_and_is_reused() {
    run_with_device_enqueue(|fixture| {
        let runner = KernelRunner::new(fixture, include_kernel!(events), "-g", 16 * MIB)?;
        let max_event_count = 65536;
        let counts = runner.launch_and_read(
            "fill_default_queue",
            max_event_count as usize + 256,
            7,
            &[&1],
        )?;
        assert_eq!(counts, [max_event_count, max_event_count, 0, 0, 256, 0, 0]);
        assert_eq!(
            runner.launch_and_read("recycle_events", 1, 2, &[&(max_event_count + 1), &3])?,
            [3 * max_event_count, 3]
        );
        Ok(())
    });
}

#[test]
fn detailed_error_codes_require_debug_option() {
    const DETAILED_CODES: [i32; 10] = [-102, -160, -160, -160, -57, -57, -57, -51, -5, -5];
    run_with_device_enqueue(|fixture| {
        for (debug_option, expected) in [("-g", DETAILED_CODES), ("", [-101; 10])] {
            let options = format!("{debug_option} -cl-uniform-work-group-size");
            let codes = KernelRunner::new(fixture, include_kernel!(events), &options, MIB)?
                .launch_and_read("make_invalid_calls", 1, 16, &[])?;
            assert_eq!(codes, [&expected[..], &[0; 6]].concat());
        }
        Ok(())
    });
}
