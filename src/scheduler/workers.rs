//! The threads that make progress while the application does something else.
//!
//! The *submit worker* submits bursts. The *monitor* flushes and polls the backend queues, and
//! trims the memory pool. Both start with the context, so progress never depends on a thread that
//! may fail to start. *Host task workers* start on demand, and the submit worker substitutes for
//! them if they cannot.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::completion::{CommandId, SequenceNumber};
use super::handover::{Submitter, WorkerHandover};
use super::host_task::{run_host_task, take_host_task};
use super::lock::{SchedulerCore, SchedulerGuard};
use super::notifier::{IdleAction, WorkerNotifier};
use super::pending::QueueShared;
use super::retire::{poll_and_retire, retire_commands};
use crate::backend::{Throttle, Tuning, compute_backoff};
use crate::cl::*;
use crate::clock::{self, Nanos, elapsed_since};
use crate::error::Result;
use crate::process;

const SLEEP_UNTIL_NOTIFIED: IdleAction = IdleAction::Sleep(Duration::MAX);

fn create_timed_wait(timeout: Nanos) -> IdleAction {
    IdleAction::TimedWait(Duration::from_nanos(timeout))
}

pub fn start_permanent_workers(core: &SchedulerCore) -> Result<()> {
    let (mut worker, mut monitor) = (SubmitWorker::default(), Monitor::default());
    let run_worker = move |core: &SchedulerCore, is_notified| worker.run_step(core, is_notified);
    let run_monitor = move |core: &SchedulerCore, _| monitor.run_step(core);
    let start_worker = || spawn_worker(core, &core.handover.worker, "clutch-submit", run_worker);
    let start_monitor = || spawn_worker(core, &core.monitor, "clutch-monitor", run_monitor);
    let is_started = core.handover.worker.notify_or_start_worker(false, start_worker)
        && core.monitor.notify_or_start_worker(false, start_monitor);
    ensure!(is_started, CL_OUT_OF_HOST_MEMORY, "cannot start the context's threads");
    Ok(())
}

/// Starts a thread that calls `step` until `core` is destroyed. It does not keep `core` alive.
fn spawn_worker(
    core: &SchedulerCore,
    notifier: &Arc<WorkerNotifier>,
    name: &str,
    mut step: impl FnMut(&SchedulerCore, bool) -> IdleAction + Send + 'static,
) -> bool {
    let (weak_core, notifier) = (core.weak_self.clone(), notifier.clone());
    let body = move || {
        let is_awaited = || {
            weak_core.upgrade().is_none_or(|core| {
                core.shared.registered_callback_count.is_positive()
                    || core.handover.inspect_state(|state| state.waiter_count > 0)
            })
        };
        notifier.run_worker_loop(|is_notified| {
            process::run_background_step(is_awaited, || {
                let Some(core) = weak_core.upgrade() else { return IdleAction::ExitThread };
                let action = catch_unwind(AssertUnwindSafe(|| step(&core, is_notified)));
                action.unwrap_or(SLEEP_UNTIL_NOTIFIED)
            })
        });
    };
    process::spawn_thread(name, body).inspect_err(|error| log::warn!("{error}")).is_ok()
}

/// Returns whether a notification arrived within `worker_spin` of `last_work_time`.
fn spin_for_notification(
    core: &SchedulerCore,
    notifier: &WorkerNotifier,
    last_work_time: Nanos,
) -> bool {
    while core.shared.has_spare_cores()
        && elapsed_since(last_work_time) < core.shared.tuning.worker_spin
    {
        if notifier.is_notified() {
            return true;
        }
        clock::spin_briefly();
    }
    false
}

#[derive(Default)]
struct SubmitWorker {
    handover: WorkerHandover<SchedulerCore>,
    last_work_time: Nanos,
    /// The last notification, even if a caller then submitted the commands itself.
    last_notified_time: Nanos,
    /// The last step submitted commands.
    is_active: bool,
}

impl SubmitWorker {
    fn run_step(&mut self, core: &SchedulerCore, is_notified: bool) -> IdleAction {
        let tuning = &core.shared.tuning;
        if is_notified {
            self.last_notified_time = clock::now();
        }
        self.handover.collect_queues(core);
        let is_new_burst = is_notified && !std::mem::take(&mut self.is_active);
        let should_coalesce =
            is_new_burst && core.shared.has_spare_cores() && !core.handover.has_callers();
        let last_queue = self.handover.queues.last().filter(|_| should_coalesce).cloned();
        let coalesced = last_queue.map(|queue| (wait_for_coalescing(tuning, &queue), queue));

        let Some(mut state) = self.handover.try_lock(core) else {
            let is_recent = elapsed_since(self.last_work_time) < tuning.standby_period;
            return create_timed_wait(match self.handover.try_lock_failures == 1 && is_recent {
                true => tuning.active_standby_interval,
                false => tuning.passive_standby_interval,
            });
        };
        // If the caller has submitted that burst, the next was announced again and gets its own delay.
        if let Some((sequence, queue)) = coalesced
            && state
                .queues
                .get(queue.id)
                .is_some_and(|own| Arc::ptr_eq(&own.shared, &queue) && own.has_submitted(sequence))
        {
            self.handover.queues.retain(|other| !Arc::ptr_eq(other, &queue));
        }
        let submitted_count = self.handover.submit_next_batch(&mut state);
        let is_drained = state.ready_queues.is_empty();
        if !core.handover.has_callers() {
            if submitted_count > 0 && is_drained {
                state.backend_queues.flush_all();
            }
            core.poll_if_due(&mut state);
        }
        match core.needs_task_fallback.load(Relaxed)
            && core.needs_task_fallback.swap(false, Relaxed)
        {
            true => _ = run_host_tasks(state, 0),
            false => drop(state),
        }
        self.is_active = submitted_count > 0 || !is_drained;
        if self.is_active {
            self.last_work_time = clock::now();
        }
        if self.is_active || spin_for_notification(core, &core.handover.worker, self.last_work_time)
        {
            return IdleAction::Continue;
        }
        let is_recent = |time| {
            core.shared.capabilities.is_accelerator && elapsed_since(time) < tuning.standby_period
        };
        match (is_recent(self.last_work_time), is_recent(self.last_notified_time)) {
            (true, _) => create_timed_wait(tuning.active_standby_interval),
            (false, true) => create_timed_wait(tuning.passive_standby_interval),
            (false, false) => SLEEP_UNTIL_NOTIFIED,
        }
    }
}

/// Gives the caller time to block and submit a short burst itself, because the vendor is slow for
/// a while on a core that it has not been running on. Returns the last command that had that time.
fn wait_for_coalescing(tuning: &Tuning, queue: &QueueShared) -> SequenceNumber {
    let (first, start) = (queue.pending.lock().last_sequence, clock::now());
    let (mut sequence, mut last_enqueue_time) = (first, start);
    loop {
        let interval_start = clock::now();
        while elapsed_since(interval_start) < tuning.coalescing_interval {
            clock::spin_briefly();
        }
        let (pending, now) = (queue.pending.lock(), clock::now());
        if pending.last_sequence != sequence {
            last_enqueue_time = now;
        }
        let pace = (now - start) / (pending.last_sequence - first).max(1);
        let burst_duration =
            pace * pending.burst_length.max(pending.previous_burst_length) as Nanos;
        if pace > tuning.coalescing_max_pace
            || burst_duration > tuning.coalescing_max_burst
            || now - last_enqueue_time > tuning.coalescing_max_gap
        {
            return sequence;
        }
        sequence = pending.last_sequence;
    }
}

pub fn start_task_worker(core: &SchedulerCore, index: usize) -> bool {
    let mut last_work_time = clock::now();
    spawn_worker(core, &core.task_workers[index], "clutch-task", move |core, _| {
        let timeout = core.shared.tuning.worker_idle_timeout;
        if run_host_tasks(core.lock(), 1 << index) {
            last_work_time = clock::now();
        }
        if spin_for_notification(core, &core.task_workers[index], last_work_time) {
            IdleAction::Continue
        } else if elapsed_since(last_work_time) < timeout {
            IdleAction::Sleep(Duration::from_nanos(timeout))
        } else {
            IdleAction::ExitThread
        }
    })
}

/// Runs ready host tasks until none is left, as the worker with `worker_bit` in
/// `busy_task_workers`. Returns whether there was any.
fn run_host_tasks(mut state: SchedulerGuard, worker_bit: u32) -> bool {
    let (core, mut has_run) = (state.owner, false);
    while !(has_run && process::is_paused())
        && let Some(queue) = state.find_task_queue()
        && let Some(&sequence) = state.queues[queue].ready_host_tasks.first()
        && let Some(task) = take_host_task(&mut state, CommandId { queue, sequence })
    {
        state.queues[queue].has_task_worker = true;
        state.busy_task_workers |= worker_bit;
        state = run_host_task(state, task);
        state.busy_task_workers &= !worker_bit;
        state.queues[queue].has_task_worker = false;
        state.task_queues.push_back(queue);
        retire_commands(&core.shared, &mut state);
        if core.submit_next_batch(&mut state) > 0 {
            state.backend_queues.flush_all();
        }
        has_run = true;
    }
    has_run
}

#[derive(Default)]
struct Monitor {
    last_busy_time: Nanos,
    last_eager_time: Nanos,
    last_progress_time: Nanos,
}

impl Monitor {
    fn run_step(&mut self, core: &SchedulerCore) -> IdleAction {
        let (shared, tuning) = (&core.shared, &core.shared.tuning);
        core.drop_garbage();
        let Some(mut state) = core.try_lock() else {
            return create_timed_wait(match core.is_monitor_eager.load(Relaxed) {
                true => tuning.active_standby_interval,
                false => tuning.monitor_interval,
            });
        };
        state.will_wait = true;
        let was_busy = state.backend_queues.is_busy();
        if was_busy {
            process::renew_exit_handler();
        }
        // A vendor call from a cold core delays a caller by tens of microseconds.
        if core.needs_eager_polling(&state)
            || elapsed_since(state.last_poll_time) >= tuning.monitor_interval
        {
            poll_and_retire(shared, &mut state);
        }
        let now = clock::now();
        if !was_busy || !state.retired_commands.is_empty() {
            self.last_progress_time = now;
        }
        if core.submit_next_batch(&mut state) > 0 {
            state.backend_queues.flush_all();
        }
        if was_busy || state.backend_queues.is_busy() {
            self.last_busy_time = now;
            if core.needs_eager_polling(&state) {
                self.last_eager_time = now;
            }
        }
        let is_eager = now - self.last_eager_time < tuning.standby_period;
        core.is_monitor_eager.store(is_eager, Relaxed);
        let (has_waiter, is_idle) = (state.backend_waiter_count > 0, state.is_idle());
        // On a CPU device each poll interrupts the kernel, and a waiter detects its completion anyway.
        let defers_to_waiter =
            !shared.capabilities.is_accelerator && has_waiter && state.dependent_count == 0;
        let wake_time = state.backend_queues.estimate_next_wake_time();
        drop(state);

        if is_eager {
            let until_wake_time = wake_time.map_or(0, |time| time.saturating_sub(clock::now()));
            let elapsed = now - self.last_progress_time;
            let backoff = compute_backoff(tuning, elapsed, until_wake_time, Throttle::Low);
            let max = tuning.max_eager_monitor_interval;
            return create_timed_wait(if defers_to_waiter { max } else { backoff.min(max) });
        }
        self.last_progress_time = now;
        let mut keep_alive = core.keep_alive.lock();
        keep_alive.take_if(|_| is_idle);
        if now - self.last_busy_time < tuning.monitor_linger || keep_alive.is_some() {
            return create_timed_wait(match has_waiter {
                true => tuning.monitor_interval_during_wait,
                false => tuning.monitor_interval,
            });
        }
        drop(keep_alive);
        match shared.pool.as_ref().is_some_and(|pool| pool.free_expired_entries()) {
            true => IdleAction::Sleep(Duration::from_nanos(tuning.pool_trim_interval)),
            false => SLEEP_UNTIL_NOTIFIED,
        }
    }
}
