//! The trace file. Each group of events is appended by one system call, so nothing is left in a
//! buffer when the program crashes, and several processes can share a file.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_ENABLED: AtomicBool = AtomicBool::new(false);
static TRACE_FILE: OnceLock<File> = OnceLock::new();

#[inline(always)]
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// Must be called before the first context is created.
pub fn start_tracing(path: &Path) {
    match clutch_discovery::open_trace(path) {
        Ok(file) => IS_ENABLED.store(TRACE_FILE.set(file).is_ok(), Relaxed),
        Err(error) => log::error!("cannot open the trace file {}: {error}", path.display()),
    }
}

pub fn append_text(text: &str) {
    if let Some(mut file) = TRACE_FILE.get()
        && let Err(error) = file.write_all(text.as_bytes())
        && IS_ENABLED.swap(false, Relaxed)
    {
        log::error!("cannot write to the trace file; tracing is disabled: {error}");
    }
}
