//! Finds the minimal set of earlier steps that a step must wait for.

use super::model::{AREA_WORD_COUNTS, Operation};

/// Queues with an even index are in-order.
pub const QUEUE_COUNT: usize = 4;

pub fn is_in_order(queue: usize) -> bool {
    queue.is_multiple_of(2)
}

/// A step's index and its queue.
type Access = (usize, usize);

#[derive(Default)]
pub struct HazardTracker {
    writers: [Option<Access>; AREA_WORD_COUNTS.len()],
    readers: [Vec<Access>; AREA_WORD_COUNTS.len()],
    barriers: [usize; QUEUE_COUNT],
}

impl HazardTracker {
    /// The steps that conflict with `operation`, except those that `queue` already orders before
    /// it.
    pub fn find_dependencies(&self, operation: &Operation, queue: usize) -> Vec<usize> {
        let mut conflicts = Vec::new();
        for (area, is_write) in operation.list_accesses() {
            conflicts.extend(self.writers[area]);
            conflicts.extend(self.readers[area].iter().filter(|_| is_write));
        }
        let is_implied = |&(step, step_queue): &Access| {
            step_queue == queue && (is_in_order(step_queue) || step < self.barriers[step_queue])
        };
        conflicts.retain(|conflict| !is_implied(conflict));
        let mut steps: Vec<_> = conflicts.into_iter().map(|(step, _)| step).collect();
        steps.sort();
        steps.dedup();
        steps
    }

    pub fn record_step(&mut self, step: usize, operation: &Operation, queue: usize) {
        for (area, is_write) in operation.list_accesses() {
            if is_write {
                self.writers[area] = Some((step, queue));
                self.readers[area].clear();
            } else {
                self.readers[area].push((step, queue));
            }
        }
        match *operation {
            Operation::Barrier => self.barriers[queue] = step,
            Operation::Recreate { area, .. } => {
                self.writers[area] = None;
                self.readers[area].clear();
            }
            _ => {}
        }
    }
}
