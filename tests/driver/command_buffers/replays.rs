//! A replay among other commands: ordering, failure, lifetime, threads and the random graphs.

use std::thread;

use super::*;
use crate::fault_injection::inject_at_each_call;
use crate::random::{self, RecordingKind};

#[test]
fn replays_mix_with_launches_transfers_and_maps() {
    run_on_both_replay_paths(|fixture| {
        let (data, mut keys) = (fixture.create_counters()?, Vec::new());
        let (commands, _) = record_advances(fixture, &data, 0, 0..30)?;
        for round in 0..15 {
            commands.enqueue()?;
            keys.extend(0..30);
            match round % 5 {
                0 => fixture
                    .queue
                    .launch(&fixture.create_advance_kernel(&data, 77)?, COUNTER_COUNT)
                    .map(|()| keys.push(77))?,
                1 => fixture
                    .queue
                    .write(&data, &compute_advanced_counters([88]))
                    .map(|()| keys = vec![88])?,
                2 => {
                    let flags = CL_MAP_READ | CL_MAP_WRITE;
                    let mut mapped = fixture.queue.map::<u32>(&data, flags, 0, COUNTER_COUNT)?;
                    assert_eq!(*mapped, compute_advanced_counters(keys.clone()));
                    keys.push(99);
                    mapped.copy_from_slice(&compute_advanced_counters(keys.clone()));
                }
                3 => fixture.assert_advanced(&data, keys.clone()),
                _ => {}
            }
        }
        fixture.assert_advanced(&data, keys);
        Ok(())
    });
}

#[test]
fn eligible_recording_replays_as_graph() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            let data = fixture.create_counters()?;
            let (commands, _) = record_advances(fixture, &data, 0, 0..5)?;
            (0..3).try_for_each(|_| commands.enqueue())?;
            fixture.assert_advanced(&data, (0..3).flat_map(|_| 0..5));
            Ok(())
        })
    });
    let log = run_with_graphs(|setup| test.run(&setup.with_variable("CLUTCH_LOG", "debug")));
    skip_unless(!log.contains("backend: cuda"), "the CUDA backend builds graphs from batches");
    assert_eq!(log.matches("replays as a graph").count(), 3, "{log}");
}

#[test]
fn buffer_may_be_in_use_or_mapped_during_recording() {
    run_on_both_replay_paths(|fixture| {
        let (busy, mapped, user_event) =
            (fixture.create_counters()?, fixture.create_counters()?, fixture.create_user_event()?);
        let mut mapping = fixture.queue.map::<u32>(&mapped, CL_MAP_WRITE, 0, COUNTER_COUNT)?;
        let alias = busy.create_sub_buffer(0, 0, 4 * COUNTER_COUNT)?;
        let alias_kernel = fixture.create_advance_kernel(&alias, 1)?;
        fixture.queue.enqueue_after(&[&user_event]).launch(&alias_kernel, COUNTER_COUNT)?;
        let recordings = [
            record_advances(fixture, &busy, 0, 2..20)?.0,
            record_advances(fixture, &mapped, 0, 2..20)?.0,
        ];
        mapping.fill(1);
        drop(mapping);
        user_event.complete()?;
        for _ in 0..3 {
            recordings.iter().try_for_each(CommandBuffer::enqueue)?;
            fixture.queue.launch(&alias_kernel, COUNTER_COUNT)?;
            fixture.queue.finish()?;
        }
        fixture.assert_advanced(&alias, (0..3).flat_map(|_| 1..20).chain([1]));
        fixture.assert_advanced(&mapped, [1].into_iter().chain((0..3).flat_map(|_| 2..20)));
        Ok(())
    });
}

#[test]
fn replay_waits_fails_and_outlives_its_command_buffer() {
    run_on_both_replay_paths(|fixture| {
        let (data, other_queue) = (fixture.create_counters()?, fixture.create_in_order_queue()?);
        let (commands, _) = record_advances(fixture, &data, 0, 1..4)?;
        let (failing_event, user_event) =
            (fixture.create_user_event()?, fixture.create_user_event()?);
        let cancelled = fixture.queue.enqueue_after(&[&failing_event]).replay(&commands)?;
        failing_event.set_status(-1)?;
        assert_fails(&cancelled);

        let blocked_replay = fixture.queue.enqueue_after(&[&user_event]).replay(&commands)?;
        let (receiver, next_kernel) =
            (subscribe_to_completion(&blocked_replay)?, fixture.create_advance_kernel(&data, 4)?);
        let last =
            other_queue.enqueue_after(&[&blocked_replay]).launch(&next_kernel, COUNTER_COUNT)?;
        drop(commands);
        assert_blocked(&blocked_replay);
        user_event.complete()?;
        last.wait()?;
        assert_eq!(receiver.recv(), Ok(CL_COMPLETE));
        fixture.assert_advanced(&data, 1..5);
        Ok(())
    });
}

#[test]
fn threads_replay_one_command_buffer_concurrently() {
    run_on_both_replay_paths(|fixture| {
        let data = fixture.create_counters()?;
        let (commands, _) = record_advances(fixture, &data, SIMULTANEOUS, 1..4)?;
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..25).for_each(|_| commands.enqueue().unwrap()));
            }
        });
        fixture.assert_advanced(&data, (0..100).flat_map(|_| 1..4));
        Ok(())
    });
}

#[test]
fn replay_tolerates_error_at_each_backend_call() {
    inject_at_each_call("discrete,", |fixture, _| {
        let data = fixture.create_counters()?;
        let (commands, handles) = record_advances(fixture, &data, MUTABLE | SIMULTANEOUS, 1..3)?;
        commands.enqueue()?;
        set_argument(&commands, handles[0], (1, &3u32))?;
        commands.enqueue()?;
        assert_eq!(fixture.read_buffer::<u32>(&data)?, compute_advanced_counters([1, 2, 3, 2]));
        Ok(())
    });
}

#[test]
fn random_graphs_of_kernels() {
    run_on_both_replay_paths(|fixture| random::run_plans(fixture, 2, 100, RecordingKind::Kernels));
}

#[test]
fn random_graphs_of_any_commands() {
    run_on_both_replay_paths(|fixture| random::run_plans(fixture, 2, 100, RecordingKind::Anything));
}

#[test]
fn random_graphs_with_delays() {
    let setup = Setup::with_test_backend("discrete,delay=3");
    run_with_setups([setup], |fixture| random::run_plans(fixture, 1, 100, RecordingKind::Anything));
}
