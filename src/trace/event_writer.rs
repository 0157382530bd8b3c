//! Serializes events in the Trace Event Format, one per line.

use std::fmt::{self, Arguments, Display, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::file;
use crate::clock::Nanos;

/// Text as a JSON string. SPIR-V allows any character in a kernel's name.
struct JsonString<'a>(&'a str);

impl Display for JsonString<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' | ..' ' => write!(formatter, "\\u{:04x}", u32::from(character))?,
                _ => formatter.write_char(character)?,
            }
        }
        formatter.write_char('"')
    }
}

pub fn to_json_string(text: &str) -> impl Display {
    JsonString(text)
}

/// A row of the timeline. The format has only threads, so each queue gets a synthetic thread ID.
#[derive(Clone, Copy)]
pub struct Track(u32);

impl Track {
    pub fn from_current_thread() -> Self {
        Self(nix::unistd::gettid().as_raw() as u32)
    }

    pub fn from_name(name: &str) -> Self {
        /// Above Linux's maximum thread ID.
        static NEXT_TRACK_ID: AtomicU32 = AtomicU32::new(1 << 22);
        let (track, mut writer) = (Self(NEXT_TRACK_ID.fetch_add(1, Relaxed)), EventWriter::new());
        let name = to_json_string(name);
        writer.add_event(
            'M',
            track,
            0,
            format_args!(r#""name":"thread_name","args":{{"name":{name}}}"#),
        );
        writer.flush();
        track
    }
}

/// Formats nanoseconds as microseconds, the format's time unit.
struct Microseconds(Nanos);

impl Display for Microseconds {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Buffers events that are appended to the file in one write.
pub struct EventWriter {
    process_id: u32,
    text: String,
}

impl EventWriter {
    pub fn new() -> Self {
        Self { process_id: std::process::id(), text: String::with_capacity(1024) }
    }

    pub fn flush(self) {
        if !self.text.is_empty() {
            file::append_text(&self.text);
        }
    }

    fn add_event(&mut self, phase: char, Track(track): Track, time: Nanos, members: Arguments) {
        let (process_id, time) = (self.process_id, Microseconds(time));
        // Writing to a string cannot fail.
        let _ = writeln!(
            self.text,
            r#"{{"ph":"{phase}","pid":{process_id},"tid":{track},"ts":{time},{members}}},"#
        );
    }

    /// `details` are the members of a JSON object.
    pub fn add_slice(
        &mut self,
        track: Track,
        category: &str,
        name: &str,
        span: &Range<Nanos>,
        details: Arguments,
    ) {
        let (name, duration) = (to_json_string(name), Microseconds(span.end - span.start));
        let members = format_args!(
            r#""dur":{duration},"cat":"{category}","name":{name},"args":{{{details}}}"#
        );
        self.add_event('X', track, span.start, members);
    }

    pub fn add_instant(&mut self, track: Track, category: &str, name: &str, time: Nanos) {
        let members = format_args!(r#""s":"t","cat":"{category}","name":{}"#, to_json_string(name));
        self.add_event('i', track, time, members);
    }

    /// Begins an async span of command `id`. Async spans nest, and belong to no track.
    pub fn begin_span(&mut self, id: u64, name: &str, time: Nanos, details: Arguments) {
        self.add_async_event('b', id, name, time, details);
    }

    pub fn end_span(&mut self, id: u64, name: &str, time: Nanos, details: Arguments) {
        self.add_async_event('e', id, name, time, details);
    }

    fn add_async_event(
        &mut self,
        phase: char,
        id: u64,
        name: &str,
        time: Nanos,
        details: Arguments,
    ) {
        let (id, name) = (self.to_global_id(id), to_json_string(name));
        let members =
            format_args!(r#""id":"{id:#x}","cat":"life","name":{name},"args":{{{details}}}"#);
        self.add_event(phase, Track(self.process_id), time, members);
    }

    /// Starts flow `id` at the slice that `track` has at `time`.
    pub fn begin_flow(&mut self, id: u64, track: Track, time: Nanos) {
        let id = self.to_global_id(id);
        self.add_event(
            's',
            track,
            time,
            format_args!(r#""id":"{id:#x}","cat":"flow","name":"then""#),
        );
    }

    pub fn end_flow(&mut self, id: u64, track: Track, time: Nanos) {
        let id = self.to_global_id(id);
        let members = format_args!(r#""id":"{id:#x}","cat":"flow","name":"then","bp":"e""#);
        self.add_event('f', track, time, members);
    }

    /// Viewers match IDs across processes, so the process ID is included.
    fn to_global_id(&self, id: u64) -> u64 {
        u64::from(self.process_id) << 40 | id
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_string_escapes_special_characters() {
        assert_eq!(super::to_json_string("a\"\\\né").to_string(), r#""a\u0022\u005c\u000aé""#);
    }
}
