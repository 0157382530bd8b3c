//! Lets commands of an in-order queue overlap when their access sets do not conflict.

use super::timeline::{TimelinePoint, VectorClock};
use crate::command::AccessSet;

/// With this many tracked commands, the next one is ordered after all of them.
const MAX_TRACKED_COMMANDS: usize = 128;

/// A queue's incomplete commands since the last one without an access set.
#[derive(Default)]
pub struct HazardTracker {
    /// What every tracked command, and the next one, is ordered after.
    base_clock: VectorClock,
    commands: Vec<TrackedCommand>,
}

struct TrackedCommand {
    access_set: AccessSet,
    point: TimelinePoint,
    /// 0 unless it is a kernel.
    work_item_count: usize,
}

impl HazardTracker {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn clear(&mut self) {
        self.commands.clear();
    }

    /// Orders every later command after `clock`.
    pub fn add_dependencies(&mut self, clock: &VectorClock) {
        self.base_clock.merge(clock);
    }

    /// What a command must be ordered after, where `queue_clock` covers all earlier commands.
    ///
    /// A kernel that would raise the running work-items above `max_work_items` also follows the
    /// last kernel.
    pub fn find_dependencies(
        &mut self,
        access_set: &AccessSet,
        work_item_count: usize,
        max_work_items: usize,
        queue_clock: &VectorClock,
        is_reached: impl Fn(TimelinePoint) -> bool,
    ) -> VectorClock {
        self.commands.retain(|earlier| !is_reached(earlier.point));
        if self.commands.is_empty() || self.commands.len() >= MAX_TRACKED_COMMANDS {
            self.commands.clear();
            self.base_clock = queue_clock.clone();
        }
        let (mut dependencies, mut concurrent) = (self.base_clock.clone(), VectorClock::default());
        let conflicts =
            self.commands.iter().filter(|earlier| earlier.access_set.conflicts_with(access_set));
        conflicts.for_each(|earlier| dependencies.add(earlier.point));
        // One kernel of each backend queue runs at a time.
        let (mut total_work_items, mut last_kernel) = (work_item_count, None);
        for earlier in self.commands.iter().rev().filter(|earlier| earlier.work_item_count > 0) {
            let TimelinePoint { queue, count } = earlier.point;
            if concurrent.get_count(queue) == 0 && dependencies.get_count(queue) < count {
                concurrent.add(earlier.point);
                total_work_items = total_work_items.saturating_add(earlier.work_item_count);
                last_kernel = last_kernel.or(Some(earlier.point));
            }
        }
        if let Some(point) = last_kernel
            && work_item_count > 0
            && total_work_items > max_work_items
        {
            dependencies.add(point);
        }
        dependencies
    }

    pub fn track_command(
        &mut self,
        access_set: AccessSet,
        work_item_count: usize,
        point: TimelinePoint,
    ) {
        // A later command with the same accesses on the same backend queue subsumes an earlier one.
        self.commands.retain(|earlier| {
            earlier.point.queue != point.queue || earlier.access_set != access_set
        });
        self.commands.push(TrackedCommand { access_set, point, work_item_count });
    }
}
