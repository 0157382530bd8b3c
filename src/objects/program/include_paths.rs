//! Workaround for `CompilerProfile::splits_include_paths`. For `-I "a directory"`, PoCL leaves the
//! spaces replaced by a placeholder, so the directory is not found.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::AsRawFd;

use super::translated::to_c_string;
use clutch_compiler::{QuoteStyle, split_options};

/// Build options in which each include directory with a space is a path under `/proc/self/fd`.
pub struct IncludePathAliases {
    pub options: CString,
    /// The aliases are valid while these are open.
    _directories: Vec<File>,
}

impl IncludePathAliases {
    /// Returns `None` if `options` need no alias.
    pub fn new(options: &CStr) -> Option<Self> {
        let mut words =
            split_options(options.to_str().ok()?, QuoteStyle::CharacterConstants).ok()?;
        let (mut directories, mut is_path) = (Vec::new(), false);
        for word in &mut words {
            let prefix = if is_path { Some("") } else { word.starts_with("-I").then_some("-I") };
            is_path = !is_path && word == "-I";
            if !word.contains(' ') {
                continue;
            }
            *word = match prefix.map(|prefix| (prefix, open_directory(&word[prefix.len()..]))) {
                Some((prefix, Some(directory))) => {
                    let alias = format!("{prefix}/proc/self/fd/{}", directory.as_raw_fd());
                    directories.push(directory);
                    alias
                }
                // The compiler classifies an option by its prefix, before it removes quotes.
                _ => word.replace(' ', "\" \""),
            };
        }
        (!directories.is_empty())
            .then(|| Self { options: to_c_string(&words.join(" ")), _directories: directories })
    }
}

fn open_directory(path: &str) -> Option<File> {
    // With the `/.` suffix, opening a non-directory fails instead of blocking.
    File::open(format!("{path}/.")).ok()
}
