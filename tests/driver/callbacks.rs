//! Event callbacks, event states and profiling.

use std::ffi::c_void;
use std::sync::{Mutex, mpsc};

use crate::harness::*;

/// The event and status arguments of every call of one callback.
#[derive(Default)]
struct CallbackLog(Mutex<Vec<(usize, cl_int)>>);

impl CallbackLog {
    fn register(event: &Event, status: cl_int) -> Result<&'static Self> {
        unsafe extern "C" fn record_call(event: cl_event, status: cl_int, calls: *mut c_void) {
            // SAFETY: the user data is a leaked `CallbackLog`.
            let calls = unsafe { &*calls.cast::<CallbackLog>() };
            calls.0.lock().unwrap().push((event as usize, status));
        }
        let calls: &Self = Box::leak(Box::default());
        let data = as_void_ptr(calls).cast_mut();
        cl!(clSetEventCallback(event.raw(), status, Some(record_call), data))?;
        Ok(calls)
    }

    fn get_call_count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Asserts that the callback ran exactly once, for `event`, and returns its status.
    #[track_caller]
    fn get_single_status(&self, event: &Event) -> cl_int {
        wait_until("the callback runs", || self.get_call_count() > 0);
        sleep_for_state_change();
        let calls = self.0.lock().unwrap();
        assert_eq!(calls.len(), 1, "{calls:?}");
        assert_eq!(calls[0].0, event.raw() as usize);
        calls[0].1
    }
}

const CALLBACK_STATUSES: [cl_int; 3] = [CL_SUBMITTED, CL_RUNNING, CL_COMPLETE];

fn register_all_callbacks(event: &Event) -> [&'static CallbackLog; 3] {
    CALLBACK_STATUSES.map(|status| CallbackLog::register(event, status).unwrap())
}

#[test]
fn each_status_callback_runs_once() {
    run_plain_and_discrete(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let kernel = fixture.create_advance_kernel(&data, 1)?;
        let launch = fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
        let marker = fixture.queue.enqueue_after(&[]).marker()?;
        let logs = [&launch, &marker].map(|event| (event, register_all_callbacks(event)));
        assert_blocked(&launch);
        for (_, [_, running, complete]) in logs {
            assert_eq!((running.get_call_count(), complete.get_call_count()), (0, 0));
        }
        user_event.complete()?;
        fixture.queue.flush()?;
        for (event, calls) in logs {
            assert_eq!(calls.map(|calls| calls.get_single_status(event)), CALLBACK_STATUSES);
        }
        Ok(())
    });
}

#[test]
fn callbacks_registered_after_completion_run_once() {
    run_plain(|fixture| {
        let fill =
            fixture.queue.enqueue_after(&[]).fill(&fixture.create_counters()?, 1u32, 0, 4)?;
        fill.wait()?;
        assert_eq!(
            register_all_callbacks(&fill).map(|calls| calls.get_single_status(&fill)),
            CALLBACK_STATUSES
        );
        Ok(())
    });
}

#[test]
fn callbacks_receive_error_status() {
    run_plain(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let fill = fixture.queue.enqueue_after(&[&user_event]).fill(&data, 1u32, 0, 4)?;
        let (user_event_log, fill_logs) =
            (CallbackLog::register(&user_event, CL_COMPLETE)?, register_all_callbacks(&fill));
        user_event.set_status(-1234)?;
        assert_eq!(user_event_log.get_single_status(&user_event), -1234);
        assert_eq!(
            CallbackLog::register(&user_event, CL_COMPLETE)?.get_single_status(&user_event),
            -1234
        );
        let [_, running, complete] = fill_logs.map(|calls| calls.get_single_status(&fill));
        assert!(complete < 0);
        assert_eq!([running, fill.get_status()?], [complete; 2]);
        Ok(())
    });
}

#[test]
fn event_outlives_callback_that_releases_it() {
    run_plain_and_discrete(|fixture| {
        let (data, user_event) = (fixture.create_counters()?, fixture.create_user_event()?);
        let fill = fixture.queue.enqueue_after(&[&user_event]).fill(&data, 1u32, 0, 4)?;
        let (address, (sender, receiver)) = (fill.raw() as usize, mpsc::channel());
        fill.clone().set_callback(CL_COMPLETE, move |_| {
            drop(fill);
            let (event, mut status) = (address as cl_event, CL_QUEUED);
            let (name, status_pointer) =
                (CL_EVENT_COMMAND_EXECUTION_STATUS, as_mut_void_ptr(&mut status));
            let query = cl!(clGetEventInfo(event, name, 4, status_pointer, null_mut()));
            sender.send(query.map(|()| status)).unwrap();
        })?;
        user_event.complete()?;
        fixture.queue.finish()?;
        assert_eq!(receiver.recv().unwrap()?, CL_COMPLETE);
        Ok(())
    });
}

#[test]
fn callback_sets_user_event_that_blocks_finish() {
    run_plain_and_discrete(|fixture| {
        let data = fixture.create_counters()?;
        for key in 0..50 {
            let (kernel, user_event) =
                (fixture.create_advance_kernel(&data, key)?, fixture.create_user_event()?);
            let first = fixture.queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?;
            fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?;
            first.set_callback(CL_COMPLETE, move |_| user_event.complete().unwrap())?;
            fixture.queue.finish()?;
        }
        fixture.assert_advanced(&data, (0..50).flat_map(|key| [key; 2]));
        Ok(())
    });
}

#[test]
fn callbacks_enqueue_more_work() {
    fn enqueue_chain(queue: Queue, kernel: Kernel, remaining_count: u32, done: mpsc::Sender<()>) {
        if remaining_count == 0 {
            return done.send(()).unwrap();
        }
        let launch = queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT).unwrap();
        queue.flush().unwrap();
        let callback = move |_| enqueue_chain(queue, kernel, remaining_count - 1, done);
        launch.set_callback(CL_COMPLETE, callback).unwrap();
    }
    run_plain_and_discrete(|fixture| {
        let (data, (sender, done)) = (fixture.create_counters()?, mpsc::channel());
        enqueue_chain(fixture.queue.clone(), fixture.create_advance_kernel(&data, 7)?, 100, sender);
        done.recv().unwrap();
        fixture.assert_advanced(&data, [7; 100]);
        Ok(())
    });
}

#[test]
fn profiling_timestamps_are_ordered() {
    run_plain_and_discrete(|fixture| {
        let queue = fixture.create_queue(CL_QUEUE_PROFILING_ENABLE)?;
        let (data, large) =
            (fixture.create_counters()?, fixture.create_uninitialized_buffer(9 * MIB)?);
        let (kernel, user_event) =
            (fixture.create_delayed_advance_kernel(&data, 1, 5)?, fixture.create_user_event()?);
        let mut host = generate_random_data::<u8>(1, 9 * MIB);
        let mut events = vec![
            queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT)?,
            queue.enqueue_after(&[]).fill(&large, 1u32, 0, 64)?,
            queue.enqueue_after(&[]).marker()?,
            queue.enqueue_after(&[]).copy((&data, 0), (&large, 0), 64)?,
        ];
        assert_rejected! {
            CL_PROFILING_INFO_NOT_AVAILABLE: events[0].get_profiling_time(CL_PROFILING_COMMAND_END);
            CL_PROFILING_INFO_NOT_AVAILABLE: user_event.get_profiling_time(CL_PROFILING_COMMAND_END);
        }
        user_event.complete()?;
        events.push(queue.enqueue_after(&[]).write(&large, 0, &host)?);
        events.push(queue.enqueue_after(&[]).launch(&kernel, COUNTER_COUNT)?);
        events.push(queue.enqueue_after(&[]).read(&large, 0, &mut host)?);
        queue.finish()?;

        let mut previous_end = 0;
        for (index, event) in events.iter().enumerate() {
            let names = CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_END;
            let times: Vec<_> = names.map(|name| event.get_profiling_time(name).unwrap()).collect();
            assert!(times.is_sorted() && times[0] > 0, "{index}: {times:?}");
            assert!(previous_end <= times[2], "command {index} overlaps its predecessor");
            let command_type = event.get_info::<cl_uint>(CL_EVENT_COMMAND_TYPE)?;
            assert!(command_type != CL_COMMAND_NDRANGE_KERNEL || times[2] < times[3]);
            previous_end = times[3];
        }

        let unprofiled = fixture.queue.enqueue_after(&[]).read(&large, 0, &mut [0u8])?;
        assert_rejected! {
            CL_PROFILING_INFO_NOT_AVAILABLE: unprofiled.get_profiling_time(CL_PROFILING_COMMAND_END);
            CL_INVALID_VALUE: events[0].get_profiling_time(0);
        }
        Ok(())
    });
}
