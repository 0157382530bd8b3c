//! Callbacks that are due when the process exits, and exit handlers that wait for callbacks.

use std::sync::Mutex;
use std::time::Duration;
use std::{mem, thread};

use crate::harness::*;

const CALLBACK_COUNT: usize = 50;
const CALLBACK_MARKER: &str = "a callback ran";

/// Takes longer than the exit of a process that does not wait for it.
fn report_callback() {
    thread::sleep(Duration::from_millis(1));
    eprintln!("{CALLBACK_MARKER}");
}

/// The process exits as soon as `body` returns.
fn assert_callbacks_run_before_exit(
    expected_count: usize,
    body: impl FnOnce(Fixture) -> TestResult,
) {
    let test = isolate_test(|| {
        let fixture = Fixture::new()?;
        set_timeout(30);
        body(fixture)
    });
    let outputs = test.run_each([Setup::plain(), Setup::with_test_backend("discrete")]);
    let counts: Vec<_> = outputs.iter().map(|text| text.matches(CALLBACK_MARKER).count()).collect();
    assert_eq!(counts, [expected_count; 2], "callback counts on the plain and discrete backends");
}

fn enqueue_fills_with_callbacks(fixture: &Fixture) -> Result<Vec<Event>> {
    let buffer = fixture.create_counters()?;
    let enqueue_fill = |_| {
        let fill = fixture.queue.enqueue_after(&[]).fill(&buffer, 1u32, 0, 4)?;
        fill.set_callback(CL_COMPLETE, |_| report_callback())?;
        Ok(fill)
    };
    (0..CALLBACK_COUNT).map(enqueue_fill).collect()
}

#[test]
fn event_callbacks_run_after_finish_and_release() {
    assert_callbacks_run_before_exit(CALLBACK_COUNT, |fixture| {
        enqueue_fills_with_callbacks(&fixture)?;
        Ok(fixture.queue.finish()?)
    });
}

#[test]
fn event_callbacks_run_when_nothing_is_released() {
    assert_callbacks_run_before_exit(CALLBACK_COUNT, |fixture| {
        let fills = enqueue_fills_with_callbacks(&fixture)?;
        fixture.queue.finish()?;
        mem::forget((fills, fixture));
        Ok(())
    });
}

#[test]
fn user_event_callbacks_run() {
    assert_callbacks_run_before_exit(CALLBACK_COUNT, |fixture| {
        for _ in 0..CALLBACK_COUNT {
            let user_event = fixture.create_user_event()?;
            user_event.set_callback(CL_COMPLETE, |_| report_callback())?;
            user_event.complete()?;
        }
        Ok(())
    });
}

#[test]
fn destructor_callbacks_of_buffers_released_in_use_run() {
    assert_callbacks_run_before_exit(CALLBACK_COUNT, |fixture| {
        let user_event = fixture.create_user_event()?;
        for _ in 0..CALLBACK_COUNT {
            let buffer = fixture.create_counters()?;
            buffer.set_destructor_callback(report_callback)?;
            fixture.queue.enqueue_after(&[&user_event]).fill(&buffer, 1u32, 0, 4)?;
        }
        user_event.complete()?;
        Ok(fixture.queue.finish()?)
    });
}

#[test]
fn context_destructor_callback_runs_after_event_callbacks() {
    assert_callbacks_run_before_exit(CALLBACK_COUNT + 1, |fixture| {
        fixture.context.set_destructor_callback(report_callback)?;
        enqueue_fills_with_callbacks(&fixture)?;
        Ok(fixture.queue.finish()?)
    });
}

/// When the exit handler is registered. Handlers run in reverse order of registration.
#[derive(Clone, Copy, PartialEq)]
enum Registration {
    BeforeFirstCall,
    AfterContextCreation,
    AfterLastCall,
}

fn assert_exit_handler_receives_callbacks(registration: Registration) {
    const SUCCESS_MARKER: &str = "the exit handler received its callbacks";
    const ERROR_MARKER: &str = "the exit handler received an error";
    static OBJECTS: Mutex<Option<(Fixture, Buffer)>> = Mutex::new(None);

    fn wait_for_callbacks(fixture: &Fixture, buffer: &Buffer) -> Result<()> {
        let user_event = fixture.create_user_event()?;
        let receiver = subscribe_to_completion(&user_event)?;
        user_event.complete()?;
        assert_eq!(receiver.recv(), Ok(CL_COMPLETE));
        let receiver =
            subscribe_to_completion(&fixture.queue.enqueue_after(&[]).fill(buffer, 1u32, 0, 4)?)?;
        fixture.queue.flush()?;
        receiver.recv().expect("the callback was dropped");
        Ok(())
    }

    extern "C" fn handle_exit() {
        let objects = OBJECTS.lock().unwrap();
        let Some((fixture, buffer)) = &*objects else { return };
        match wait_for_callbacks(fixture, buffer) {
            Ok(()) => eprintln!("{SUCCESS_MARKER}"),
            Err(error) => eprintln!("{ERROR_MARKER}: {error}"),
        }
    }

    let register_if = |current: Registration| {
        if current == registration {
            // SAFETY: the function is part of the executable.
            assert_eq!(unsafe { libc::atexit(handle_exit) }, 0);
        }
    };
    let test = isolate_test(|| {
        register_if(Registration::BeforeFirstCall);
        let fixture = Fixture::new()?;
        register_if(Registration::AfterContextCreation);
        let buffer = fixture.create_counters()?;
        wait_for_callbacks(&fixture, &buffer)?;
        *OBJECTS.lock().unwrap() = Some((fixture, buffer));
        register_if(Registration::AfterLastCall);
        set_timeout(15);
        Ok(())
    });
    // An early handler runs after the vendor's own, which may have shut the vendor down.
    let allows_error = registration != Registration::AfterLastCall;
    for output in test.run_each([Setup::plain(), Setup::with_test_backend("discrete")]) {
        let is_allowed_error = allows_error && output.contains(ERROR_MARKER);
        assert!(output.contains(SUCCESS_MARKER) || is_allowed_error, "{output}");
    }
}

#[test]
fn exit_handler_registered_first_receives_callbacks() {
    assert_exit_handler_receives_callbacks(Registration::BeforeFirstCall);
}

#[test]
fn exit_handler_registered_after_context_creation_receives_callbacks() {
    assert_exit_handler_receives_callbacks(Registration::AfterContextCreation);
}

#[test]
fn exit_handler_registered_last_receives_callbacks() {
    assert_exit_handler_receives_callbacks(Registration::AfterLastCall);
}
