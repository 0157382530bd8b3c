//! Points in the order of the commands on backend queues.

use smallvec::SmallVec;

pub type BackendQueueId = usize;

/// The completion of a backend queue's first `count` commands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimelinePoint {
    pub queue: BackendQueueId,
    pub count: u64,
}

/// The latest point on each of several backend queues.
#[derive(Debug, Default)]
pub struct VectorClock(SmallVec<TimelinePoint, 2>);

impl VectorClock {
    pub fn add(&mut self, point: TimelinePoint) {
        match self.0.iter_mut().find(|known| known.queue == point.queue) {
            Some(known) => known.count = known.count.max(point.count),
            None => self.0.push(point),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|point| self.add(point));
    }

    pub fn get_count(&self, queue: BackendQueueId) -> u64 {
        self.iter().find(|point| point.queue == queue).map_or(0, |point| point.count)
    }

    /// Iterates in the order in which the queues were first added.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = TimelinePoint> + '_ {
        self.0.iter().copied()
    }

    pub fn retain(&mut self, predicate: impl Fn(TimelinePoint) -> bool) {
        self.0.retain(|point| predicate(*point));
    }

    pub fn as_single_point(&self) -> Option<TimelinePoint> {
        if let [point] = self.0[..] { Some(point) } else { None }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Clone for VectorClock {
    // The derived implementation uses an iterator, at several times the cost.
    fn clone(&self) -> Self {
        self.as_single_point().map_or_else(|| Self(SmallVec::from(&self.0[..])), Self::from)
    }
}

impl From<TimelinePoint> for VectorClock {
    fn from(point: TimelinePoint) -> Self {
        Self(SmallVec::from([point]))
    }
}
