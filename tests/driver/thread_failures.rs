//! `pthread_create` returns `EAGAIN` for the driver's threads. A workload gets the right result or
//! an error code, and never hangs.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::harness::*;

const FIRST_FAILURE_VARIABLE: &str = "DRIVER_TESTS_FIRST_THREAD_FAILURE";
const FAILURE_COUNT_VARIABLE: &str = "DRIVER_TESTS_THREAD_FAILURE_COUNT";
const INJECTION_MARKER: &str = "injected EAGAIN";
/// Enough to reach every kind of thread; the rest are further staging threads.
const MAX_FIRST_FAILURE: u32 = 5;
const LARGE_WORD_COUNT: usize = 2 * MIB;

/// The indices of the driver's `pthread_create` calls that fail.
static FAILING_CALLS: OnceLock<Range<u32>> = OnceLock::new();

type StartRoutine = extern "C" fn(*mut c_void) -> *mut c_void;

/// Interposes the C library's function for the whole process.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    start_routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    type Function = unsafe extern "C" fn(
        *mut libc::pthread_t,
        *const libc::pthread_attr_t,
        StartRoutine,
        *mut c_void,
    ) -> c_int;
    static CALL_COUNT: AtomicU32 = AtomicU32::new(0);

    if let Some(failing_calls) = FAILING_CALLS.get()
        && is_in_driver(start_routine)
        && failing_calls.contains(&CALL_COUNT.fetch_add(1, Ordering::Relaxed))
    {
        static REPORTED: std::sync::Once = std::sync::Once::new();
        REPORTED.call_once(|| eprintln!("{INJECTION_MARKER}"));
        return libc::EAGAIN;
    }
    // SAFETY: the next definition is the C library's, which has this signature and gets the
    // caller's arguments.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr());
        let next = std::mem::transmute::<*mut c_void, Function>(next);
        next(thread, attributes, start_routine, argument)
    }
}

fn is_in_driver(start_routine: StartRoutine) -> bool {
    // SAFETY: `Dl_info` is pointers, for which zero is valid. On success `dli_fname` is a C string.
    let path = unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        if libc::dladdr(start_routine as *const c_void, &mut info) == 0 {
            return false;
        }
        CStr::from_ptr(info.dli_fname)
    };
    let path = fs::canonicalize(OsStr::from_bytes(path.to_bytes()));
    !is_bare() && path.ok() == fs::canonicalize(get_driver_path()).ok()
}

fn run_with_failures(workload: fn(&Fixture) -> Result<()>) -> TestResult {
    // SAFETY: the name is a C string.
    let exported = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"pthread_create".as_ptr()) };
    assert_eq!(exported, pthread_create as *mut c_void, "pthread_create is not interposed");
    let first: u32 = parse_variable(FIRST_FAILURE_VARIABLE).unwrap();
    let count: u32 = parse_variable(FAILURE_COUNT_VARIABLE).unwrap();
    FAILING_CALLS.set(first..first.saturating_add(count)).unwrap();
    set_timeout(30);
    let result = Fixture::new().and_then(|fixture| workload(&fixture));
    let allowed_codes =
        [CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST];
    let code = result.as_ref().err().and_then(|error| error.code());
    let is_allowed = code.is_some_and(|code| allowed_codes.contains(&code));
    if is_allowed && log::read_log().contains(INJECTION_MARKER) { Ok(()) } else { Ok(result?) }
}

/// For each thread that `workload` starts, fails that thread alone, and it and all later ones.
fn assert_survives_thread_failures(workload: fn(&Fixture) -> Result<()>) {
    let test = isolate_test(|| run_with_failures(workload));
    for first_failure in 0..=MAX_FIRST_FAILURE {
        for failure_count in [u32::MAX, 1] {
            let setup = Setup::with_test_backend("discrete")
                .with_variable("CLUTCH_GRAPHS", "always")
                .with_variable(FIRST_FAILURE_VARIABLE, first_failure.to_string())
                .with_variable(FAILURE_COUNT_VARIABLE, failure_count.to_string());
            if !test.run(&setup).contains(INJECTION_MARKER) {
                skip_unless(first_failure > 0, "the workload starts no driver thread");
                return;
            }
        }
    }
}

#[test]
fn finish_depends_on_large_read_in_another_queue() {
    assert_survives_thread_failures(|fixture| {
        let expected = generate_random_data::<u32>(1, LARGE_WORD_COUNT);
        let (buffer, read_queue) =
            (fixture.create_buffer(&expected)?, fixture.create_in_order_queue()?);
        let host = HostMemory::new(&vec![0; LARGE_WORD_COUNT]);
        let read = cl_enqueue!(read_queue.enqueue_after(&[]) =>
            clEnqueueReadBuffer(buffer.raw(), CL_FALSE, 0, 4 * LARGE_WORD_COUNT, host.as_ptr()))?;
        read_queue.flush()?;
        let marker = fixture.queue.enqueue_after(&[&read]).marker()?;
        fixture.queue.finish()?;
        marker.wait()?;
        assert_slices_equal(&host.to_vec(), &expected, "the host memory");
        Ok(())
    });
}

#[test]
fn blocking_staged_transfers() {
    assert_survives_thread_failures(|fixture| {
        let expected = generate_random_data::<u32>(1, LARGE_WORD_COUNT);
        let buffer = fixture.create_uninitialized_buffer(4 * LARGE_WORD_COUNT)?;
        fixture.queue.write(&buffer, &expected)?;
        assert_slices_equal(&fixture.read_buffer(&buffer)?, &expected, "the buffer");
        Ok(())
    });
}

/// Enqueues enough fills for the driver to pass them to a worker. The last writes 99.
fn enqueue_burst(fixture: &Fixture, buffer: &Buffer) -> Result<Event> {
    for value in 0..99u32 {
        fixture.queue.enqueue().fill(buffer, value, 0, 4)?;
    }
    let last = fixture.queue.enqueue_after(&[]).fill(buffer, 99u32, 0, 4)?;
    fixture.queue.flush()?;
    Ok(last)
}

#[test]
fn status_polling_after_burst() {
    assert_survives_thread_failures(|fixture| {
        let buffer = fixture.create_counters()?;
        let last = enqueue_burst(fixture, &buffer)?;
        wait_until("the last fill terminates", || last.get_status().unwrap() <= CL_COMPLETE);
        last.wait()?;
        assert_eq!(fixture.read_buffer::<u32>(&buffer)?[0], 99);
        Ok(())
    });
}

#[test]
fn callback_awaited_outside_the_driver() {
    assert_survives_thread_failures(|fixture| {
        let buffer = fixture.create_counters()?;
        let last = enqueue_burst(fixture, &buffer)?;
        let status = subscribe_to_completion(&last)?.recv().expect("the callback was dropped");
        last.wait()?;
        assert_eq!(status, CL_COMPLETE);
        assert_eq!(fixture.read_buffer::<u32>(&buffer)?[0], 99);
        Ok(())
    });
}

#[test]
fn finish_depends_on_user_event_set_by_callback() {
    assert_survives_thread_failures(|fixture| {
        let (buffer, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let (first, callback_event) = (enqueue_burst(fixture, &buffer)?, user_event.clone());
        first.set_callback(CL_COMPLETE, move |_| callback_event.complete().unwrap())?;
        let second = fixture.queue.enqueue_after(&[&user_event]).fill(&buffer, 100u32, 0, 4)?;
        fixture.queue.finish()?;
        second.wait()?;
        assert_eq!(fixture.read_buffer::<u32>(&buffer)?[0], 100);
        Ok(())
    });
}

#[test]
fn destructor_callback_of_buffer_released_in_use() {
    assert_survives_thread_failures(|fixture| {
        let buffer = fixture.create_counters()?;
        let receiver = subscribe_to_destruction(&buffer)?;
        enqueue_burst(fixture, &buffer)?;
        drop(buffer);
        fixture.queue.finish()?;
        receiver.recv().expect("the callback was dropped");
        Ok(())
    });
}

#[test]
fn finish_depends_on_replay_in_another_queue() {
    skip_unless(!is_bare(), "the vendor has no cl_khr_command_buffer 1.0");
    assert_survives_thread_failures(|fixture| {
        let (buffer, replay_queue) = (fixture.create_counters()?, fixture.create_in_order_queue()?);
        let commands = CommandBuffer::new(&[&replay_queue], 0)?;
        for key in 0..8 {
            commands.launch(&fixture.create_advance_kernel(&buffer, key)?, COUNTER_COUNT, &[])?;
        }
        commands.finalize()?;
        for _ in 0..3 {
            let replay = replay_queue.enqueue_after(&[]).replay(&commands)?;
            replay_queue.flush()?;
            fixture.queue.enqueue_after(&[&replay]).marker()?.wait()?;
        }
        assert_eq!(
            fixture.read_buffer::<u32>(&buffer)?,
            compute_advanced_counters((0..3).flat_map(|_| 0..8))
        );
        Ok(())
    });
}
