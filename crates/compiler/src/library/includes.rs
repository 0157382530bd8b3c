//! Makes a program independent of the files that it includes.

use std::ffi::{CStr, CString};

use super::IdentifierScan;
use super::identifier_scan::SourceFile;
use crate::literal::format_string_literal;

fn format_header_name(file_index: usize) -> String {
    format!("__clutch_include_{file_index}.h")
}

/// Returns `source` and `headers`, with each readable included file as an additional header that
/// the `#include` directives name instead.
pub fn embed_includes(
    source: &[u8],
    headers: &[(&CStr, &[u8])],
    options: &str,
) -> (Vec<u8>, Vec<(CString, Vec<u8>)>) {
    if headers.is_empty() && memchr::memmem::find(source, b"include").is_none() {
        return (source.to_vec(), Vec::new());
    }
    let files = IdentifierScan::default().scan_files(source, headers, options);
    let create_header = |(index, file): (usize, &SourceFile)| {
        let name = match headers.get(index - 1) {
            Some(&(name, _)) => name.to_owned(),
            None => CString::new(format_header_name(index)).unwrap_or_default(),
        };
        (name, rewrite_includes(file))
    };
    (rewrite_includes(&files[0]), files.iter().enumerate().skip(1).map(create_header).collect())
}

fn rewrite_includes(file: &SourceFile) -> Vec<u8> {
    let (mut text, mut offset) = (Vec::new(), 0);
    if let Some(path) = &file.path {
        let name = format_string_literal(path.as_os_str().as_encoded_bytes());
        text.extend(format!("#line 1 {name}\n").bytes());
        // A byte order mark is valid only at the start of a file.
        offset = if file.text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    }
    for (span, file_index) in &file.includes {
        text.extend(&file.text[offset..span.start]);
        text.extend(format_header_name(*file_index).bytes());
        offset = span.end;
    }
    text.extend(&file.text[offset..]);
    text
}
