//! Tracks which backend commands are ordered after which semaphore wait.
//!
//! Any other command completes by itself, so a false dependency on it only costs time. A wait
//! completes when it is signalled, and the signal may depend on the command placed after the wait.

use std::collections::VecDeque;

use crate::scheduler::timeline::{TimelinePoint, VectorClock};

/// Empty while no backend queue has an incomplete wait.
#[derive(Default)]
pub struct SemaphoreWaitTracker {
    /// For each queue, in order. Each entry includes the incomplete waits of the earlier ones.
    queues: Vec<VecDeque<WaitEntry>>,
}

struct WaitEntry {
    /// The queue's first command that is one of `waits`, or is ordered after it.
    first_command: u64,
    waits: VectorClock,
}

impl SemaphoreWaitTracker {
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn add_waits(&mut self, first: TimelinePoint, waits: VectorClock) {
        if self.queues.len() <= first.queue {
            self.queues.resize_with(first.queue + 1, VecDeque::new);
        }
        self.queues[first.queue].push_back(WaitEntry { first_command: first.count, waits });
    }

    pub fn remove_reached(&mut self, is_reached: impl Fn(TimelinePoint) -> bool) {
        for entries in &mut self.queues {
            while entries.pop_front_if(|entry| entry.waits.iter().all(&is_reached)).is_some() {}
        }
        while self.queues.pop_if(|entries| entries.is_empty()).is_some() {}
    }

    /// The waits that `clock` is ordered after. Some may have completed.
    pub fn find_waits(&self, clock: &VectorClock) -> VectorClock {
        let mut waits = VectorClock::default();
        for point in clock.iter() {
            let Some(entries) = self.queues.get(point.queue) else { continue };
            let end = entries.partition_point(|entry| entry.first_command <= point.count);
            entries.range(..end).next_back().inspect(|entry| waits.merge(&entry.waits));
        }
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_later_commands_are_ordered_after_a_wait() {
        let at = |queue, count| VectorClock::from(TimelinePoint { queue, count });
        let wait = TimelinePoint { queue: 0, count: 5 };
        let mut tracker = SemaphoreWaitTracker::default();
        tracker.add_waits(wait, wait.into());
        tracker.add_waits(TimelinePoint { queue: 2, count: 3 }, wait.into());
        assert!(
            tracker.find_waits(&at(2, 2)).is_empty() && tracker.find_waits(&at(1, 9)).is_empty()
        );
        assert_eq!(tracker.find_waits(&at(2, 3)).as_single_point(), Some(wait));
        tracker.remove_reached(|_| false);
        assert_eq!(tracker.find_waits(&at(2, 9)).as_single_point(), Some(wait));
        tracker.remove_reached(|point| point == wait);
        assert!(tracker.is_empty());
    }
}
