//! Source-level workarounds for NVIDIA's compiler: `half` arguments, and line numbers in its log.

use std::ffi::CStr;

/// NVIDIA's optimiser deletes the instructions that pass a `half` to or from a function. The first
/// option enables [`INLINING_PRAGMAS`], which usually leaves no call. The second always works.
pub const HALF_WORKAROUND_OPTIONS: [&CStr; 2] = [c"-D__CLUTCH_INLINE", c"-cl-opt-disable"];

/// Wraps only the application's source, because the library has a function that must not be
/// flattened.
const INLINING_PRAGMAS: [&str; 2] = [
    "#ifdef __CLUTCH_INLINE
    #define noinline always_inline
    #define __noinline__ always_inline
    #pragma clang attribute push(__attribute__((flatten)), apply_to = function)
    #endif\n",
    "\n\n#ifdef __CLUTCH_INLINE
    #pragma clang attribute pop
    #endif\n",
];

/// The prefix of a source location in NVIDIA's build log.
const LOCATION_PREFIX: &str = "<kernel>:";

#[derive(Clone, Copy, Default)]
pub struct SourceWorkarounds {
    /// The source may compute with `half`.
    pub uses_fp16: bool,
    /// The number of lines before the application's source. The log counts them despite `#line`.
    pub prefix_line_count: usize,
    /// The application's last line, if Clutch appends lines. The log reports the end of input
    /// there.
    pub last_line: Option<usize>,
}

impl SourceWorkarounds {
    /// Returns the complete source for the vendor, and the workarounds that were applied to it.
    /// Unless `is_enabled`, only `prelude` is added.
    pub fn assemble_source(prelude: &str, source: &[u8], is_enabled: bool) -> (Vec<u8>, Self) {
        let mentions_fp16 = |part| memchr::memmem::find(part, b"cl_khr_fp16").is_some();
        let uses_fp16 = is_enabled && [prelude.as_bytes(), source].into_iter().any(mentions_fp16);
        let [opening_pragmas, closing_pragmas] = if uses_fp16 { INLINING_PRAGMAS } else { [""; 2] };
        let mut prefix = [prelude, opening_pragmas].concat();
        if !prefix.is_empty() {
            prefix += "#line 1\n";
        }
        let prefix_line_count = if is_enabled { prefix.lines().count() } else { 0 };
        let count_line_ends = |byte| memchr::memchr_iter(byte, source.trim_ascii_end()).count();
        let last_line = uses_fp16.then(|| count_line_ends(b'\n').max(count_line_ends(b'\r')) + 1);
        let full_source = [prefix.as_bytes(), source, closing_pragmas.as_bytes()].concat();
        (full_source, Self { uses_fp16, prefix_line_count, last_line })
    }

    /// Maps the line numbers in `log` to those of the application's source.
    pub fn remap_log_lines(&self, log: &str) -> String {
        let mut parts = log.split(LOCATION_PREFIX);
        let mut remapped_log = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let suffix = part.trim_start_matches(|c: char| c.is_ascii_digit());
            remapped_log += &match part[..part.len() - suffix.len()].parse::<usize>() {
                Ok(line) if line > self.prefix_line_count => {
                    let source_line =
                        (line - self.prefix_line_count).min(self.last_line.unwrap_or(usize::MAX));
                    format!("{LOCATION_PREFIX}{source_line}{suffix}")
                }
                Ok(_) => format!("<clutch>:{part}"),
                Err(_) => format!("{LOCATION_PREFIX}{part}"),
            };
        }
        remapped_log
    }
}

#[test]
fn build_log_has_application_line_numbers() {
    let log =
        "<kernel>:43:7: error\n<kernel>:40:1: note\nIn file included from <kernel>:41:\nh.h:50:";
    let expected =
        "<kernel>:3:7: error\n<clutch>:40:1: note\nIn file included from <kernel>:1:\nh.h:50:";
    let (_, workarounds) = SourceWorkarounds::assemble_source(&"\n".repeat(39), b"", true);
    assert_eq!(workarounds.remap_log_lines(log), expected);
}

#[test]
fn end_of_input_error_in_fp16_program_maps_to_last_line() {
    for line_end in ["\n", "\r\n", "\r"] {
        let source = ["// cl_khr_fp16", "kernel void k() {", "  int x;", ""].join(line_end);
        let (_, workarounds) = SourceWorkarounds::assemble_source("", source.as_bytes(), true);
        let log = "<kernel>:14:11: error\n<kernel>:8:17: note";
        assert_eq!(workarounds.remap_log_lines(log), "<kernel>:3:11: error\n<kernel>:2:17: note");
    }
}
