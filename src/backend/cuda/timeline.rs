//! Times the work of a traced submission without changing its batches: each graph, each kernel
//! outside a graph, and each other operation lies between two events.

use std::ops::Range;
use std::sync::Arc;

use super::device::CurrentContext;
use super::fence::{DeviceClock, Fence, ProfileStart};
use super::stream::Stream;
use crate::backend::Timing;

struct Interval {
    commands: Range<usize>,
    fence: Fence,
    is_graph: bool,
}

/// An event that cannot be recorded only leaves its commands untimed.
pub struct Timeline {
    clock: Arc<DeviceClock>,
    intervals: Vec<Interval>,
    /// The start of the first operation of the current command that is not a kernel launch.
    operation_start: Option<ProfileStart>,
}

impl Timeline {
    pub fn new(clock: Arc<DeviceClock>) -> Self {
        Self { clock, intervals: Vec::new(), operation_start: None }
    }

    pub fn record_start(&self, current: &CurrentContext, stream: &Stream) -> Option<ProfileStart> {
        self.clock.record_start(current, stream).ok()
    }

    /// A command may consist of several launches, so intervals that share a command are merged.
    pub fn record_end(
        &mut self,
        current: &CurrentContext,
        stream: &Stream,
        start: ProfileStart,
        commands: Range<usize>,
        is_graph: bool,
    ) {
        let Ok(end) = self.clock.timed_events.record_event(current, stream) else { return };
        match self.intervals.last_mut() {
            Some(last) if last.commands.end > commands.start => {
                (last.commands.end, last.fence.end) = (commands.end, end);
                last.is_graph |= is_graph;
            }
            _ => {
                let fence = Fence { end, start: Some(start), context: current.context.clone() };
                self.intervals.push(Interval { commands, fence, is_graph });
            }
        }
    }

    pub fn begin_operation(&mut self, current: &CurrentContext, stream: &Stream) {
        if self.operation_start.is_none() {
            self.operation_start = self.record_start(current, stream);
        }
    }

    pub fn end_command(&mut self, current: &CurrentContext, stream: &Stream, index: usize) {
        if let Some(start) = self.operation_start.take() {
            self.record_end(current, stream, start, index..index + 1, false);
        }
    }

    pub fn into_timings(self) -> impl Iterator<Item = Timing> {
        self.intervals.into_iter().map(|Interval { commands, fence, is_graph }| Timing {
            commands,
            fence: Arc::new(fence),
            is_graph,
        })
    }
}
