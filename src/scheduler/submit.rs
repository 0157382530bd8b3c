//! The submit step: resolves a command's dependencies, and passes it to a backend queue together
//! with the short commands that follow it, or makes it a host task.

use super::batch::{needs_fence, plan_batch, requires_staging};
use super::completion::{
    CANCELLED, CommandId, Dependency, OBSERVED, QueueId, RETAINED, Subscriber,
};
use super::pending::QueuedCommand;
use super::queue_pool::{BackendQueuePool, Placement};
use super::retire::{notify_subscribers, retire_commands};
use super::shared::SchedulerShared;
use super::state::SchedulerState;
use super::submission_queue::{BlockedCommand, InFlightCommand, PendingHostTask, SubmissionQueue};
use super::timeline::{TimelinePoint, VectorClock};
use super::{graph, replay};
use crate::backend::ProfilingFences;
use crate::cl::*;
use crate::clock;
use crate::command::{AccessSet, Command};

/// The number of commands that one queue submits before the next queue does.
pub const MAX_BATCH_SIZE: usize = 64;
/// The most incomplete host tasks of an in-order queue. Each later command is compared with them.
const MAX_ORDERED_HOST_TASKS: usize = 8;

/// Processes up to `max_count` commands of the ready queues, and returns how many it processed.
pub fn submit_ready_commands(
    shared: &SchedulerShared,
    state: &mut SchedulerState,
    max_count: usize,
) -> usize {
    let mut count = 0;
    while let Some(&id) = state.ready_queues.front().filter(|_| count < max_count) {
        if state.queues.get_mut(id).is_some_and(SubmissionQueue::fetch_commands) {
            let max_batch_size = (MAX_BATCH_SIZE - count % MAX_BATCH_SIZE).min(max_count - count);
            count += schedule_command(shared, state, id, max_batch_size);
            if count % MAX_BATCH_SIZE == 0 {
                state.ready_queues.rotate_left(1);
            }
        } else {
            state.queues.get_mut(id).into_iter().for_each(|queue| queue.is_ready = false);
            state.ready_queues.pop_front();
        }
        // Markers and failed commands retire without a backend queue, and may unblock others.
        if state.ready_queues.is_empty() {
            retire_commands(shared, state);
        }
    }
    count
}

/// Processes the queue's first incoming command, and returns the size of its batch.
fn schedule_command(
    shared: &SchedulerShared,
    state: &mut SchedulerState,
    id: QueueId,
    max_batch_size: usize,
) -> usize {
    let dependencies = &mut state.queues[id].incoming[0].dependencies;
    let is_cancelled = dependencies.iter().any(Dependency::cancels_dependent);
    if is_cancelled {
        // It fails regardless of the rest of its wait list.
        dependencies.retain(|each| !each.propagates_failure || each.completion.is_complete());
    }
    let Some(wait_clock) = resolve_or_block(state, id) else { return 1 };
    let queue = &mut state.queues[id];
    if !is_cancelled && conflicts_with_host_task(shared, queue) {
        queue.awaits_host_task = true;
        return 1;
    }
    if queue.mode.is_in_order && !wait_clock.is_empty() {
        queue.clock.merge(&wait_clock);
        queue.hazards.add_dependencies(&wait_clock);
    }
    let mut submitter = Submitter { shared, state, id, wait_clock };
    if is_cancelled {
        submitter.push_in_flight(VectorClock::default(), CANCELLED);
    } else if submitter.runs_on_host() {
        submitter.create_host_task();
    } else {
        match submitter.state.queues[id].incoming[0] {
            ref queued if is_virtual_marker(queued) => submitter.submit_marker(),
            QueuedCommand { command: Command::Graph(_), .. } => submitter.submit_replay(),
            _ => return submitter.submit_batch(max_batch_size),
        }
    }
    1
}

/// The vector clock of the first incoming command's dependencies. If one of them has none yet, the
/// command becomes blocked instead.
fn resolve_or_block(state: &mut SchedulerState, id: QueueId) -> Option<VectorClock> {
    let (mut clock, mut unresolved_count) = (VectorClock::default(), 0);
    let key = state.last_blocked_key + 1;
    for index in 0..state.queues[id].incoming[0].dependencies.len() {
        let completion = &state.queues[id].incoming[0].dependencies[index].completion;
        if !completion.merge_clock_into(&mut clock) {
            completion.add_subscriber(Subscriber::Blocked { queue: id, key });
            unresolved_count += 1;
            // The dependency may only be waiting for the worker.
            completion.command.into_iter().for_each(|other| state.mark_ready(other.queue));
        }
    }
    if unresolved_count == 0 {
        return Some(clock);
    }
    let queue = &mut state.queues[id];
    let queued = queue.incoming.pop_front()?;
    queue.blocked.insert(key, BlockedCommand { queued, unresolved_count });
    state.last_blocked_key = key;
    state.dependent_count += 1;
    None
}

/// Whether overlapping the first incoming command with the queue's host tasks could be observed.
fn conflicts_with_host_task(shared: &SchedulerShared, queue: &SubmissionQueue) -> bool {
    if !queue.mode.is_in_order || queue.host_tasks.is_empty() {
        return false;
    }
    let can_overlap =
        !queue.mode.class.is_profiled && queue.host_tasks.len() < MAX_ORDERED_HOST_TASKS;
    let access_set = shared.compute_access_set(&queue.incoming[0].command).filter(|_| can_overlap);
    access_set.is_none_or(|own| {
        let mut others = queue.host_tasks.values().map(|task| task.access_set.as_ref());
        others.any(|other| other.is_none_or(|other| other.conflicts_with(&own)))
    })
}

/// Whether it is a marker that completes with its predecessors, without a backend command.
fn is_virtual_marker(queued: &QueuedCommand) -> bool {
    matches!(queued.command, Command::Marker { .. }) && queued.get_profiled_completion().is_none()
}

/// The submission of a queue's first incoming command, whose dependencies are resolved.
struct Submitter<'a> {
    shared: &'a SchedulerShared,
    state: &'a mut SchedulerState,
    id: QueueId,
    /// The vector clock of the command's dependencies.
    wait_clock: VectorClock,
}

impl Submitter<'_> {
    fn split_state(&mut self) -> (&mut SubmissionQueue, &mut BackendQueuePool) {
        (&mut self.state.queues[self.id], &mut self.state.backend_queues)
    }

    /// Called once for each command, since it counts the replays of a command buffer.
    fn runs_on_host(&mut self) -> bool {
        let (shared, queue) = (self.shared, &self.state.queues[self.id]);
        let pool = &mut self.state.backend_queues;
        let clock = if queue.mode.is_in_order { &queue.clock } else { &self.wait_clock };
        match &queue.incoming[0].command {
            Command::Copy(copy) => requires_staging(shared, copy),
            Command::HostFunction(_) => true,
            Command::OwnershipTransfer(transfer) => transfer.host_function.is_some(),
            Command::NestedLaunch(_) => {
                pool.compute_command_count += 1;
                true
            }
            Command::Graph(commands) => {
                graph::should_replay_as_graph(shared, pool, commands, clock)
            }
            _ => false,
        }
    }

    /// The command's access set, if that may let it overlap others of an in-order queue.
    fn compute_access_set(&self) -> Option<AccessSet> {
        let SubmissionQueue { mode, incoming, .. } = &self.state.queues[self.id];
        (mode.is_in_order && !mode.class.is_profiled && self.shared.capabilities.is_discrete)
            .then(|| self.shared.compute_access_set(&incoming[0].command))?
    }

    /// What the command must be ordered after.
    fn find_dependencies(&mut self, access_set: Option<&AccessSet>) -> VectorClock {
        let (queue, pool) = (&mut self.state.queues[self.id], &self.state.backend_queues);
        match access_set {
            Some(access_set) => queue.hazards.find_dependencies(
                access_set,
                queue.incoming[0].command.get_work_item_count(),
                self.shared.capabilities.max_resident_work_items,
                &queue.clock,
                |point| pool.is_reached(point),
            ),
            None if queue.mode.is_in_order => queue.clock.clone(),
            None => self.wait_clock.clone(),
        }
    }

    fn create_host_task(&mut self) {
        let access_set = self.compute_access_set();
        let dependencies = self.find_dependencies(access_set.as_ref());
        let (queue, pool) = self.split_state();
        pool.mark_requested(&dependencies);
        let sequence = queue.incoming[0].sequence;
        let task = PendingHostTask { dependencies, access_set, is_running: false };
        queue.host_tasks.insert(sequence, task);
        self.state.dependent_count += 1;
        self.state.retire_candidates.push_back(CommandId { queue: self.id, sequence });
        self.push_in_flight(VectorClock::default(), CL_COMPLETE);
    }

    fn submit_marker(&mut self) {
        let (queue, pool) = (&self.state.queues[self.id], &self.state.backend_queues);
        let estimate = pool.history.estimate_duration(&Command::MARKER);
        if needs_fence(self.shared, queue, &queue.incoming[0], &estimate) {
            for point in self.find_dependencies(None).iter() {
                self.state.backend_queues.get_fence(point);
            }
        }
        self.push_in_flight(VectorClock::default(), CL_COMPLETE);
    }

    fn submit_replay(&mut self) {
        let (shared, owner, dependencies) = (self.shared, self.id, self.find_dependencies(None));
        let (queue, pool) = self.split_state();
        let (queued, mut points) = (&queue.incoming[0], VectorClock::default());
        let Command::Graph(commands) = &queued.command else { return };
        let (class, previous) = (queue.mode.class, queue.last_backend_queue);
        let placement = Placement {
            class,
            owner,
            dependencies: &dependencies,
            previous,
            continues_chain: false,
        };
        let (profiled, submit_time) = (queued.get_profiled_completion(), clock::now());
        // SAFETY: the command, which owns the nodes, is in flight until `points` are reached.
        let result = unsafe {
            replay::submit_nodes(pool, commands, &placement, profiled.is_some(), &mut points)
        };
        if needs_fence(shared, queue, queued, &pool.history.estimate_duration(&queued.command)) {
            points.iter().for_each(|point| pool.insert_fence(point.queue));
        }
        if let (Some(completion), Ok(Some(fences))) = (profiled, &result) {
            completion.set_profiling_fences(fences.clone(), submit_time);
        }
        let sequence = queued.sequence;
        let status =
            result.map_or_else(|error| queue.record_error(sequence, error), |_| CL_COMPLETE);
        queue.hazards.clear();
        self.push_in_flight(points, status);
    }

    /// Submits the command, and the following ones that only continue its backend queue. A vendor's
    /// launch evicts Clutch's code from the processor's caches, so the batch is planned first,
    /// submitted in one call, and recorded afterwards. Returns the number of commands processed.
    fn submit_batch(&mut self, max_batch_size: usize) -> usize {
        let (shared, owner) = (self.shared, self.id);
        let (queue, pool) = self.split_state();
        let estimate = pool.history.estimate_duration(&queue.incoming[0].command);
        // A stream of short commands does not pay for hazard tracking.
        let is_tracked = !estimate.is_short || !queue.hazards.is_empty();
        let access_set = is_tracked.then(|| self.compute_access_set()).flatten();
        let dependencies = self.find_dependencies(access_set.as_ref());

        let (queue, pool) = self.split_state();
        let is_serial = queue.mode.is_in_order && access_set.is_none();
        let max_batch_size =
            if access_set.is_none() && queue.host_tasks.is_empty() { max_batch_size } else { 1 };
        let (batch, command_count) =
            plan_batch(shared, queue, pool, &dependencies, estimate, max_batch_size);
        let (class, previous) = (queue.mode.class, queue.last_backend_queue);
        let placement = Placement {
            class,
            owner,
            dependencies: &dependencies,
            previous,
            continues_chain: false,
        };
        let submit_time = if class.is_profiled { clock::now() } else { 0 };
        // SAFETY: each accepted command is in flight until its point is reached.
        let (mut point, fences, result) = unsafe { pool.submit_batch(&placement, &batch) };
        drop(batch);

        if !fences.is_empty() {
            match access_set {
                Some(access_set) => {
                    let work_item_count = queue.incoming[0].command.get_work_item_count();
                    let own = TimelinePoint { count: point.count + 1, ..point };
                    queue.hazards.track_command(access_set, work_item_count, own);
                }
                // The command follows everything, so following it is sufficient.
                None if is_serial => {
                    queue.hazards.clear();
                    queue.clock = VectorClock::default();
                }
                None => {}
            }
        }
        let mut fences = fences.into_iter();
        for index in 0..command_count {
            let (queue, pool) = self.split_state();
            let queued = &queue.incoming[0];
            // The first command was classified before, and its event may have been released since.
            if index > 0 && matches!(queued.command, Command::Marker { .. }) {
                self.push_in_flight(VectorClock::default(), CL_COMPLETE);
            } else if let Some(fence) = fences.next() {
                pool.compute_command_count += u64::from(queued.command.uses_compute_units());
                if let Some((completion, fence)) = queued.get_profiled_completion().zip(fence) {
                    let fences = ProfilingFences { first: fence.clone(), last: fence };
                    completion.set_profiling_fences(fences, submit_time);
                }
                point.count += 1;
                self.push_in_flight(point.into(), CL_COMPLETE);
            } else {
                let sequence = queued.sequence;
                let status =
                    result.map_or_else(|e| queue.record_error(sequence, e), |()| CANCELLED);
                self.push_in_flight(VectorClock::default(), status);
                return index + 1;
            }
        }
        command_count
    }

    /// Moves the first incoming command in flight, with `points` as its backend commands.
    fn push_in_flight(&mut self, points: VectorClock, status: cl_int) {
        let state = &mut *self.state;
        let queue = &mut state.queues[self.id];
        let Some(mut queued) = queue.incoming.pop_front() else { return };
        if let Some(point) = points.iter().next() {
            queue.last_backend_queue = Some(point.queue);
            queue.clock.merge(&points);
        }
        let (is_in_order, sequence) = (queue.mode.is_in_order, queued.sequence);
        let clock = match (is_in_order, points.is_empty()) {
            (true, _) => &queue.clock,
            (false, true) => &self.wait_clock,
            (false, false) => &points,
        };
        if queued.is_requested() {
            state.backend_queues.mark_requested(clock);
        }
        // An event that was released at once needs no updates.
        queued.completion.take_if(|completion| !completion.has_any_flag(OBSERVED | RETAINED));
        let has_host_part = queued.copy_out.is_some()
            || (!queue.host_tasks.is_empty()
                && (is_in_order || queue.host_tasks.contains_key(&sequence)));
        let submitted = queued.completion.as_ref().filter(|_| status == CL_COMPLETE);
        submitted.inspect(|completion| completion.advance_status(CL_SUBMITTED));
        // Without a clock, dependents stay blocked until the command has completed.
        let resolved = submitted.filter(|_| !has_host_part).cloned();
        resolved.iter().for_each(|completion| completion.set_clock(clock.clone()));

        queue.awaits_copy_out = is_in_order && queued.copy_out.is_some();
        if queue.push_in_flight(InFlightCommand { queued, points, status }) {
            state.retire_candidates.push_back(CommandId { queue: self.id, sequence });
        }
        state.in_flight_count += 1;
        state.has_changed = true;
        resolved.iter().for_each(|completion| notify_subscribers(self.shared, state, completion));
    }
}
