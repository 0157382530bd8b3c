//! The wait step. A blocking caller submits and retires its own commands, so it pays for no
//! hand-over to another thread.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::completion::{CommandId, Completion, SequenceNumber};
use super::host_task::{run_host_task, take_host_task};
use super::lock::{SchedulerCore, SchedulerGuard};
use super::pending::QueueShared;
use super::queue_pool::{WaitMethod, WaitTarget};
use super::retire::{poll_and_retire, retire_commands};
use super::shared::SchedulerShared;
use super::state::SchedulerState;
use super::submit::{MAX_BATCH_SIZE, submit_ready_commands};
use super::timeline::VectorClock;
use super::timing::CompletionSample;
use crate::backend::{Throttle, compute_backoff, poll_until_complete};
use crate::cl::*;
use crate::clock::{self, Nanos};
use crate::command::ReadSentinel;
use crate::error::Result;

/// The number of completions of a long list that one iteration considers.
const MAX_ACTIVE_COMPLETIONS: usize = 64;

#[derive(Clone, Copy)]
pub enum WaitCondition<'a> {
    /// An in-order queue has retired this command. If it is a read, its sentinel may show its
    /// completion before the vendor's wait returns.
    Retired(&'a QueueShared, SequenceNumber, Option<&'a ReadSentinel>),
    Complete(&'a [Arc<Completion>]),
    Submitted(&'a Arc<Completion>),
    /// Nothing is in flight or ready.
    Idle,
}

impl<'a> WaitCondition<'a> {
    /// Also removes the completed tail of a list.
    fn is_met(&mut self, state: &SchedulerState) -> bool {
        match self {
            Self::Retired(queue, sequence, _) => queue.retired_count.load(Acquire) >= *sequence,
            Self::Complete(completions) => {
                let last = completions.iter().rposition(|completion| !completion.is_complete());
                *completions = &completions[..last.map_or(0, |index| index + 1)];
                last.is_none()
            }
            Self::Submitted(completion) => completion.status() < CL_QUEUED,
            Self::Idle => state.is_idle(),
        }
    }

    fn iter_incomplete(&self) -> impl DoubleEndedIterator<Item = &'a Arc<Completion>> + use<'a> {
        let completions = match *self {
            Self::Complete(completions) => completions,
            Self::Submitted(completion) => std::slice::from_ref(completion),
            Self::Retired(..) | Self::Idle => &[],
        };
        let active = &completions[completions.len().saturating_sub(MAX_ACTIVE_COMPLETIONS)..];
        active.iter().filter(|completion| !completion.is_complete())
    }

    /// Incomplete commands that the condition depends on.
    fn iter_commands(&self) -> impl DoubleEndedIterator<Item = CommandId> + use<'a> {
        let own = match *self {
            Self::Retired(queue, sequence, _) => Some(CommandId { queue: queue.id, sequence }),
            _ => None,
        };
        self.iter_incomplete().filter_map(|completion| completion.command).chain(own)
    }
}

/// Returns once `condition` is met, or at `deadline`. With a deadline the thread only polls: it
/// runs no host task and enters no vendor's wait, since neither can be interrupted.
pub fn wait_until<'a>(
    core: &'a SchedulerCore,
    mut condition: WaitCondition,
    throttle: Throttle,
    deadline: Option<Nanos>,
) -> SchedulerGuard<'a> {
    let (shared, mut state) = (&core.shared, SchedulerGuard::lock_as_caller(core));
    state.waiter_count += 1;
    if matches!(condition, WaitCondition::Idle) {
        state.mark_all_ready();
    }
    let mut last_progress_time = None;
    while !condition.is_met(&state) && deadline.is_none_or(|deadline| clock::now() < deadline) {
        state.will_wait = true;
        condition.iter_commands().for_each(|id| state.mark_ready(id.queue));
        submit_ready_commands(shared, &mut state, 4 * MAX_BATCH_SIZE);
        if condition.is_met(&state) {
            break;
        }
        let may_block = deadline.is_none();
        let last_command = condition.iter_commands().next_back();
        let ready_task = last_command.filter(|_| may_block).and_then(|last| {
            let (tasks, range) =
                (&state.queues[last.queue].ready_host_tasks, get_task_range(&state, last));
            Some(CommandId { sequence: *tasks.range(range).next()?, ..last })
        });
        if let Some(task) = ready_task.and_then(|id| take_host_task(&mut state, id)) {
            state = run_host_task(state, task);
            retire_commands(shared, &mut state);
        } else if !state.ready_queues.is_empty()
            && condition.iter_incomplete().next().is_none_or(|first| first.is_queued())
        {
            core.poll_if_due(&mut state);
            state.yield_lock();
        // A wait behind a semaphore could outlast the condition indefinitely.
        } else if may_block
            && !state.backend_queues.has_semaphore_wait()
            && let points = find_required_points(&condition, last_command, &mut state)
            && let Some(target) =
                state.backend_queues.select_wait_target(points, shared.uses_polling(throttle))
        {
            state = wait_for_target(state, target, &condition, throttle);
        } else {
            let last_progress_time = last_progress_time.get_or_insert_with(clock::now);
            poll_or_sleep(&mut state, last_progress_time, throttle, deadline);
        }
    }
    state.waiter_count -= 1;
    state.will_wait = false;
    state
}

/// The sequence numbers of the host tasks that `command` is known to depend on in its own queue.
fn get_task_range(state: &SchedulerState, command: CommandId) -> RangeInclusive<SequenceNumber> {
    let is_in_order = state.queues[command.queue].mode.is_in_order;
    (if is_in_order { 0 } else { command.sequence })..=command.sequence
}

/// Backend commands that must complete before `condition` can be met.
fn find_required_points(
    condition: &WaitCondition,
    last_command: Option<CommandId>,
    state: &mut SchedulerState,
) -> VectorClock {
    let (mut points, Some(last)) = (VectorClock::default(), last_command) else {
        return VectorClock::default();
    };
    let are_all_resolved =
        condition.iter_incomplete().all(|each| each.merge_clock_into(&mut points));
    if are_all_resolved && matches!(condition, WaitCondition::Complete(_)) {
        return points;
    }
    let range = get_task_range(state, last);
    let queue = &mut state.queues[last.queue];
    let mut tasks = queue.host_tasks.range(range).map(|(_, task)| task).peekable();
    if tasks.peek().is_some() {
        // The sooner a host task starts the better, so nothing else is waited for.
        let next_task = tasks.find(|task| !task.is_running);
        return next_task.map(|task| task.dependencies.clone()).unwrap_or_default();
    }
    match (condition, queue.get_in_flight_bounds()) {
        // The queue's clock also covers commands that another thread has enqueued since.
        (WaitCondition::Retired(..), Some((oldest, newest)))
            if newest.queued.sequence > last.sequence =>
        {
            oldest.points.clone()
        }
        (WaitCondition::Retired(..), _) => queue.clock.clone(),
        _ => points,
    }
}

/// Releases the lock until `target` has been reached.
fn wait_for_target<'a>(
    mut state: SchedulerGuard<'a>,
    target: WaitTarget,
    condition: &WaitCondition,
    throttle: Throttle,
) -> SchedulerGuard<'a> {
    let (core, WaitTarget { point, method, wake_time, submit_time }) = (state.owner, target);
    // The sentinel applies only if its read is the last command that the target covers.
    let sentinel = match *condition {
        WaitCondition::Retired(queue, sequence, Some(sentinel)) => {
            let (_, newest) = state.queues[queue.id].get_in_flight_bounds().unzip();
            newest
                .filter(|newest| newest.queued.sequence == sequence)
                .filter(|newest| newest.points.as_single_point() == Some(point))
                .map(|_| sentinel)
        }
        _ => None,
    };
    state.backend_waiter_count += 1;
    drop(state);
    let (last_incomplete_time, result) =
        block_on(&core.shared, method, wake_time, sentinel, throttle);
    let complete_time = clock::now();
    let last_incomplete_time = last_incomplete_time.unwrap_or(complete_time);

    let mut state = SchedulerGuard::lock_as_caller(core);
    state.backend_waiter_count -= 1;
    let sample = CompletionSample { submit_time, last_incomplete_time, complete_time };
    state.backend_queues.record_wait(point, &sample, result);
    retire_commands(&core.shared, &mut state);
    if !state.backend_queues.is_busy() {
        state.last_poll_time = complete_time;
    }
    state
}

/// If it polls, it also returns the time of the last poll that found the target incomplete.
fn block_on(
    shared: &SchedulerShared,
    method: WaitMethod,
    wake_time: Nanos,
    sentinel: Option<&ReadSentinel>,
    throttle: Throttle,
) -> (Option<Nanos>, Result<()>) {
    let spin_on_sentinel = |sentinel: &ReadSentinel| {
        let deadline = clock::now() + shared.tuning.sentinel_timeout;
        let polls = std::iter::repeat_with(|| sentinel.is_overwritten());
        polls.take_while(|_| clock::now() < deadline).any(|is_overwritten| is_overwritten)
    };
    match method {
        WaitMethod::Finish { queue, requires_finish } => {
            let is_complete = !requires_finish
                && sentinel.is_some_and(|sentinel| {
                    queue.backend().flush().is_ok() && spin_on_sentinel(sentinel)
                });
            (None, if is_complete { Ok(()) } else { queue.backend().finish() })
        }
        WaitMethod::Fence(fence) if !shared.uses_polling(throttle) => (None, fence.wait()),
        WaitMethod::Fence(fence) => {
            let (time, result) = poll_until_complete(&shared.tuning, &*fence, wake_time, throttle);
            (Some(time), result)
        }
    }
}

/// One iteration of waiting for a user event, a host task, a semaphore or another queue.
fn poll_or_sleep(
    state: &mut SchedulerGuard,
    last_progress_time: &mut Nanos,
    throttle: Throttle,
    deadline: Option<Nanos>,
) {
    let shared = &state.owner.shared;
    poll_and_retire(shared, state);
    let now = clock::now();
    if state.has_changed || !state.ready_queues.is_empty() {
        *last_progress_time = now;
        return state.yield_lock();
    }
    let throttle = if shared.capabilities.is_accelerator { throttle } else { Throttle::Low };
    let elapsed = now - *last_progress_time;
    let backoff =
        |time: Nanos| compute_backoff(&shared.tuning, elapsed, time.saturating_sub(now), throttle);
    let timeout = state.backend_queues.estimate_next_wake_time().map(backoff);
    // A host task on a worker may complete sooner than this thread could be woken.
    let awaits_task = state.busy_task_workers != 0
        && elapsed < shared.tuning.short_wait
        && throttle != Throttle::Low
        && shared.has_spare_cores();
    let until_deadline = deadline.map_or(Nanos::MAX, |deadline| deadline.saturating_sub(now));
    let timeout = timeout.unwrap_or(shared.tuning.max_wait_interval).min(until_deadline);
    // A zero timeout still notifies the workers, which `yield_lock` does not.
    state.wait_for_change(if awaits_task { 0 } else { timeout });
}
