//! A backend queue that times every command, and stores the results until they are taken.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::ptr::from_ref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::deferred::write_deferred_events;
use super::event_writer::{EventWriter, Track};
use super::file::is_enabled;
use crate::backend::{BackendQueue, Context, FenceList, QueueClass, Submission, Timing};
use crate::cl::*;
use crate::clock::{Nanos, now};
use crate::command::Command;
use crate::error::Result;

/// Keyed by [`get_command_id`], oldest first: a command buffer may be in flight several times.
static SUBMISSIONS: LazyLock<Mutex<FxHashMap<usize, VecDeque<Arc<TracedSubmission>>>>> =
    LazyLock::new(Mutex::default);

/// Shared by the commands of one [`Timing`].
struct TracedSubmission {
    queue_track: Arc<QueueTrack>,
    /// The time inside the backend's `submit`.
    submit_span: Range<Nanos>,
    timing: Timing,
    execution: OnceLock<Option<Execution>>,
}

struct QueueTrack {
    track: Track,
    clock: Mutex<ClockConverter>,
}

struct TracedQueue {
    inner: Arc<dyn BackendQueue>,
    /// Whether the scheduler requested a profiled queue. `inner` is always one.
    is_profiled: bool,
    queue_track: Arc<QueueTrack>,
}

/// Where and when a command ran.
#[derive(Clone)]
pub struct Execution {
    pub track: Track,
    pub submit_time: Nanos,
    pub span: Range<Nanos>,
    /// The command was a node of a graph, and `span` is the graph's.
    pub is_in_graph: bool,
}

#[cold]
pub fn create_traced_queue(
    context: &dyn Context,
    class: QueueClass,
) -> Result<Arc<dyn BackendQueue>> {
    static QUEUE_COUNT: AtomicUsize = AtomicUsize::new(0);
    let QueueClass { device, is_profiled, .. } = class;
    let inner = context.create_queue(QueueClass { is_profiled: true, ..class })?;
    let track =
        Track::from_name(&format!("device {device}, lane {}", QUEUE_COUNT.fetch_add(1, Relaxed)));
    Ok(Arc::new(TracedQueue {
        inner,
        is_profiled,
        queue_track: Arc::new(QueueTrack { track, clock: Mutex::default() }),
    }))
}

/// An address that is stable when `command` is moved. `None` if no backend queue executes it.
fn get_command_id(command: &Command) -> Option<usize> {
    Some(match command {
        Command::Copy(copy) => from_ref(&**copy).addr(),
        Command::Fill(fill) => from_ref(&**fill).addr(),
        Command::Launch(launch) => from_ref(&**launch).addr(),
        Command::NativeKernel(payload) => from_ref(&**payload).addr(),
        Command::Map(map) => from_ref(&**map).addr(),
        Command::Migrate(migrate) => from_ref(&**migrate).addr(),
        Command::Semaphore(payload) => from_ref(&**payload).addr(),
        Command::OwnershipTransfer(transfer) => from_ref(&**transfer).addr(),
        Command::Unmap { address, .. } => address.0,
        _ => return None,
    })
}

impl BackendQueue for TracedQueue {
    unsafe fn submit(&self, batch: &[Submission], fences: &mut FenceList) -> Result<()> {
        // The vendor may hang or crash in the submission.
        write_deferred_events();
        let (first_index, submit_time, mut timings) = (fences.len(), now(), Vec::new());
        // SAFETY: the caller has the same obligations as for `inner.submit_timed`.
        let result =
            unsafe { self.inner.submit_timed(batch, self.is_profiled, fences, &mut timings) };
        let (submit_span, mut submissions) = (submit_time..now(), SUBMISSIONS.lock());
        for timing in timings.into_iter().filter(|_| is_enabled()) {
            let accepted_indices = timing.commands.start..timing.commands.end.min(fences.len());
            let record = Arc::new(TracedSubmission {
                queue_track: self.queue_track.clone(),
                submit_span: submit_span.clone(),
                timing,
                execution: OnceLock::new(),
            });
            let commands = accepted_indices.map(|index| batch[index - first_index].command);
            for command_id in commands.filter_map(get_command_id) {
                submissions.entry(command_id).or_default().push_back(record.clone());
            }
        }
        result
    }

    fn flush(&self) -> Result<()> {
        self.inner.flush()
    }

    fn finish(&self) -> Result<()> {
        self.inner.finish()
    }
}

/// The execution of a completed command, if it reached a backend queue and has profiling times.
pub fn take_execution(command: &Command) -> Option<Execution> {
    let submission = match SUBMISSIONS.lock().entry(get_command_id(command)?) {
        Entry::Occupied(entry) if entry.get().len() == 1 => entry.remove().pop_front(),
        Entry::Occupied(mut entry) => entry.get_mut().pop_front(),
        Entry::Vacant(_) => None,
    }?;
    submission.execution.get_or_init(|| submission.read_execution()).clone()
}

impl TracedSubmission {
    /// Also writes the slice of a graph, which belongs to no single command.
    fn read_execution(&self) -> Option<Execution> {
        let Self { queue_track, submit_span, timing, .. } = self;
        let [queued, start, end] =
            [CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]
                .map(|name| timing.fence.get_timestamp(name).ok());
        let span = queue_track.clock.lock().convert_to_host_span(
            queued?,
            start?..end?,
            submit_span,
            now(),
        );
        let track = queue_track.track;
        if timing.is_graph {
            let mut writer = EventWriter::new();
            let details = format_args!(r#""commands":{}"#, timing.commands.len());
            writer.add_slice(track, "graph", "graph", &span, details);
            writer.flush();
        }
        Some(Execution {
            track,
            submit_time: submit_span.start,
            span,
            is_in_graph: timing.is_graph,
        })
    }
}

/// Maps a device's clock to the host's. OpenCL 1.2 cannot read both at once, and they drift.
#[derive(Default)]
struct ClockConverter {
    /// Host time minus device time.
    offset: Option<i128>,
    /// The end of the latest execution, in device time and in host time.
    latest_end: (cl_ulong, Nanos),
}

impl ClockConverter {
    /// Converts `device_span` to host time. The device recorded `queued` during `submit_span`, and
    /// the command had completed by `observed_time`. The offset changes only as much as those
    /// bounds require. The duration is preserved exactly.
    fn convert_to_host_span(
        &mut self,
        queued: cl_ulong,
        device_span: Range<cl_ulong>,
        submit_span: &Range<Nanos>,
        observed_time: Nanos,
    ) -> Range<Nanos> {
        let compute_offset = |host: Nanos, device: cl_ulong| i128::from(host) - i128::from(device);
        let queued = if queued == 0 { device_span.start } else { queued.min(device_span.start) };
        let max_offset = compute_offset(submit_span.end, queued)
            .min(compute_offset(observed_time, device_span.end));
        let min_offset = compute_offset(submit_span.start, queued);
        let offset =
            *self.offset.insert(self.offset.unwrap_or(min_offset).max(min_offset).min(max_offset));

        // Viewers drop a slice that overlaps the one before it.
        let is_latest = device_span.start >= self.latest_end.0;
        let min_start =
            if is_latest { self.latest_end.1.max(submit_span.start) } else { submit_span.start };
        let start = (i128::from(device_span.start) + offset).max(min_start.into()) as Nanos;
        let end = start + device_span.end.saturating_sub(device_span.start);
        if is_latest {
            self.latest_end = (device_span.end, end);
        }
        start..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clock_drift_is_corrected_without_overlapping_slices() {
        let mut clock = ClockConverter::default();
        assert_eq!(clock.convert_to_host_span(9000, 9010..9050, &(100..105), 200), 110..150);
        assert_eq!(clock.convert_to_host_span(9010, 9050..9060, &(108..112), 200), 150..160);
        // The device's clock has gained 10 ns on the host's.
        assert_eq!(clock.convert_to_host_span(9030, 9060..9070, &(118..120), 200), 160..170);
        assert_eq!(clock.convert_to_host_span(9400, 9410..9420, &(485..495), 600), 500..510);
    }
}
