//! The monotonic clock, which all of a machine's processes share.

use std::time::Duration;

use nix::time::ClockId;

/// A duration, or a time on the clock. `Duration` is too slow for the path of a launch.
pub type Nanos = u64;

pub const MICRO: Nanos = 1_000;
pub const MILLI: Nanos = 1_000 * MICRO;
pub const SECOND: Nanos = 1_000 * MILLI;

pub fn now() -> Nanos {
    read_clock(ClockId::CLOCK_MONOTONIC)
}

#[inline]
pub fn read_clock(id: ClockId) -> Nanos {
    let time = id.now();
    time.map_or(0, |time| time.tv_sec() as Nanos * SECOND + time.tv_nsec() as Nanos)
}

pub fn elapsed_since(start: Nanos) -> Nanos {
    now().saturating_sub(start)
}

pub fn sleep(duration: Nanos) {
    std::thread::sleep(Duration::from_nanos(duration));
}

/// One iteration of a spin loop, which yields execution units to a sibling hardware thread.
pub fn spin_briefly() {
    (0..8).for_each(|_| std::hint::spin_loop());
}
