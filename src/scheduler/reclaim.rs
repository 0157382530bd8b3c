//! Frees memory that commands refer to only by address, so that no command owns it.

use std::ops::Range;
use std::sync::Arc;

use super::completion::Completion;
use super::enqueue::Queue;
use super::lock::SchedulerCore;
use super::pending::QueuedCommand;
use super::submit::submit_ready_commands;
use super::wait::{WaitCondition, wait_until};
use crate::backend::Throttle;
use crate::command::{HostSpan, Mem};

/// Keeps `memory` alive until every command that is enqueued now has completed.
pub fn retain_for_enqueued_commands(core: &Arc<SchedulerCore>, memory: &Mem) {
    let span = HostSpan::from_vec(Vec::new()).with_guard(memory.clone());
    let mut state = core.lock();
    let busy_queues: Vec<_> = (state.queues.iter())
        .filter(|(_, queue)| Queue::append_retaining_marker(core, &queue.shared, &span))
        .map(|(id, _)| id)
        .collect();
    busy_queues.into_iter().for_each(|id| state.mark_ready(id));
    submit_ready_commands(&core.shared, &mut state, usize::MAX);
}

/// Waits for the enqueued commands that may access the allocation with the addresses `range`.
/// Their errors are left for their queues' next blocking calls.
pub fn wait_for_allocation_users(core: &SchedulerCore, range: &Range<usize>) {
    let is_user = |queued: &&QueuedCommand| queued.command.may_access_allocation(range);
    let (mut last_users, mut completions) = (Vec::new(), Vec::<Arc<Completion>>::new());
    for (_, queue) in &core.lock().queues {
        let pending = queue.shared.pending.lock();
        let mut users = queue.iter_commands().chain(&pending.commands).filter(is_user);
        if pending.mode.is_in_order {
            last_users.extend(users.next_back().map(|last| (queue.shared.clone(), last.sequence)));
        } else {
            completions.extend(users.filter_map(|queued| queued.completion.clone()));
        }
    }
    let conditions =
        last_users.iter().map(|(queue, sequence)| WaitCondition::Retired(queue, *sequence, None));
    for condition in conditions.chain([WaitCondition::Complete(&completions)]) {
        drop(wait_until(core, condition, Throttle::Balanced, None));
    }
}
