//! The retire step: completes the commands that have run, and unblocks their dependents.
//!
//! A command that cannot retire subscribes to the one thing that it is waiting for, and is checked
//! again only when that has happened. So the cost per command does not depend on the number of
//! queues or of other commands.

use std::sync::atomic::Ordering::Release;

use super::completion::{CANCELLED, CommandId, Completion, QueueId, Subscriber};
use super::pending::CopyOut;
use super::shared::{Counter, SchedulerShared};
use super::state::SchedulerState;
use super::submission_queue::InFlightCommand;
use crate::cl::*;
use crate::command::Command;
use crate::{clock, trace};

/// Polls every backend queue, and retires what has completed.
pub fn poll_and_retire(shared: &SchedulerShared, state: &mut SchedulerState) {
    state.has_changed |= state.backend_queues.poll_all();
    retire_commands(shared, state);
    state.last_poll_time = clock::now();
}

/// Retires every command that is known to have completed.
pub fn retire_commands(shared: &SchedulerShared, state: &mut SchedulerState) {
    while let Some(mut id) =
        state.retire_candidates.pop_front().or_else(|| state.backend_queues.pop_notified())
    {
        while try_retire(shared, state, id) {
            let queue = &mut state.queues[id.queue];
            id.sequence += 1;
            if !queue.mode.is_in_order || queue.get_retirable(id.sequence).is_none() {
                remove_if_finished(state, id.queue);
                break;
            }
        }
    }
    if state.in_flight_count == 0 {
        state.backend_queues.clear_failures();
    }
}

/// Returns whether the command has retired. `id` may be stale.
fn try_retire(shared: &SchedulerShared, state: &mut SchedulerState, id: CommandId) -> bool {
    let (backend_queues, Some(queue)) = (&mut state.backend_queues, state.queues.get_mut(id.queue))
    else {
        return false;
    };
    if let Some(task) = queue.host_tasks.get(&id.sequence) {
        if !task.is_running
            && !backend_queues.subscribe_unless_reached(&task.dependencies, id)
            && queue.ready_host_tasks.insert(id.sequence)
        {
            state.task_queues.push_back(id.queue);
            state.has_changed = true;
        }
        return false;
    }
    let Some(command) = queue.get_retirable(id.sequence) else { return false };
    while let Some(dependency) = command.queued.dependencies.last() {
        if !dependency.completion.is_complete() {
            dependency.completion.add_subscriber(Subscriber::InFlight(id));
            return false;
        }
        if dependency.cancels_dependent() {
            command.status = CANCELLED;
        }
        command.queued.dependencies.pop();
    }
    if backend_queues.subscribe_unless_reached(&command.points, id) {
        command.queued.completion.iter().for_each(|own| own.advance_status(CL_RUNNING));
        return false;
    }
    let Some(command) = queue.remove_retirable(id.sequence) else { return false };
    complete_command(shared, state, id.queue, command);
    true
}

fn complete_command(
    shared: &SchedulerShared,
    state: &mut SchedulerState,
    id: QueueId,
    InFlightCommand { queued, points, mut status }: InFlightCommand,
) {
    let queue = &mut state.queues[id];
    if status == CL_COMPLETE
        && let Some(error) = state.backend_queues.find_failure(&points)
    {
        status = queue.record_error(queued.sequence, error.clone());
    }
    if let (Some(CopyOut { bounce_buffer, destination }), Command::Copy(copy)) =
        (queued.copy_out.as_deref(), &queued.command)
        && status == CL_COMPLETE
    {
        // SAFETY: the read has filled the bounce buffer, and owns both regions until it completes.
        unsafe { destination.copy_from(bounce_buffer, copy.get_row_size(), copy.extent) };
    }
    if trace::is_enabled() {
        trace::record_completion(
            queue.shared.to_trace_key(queued.sequence),
            &queued.command,
            status,
        );
    }
    shared.update_counters(&queued, Counter::decrement);
    queue.shared.retired_count.fetch_add(1, Release);
    if queued.copy_out.is_some() && std::mem::take(&mut queue.awaits_copy_out) {
        // A queue that is marked ready in vain would wake the worker.
        if queue.fetch_commands() {
            state.mark_ready(id);
        }
    }
    state.in_flight_count -= 1;
    state.has_changed = true;
    if let Some(completion) = &queued.completion {
        completion.advance_status(status);
        notify_subscribers(shared, state, completion);
    }
    state.retired_commands.push(queued.command);
}

/// Returns false if `event` has been set before.
pub fn complete_user_event(
    shared: &SchedulerShared,
    state: &mut SchedulerState,
    event: &Completion,
    status: cl_int,
) -> bool {
    if event.is_complete() {
        return false;
    }
    event.advance_status(status);
    shared.unset_user_event_count.decrement();
    state.has_changed = true;
    notify_subscribers(shared, state, event);
    true
}

/// Called when `completion` has got its vector clock, and when it has completed.
pub fn notify_subscribers(
    shared: &SchedulerShared,
    state: &mut SchedulerState,
    completion: &Completion,
) {
    for subscriber in completion.take_subscribers() {
        match subscriber {
            Subscriber::Blocked { queue, key } => {
                resolve_dependency(state, queue, key, completion.has_failed())
            }
            Subscriber::InFlight(id) => state.retire_candidates.push_back(id),
            Subscriber::UserEvent(event) => {
                complete_user_event(shared, state, &event, completion.status().min(CL_COMPLETE));
            }
        }
    }
}

/// Unblocks a command after its last dependency, or after one that may cancel it.
fn resolve_dependency(state: &mut SchedulerState, id: QueueId, key: u64, has_failed: bool) {
    let Some(queue) = state.queues.get_mut(id) else { return };
    let Some(blocked) = queue.blocked.get_mut(&key) else { return };
    blocked.unresolved_count -= 1;
    if (blocked.unresolved_count == 0 || has_failed)
        && let Some(blocked) = queue.blocked.remove(&key)
    {
        match queue.mode.is_in_order {
            true => queue.incoming.push_front(blocked.queued),
            false => queue.incoming.push_back(blocked.queued),
        }
        state.dependent_count -= 1;
        state.mark_ready(id);
    }
}

/// Resets an idle queue, and removes it if the application has released it.
pub fn remove_if_finished(state: &mut SchedulerState, id: QueueId) {
    let queue = &mut state.queues[id];
    if !queue.reset_if_idle() {
        return;
    }
    queue.clock.retain(|point| !state.backend_queues.is_reached(point));
    if queue.is_closed
        && let Some((_, error)) = state.queues.remove(id).unreported_error
    {
        log::error!("a queue was released with an unreported error: {error}");
    }
}
