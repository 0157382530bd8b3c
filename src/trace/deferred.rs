//! Keeps the events of a stream of launches in memory, until another thread or a slower call writes
//! them.
//!
//! Batches form only while the caller enqueues faster than the worker submits. Formatting and
//! writing an event takes several times as long as an enqueue, so it would dissolve the batches.

use std::cell::LazyCell;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::event_writer::{EventWriter, Track};
use crate::process;

/// Bounds the memory of a program that makes only deferred calls.
const MAX_DEFERRED_COUNT: usize = 1 << 14;

type DeferredEvent = Box<dyn FnOnce(&mut EventWriter) + Send>;

static DEFERRED_EVENTS: Mutex<Vec<DeferredEvent>> = Mutex::new(Vec::new());
/// Held while events are written, so that a later event cannot overtake them.
static WRITE_LOCK: Mutex<()> = Mutex::new(());
/// Complete once an event has been deferred. Until then, no lock is taken that a fork could copy.
static EXIT_HANDLER: Once = Once::new();
static HAS_EXITED: AtomicBool = AtomicBool::new(false);

extern "C" fn write_at_exit() {
    HAS_EXITED.store(true, Relaxed);
    write_deferred_events();
}

/// `add_events` receives the calling thread's track.
pub fn defer_events(add_events: impl FnOnce(&mut EventWriter, Track) + Send + 'static) {
    thread_local! {
        static THREAD_TRACK: LazyCell<Track> = const { LazyCell::new(Track::from_current_thread) };
    }
    if process::is_forked() {
        return write_events(|writer| add_events(writer, Track::from_current_thread()));
    }
    // SAFETY: the library is never unloaded, so the handler stays valid.
    EXIT_HANDLER.call_once(|| _ = unsafe { nix::libc::atexit(write_at_exit) });
    let track =
        THREAD_TRACK.try_with(|track| **track).unwrap_or_else(|_| Track::from_current_thread());
    let event = Box::new(move |writer: &mut EventWriter| add_events(writer, track));
    let mut events = DEFERRED_EVENTS.lock();
    events.push(event);
    let is_full = events.len() >= MAX_DEFERRED_COUNT;
    drop(events);
    if is_full || HAS_EXITED.load(Relaxed) {
        write_deferred_events();
    }
}

pub fn write_deferred_events() {
    write_events(|_| {});
}

/// Writes the deferred events, and then those of `add_events`, which must not call this module.
pub fn write_events(add_events: impl FnOnce(&mut EventWriter)) {
    let mut writer = EventWriter::new();
    // A forked child has a copy of its parent's events.
    let guard = (EXIT_HANDLER.is_completed() && !process::is_forked()).then(|| WRITE_LOCK.lock());
    if guard.is_some() {
        let events = std::mem::take(&mut *DEFERRED_EVENTS.lock());
        events.into_iter().for_each(|event| event(&mut writer));
    }
    add_events(&mut writer);
    writer.flush();
}
