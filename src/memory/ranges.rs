//! A set of host address ranges, each present while its guard lives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

/// Ranges grouped by the bit length of their size, then keyed by start and end, with each one's
/// guard count. The size bound limits an overlap search to ranges that start nearby.
type Groups = BTreeMap<u32, BTreeMap<(usize, usize), usize>>;

#[derive(Default)]
pub struct RangeSet {
    groups: Arc<Mutex<Groups>>,
    /// The ranges of blocking calls: at most one per thread, and cheaper to insert.
    scoped_ranges: Mutex<Vec<Range<usize>>>,
}

pub struct RangeGuard {
    groups: Arc<Mutex<Groups>>,
    range: Range<usize>,
}

fn get_group_key(range: &Range<usize>) -> u32 {
    usize::BITS - range.len().leading_zeros()
}

impl RangeSet {
    pub fn insert(&self, range: Range<usize>) -> RangeGuard {
        *self
            .groups
            .lock()
            .entry(get_group_key(&range))
            .or_default()
            .entry((range.start, range.end))
            .or_default() += 1;
        RangeGuard { groups: self.groups.clone(), range }
    }

    /// Like [`Self::insert`], for the duration of a call.
    pub fn insert_scoped(&self, range: Range<usize>) -> impl Sized {
        self.scoped_ranges.lock().push(range.clone());
        scopeguard::guard(range, |range| {
            let mut scoped_ranges = self.scoped_ranges.lock();
            scoped_ranges
                .iter()
                .position(|other| *other == range)
                .map(|index| scoped_ranges.swap_remove(index));
        })
    }

    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        let overlaps = |other: &Range<usize>| other.start < range.end && range.start < other.end;
        if self.scoped_ranges.lock().iter().any(overlaps) {
            return true;
        }
        self.groups.lock().iter().any(|(&bit_length, group)| {
            let max_len = 1usize.checked_shl(bit_length).unwrap_or(usize::MAX);
            let candidates = group.range((range.start.saturating_sub(max_len), 0)..(range.end, 0));
            candidates.rev().any(|(&(_, end), _)| end > range.start)
        })
    }
}

impl Drop for RangeGuard {
    fn drop(&mut self) {
        let (mut groups, key) = (self.groups.lock(), (self.range.start, self.range.end));
        let group = groups.entry(get_group_key(&self.range)).or_default();
        match group.get_mut(&key) {
            Some(guard_count) if *guard_count > 1 => *guard_count -= 1,
            _ => _ = group.remove(&key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn range_is_present_until_last_guard_is_dropped() {
        let set = RangeSet::default();
        let (first, second, _small) =
            (set.insert(100..5000), set.insert(100..5000), set.insert(200..204));
        assert!(set.overlaps(&(4999..6000)) && set.overlaps(&(0..101)));
        assert!(!set.overlaps(&(5000..6000)) && !set.overlaps(&(0..100)));
        drop(first);
        assert!(set.overlaps(&(300..301)));
        drop(second);
        assert!(!set.overlaps(&(300..301)) && set.overlaps(&(203..301)));
    }
}
