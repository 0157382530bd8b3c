//! An error on a backend queue that contains a semaphore wait. The signal follows other work in the
//! context, so finishing that queue under the context's lock would deadlock.

use super::api::*;
use super::*;
use crate::fault_injection::{fail_each_call, run_workload};

/// Enqueues commands before a wait, after it and independent of it. Signals even after an error.
fn run_commands_around_wait(fixture: &Fixture, _: &mut [u32]) -> Result<()> {
    let (data, copy, independent) = (
        fixture.create_uninitialized_buffer(64)?,
        fixture.create_uninitialized_buffer(64)?,
        fixture.create_in_order_queue()?,
    );
    let (semaphore, peer) = Semaphore::create_shared(fixture)?;
    let enqueue = || {
        let earlier = fixture.queue.enqueue_after(&[]).fill(&data, 1u32, 0, 64)?;
        fixture.queue.enqueue_after(&[]).wait(&[&semaphore])?;
        let dependent = fixture.queue.enqueue_after(&[]).fill(&data, 2u32, 0, 64)?;
        earlier.wait()?;
        independent.enqueue_after(&[]).fill(&copy, 3u32, 0, 64)?.wait()?;
        let profiled = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        let copied = profiled.enqueue_after(&[&dependent]).copy((&data, 0), (&copy, 0), 32)?;
        independent.enqueue_after(&[]).marker()?.wait().map(|()| (dependent, copied))
    };
    let enqueued = enqueue();
    peer.signal();
    let (dependent, copied) = enqueued?;
    dependent.wait().and(copied.wait())?;
    assert_eq!(fixture.read_buffer::<u32>(&copy)?, [[2; 8], [3; 8]].concat());
    Ok(())
}

#[test]
fn backend_error_does_not_block_context_before_signal() {
    let test = isolate_test(|| run_workload(run_commands_around_wait));
    with_mock(|use_mock| {
        for options in ["", "discrete,"] {
            fail_each_call(options, |setup| test.run(&use_mock(setup)));
        }
    });
}

#[test]
fn wait_completes_when_vendor_rejects_markers() {
    run_mocked_with(
        [Setup::with_test_backend("discrete").with_variable("MOCK_REJECTS_MARKERS", "1")],
        |fixture| {
            let (data, (semaphore, peer)) =
                (fixture.create_counters()?, Semaphore::create_shared(fixture)?);
            let (queue, user_event, independent) = (
                fixture.create_in_order_queue()?,
                fixture.create_user_event()?,
                fixture.create_counters()?,
            );
            // The event is released before submission, so the wait gets no fence.
            queue.enqueue_after(&[&user_event]).wait(&[&semaphore])?;
            let dependent = queue.enqueue_after(&[]).fill(&data, 7u32, 0, 4 * COUNTER_COUNT)?;
            user_event.complete()?;
            assert_incomplete(&dependent);
            assert_completes(
                &fixture
                    .queue
                    .enqueue_after(&[])
                    .launch(&fixture.create_advance_kernel(&independent, 1)?, COUNTER_COUNT)?,
            );
            peer.signal();
            assert_completes(&dependent);
            assert_eq!(fixture.read_buffer::<u32>(&data)?, [7; COUNTER_COUNT]);
            Ok(())
        },
    );
}
