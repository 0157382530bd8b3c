//! Injects an error into each backend call in turn. The application gets an error code, a failed
//! event or the correct result: never a wrong result, a hang, a crash or a leak.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use crate::harness::*;

const INJECTION_MARKER: &str = "injected fault";

/// Returns at the first error, possibly with transfers on `host` in flight.
pub type Workload = fn(&Fixture, host: &mut [u32]) -> Result<()>;

pub fn run_workload(workload: Workload) -> TestResult {
    let mut host = generate_random_data(1, 9 * MIB / 4);
    let (outcome, fixture) = match Fixture::new() {
        Ok(fixture) => (workload(&fixture, &mut host), Some(fixture)),
        Err(error) => (Err(error), None),
    };
    fixture.map_or(Ok(()), Fixture::release_and_check_leaks)?;
    if !log::read_log().contains(INJECTION_MARKER) {
        return Ok(outcome?);
    }
    // Only one call fails, so a second run must succeed.
    Fixture::run_with_fixture(|fixture| Ok(workload(fixture, &mut host)?))
}

pub fn inject_at_each_call(options: &str, workload: Workload) {
    let test = isolate_test(|| run_workload(workload));
    fail_each_call(options, |setup| test.run(&setup));
}

/// Calls `run` with the first backend call failing, then the second, until the index exceeds the
/// workload's call count.
pub fn fail_each_call(options: &str, run: impl Fn(Setup) -> String + Sync) {
    let (next_call, injection_count) = (AtomicU32::new(1), AtomicU32::new(0));
    let run_children = || {
        loop {
            let call_number = next_call.fetch_add(1, Ordering::Relaxed);
            assert!(call_number < 1000, "the workload made 1000 backend calls");
            let output = run(Setup::with_test_backend(&format!("{options}fail={call_number}")));
            if !output.contains(INJECTION_MARKER) {
                break;
            }
            injection_count.fetch_add(1, Ordering::Relaxed);
        }
    };
    thread::scope(|scope| {
        for thread in [(); 3].map(|()| scope.spawn(run_children)) {
            // Preserves the payload of a skip, which the scope would turn into a failure.
            thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        }
    });
    assert!(injection_count.into_inner() >= 5, "fewer than 5 errors were injected");
}

#[test]
fn launches_and_dependencies_tolerate_errors() {
    inject_at_each_call("", |fixture, _| {
        let (data, copy) = (fixture.create_counters()?, fixture.create_counters()?);
        let (kernel, other_queue, user_event) = (
            fixture.create_advance_kernel(&data, 1)?,
            fixture.create_out_of_order_queue()?,
            fixture.create_user_event()?,
        );
        fixture.queue.launch(&kernel, COUNTER_COUNT)?;
        let blocked_launch =
            fixture.queue.enqueue_after(&[&user_event]).launch(&kernel, COUNTER_COUNT);
        user_event.complete()?;
        let copied =
            other_queue.enqueue_after(&[&blocked_launch?]).copy((&data, 0), (&copy, 0), 64)?;
        let status = subscribe_to_completion(&copied)?.recv().unwrap();
        assert_eq!(copied.wait().is_ok(), status == CL_COMPLETE);
        copied.wait()?;
        fixture.queue.finish()?;
        assert_eq!(
            other_queue.read_vec::<u32>(&copy, COUNTER_COUNT)?,
            compute_advanced_counters([1, 1])
        );
        Ok(())
    });
}

#[test]
fn staged_transfers_pools_and_maps_tolerate_errors() {
    inject_at_each_call("discrete,", |fixture, host| {
        drop(fixture.create_buffer(host)?);
        let large = fixture.create_uninitialized_buffer(size_of_val(host))?;
        let sub_buffer = large.create_sub_buffer(0, 0, 4 * COUNTER_COUNT)?;
        // SAFETY: `host` outlives the context.
        unsafe { fixture.queue.enqueue().write_async(&large, 0, host) }?;
        fixture.queue.enqueue().fill(&sub_buffer, 7u32, 0, 4 * COUNTER_COUNT)?;
        let contents = fixture.read_buffer::<u32>(&large)?;
        assert_eq!(contents[..COUNTER_COUNT], [7; COUNTER_COUNT]);
        assert_slices_equal(&contents[COUNTER_COUNT..], &host[COUNTER_COUNT..], "the large buffer");
        assert_eq!(*fixture.queue.map::<u32>(&sub_buffer, CL_MAP_READ, 0, 1)?, [7]);
        fixture.queue.finish()
    });
}

#[test]
fn child_kernels_and_events_tolerate_errors() {
    const SOURCE: &str = "kernel void parent(global uint *out) {
        clk_event_t first;
        enqueue_kernel(get_default_queue(), 0, ndrange_1D(4), 0, NULL, &first, ^{ atomic_inc(out); });
        enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), 1, &first, NULL, ^{ *out *= 10; });
        release_event(first);
    }";
    inject_at_each_call("discrete,", |fixture, _| {
        let out = fixture.create_counters()?;
        let flags = CL_QUEUE_ON_DEVICE
            | CL_QUEUE_ON_DEVICE_DEFAULT
            | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let default_queue = Queue::with_properties(
            &fixture.context,
            fixture.device,
            &[[CL_QUEUE_PROPERTIES.into(), flags]],
        );
        // An OpenCL 1.x device rejects the query.
        let capabilities =
            fixture.device.get_info::<cl_bitfield>(CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES);
        if capabilities.unwrap_or(0) == 0 {
            let code = default_queue.err().and_then(|error| error.code());
            assert_eq!(code, Some(CL_INVALID_QUEUE_PROPERTIES));
            skip_test("the device has no device-side enqueue");
        }
        let _default_queue = default_queue?;
        let kernel = Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL3.0")?
            .create_kernel("parent")?;
        kernel.set_arg(0, &out)?;
        fixture.queue.enqueue_after(&[]).launch(&kernel, 1)?.wait()?;
        assert_eq!(fixture.queue.read_vec::<u32>(&out, 1)?, [40]);
        Ok(())
    });
}
