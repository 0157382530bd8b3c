//! The tuning profile: every duration that the scheduler and the memory pool depend on.
//!
//! The defaults were measured on an H100. They affect speed and CPU use, and no result.

use crate::clock::{MICRO, MILLI, Nanos, SECOND};

/// Declares each field beside its default value.
macro_rules! define_tuning {
    ($($(#[$doc:meta])+ $name:ident = $default:expr;)+) => {
        #[derive(Clone, Copy)]
        pub struct Tuning { $($(#[$doc])+ pub $name: Nanos,)+ }

        impl Default for Tuning {
            fn default() -> Self {
                Self { $($name: $default,)+ }
            }
        }
    };
}

define_tuning! {
    // Duration estimates.

    /// Below this duration, synchronising two backend queues costs more than overlap saves.
    short_command = 15 * MICRO;
    /// From this duration, the cost of a fence before a command is negligible.
    long_command = 60 * MICRO;
    /// The estimate for a command that has not been measured.
    unmeasured_command = MILLI;
    /// The fixed part of the estimate for a copy, fill or map.
    transfer_latency = 2 * MICRO;

    // Blocking calls.

    /// Up to this expected duration, the vendor's own wait is faster than polling.
    short_wait = 200 * MICRO;
    /// A wait spins this long before its first sleep.
    initial_spin = 40 * MICRO;
    /// An overdue wait spins until it has lasted this long.
    max_spin = 2_500 * MICRO;
    /// A sleep lasts about this much longer than requested.
    sleep_overshoot = 70 * MICRO;
    /// A sleeping thread wakes at least this long before the expected completion.
    wake_margin = 100 * MICRO;
    /// The shortest sleep between polls under `CL_QUEUE_THROTTLE_LOW_KHR`.
    min_backoff = 20 * MICRO;
    /// The longest sleep between polls of overdue work.
    max_backoff = 2 * MILLI;
    /// The longest sleep of a wait that has no fence to poll. Any change of state wakes it earlier.
    max_wait_interval = 100 * MILLI;
    /// A blocking read spins this long on its sentinel before it uses the vendor's wait.
    sentinel_timeout = 20 * MICRO;
    /// After a thread decides to finish a backend queue, other threads leave it alone this long.
    finish_exclusion = 0;
    /// A thread spins this long for the scheduler lock, about the time of one batch.
    lock_spin = 500 * MICRO;

    // The submit worker.

    /// A worker spins this long after its last work, because waking it would idle the device.
    worker_spin = 100 * MICRO;
    /// The worker delays a new burst this long, in case the caller blocks and submits it.
    coalescing_interval = 12 * MICRO;
    /// The delay is extended while the mean time per enqueue is at most this,
    coalescing_max_pace = 1_500;
    /// the last enqueue was at most this long ago,
    coalescing_max_gap = 30 * MICRO;
    /// and the whole burst is expected to take at most this long.
    coalescing_max_burst = 300 * MICRO;
    /// For this long after activity, a thread polls, so that a notification needs no system call.
    standby_period = MILLI;
    /// The polling interval of a thread that has recently done work.
    active_standby_interval = 40 * MICRO;
    /// The polling interval of a worker whose callers submit their own commands.
    passive_standby_interval = 500 * MICRO;
    /// An idle host task worker exits after this long.
    worker_idle_timeout = 500 * MILLI;

    // The monitor.

    /// The interval at which busy backend queues are polled.
    monitor_interval = 2 * MILLI;
    /// The same while a caller waits for a backend queue. Wake-ups are most of a long wait's cost.
    monitor_interval_during_wait = 8 * MILLI;
    /// The longest interval while a callback or a blocked command depends on the result.
    max_eager_monitor_interval = MILLI;
    /// The monitor keeps polling this long after the backend queues become idle.
    monitor_linger = 20 * MILLI;

    // Timeouts of calls that are not blocking.

    /// Releasing a queue or context waits at most this long for its commands.
    release_timeout = SECOND;
    /// Releasing a context waits at most this long for the callbacks that are due.
    callback_timeout = SECOND;
    /// An enqueue waits at most this long for a full queue.
    backlog_timeout = 250 * MILLI;
    /// Behind a semaphore wait, a shared signal or wait blocks at most this long for its submission.
    semaphore_submit_timeout = 10 * SECOND;
    /// A failed allocation waits at most this long for commands to release memory.
    allocation_timeout = 10 * SECOND;
    /// The delay before its last retry, for another thread to drop what it has retired.
    allocation_retry_delay = 20 * MILLI;

    // The memory pool.

    /// Unused memory stays in the pool this long.
    pool_retention = SECOND;
    /// The interval at which expired memory is freed.
    pool_trim_interval = 250 * MILLI;

    // Command buffers as graphs.

    /// What a graph saves on each short command.
    graph_saving_per_node = 2_800;
    /// The fixed cost of launching a graph and waiting for it.
    graph_overhead = 14 * MICRO;
    /// The cost of switching the device to the graph's context and back.
    graph_context_switch = 400 * MICRO;
    /// A graph is compiled once it would have saved this much.
    graph_compile_threshold = 10 * MILLI;
    /// The estimate of a graph's duration at most doubles and grows by this after each launch.
    graph_estimate_step = 100 * MICRO;

    // The backends.

    /// The interval at which a fence is polled if the vendor's wait could run later commands.
    fence_poll_interval = 50 * MICRO;
    /// The CUDA backend keeps the vendor's context this long after a build, for the next one.
    compiler_retention = SECOND;

    // Profiling on the CUDA backend.

    /// Timestamps are measured from an event of at most about this age, which bounds their rounding.
    epoch_renewal_interval = SECOND;
    /// A submission waits at most this long for a new such event.
    epoch_renewal_timeout = 100 * MICRO;
}

impl Tuning {
    /// Only short commands are batched, and a second stream ends a graph, so more commands count as
    /// short. A release waits as long as on NVIDIA's OpenCL driver, because programs rely on that.
    pub fn for_cuda() -> Self {
        Self { short_command: 30 * MICRO, release_timeout: 60 * SECOND, ..Self::default() }
    }

    /// Once two threads have been in one of its queues at the same time, NVIDIA's driver keeps a
    /// thread spinning and launches take 1.5 times as long. Other GPUs are treated alike.
    pub fn for_accelerator() -> Self {
        Self { finish_exclusion: 60 * MICRO, ..Self::default() }
    }
}
