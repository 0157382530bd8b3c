//! Substituted queues, several queues, and remapping.

use super::*;
use crate::devices::{create_platform_fixture, create_two_device_setup};

#[test]
fn substitute_queue_preserves_order_and_supports_profiling() {
    run_on_both_replay_paths(|fixture| {
        let (data, commands) =
            (fixture.create_counters()?, CommandBuffer::new(&[&fixture.queue], 0)?);
        commands.launch(
            &fixture.create_delayed_advance_kernel(&data, 1, 10)?,
            COUNTER_COUNT,
            &[],
        )?;
        commands.launch(&fixture.create_advance_kernel(&data, 2)?, COUNTER_COUNT, &[])?;
        commands.finalize()?;
        let user_event = fixture.create_user_event()?;
        fixture.queue.enqueue_after(&[&user_event]).marker()?;
        fixture.create_out_of_order_queue()?.enqueue_after(&[]).replay(&commands)?.wait()?;
        let profiled = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        let replay = profiled.enqueue_after(&[]).replay(&commands)?;
        replay.wait()?;
        user_event.complete()?;
        assert_eq!(query_handle(&replay, CL_EVENT_COMMAND_QUEUE)?, profiled.raw());
        let names = CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_END;
        let times =
            names.map(|name| replay.get_profiling_time(name)).collect::<Result<Vec<_>>>()?;
        assert!(times.is_sorted() && 0 < times[0] && times[2] < times[3], "{times:?}");
        fixture.assert_advanced(&data, [1, 2, 1, 2]);
        Ok(())
    });
}

/// Records `advance` with the keys 1 to 4, on each of two queues in turn.
fn record_alternating_queues(
    fixture: &Fixture,
    data: &Buffer,
    queues: [&Queue; 2],
) -> Result<CommandBuffer> {
    let (mut commands, mut after) = (CommandBuffer::new(&queues, 0)?, Vec::new());
    for (key, queue) in (1..5).zip(queues.into_iter().cycle()) {
        commands.set_recording_queue(queue);
        after = vec![commands.launch(
            &fixture.create_delayed_advance_kernel(data, key, 3)?,
            COUNTER_COUNT,
            &after,
        )?];
    }
    commands.finalize().map(|()| commands)
}

#[test]
fn command_buffer_spans_queues_and_devices() {
    run_with_setups([create_two_device_setup()], |fixture| {
        let (fixture, last_queue) = &create_platform_fixture(fixture)?;
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let commands = record_alternating_queues(fixture, &data, [&fixture.queue, last_queue])?;
        let listed_queues = commands.get_info_vec::<usize>(CL_COMMAND_BUFFER_QUEUES_KHR)?;
        assert_eq!(listed_queues, [&fixture.queue, last_queue].map(|queue| queue.raw() as usize));

        // The replay runs after the earlier commands of both queues, and before their later ones.
        last_queue.enqueue_after(&[&user_event]).marker()?;
        commands.enqueue()?;
        let after = last_queue
            .enqueue_after(&[])
            .launch(&fixture.create_advance_kernel(&data, 5)?, COUNTER_COUNT)?;
        assert_blocked(&after);
        user_event.complete()?;
        after.wait()?;
        fixture.assert_advanced(&data, 1..6);

        let (swapped, _) = commands.remap(false, &[last_queue, &fixture.queue], &[])?;
        swapped.enqueue()?;
        fixture.queue.finish()?;
        fixture.assert_advanced(&data, (1..6).chain(1..5));

        let platform = fixture.device.platform()?;
        let capabilities =
            platform.get_info::<cl_bitfield>(CL_PLATFORM_COMMAND_BUFFER_CAPABILITIES_KHR)?;
        let merge = || commands.remap(true, &[&fixture.queue], &[]);
        if capabilities & CL_COMMAND_BUFFER_PLATFORM_AUTOMATIC_REMAP_KHR == 0 {
            assert_rejected! { CL_INVALID_OPERATION: merge(); }
        } else {
            merge()?.0.enqueue()?;
            fixture.assert_advanced(&data, (1..6).chain(1..5).chain(1..5));
        }
        Ok(())
    });
}

#[test]
fn remapped_copy_is_independent_of_original() {
    let setups = ["never", "always"]
        .map(|graphs| create_two_device_setup().with_variable("CLUTCH_GRAPHS", graphs));
    run_with_setups(setups, |fixture| {
        let (fixture, last_queue) = &create_platform_fixture(fixture)?;
        let data = fixture.create_counters()?;
        let (original, handles) = record_advances(fixture, &data, MUTABLE, 1..4)?;
        set_argument(&original, handles[0], (1, &10u32))?;
        let (copy, copied_handles) =
            original.remap(false, &[last_queue], &[handles[2], handles[1]])?;
        assert_eq!(get_state(&copy)?, CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR);
        assert_eq!(query_handle(&copy, CL_COMMAND_BUFFER_QUEUES_KHR)?, last_queue.raw());
        let info = copy.command_info(copied_handles[0]);
        assert_eq!(query_handle(&info, CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR)?, copy.raw());
        assert_eq!(query_handle(&info, CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR)?, last_queue.raw());
        set_argument(&copy, copied_handles[0], (1, &30u32))?;
        set_argument(&original, handles[1], (1, &20u32))?;
        original.enqueue()?;
        fixture.queue.finish()?;
        assert_rejected! {
            CL_INVALID_MUTABLE_COMMAND_KHR: set_argument(&copy, handles[0], (1, &0u32));
            CL_INVALID_VALUE: original.remap(false, &[last_queue], &copied_handles);
            CL_INVALID_VALUE: original.remap(false, &[], &[]);
            CL_INVALID_VALUE: original.remap(false, &[last_queue, &fixture.queue], &[]);
            CL_INVALID_CONTEXT: original.remap(false, &[&Fixture::with_devices(&[fixture.device])?.queue], &[]);
        }
        drop(original);
        copy.enqueue()?;
        last_queue.finish()?;
        fixture.assert_advanced(&data, [10, 20, 3, 10, 2, 30]);
        Ok(())
    });
}

#[test]
fn remapped_copy_of_unfinalized_recording_accepts_commands() {
    run_plain(|fixture| {
        let (data, other_queue) = (fixture.create_counters()?, fixture.create_in_order_queue()?);
        let original = CommandBuffer::new(&[&fixture.queue], 0)?;
        original.launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT, &[])?;
        let (copy, _) = original.remap(false, &[&other_queue], &[])?;
        assert_eq!(get_state(&copy)?, CL_COMMAND_BUFFER_STATE_RECORDING_KHR);
        for (commands, queue, key) in [(&copy, &other_queue, 2), (&original, &fixture.queue, 3)] {
            commands.launch(&fixture.create_advance_kernel(&data, key)?, COUNTER_COUNT, &[])?;
            commands.finalize()?;
            commands.enqueue()?;
            queue.finish()?;
        }
        fixture.assert_advanced(&data, [1, 2, 1, 3]);
        Ok(())
    });
}
