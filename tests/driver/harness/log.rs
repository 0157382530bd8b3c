//! Reads the driver's log from standard error, which the parent redirects to a file.

use std::fs;

use clutch_client::cl3::error_codes::error_text;
use clutch_client::sys::cl_int;
use clutch_client::{Error, Result};

use super::is_bare;

pub fn read_log() -> String {
    let bytes = fs::read("/proc/self/fd/2").expect("standard error is a file");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Describes the mismatch, unless `make_call` returns `expected` and logs the call, the code and a
/// reason.
pub fn check_rejection<T>(
    expected: cl_int,
    make_call: impl FnOnce() -> Result<T>,
) -> Option<String> {
    let start_offset = read_log().len();
    let code_name = error_text(expected);
    let call = match make_call() {
        Err(Error::Call { call, code }) if code == expected => call,
        Err(error) => return Some(format!("expected {code_name}, got {error}")),
        Ok(_) => return Some(format!("expected {code_name}, but it succeeded")),
    };
    let new_text = read_log().split_off(start_offset);
    let reason = new_text.split_once(&format!("{call}: {code_name}: "));
    let word_count =
        reason.and_then(|(_, rest)| Some(rest.lines().next()?.split_whitespace().count()));
    (word_count < Some(2) && !is_bare())
        .then(|| format!("no reason for {code_name} in the log {new_text:?}"))
}

/// Asserts that each `CODE: call;` row returns that code and logs a reason.
macro_rules! assert_rejected {
    ($($code:ident: $call:expr;)+) => {{
        let mismatches = [$(
            $crate::harness::log::check_rejection($code, || $call)
                .map(|mismatch| format!("{}\n    {mismatch}\n", stringify!($call)))
        ),+];
        let mismatches: String = mismatches.into_iter().flatten().collect();
        assert!(mismatches.is_empty(), "unexpected results:\n{mismatches}");
    }};
}
