//! The trace file format that the driver and the `clutch` command share.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

/// The first line of a trace. One event and a comma follow on each further line; the format permits
/// an unterminated array.
pub const TRACE_HEADER: &str = "[{\"ph\":\"M\",\"name\":\"clutch_trace\",\"pid\":0,\"args\":{}},\n";

/// Opens a trace for appending, or creates one. A file with other contents is not modified.
pub fn open_trace(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    let mut file = options.read(true).append(true).create(true).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Another process may be creating the same file. Some network file systems have no locks.
    let _ = file.lock();
    let mut header = Vec::new();
    let length = TRACE_HEADER.len() as u64;
    if (&file).take(length).read_to_end(&mut header)? == 0 {
        file.write_all(TRACE_HEADER.as_bytes())?;
    } else if header != TRACE_HEADER.as_bytes() {
        return Err(io::Error::other("it exists, and is not a Clutch trace"));
    }
    let _ = file.unlock();
    Ok(file)
}
