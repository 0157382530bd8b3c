//! Divides the time of a run among the activities that can bound a program.

use std::collections::HashMap;
use std::time::Duration;

use super::event::Span;

/// A shorter gap between two launch calls of a thread is part of the launch overhead. It holds the
/// program's loop and the write to the trace.
const MAX_LAUNCH_GAP: Duration = Duration::from_micros(50);

/// Where activities overlap, the time belongs to the one that is listed first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Kernels,
    Transfers,
    Builds,
    /// A call that enqueues or waits, and that never returned.
    UnfinishedCommands,
    Launches,
    /// A traced process is running.
    Host,
}

impl Activity {
    pub const ALL: [Self; 6] = [
        Self::Kernels,
        Self::Transfers,
        Self::Builds,
        Self::UnfinishedCommands,
        Self::Launches,
        Self::Host,
    ];

    pub fn from_call(name: &str) -> Self {
        const BUILD_PREFIXES: [&str; 5] =
            ["clBuild", "clCompile", "clLink", "clCreateProgram", "clCreateKernel"];
        const LAUNCH_PREFIXES: [&str; 7] = [
            "clEnqueue",
            "clSetKernel",
            "clFlush",
            "clFinish",
            "clWaitForEvents",
            "clGetEvent",
            "clReleaseEvent",
        ];
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|each| name.starts_with(each));
        match (has_prefix(&BUILD_PREFIXES), has_prefix(&LAUNCH_PREFIXES)) {
            (true, _) => Self::Builds,
            (_, true) => Self::Launches,
            _ => Self::Host,
        }
    }

    /// `None` for a slice that is not work on a device, such as a marker or a semaphore wait.
    pub fn from_command(category: &str, name: &str) -> Option<Self> {
        match (category, name) {
            ("kernel" | "graph", _) | ("command", "fill" | "native kernel" | "command buffer") => {
                Some(Self::Kernels)
            }
            ("transfer", _) | ("command", "map" | "unmap" | "migrate") => Some(Self::Transfers),
            _ => None,
        }
    }

    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Kernels | Self::Transfers)
    }
}

#[derive(Default)]
pub struct Timeline {
    spans: Vec<(Activity, Span)>,
    /// By process and thread, the index in `spans` of the latest launch call.
    latest_launch_indices: HashMap<(u32, u32), usize>,
    /// From the submission of each kernel's first launch to its start.
    first_launch_delays: Vec<Span>,
}

impl Timeline {
    pub fn add_span(&mut self, activity: Activity, span: Span) {
        if !span.is_empty() {
            self.spans.push((activity, span));
        }
    }

    pub fn add_call(&mut self, thread: (u32, u32), name: &str, span: Span) {
        match Activity::from_call(name) {
            Activity::Host => {}
            Activity::Launches => match self.latest_launch_indices.get(&thread) {
                Some(&index) if span.start <= self.spans[index].1.end + MAX_LAUNCH_GAP => {
                    let merged = &mut self.spans[index].1;
                    *merged = merged.start.min(span.start)..merged.end.max(span.end);
                }
                _ => {
                    self.latest_launch_indices.insert(thread, self.spans.len());
                    self.spans.push((Activity::Launches, span));
                }
            },
            activity => self.add_span(activity, span),
        }
    }

    pub fn add_first_launch_delay(&mut self, span: Span) {
        self.first_launch_delays.push(span);
    }

    /// Returns the time of each activity, in the order of [`Activity::ALL`].
    pub fn compute_times(mut self) -> [Duration; Activity::ALL.len()] {
        self.add_deferred_builds();
        let boundaries = self.spans.iter().flat_map(|(activity, span)| {
            [(span.start, *activity as usize, 1), (span.end, *activity as usize, -1)]
        });
        let mut boundaries: Vec<(Duration, usize, i64)> = boundaries.collect();
        boundaries.sort_unstable();
        let (mut open_counts, mut times) = ([0; Activity::ALL.len()], [Duration::ZERO; _]);
        for &[(start, activity_index, change), (end, ..)] in boundaries.array_windows() {
            open_counts[activity_index] += change;
            if let Some(index) = open_counts.iter().position(|&count| count > 0) {
                times[index] += end - start;
            }
        }
        times
    }

    /// PoCL compiles a kernel at its first launch, and NVIDIA loads it then. So the idle time that
    /// directly precedes a first launch counts as a build.
    fn add_deferred_builds(&mut self) {
        let device_spans = self.spans.iter().filter(|(activity, _)| activity.is_on_device());
        let mut end_times = Vec::from_iter(device_spans.map(|(_, span)| span.end));
        end_times.sort_unstable();
        for delay in std::mem::take(&mut self.first_launch_delays) {
            let earlier_ends = &end_times[..end_times.partition_point(|&end| end <= delay.end)];
            let start = earlier_ends.last().map_or(delay.start, |&end| end.max(delay.start));
            self.add_span(Activity::Builds, start..delay.end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_span(start: u64, end: u64) -> Span {
        Duration::from_micros(start)..Duration::from_micros(end)
    }

    #[test]
    fn each_instant_belongs_to_one_activity() {
        let mut timeline = Timeline::default();
        timeline.add_span(Activity::Host, to_span(0, 1000));
        timeline.add_span(Activity::Host, to_span(5000, 5100));
        timeline.add_call((1, 1), "clBuildProgram", to_span(0, 100));
        timeline.add_call((1, 1), "clEnqueueNDRangeKernel", to_span(200, 210));
        timeline.add_call((1, 1), "clFinish", to_span(220, 600));
        timeline.add_span(Activity::Kernels, to_span(300, 400));
        timeline.add_span(Activity::Kernels, to_span(350, 420));
        timeline.add_span(Activity::Transfers, to_span(400, 450));
        timeline.add_span(Activity::Kernels, to_span(500, 510));
        // Only the 50 µs after the transfer are a build.
        timeline.add_first_launch_delay(to_span(210, 500));
        let expected = [130, 30, 150, 0, 190, 600];
        assert_eq!(timeline.compute_times(), expected.map(Duration::from_micros));
    }
}
