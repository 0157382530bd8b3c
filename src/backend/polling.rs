//! Waits for a fence by polling, and sleeps as far as the expected duration allows.

use super::queue::Fence;
use super::tuning::Tuning;
use crate::clock::{self, Nanos};
use crate::error::Result;

/// `cl_khr_throttle_hints`: how a waiting thread trades latency against CPU use.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Throttle {
    /// Never sleeps.
    High,
    #[default]
    Balanced,
    /// Never spins.
    Low,
}

/// A time safely before the completion of work that starts at `start`.
pub fn estimate_wake_time(tuning: &Tuning, start: Nanos, expected: Nanos) -> Nanos {
    start + (expected - expected / 12).saturating_sub(tuning.wake_margin)
}

/// How long to sleep before the next poll; zero means spin.
///
/// Until the wake time, sleeps double, so the delay after a wrong estimate is proportional to the
/// wait. After it they are a fraction of `elapsed`, which keeps the added latency under 1%.
pub fn compute_backoff(
    tuning: &Tuning,
    elapsed: Nanos,
    until_wake_time: Nanos,
    throttle: Throttle,
) -> Nanos {
    let sleep = if elapsed < tuning.initial_spin {
        0
    } else if until_wake_time > 2 * tuning.sleep_overshoot {
        (until_wake_time - tuning.sleep_overshoot).min(elapsed)
    } else if elapsed < tuning.max_spin {
        0
    } else {
        (elapsed / 192).min(tuning.max_backoff)
    };
    match throttle {
        Throttle::High => 0,
        Throttle::Balanced => sleep,
        Throttle::Low => sleep.max((elapsed / 64).clamp(tuning.min_backoff, tuning.max_backoff)),
    }
}

/// Also returns the time of the last poll that found `fence` incomplete, or 0.
pub fn poll_until_complete(
    tuning: &Tuning,
    fence: &dyn Fence,
    wake_time: Nanos,
    throttle: Throttle,
) -> (Nanos, Result<()>) {
    let (start, mut last_incomplete) = (clock::now(), 0);
    loop {
        let now = clock::now();
        match fence.poll() {
            Ok(false) => last_incomplete = now,
            result => return (last_incomplete, result.map(drop)),
        }
        clock::sleep(compute_backoff(tuning, now - start, wake_time.saturating_sub(now), throttle));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::{MICRO, MILLI};

    /// Waits on a simulated clock, and returns the added latency and the CPU time.
    fn simulate_wait(duration: Nanos, expected: Nanos) -> (Nanos, Nanos) {
        let (tuning, mut now, mut cpu_time) = (Tuning::default(), 0, 0);
        while now < duration {
            let until_wake_time = estimate_wake_time(&tuning, 0, expected).saturating_sub(now);
            let sleep = compute_backoff(&tuning, now, until_wake_time, Throttle::Balanced);
            let (elapsed, used) =
                if sleep == 0 { (MICRO, MICRO) } else { (sleep + 55 * MICRO, 8 * MICRO) };
            now += elapsed;
            cpu_time += used;
        }
        (now - duration, cpu_time)
    }

    #[test]
    fn correct_estimate_gives_low_latency_and_cpu_time() {
        let (latency, cpu_time) = simulate_wait(20 * MILLI, 20 * MILLI);
        assert!(latency < 200 * MICRO && cpu_time < 400 * MICRO, "{latency} ns, {cpu_time} ns");
    }

    #[test]
    fn wrong_estimate_bounds_cpu_time_and_adds_no_latency_to_short_waits() {
        assert!(simulate_wait(100 * MILLI, 0).1 < 7 * MILLI);
        assert_eq!(simulate_wait(500 * MICRO, 0).0, 0);
        assert_eq!(simulate_wait(30 * MICRO, 20 * MILLI).0, 0);
    }
}
