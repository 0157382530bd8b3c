//! Submits the nodes of a command buffer one by one, with a backend queue for each branch.

use std::sync::Arc;

use smallvec::SmallVec;

use super::queue_pool::{BackendQueuePool, BatchEntry, Placement};
use super::timeline::{TimelinePoint, VectorClock};
use crate::backend::{Fence, ProfilingFences, QueueClass};
use crate::command::{Command, CommandGraph};
use crate::error::Result;

/// Submits every node after `start.dependencies`, and adds their points to `points`, even if it
/// fails. With `is_profiled`, it returns the fences of a marker on either side.
///
/// # Safety
/// `graph` must stay alive until `points` are reached.
pub unsafe fn submit_nodes(
    pool: &mut BackendQueuePool,
    graph: &CommandGraph,
    start: &Placement,
    is_profiled: bool,
    points: &mut VectorClock,
) -> Result<Option<ProfilingFences>> {
    let mut submitter = NodeSubmitter { pool, points };
    let first = is_profiled.then(|| submitter.submit_marker(start)).transpose()?.flatten();
    let root_clock = if is_profiled { &*submitter.points } else { start.dependencies }.clone();

    // A marker reaches no backend queue, and an update can turn a launch into one.
    let is_marker = |index: usize| matches!(graph.nodes[index].command, Command::Marker { .. });
    let is_chain = graph.topology.is_chain && !(0..graph.nodes.len()).any(is_marker);
    let batch_size = if is_chain { graph.nodes.len() } else { 1 };
    // For each node, what its successors must follow.
    let mut clocks = vec![VectorClock::default(); if is_chain { 1 } else { graph.nodes.len() }];
    let mut previous = start.previous;
    for indices in graph.topology.submission_order.chunks(batch_size) {
        let (index, node) = (indices[0], &graph.nodes[indices[0]]);
        let mut dependencies =
            if node.dependencies.is_empty() { root_clock.clone() } else { VectorClock::default() };
        node.dependencies.iter().for_each(|&earlier| dependencies.merge(&clocks[earlier]));
        if is_marker(index) {
            clocks[index] = dependencies;
            continue;
        }
        let create_entry = |&index: &usize| {
            let command = &graph.nodes[index].command;
            let estimate = submitter.pool.history.estimate_duration(command);
            let needs_fence = !is_chain && graph.topology.is_fork[index] && !estimate.is_short;
            BatchEntry { command, estimate, needs_fence }
        };
        let batch: SmallVec<_, 1> = indices.iter().map(create_entry).collect();
        let placement = Placement {
            class: QueueClass { device: node.device, ..start.class },
            owner: start.owner,
            dependencies: &dependencies,
            previous,
            continues_chain: matches!(node.dependencies[..], [only] if !graph.topology.is_fork[only]),
        };
        let (point, _) = submitter.submit_batch(&placement, &batch)?;
        previous = Some(point.queue);
        clocks[index] = point.into();
    }
    let Some(first) = first else { return Ok(None) };
    let dependencies = submitter.points.clone();
    let last = submitter.submit_marker(&Placement { dependencies: &dependencies, ..*start })?;
    Ok(last.map(|last| ProfilingFences { first, last }))
}

/// Created only by [`submit_nodes`], whose caller keeps the nodes alive.
struct NodeSubmitter<'a> {
    pool: &'a mut BackendQueuePool,
    points: &'a mut VectorClock,
}

impl NodeSubmitter<'_> {
    /// Returns the point and the fence of the last command.
    fn submit_batch(
        &mut self,
        placement: &Placement,
        batch: &[BatchEntry],
    ) -> Result<(TimelinePoint, Option<Arc<dyn Fence>>)> {
        // SAFETY: the commands are markers, or nodes that live until `points` are reached.
        let (mut point, mut fences, result) = unsafe { self.pool.submit_batch(placement, batch) };
        if !fences.is_empty() {
            point.count += fences.len() as u64;
            self.points.add(point);
        }
        result.map(|()| (point, fences.pop().flatten()))
    }

    fn submit_marker(&mut self, placement: &Placement) -> Result<Option<Arc<dyn Fence>>> {
        let command = &Command::MARKER;
        let estimate = self.pool.history.estimate_duration(command);
        Ok(self.submit_batch(placement, &[BatchEntry { command, estimate, needs_fence: true }])?.1)
    }
}
