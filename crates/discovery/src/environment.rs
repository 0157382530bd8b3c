//! Access to environment variables.

use std::env;
use std::ffi::OsString;

/// The value of an environment variable, unless it is empty or the process is privileged (setuid,
/// setgid or file capabilities), where the caller must not control which libraries are loaded.
pub fn get_secure_variable(name: &str) -> Option<OsString> {
    // SAFETY: `getauxval` has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    env::var_os(name).filter(|value| !is_privileged && !value.is_empty())
}
