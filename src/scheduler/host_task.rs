//! Runs the commands that the host drives: staged transfers, graph launches, device-side enqueue
//! and host functions. Their dependents wait for Clutch's completion instead of a fence.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::completion::{CommandId, Completion};
use super::graph;
use super::lock::{SchedulerCore, SchedulerGuard};
use super::pending::QueueMode;
use super::retire::retire_commands;
use super::state::SchedulerState;
use crate::backend::{DedicatedQueue, ProfilingFences, QueueClass};
use crate::cl::*;
use crate::command::{Command, CommandGraph};
use crate::error::Result;
use crate::{clock, trace};

/// A host task that a thread has taken, and must pass to [`run_host_task`].
pub struct HostTask {
    id: CommandId,
    trace_key: trace::CommandKey,
    mode: QueueMode,
    command: Command,
    completion: Option<Arc<Completion>>,
}

/// `None` unless the command is a ready host task.
pub fn take_host_task(state: &mut SchedulerState, id: CommandId) -> Option<HostTask> {
    let queue = state.queues.get_mut(id.queue)?;
    queue.ready_host_tasks.take(&id.sequence)?;
    queue.host_tasks.get_mut(&id.sequence)?.is_running = true;
    let trace_key = queue.shared.to_trace_key(id.sequence);
    if trace::is_enabled() {
        trace::record_host_task_start(trace_key);
    }
    let (mode, queued) = (queue.mode, &queue.get_in_flight(id.sequence)?.queued);
    queued.completion.iter().for_each(|completion| completion.advance_status(CL_RUNNING));
    Some(HostTask {
        id,
        trace_key,
        mode,
        command: queued.command.clone(),
        completion: queued.completion.clone(),
    })
}

/// Releases the lock while `task` runs. On return the command is a retire candidate.
pub fn run_host_task(mut state: SchedulerGuard<'_>, task: HostTask) -> SchedulerGuard<'_> {
    let (core, id @ CommandId { sequence, .. }) = (state.owner, task.id);
    state.backend_queues.flush_all();
    drop(state);
    let result = catch_unwind(AssertUnwindSafe(move || execute_task(core, &task)))
        .unwrap_or_else(|_| Err(error!(CL_OUT_OF_RESOURCES, "a host task panicked")));

    let mut state = SchedulerGuard::lock_as_caller(core);
    let queue = &mut state.queues[id.queue];
    if trace::is_enabled() {
        trace::record_host_task_end(queue.shared.to_trace_key(sequence));
    }
    queue.host_tasks.remove(&sequence);
    queue.awaits_host_task = false;
    if let Err(error) = result {
        let status = queue.record_error(sequence, error);
        queue.get_in_flight(sequence).into_iter().for_each(|command| command.status = status);
    }
    if queue.fetch_commands() {
        state.mark_ready(id.queue);
    }
    state.dependent_count -= 1;
    state.has_changed = true;
    state.retire_candidates.push_back(id);
    state
}

fn execute_task(core: &SchedulerCore, task: &HostTask) -> Result<()> {
    let (shared, QueueMode { class, throttle, .. }) = (&core.shared, task.mode);
    let profiled = task.completion.as_deref().filter(|completion| completion.needs_profiling());
    let submit_time = clock::now();
    let execute = || match (&task.command, &shared.staging) {
        (Command::Copy(copy), Some(staging)) => staging.run_transfer(copy),
        (Command::Graph(commands), _) => {
            graph::run_graph(shared, commands, throttle, |relocate| run_exclusively(core, relocate))
                .inspect(|_| {
                    _ = trace::is_enabled().then(|| trace::record_graph_launch(task.trace_key))
                })
                .unwrap_or_else(|| replay_serially(core, commands, task.mode))
        }
        (Command::HostFunction(function), _) => {
            function();
            Ok(())
        }
        (Command::OwnershipTransfer(transfer), _) if let Some(run) = &transfer.host_function => {
            run()
        }
        _ => bail!(CL_INVALID_OPERATION, "the command cannot run as a host task"),
    };
    let fences = match &task.command {
        Command::NestedLaunch(launch) => {
            let polling = shared.uses_polling(throttle).then_some(throttle);
            shared.device_queues.run_nested_launch(launch, class, polling, profiled.is_some())?
        }
        // Host work is put on the device's clock with a marker on either side.
        _ if profiled.is_some() => Some(with_dedicated_queue(core, class, |queue| {
            let first = queue.submit_with_fence(Command::MARKER)?;
            queue.finish()?;
            execute()?;
            let last = queue.submit_with_fence(Command::MARKER)?;
            queue.finish().map(|()| ProfilingFences { first, last })
        })?),
        _ => return execute(),
    };
    if let Some((completion, fences)) = profiled.zip(fences) {
        completion.set_profiling_fences(fences, submit_time);
    }
    Ok(())
}

fn with_dedicated_queue<T>(
    core: &SchedulerCore,
    class: QueueClass,
    work: impl FnOnce(&mut DedicatedQueue) -> Result<T>,
) -> Result<T> {
    let idle_queues = &core.shared.idle_dedicated_queues;
    let idle = idle_queues.lock().extract_if(.., |queue| queue.class == class).next();
    let mut queue = idle.map_or_else(|| DedicatedQueue::new(&*core.shared.backend, class), Ok)?;
    work(&mut queue).inspect(|_| idle_queues.lock().push(queue))
}

/// Calls `work` while no other command runs. Returns false if that is not possible now.
fn run_exclusively(core: &SchedulerCore, work: &dyn Fn() -> Result<()>) -> Result<bool> {
    let mut state = core.lock();
    let tasks = state.queues.iter().flat_map(|(_, queue)| queue.host_tasks.values());
    if tasks.filter(|task| task.is_running).count() > 1 || state.backend_queues.has_semaphore_wait()
    {
        return Ok(false);
    }
    state.backend_queues.finish_all();
    retire_commands(&core.shared, &mut state);
    work().map(|()| true)
}

/// The fallback for a graph, which has one device.
fn replay_serially(core: &SchedulerCore, commands: &CommandGraph, mode: QueueMode) -> Result<()> {
    with_dedicated_queue(core, mode.class, |queue| {
        commands.nodes.iter().try_for_each(|node| queue.submit(node.command.clone()))?;
        queue.finish_by_polling(&core.shared.tuning, mode.throttle)
    })
}
