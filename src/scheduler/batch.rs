//! Decides which commands are submitted together, and which of them get a fence.

use std::sync::Arc;

use smallvec::SmallVec;

use super::completion::{Dependency, OBSERVED, REQUESTED};
use super::pending::QueuedCommand;
use super::queue_pool::{BackendQueuePool, BatchEntry};
use super::shared::SchedulerShared;
use super::submission_queue::SubmissionQueue;
use super::timeline::VectorClock;
use super::timing::DurationEstimate;
use crate::command::{Command, CopyCommand, MemoryLocation};

pub fn requires_staging(shared: &SchedulerShared, copy: &CopyCommand) -> bool {
    // A vendor may copy the source of a small write at once, before an earlier read has filled it.
    let has_pending_source = || match &copy.source {
        MemoryLocation::Host(host) => {
            host.is_pageable && shared.pending_host_writes.overlaps(&host.span.to_range())
        }
        _ => false,
    };
    // Behind a semaphore wait, the vendor would block while the signal needs the scheduler lock.
    let may_deadlock = || shared.semaphore_wait_count.is_positive() && copy.may_block_caller();
    let staging = shared.staging.as_ref();
    staging.is_some_and(|staging| {
        staging.is_beneficial(copy) || has_pending_source() || may_deadlock()
    })
}

/// Whether a command gets a fence of its own.
///
/// On an accelerator a fence costs more than a short command takes, so the next fence is used
/// instead. The backend queue pool inserts one before any command that may run for long.
pub fn needs_fence(
    shared: &SchedulerShared,
    queue: &SubmissionQueue,
    queued: &QueuedCommand,
    estimate: &DurationEstimate,
) -> bool {
    let is_precise = queue.mode.class.is_profiled || !shared.capabilities.is_accelerator;
    (queued.has_any_flag(OBSERVED) && (is_precise || !estimate.is_short))
        || (queued.has_any_flag(OBSERVED | REQUESTED) && !estimate.is_reliable)
}

/// The backend commands for the first incoming command, whose estimate is `first_estimate`, and for
/// the short ones after it. Also returns the number of commands, which includes virtual markers.
pub fn plan_batch<'a>(
    shared: &SchedulerShared,
    queue: &'a SubmissionQueue,
    pool: &BackendQueuePool,
    batch_clock: &VectorClock,
    first_estimate: DurationEstimate,
    max_batch_size: usize,
) -> (SmallVec<BatchEntry<'a>, 2>, usize) {
    let (mut batch, mut command_count) = (SmallVec::new(), 0);
    let mut has_unfenced_request = false;
    for queued in queue.incoming.iter().take(max_batch_size) {
        let (command, is_first) = (&queued.command, command_count == 0);
        let estimate =
            if is_first { first_estimate } else { pool.history.estimate_duration(command) };
        let needs_fence = needs_fence(shared, queue, queued, &estimate);
        let is_batchable = || match command {
            Command::Launch(_) | Command::Fill(_) => true,
            Command::Marker { .. } => !needs_fence && queue.mode.is_in_order,
            Command::Copy(copy) => !requires_staging(shared, copy),
            _ => false,
        };
        let may_delay_request = has_unfenced_request && !estimate.is_reliable;
        if !is_first
            && (!estimate.is_short
                || may_delay_request
                || !is_batchable()
                || !continues_batch(queue, pool, batch_clock, command_count))
        {
            break;
        }
        if is_first || !matches!(command, Command::Marker { .. }) {
            batch.push(BatchEntry { command, estimate, needs_fence });
        }
        has_unfenced_request = !needs_fence && (has_unfenced_request || queued.is_requested());
        command_count += 1;
        if !estimate.is_short || queued.copy_out.is_some() {
            break;
        }
    }
    (batch, command_count)
}

/// Whether the incoming command at `index` needs no dependency of its own if it joins the commands
/// before it, which are ordered after `batch_clock`. Out of order, it must also depend on the last of
/// them, or joining would keep it from overlapping them.
fn continues_batch(
    queue: &SubmissionQueue,
    pool: &BackendQueuePool,
    batch_clock: &VectorClock,
    index: usize,
) -> bool {
    let refers_to = |dependency: &Dependency, other: &QueuedCommand| {
        other.completion.as_ref().is_some_and(|own| Arc::ptr_eq(own, &dependency.completion))
    };
    let precedes_batch = |dependency: &Dependency| {
        let mut clock = VectorClock::default();
        dependency.completion.merge_clock_into(&mut clock)
            && !dependency.cancels_dependent()
            && clock.iter().all(|point| {
                pool.is_reached(point) || point.count <= batch_clock.get_count(point.queue)
            })
    };
    let (dependencies, batch) =
        (&queue.incoming[index].dependencies, queue.incoming.range(..index));
    let follows_last =
        || dependencies.iter().any(|each| refers_to(each, &queue.incoming[index - 1]));
    (queue.mode.is_in_order || follows_last())
        && dependencies.iter().all(|each| {
            batch.clone().rev().any(|other| refers_to(each, other)) || precedes_batch(each)
        })
}
