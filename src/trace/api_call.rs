//! Traces API calls.

use super::deferred::{defer_events, write_events};
use super::event_writer::{EventWriter, Track, to_json_string};
use crate::clock::{Nanos, now};
use crate::error::Error;

/// The calls of a stream of launches, other than the enqueue. They do not block.
const NON_BLOCKING_PREFIXES: [&str; 4] =
    ["clSetKernel", "clRetain", "clGetEvent", "clReleaseEvent"];
const LAUNCH_FUNCTION: &str = "clEnqueueNDRangeKernel";

/// An API call in progress.
pub struct ApiCallSpan {
    name: &'static str,
    start_time: Nanos,
    is_deferred: bool,
}

impl ApiCallSpan {
    /// Records the entry of a call that may block, which identifies it if it never returns.
    #[cold]
    #[inline(never)]
    pub fn begin(name: &'static str) -> Self {
        let may_block = !NON_BLOCKING_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let is_deferred = !may_block || name == LAUNCH_FUNCTION;
        if may_block {
            let time = now();
            record(is_deferred, move |writer, track| {
                writer.add_instant(track, "entry", name, time)
            });
        }
        Self { name, start_time: now(), is_deferred }
    }

    #[cold]
    #[inline(never)]
    pub fn end(self, error: Option<&Error>) {
        let span = self.start_time..now();
        let code = error.map_or(0, |error| error.code);
        let reason = error.map(|error| format!(r#","error":{}"#, to_json_string(&error.reason)));
        record(self.is_deferred && error.is_none(), move |writer, track| {
            let details = format_args!(r#""status":{code}{}"#, reason.unwrap_or_default());
            writer.add_slice(track, "call", self.name, &span, details);
        });
    }
}

fn record(is_deferred: bool, add_events: impl FnOnce(&mut EventWriter, Track) + Send + 'static) {
    match is_deferred {
        true => defer_events(add_events),
        false => write_events(|writer| add_events(writer, Track::from_current_thread())),
    }
}
