//! A wait for another process's signal blocks only the commands that depend on it.

use super::api::*;
use super::*;

/// Exceeds the number of backend queues.
const COMMAND_COUNT: usize = 40;

#[test]
fn independent_work_runs_while_every_backend_queue_waits() {
    run_mocked(|fixture| {
        let (data, mut waits) = (fixture.create_counters()?, Vec::new());
        for _ in 0..COMMAND_COUNT {
            let (queue, (semaphore, peer)) =
                (fixture.create_in_order_queue()?, Semaphore::create_shared(fixture)?);
            waits.push((queue.enqueue_after(&[]).wait(&[&semaphore])?, peer));
        }
        assert_completes(
            &fixture
                .queue
                .enqueue_after(&[])
                .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?,
        );
        fixture.assert_advanced(&data, [1]);
        for (wait, peer) in waits.iter().rev() {
            peer.signal();
            assert_completes(wait);
        }
        Ok(())
    });
}

#[test]
fn independent_work_runs_while_dependents_occupy_every_backend_queue() {
    run_mocked(|fixture| {
        let (queue, (semaphore, peer)) =
            (fixture.create_out_of_order_queue()?, Semaphore::create_shared(fixture)?);
        let buffers =
            (0..COMMAND_COUNT).map(|_| fixture.create_counters()).collect::<Result<Vec<_>>>()?;
        let (data, wait) =
            (fixture.create_counters()?, queue.enqueue_after(&[]).wait(&[&semaphore])?);
        for buffer in &buffers {
            let dependent = queue
                .enqueue_after(&[&wait])
                .launch(&fixture.create_advance_kernel(buffer, 2)?, COUNTER_COUNT)?;
            wait_until("the dependent launch is submitted", || {
                dependent.get_status().unwrap() < CL_QUEUED
            });
        }
        assert_completes(
            &queue
                .enqueue_after(&[])
                .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?,
        );
        assert_incomplete(&wait);
        peer.signal();
        queue.finish()?;
        buffers.iter().for_each(|buffer| fixture.assert_advanced(buffer, [2]));
        Ok(())
    });
}

#[test]
fn staged_transfers_behind_wait_do_not_block_out_of_order_queue() {
    run_mocked_with([Setup::with_test_backend("discrete")], |fixture| {
        let (queue, (semaphore, peer)) =
            (fixture.create_out_of_order_queue()?, Semaphore::create_shared(fixture)?);
        let (bytes, wait) =
            (generate_random_data::<u8>(1, MIB), queue.enqueue_after(&[]).wait(&[&semaphore])?);
        let buffers = (0..=COMMAND_COUNT)
            .map(|_| fixture.create_uninitialized_buffer(MIB))
            .collect::<Result<Vec<_>>>()?;
        let write = |buffer: &Buffer, after: &[&Event]| {
            let (raw, source) = (buffer.raw(), as_void_ptr(&bytes[..]));
            cl_enqueue!(queue.enqueue_after(after) => clEnqueueWriteBuffer(raw, CL_FALSE, 0, MIB, source))
        };
        buffers[1..].iter().try_for_each(|buffer| write(buffer, &[&wait]).map(drop))?;
        write(&buffers[0], &[])?.wait()?;
        assert_incomplete(&wait);
        peer.signal();
        queue.finish()?;
        assert_slices_equal(
            &fixture.read_buffer::<u8>(&buffers[COMMAND_COUNT])?,
            &bytes,
            "the last buffer",
        );
        Ok(())
    });
}

#[test]
fn replays_behind_wait_do_not_block_independent_work() {
    run_mocked_with(
        [Setup::with_test_backend("discrete").with_variable("CLUTCH_GRAPHS", "always")],
        |fixture| {
            let (queue, (semaphore, peer)) =
                (fixture.create_out_of_order_queue()?, Semaphore::create_shared(fixture)?);
            let wait = queue.enqueue_after(&[]).wait(&[&semaphore])?;
            let buffers = (0..COMMAND_COUNT)
                .map(|_| fixture.create_counters())
                .collect::<Result<Vec<_>>>()?;
            for buffer in &buffers {
                let recording = CommandBuffer::new(&[&queue], 0)?;
                recording.launch(&fixture.create_advance_kernel(buffer, 2)?, COUNTER_COUNT, &[])?;
                recording.finalize()?;
                queue.enqueue_after(&[&wait]).replay(&recording)?;
            }
            let data = fixture.create_counters()?;
            assert_completes(
                &queue
                    .enqueue_after(&[])
                    .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?,
            );
            peer.signal();
            queue.finish()?;
            buffers.iter().for_each(|buffer| fixture.assert_advanced(buffer, [2]));
            Ok(())
        },
    );
}

#[test]
fn marker_on_several_waits_does_not_block_their_dependents() {
    run_mocked(|fixture| {
        let (queue, data) = (fixture.create_out_of_order_queue()?, fixture.create_counters()?);
        let ((early, early_peer), (late, late_peer)) =
            (Semaphore::create_shared(fixture)?, Semaphore::create_shared(fixture)?);
        let waits =
            [queue.enqueue_after(&[]).wait(&[&early])?, queue.enqueue_after(&[]).wait(&[&late])?];
        let marker = queue.enqueue_after(&[&waits[0], &waits[1]]).marker()?;
        let dependent = queue
            .enqueue_after(&[&waits[0]])
            .launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT)?;
        early_peer.signal();
        assert_completes(&dependent);
        assert_incomplete(&marker);
        late_peer.signal();
        Ok(marker.wait()?)
    });
}

#[test]
fn marker_completes_when_wait_shares_its_dependency() {
    run_mocked(|fixture| {
        let (queue, (semaphore, peer)) =
            (fixture.create_out_of_order_queue()?, Semaphore::create_shared(fixture)?);
        let data = fixture.create_counters()?;
        let slow = queue
            .enqueue_after(&[])
            .launch(&fixture.create_delayed_advance_kernel(&data, 1, 100)?, COUNTER_COUNT)?;
        let wait = queue.enqueue_after(&[&slow]).wait(&[&semaphore])?;
        assert_completes(&queue.enqueue_after(&[&slow]).marker()?);
        peer.signal();
        Ok(wait.wait()?)
    });
}

#[test]
fn failure_after_wait_does_not_delay_failure_before_it() {
    run_mocked(|fixture| {
        let (queue, (semaphore, peer)) =
            (fixture.create_out_of_order_queue()?, Semaphore::create_shared(fixture)?);
        let user_events = [fixture.create_user_event()?, fixture.create_user_event()?];
        let earlier = queue.enqueue_after(&[&user_events[0]]).marker()?;
        let wait = queue.enqueue_after(&[]).wait(&[&semaphore])?;
        queue.enqueue_after(&[&wait]).barrier()?;
        let later = queue.enqueue_after(&[&user_events[1]]).marker()?;
        user_events[1].set_status(-1)?;
        user_events[0].set_status(-1)?;
        wait_until("the earlier marker fails", || earlier.get_status().unwrap() < CL_COMPLETE);
        peer.signal();
        assert_fails(&later);
        Ok(())
    });
}

#[test]
fn command_completes_while_its_successor_is_blocked() {
    run_mocked(|fixture| {
        let (data, (semaphore, peer)) =
            (fixture.create_counters()?, Semaphore::create_shared(fixture)?);
        let (slow, wait_queue) = (
            fixture.create_delayed_advance_kernel(&data, 1, 30)?,
            fixture.create_in_order_queue()?,
        );
        let wait = wait_queue.enqueue_after(&[]).wait(&[&semaphore])?;
        fixture.queue.launch(&slow, COUNTER_COUNT)?;
        // Short commands, which on a GPU get no fence of their own.
        let earlier = fixture.queue.enqueue_after(&[]).fill(&data, 0u32, 0, 4 * COUNTER_COUNT)?;
        let blocked_fill =
            fixture.queue.enqueue_after(&[&wait]).fill(&data, 7u32, 0, 4 * COUNTER_COUNT)?;
        earlier.wait()?;
        assert_incomplete(&blocked_fill);
        peer.signal();
        assert_eq!(fixture.read_buffer::<u32>(&data)?, [7; COUNTER_COUNT]);
        Ok(())
    });
}

#[test]
fn wait_avoids_backend_queue_during_finish() {
    run_mocked_with([Setup::plain()], |fixture| {
        let (data, (semaphore, peer)) =
            (fixture.create_counters()?, Semaphore::create_shared(fixture)?);
        let slow = fixture
            .queue
            .enqueue_after(&[])
            .launch(&fixture.create_delayed_advance_kernel(&data, 1, 400)?, COUNTER_COUNT)?;
        std::thread::scope(|scope| {
            let finish = scope.spawn(|| fixture.queue.finish());
            sleep_for_state_change();
            let wait =
                fixture.create_in_order_queue()?.enqueue_after(&[&slow]).wait(&[&semaphore])?;
            wait_until("the other queue finishes", || finish.is_finished());
            peer.signal();
            Ok(wait.wait()?)
        })
    });
}

#[test]
fn pool_does_not_reuse_allocation_blocked_by_wait() {
    run_mocked_with([Setup::with_test_backend("discrete")], |fixture| {
        let (other_queue, (semaphore, peer)) =
            (fixture.create_in_order_queue()?, Semaphore::create_shared(fixture)?);
        let bytes = 4 * COUNTER_COUNT;
        let wait = fixture.queue.enqueue_after(&[]).wait(&[&semaphore])?;
        let released = fixture.create_uninitialized_buffer(bytes)?;
        fixture.queue.enqueue().fill(&released, 1u32, 0, bytes)?;
        drop(released);
        let new_buffer = fixture.create_uninitialized_buffer(bytes)?;
        fixture.queue.enqueue().fill(&new_buffer, 2u32, 0, bytes / 2)?;
        assert_completes(&other_queue.enqueue_after(&[]).fill(
            &new_buffer,
            3u32,
            bytes / 2,
            bytes / 2,
        )?);
        peer.signal();
        Ok(wait.wait()?)
    });
}

#[test]
fn non_blocking_calls_return_behind_wait() {
    run_mocked(|fixture| {
        let (queue, (semaphore, peer)) =
            (fixture.create_in_order_queue()?, Semaphore::create_shared(fixture)?);
        let (bytes, mut copy) = (generate_random_data::<u8>(1, MIB), vec![0u8; KIB]);
        let buffer = fixture.create_uninitialized_buffer(MIB)?;
        let (raw, source, destination) =
            (buffer.raw(), as_void_ptr(&bytes[..]), as_mut_void_ptr(&mut copy[..]));
        queue.enqueue_after(&[]).wait(&[&semaphore])?;
        cl_enqueue!(queue.enqueue() => clEnqueueWriteBuffer(raw, CL_FALSE, 0, MIB, source))?;
        cl_enqueue!(queue.enqueue() => clEnqueueReadBuffer(raw, CL_FALSE, 0, KIB, destination))?;
        let (map, address) = cl_map!(queue.enqueue_after(&[]) => clEnqueueMapBuffer(raw, CL_FALSE, CL_MAP_READ, 0, KIB))?;
        drop(queue);
        assert_incomplete(&map);
        peer.signal();
        map.wait()?;
        // SAFETY: the map has completed, and has that many bytes.
        assert_eq!(unsafe { std::slice::from_raw_parts(address.cast::<u8>(), KIB) }, &bytes[..KIB]);
        assert_eq!(copy, bytes[..KIB]);
        cl_enqueue!(fixture.queue.enqueue() => clEnqueueUnmapMemObject(raw, address))?;
        Ok(())
    });
}

#[test]
fn replay_runs_while_another_queue_waits() {
    run_mocked_with(
        [Setup::with_test_backend("discrete").with_variable("CLUTCH_GRAPHS", "always")],
        |fixture| {
            let (data, (semaphore, peer)) =
                (fixture.create_counters()?, Semaphore::create_shared(fixture)?);
            let wait = fixture.create_in_order_queue()?.enqueue_after(&[]).wait(&[&semaphore])?;
            let recording = CommandBuffer::new(&[&fixture.queue], 0)?;
            recording.launch(&fixture.create_advance_kernel(&data, 1)?, COUNTER_COUNT, &[])?;
            recording.finalize()?;
            fixture.queue.enqueue().replay(&recording)?;
            fixture.assert_advanced(&data, [1]);
            peer.signal();
            Ok(wait.wait()?)
        },
    );
}

#[test]
fn context_can_be_released_before_signal() {
    run_mocked(|_| {
        let (fixture, (sender, destroyed)) = (Fixture::new()?, std::sync::mpsc::channel());
        let (semaphore, peer) = Semaphore::create_shared(&fixture)?;
        fixture.context.set_destructor_callback(move || _ = sender.send(()))?;
        fixture.queue.enqueue_after(&[]).wait(&[&semaphore])?;
        drop((semaphore, fixture));
        assert!(destroyed.try_recv().is_err());
        peer.signal();
        wait_until("the context is destroyed", || destroyed.try_recv().is_ok());
        Ok(())
    });
}
