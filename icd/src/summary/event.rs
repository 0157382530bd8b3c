//! The events of a trace file.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

/// A range of times on the monotonic clock.
pub type Span = Range<Duration>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    #[serde(rename = "ph")]
    pub phase: char,
    #[serde(rename = "cat")]
    pub category: String,
    pub name: String,
    pub id: String,
    pub pid: u32,
    pub tid: u32,
    #[serde(rename = "ts", deserialize_with = "parse_microseconds")]
    pub start: Duration,
    #[serde(rename = "dur", deserialize_with = "parse_microseconds")]
    pub duration: Duration,
    #[serde(rename = "args")]
    pub details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub bytes: u64,
    pub command: Option<u64>,
    pub status: Option<i32>,
    pub error: String,
    /// The command ran as a node of a graph, and has no duration of its own.
    pub in_graph: bool,
}

impl Event {
    pub fn get_span(&self) -> Span {
        self.start..self.start + self.duration
    }
}

fn parse_microseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Ok(Duration::from_nanos((f64::deserialize(deserializer)? * 1e3).round() as u64))
}

/// The time on the clock that the driver uses for its events.
pub fn read_trace_clock() -> Duration {
    let mut time = libc::timespec::default();
    // SAFETY: `clock_gettime` writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Records the program's lifetime, whose end a killed process cannot record itself.
pub fn append_run_event(trace: &Path, span: Span) -> io::Result<()> {
    let pid = std::process::id();
    let [start, duration] = [span.start, span.end - span.start].map(|time| time.as_micros());
    let line = format!(
        r#"{{"ph":"X","pid":{pid},"tid":{pid},"ts":{start},"dur":{duration},"cat":"run","name":"clutch run","args":{{}}}},"#
    );
    File::options().append(true).open(trace)?.write_all((line + "\n").as_bytes())
}
