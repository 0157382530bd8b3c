//! Stream priorities, and the device timer.

use crate::harness::timers::check_timer_brackets_launch;
use crate::harness::*;
use crate::mock::*;

#[test]
fn priority_hint_selects_stream_priority() {
    run_mocked(|fixture| {
        assert!(fixture.device.has_extension("cl_khr_priority_hints")?);
        let counters = fixture.create_counters()?;
        let hints =
            [CL_QUEUE_PRIORITY_HIGH_KHR, CL_QUEUE_PRIORITY_LOW_KHR, CL_QUEUE_PRIORITY_MED_KHR];
        for (hint, expected) in hints.into_iter().zip([-5, 0, -2]) {
            // Profiling makes the class of backend queue new.
            let profiling = [CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE];
            let properties = [profiling, [CL_QUEUE_PRIORITY_KHR, hint.into()]];
            let queue = Queue::with_properties(&fixture.context, fixture.device, &properties)?;
            queue.launch(&fixture.create_advance_kernel(&counters, hint)?, COUNTER_COUNT)?;
            queue.finish()?;
            assert_eq!(get_counter(c"stream_priority"), expected);
        }
        fixture.assert_advanced(&counters, hints);
        Ok(())
    });
}

#[test]
fn device_timer_agrees_with_profiling() {
    run_mocked(check_timer_brackets_launch);
}
