//! Estimates the duration of commands from earlier measurements.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::{Tuning, estimate_wake_time};
use crate::clock::{self, Nanos};
use crate::command::Command;

const MAX_KERNEL_COUNT: usize = 4096;
/// In bytes per nanosecond.
const HOST_BANDWIDTH: usize = 25;
const DEVICE_BANDWIDTH: usize = 500;

/// What a launch is measured by.
#[derive(Clone, Copy, PartialEq)]
struct LaunchKey {
    /// The kernel, and the order of magnitude of its range.
    signature: u64,
    /// `None` if the contents of memory can influence the duration.
    input_hash: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct DurationEstimate {
    key: Option<LaunchKey>,
    min: Nanos,
    max: Nanos,
    pub is_short: bool,
    pub is_long: bool,
    /// The estimate cannot be far too low: it is computed from a size, or everything that
    /// determines the duration is the same as in a measured launch.
    pub is_reliable: bool,
}

pub struct DurationHistory {
    pub tuning: Tuning,
    /// The latest durations of each signature, with their input hashes.
    samples: FxHashMap<u64, [(Nanos, Option<u64>); 4]>,
}

impl DurationHistory {
    pub fn new(tuning: Tuning) -> Self {
        Self { tuning, samples: FxHashMap::default() }
    }

    pub fn estimate_duration(&self, command: &Command) -> DurationEstimate {
        let tuning = &self.tuning;
        let create = |key, min, max, is_reliable| {
            let (is_short, is_long) = (max < tuning.short_command, max >= tuning.long_command);
            DurationEstimate { key, min, max, is_short, is_long, is_reliable }
        };
        let estimate_transfer = |size: usize, bandwidth: usize| {
            create(None, 0, tuning.transfer_latency + (size / bandwidth) as Nanos, true)
        };
        match command {
            Command::Launch(launch) => {
                let magnitude = u64::from(launch.range.count_work_items().leading_zeros());
                let (signature, input_hash) =
                    (launch.kernel.resource.id << 8 | magnitude, launch.hash_duration_inputs());
                let key = Some(LaunchKey { signature, input_hash });
                let Some(samples) = self.samples.get(&signature) else {
                    return create(key, 0, tuning.unmeasured_command, false);
                };
                let [a, b, c, d] = samples.map(|(duration, _)| duration);
                let is_measured = samples.iter().any(|&(_, hash)| hash == input_hash);
                let is_reliable = input_hash.is_some() && is_measured;
                create(key, a.min(b).min(c).min(d), a.max(b).max(c).max(d), is_reliable)
            }
            Command::Copy(copy) if copy.is_host_transfer() => {
                estimate_transfer(copy.get_byte_count(), HOST_BANDWIDTH)
            }
            Command::Copy(copy) => estimate_transfer(copy.get_byte_count(), DEVICE_BANDWIDTH),
            Command::Fill(fill) => {
                estimate_transfer(fill.extent.iter().product(), DEVICE_BANDWIDTH)
            }
            Command::Map(map) => estimate_transfer(map.extent.iter().product(), HOST_BANDWIDTH),
            Command::Unmap { memory: Some(memory), .. } => {
                estimate_transfer(memory.size, HOST_BANDWIDTH)
            }
            Command::Marker { .. } => create(None, 0, 0, true),
            _ => create(None, 0, tuning.unmeasured_command, false),
        }
    }

    fn record_duration(&mut self, key: LaunchKey, duration: Nanos) {
        if self.samples.len() >= MAX_KERNEL_COUNT {
            self.samples.clear();
        }
        let sample = (duration, key.input_hash);
        let samples = self.samples.entry(key.signature).or_insert([sample; 4]);
        *samples = [sample, samples[0], samples[1], samples[2]];
    }
}

/// Consecutive commands with the same estimate.
struct CommandRun {
    estimate: DurationEstimate,
    count: u64,
    /// They waited for another backend queue, so the measured time is not their duration.
    is_delayed: bool,
}

/// Measures the incomplete commands of one backend queue, from the host.
#[derive(Default)]
pub struct QueueTimer {
    runs: VecDeque<CommandRun>,
    /// When the oldest command could start.
    start_time: Nanos,
    max_total: Nanos,
}

/// How the completion of some commands was observed.
pub struct CompletionSample {
    /// When the last of them was submitted.
    pub submit_time: Nanos,
    /// When they were last observed incomplete, or 0.
    pub last_incomplete_time: Nanos,
    pub complete_time: Nanos,
}

impl QueueTimer {
    pub fn record_submission(&mut self, estimate: DurationEstimate, is_delayed: bool) {
        self.max_total += estimate.max;
        match self.runs.back_mut() {
            Some(last) if last.estimate == estimate && last.is_delayed == is_delayed => {
                last.count += 1
            }
            last => {
                if last.is_none() {
                    self.start_time = clock::now();
                }
                self.runs.push_back(CommandRun { estimate, count: 1, is_delayed });
            }
        }
    }

    /// Updates `history` from the oldest `count` commands, which have completed.
    pub fn record_completion(
        &mut self,
        mut count: u64,
        sample: &CompletionSample,
        history: &mut DurationHistory,
    ) {
        // The count and the keys of the short commands, and those of the others.
        let mut groups = [(0, SmallVec::<LaunchKey, 2>::new()), (0, SmallVec::new())];
        let mut is_delayed = false;
        while let Some(run) = self.runs.front_mut().filter(|_| count > 0) {
            let completed_count = count.min(run.count);
            let (group_count, keys) = &mut groups[usize::from(!run.estimate.is_short)];
            *group_count += completed_count;
            keys.extend(run.estimate.key.filter(|key| keys.last() != Some(key)));
            is_delayed |= run.is_delayed;
            self.max_total -= run.estimate.max * completed_count;
            count -= completed_count;
            run.count -= completed_count;
            if run.count == 0 {
                self.runs.pop_front();
            }
        }
        let start_time = std::mem::replace(&mut self.start_time, sample.complete_time);
        // The time is attributed to the commands that are not known to be short, if there are any.
        let (count, keys) = &groups[usize::from(groups[1].0 > 0)];
        if is_delayed || keys.is_empty() {
            return;
        }
        // A queue that waited for the host was idle in between, which the last submit time shows.
        let compute_mean = |end: Nanos| {
            (end.saturating_sub(start_time) / count).min(end.saturating_sub(sample.submit_time))
        };
        // Short commands get an upper bound. Others get a lower bound, since sleeping too long
        // costs more than waking too early.
        let limit = history.tuning.short_command;
        let duration =
            Some(compute_mean(sample.complete_time)).filter(|&max| max < limit).or_else(|| {
                Some(compute_mean(sample.last_incomplete_time)).filter(|&min| min >= limit)
            });
        if let Some(duration) = duration {
            keys.iter().for_each(|&key| history.record_duration(key, duration));
        }
    }

    /// Whether all commands are expected to complete within `short_wait`. Short commands mostly
    /// run while the next ones are being submitted.
    pub fn is_almost_complete(&self, tuning: &Tuning, are_all_short: bool) -> bool {
        let has_elapsed = || self.start_time + self.max_total < clock::now() + tuning.short_wait;
        (self.max_total < tuning.short_wait || (are_all_short && has_elapsed()))
            && self.runs.iter().all(|run| !run.is_delayed)
    }

    /// A time safely before the oldest `count` commands are expected to complete.
    pub fn estimate_wake_time(&self, tuning: &Tuning, mut count: u64) -> Nanos {
        let mut expected = 0;
        for run in &self.runs {
            let run_count = count.min(run.count);
            expected += run.estimate.min * run_count;
            count -= run_count;
            if count == 0 {
                break;
            }
        }
        estimate_wake_time(tuning, self.start_time, expected)
    }
}
