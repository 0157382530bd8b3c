//! Process exit and `fork`.

use std::any::Any;
use std::mem;
use std::sync::Mutex;

use crate::harness::*;

fn run_on_both_backends(body: impl FnOnce() -> TestResult) -> [String; 2] {
    let test = isolate_test(body);
    [Setup::plain(), Setup::with_test_backend("discrete")].map(|setup| test.run(&setup))
}

/// Leaves launches, a large transfer, a callback and a command that can never run in the queues.
fn enqueue_pending_work(fixture: &Fixture) -> TestResult {
    let (data, large) =
        (fixture.create_counters()?, fixture.create_uninitialized_buffer(16 * MIB)?);
    let kernel = fixture.create_delayed_advance_kernel(&data, 1, 10)?;
    let host: &[u8] = generate_random_data(1, 16 * MIB).leak();
    for _ in 0..20 {
        let launch = fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
        launch.set_callback(CL_COMPLETE, |_| sleep_for_state_change())?;
        // SAFETY: `host` is never freed.
        unsafe { fixture.queue.enqueue().write_async(&large, 0, host) }?;
    }
    fixture.queue.flush()?;
    let (blocked_queue, user_event) =
        (fixture.create_in_order_queue()?, fixture.create_user_event()?);
    blocked_queue.enqueue_after(&[&user_event]).marker()?;
    mem::forget((blocked_queue, user_event));
    Ok(())
}

#[test]
fn process_exits_with_commands_in_flight() {
    run_on_both_backends(|| enqueue_pending_work(Box::leak(Box::new(Fixture::new()?))));
}

#[test]
fn static_destructor_uses_and_releases_objects() {
    const RETURN_MARKER: &str = "the destructor returned";
    static OBJECTS: Mutex<Option<(Fixture, Box<dyn Any + Send>)>> = Mutex::new(None);

    extern "C" fn run_destructor() {
        let (fixture, other_objects) = OBJECTS.lock().unwrap().take().unwrap();
        // The vendor may have shut down already, so these may fail; they must return.
        let _ = fixture.queue.finish();
        let _ = fixture.create_counters().and_then(|data| fixture.read_buffer::<u32>(&data));
        drop((other_objects, fixture));
        eprintln!("{RETURN_MARKER}");
    }

    let outputs = run_on_both_backends(|| {
        // Registered first, as by a global constructor, so it runs after the libraries' own.
        // SAFETY: the function is part of the executable.
        assert_eq!(unsafe { libc::atexit(run_destructor) }, 0);
        let fixture = Fixture::new()?;
        let data = fixture.create_counters()?;
        let kernel = fixture.create_advance_kernel(&data, 1)?;
        let launch = fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
        fixture.assert_advanced(&data, [1]);
        *OBJECTS.lock().unwrap() = Some((fixture, Box::new((launch, kernel, data))));
        Ok(())
    });
    for output in outputs {
        assert!(output.contains(RETURN_MARKER), "{output}");
    }
}

#[test]
fn forked_children_exit_normally_and_parent_continues() {
    run_plain_and_discrete(|fixture| {
        fixture.skip_on_llvmpipe("hangs in a forked child's exit")?;
        let (data, queue) = (fixture.create_counters()?, fixture.create_in_order_queue()?);
        let kernel = fixture.create_advance_kernel(&data, 1)?;
        let mut inherited = Some((
            fixture.create_counters()?,
            fixture.create_in_order_queue()?,
            fixture.create_advance_kernel(&data, 2)?,
        ));
        for _ in 0..3 {
            // The kernel must not be running: in a forked child, Intel's destructor waits for it.
            let user_event = fixture.create_user_event()?;
            let receiver = subscribe_to_completion(
                &queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?,
            )?;
            queue.flush()?;
            let exit_only_status = process::run_in_fork(|| ());
            assert!(exit_only_status.success(), "a child that only exits: {exit_only_status}");
            // An interpreter releases its objects at shutdown.
            let release_status = process::run_in_fork(|| inherited = None);
            assert!(release_status.success(), "a child that releases objects: {release_status}");
            user_event.complete()?;
            assert_eq!(receiver.recv(), Ok(CL_COMPLETE));
        }
        fixture.assert_advanced(&data, [1; 3]);
        Ok(())
    });
}
