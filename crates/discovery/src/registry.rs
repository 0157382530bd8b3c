//! Reads directories of `.icd` files, including the files that `clutch install --replace` renamed.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Appended to the name of a vendor's `.icd` file, so that only Clutch reads it.
pub const REPLACED_EXTENSION: &str = "replaced-by-clutch";

/// An `.icd` file that exists under its own name, under its replaced name, or under both.
pub struct IcdFile {
    /// Ends in `.icd`.
    pub path: PathBuf,
    /// `path` exists, so loaders read it.
    pub is_registered: bool,
    /// [`Self::get_replaced_path`] exists.
    pub is_replaced: bool,
}

impl IcdFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            is_registered: path.symlink_metadata().is_ok(),
            is_replaced: path.with_added_extension(REPLACED_EXTENSION).symlink_metadata().is_ok(),
            path,
        }
    }

    /// `None` if `location` does not end in `.icd`. A bare name is looked up in `registry` first.
    pub(crate) fn resolve(location: &Path, registry: &Path) -> Option<Self> {
        if !has_icd_extension(location) {
            return None;
        }
        let file = Self::new(registry.join(location));
        let is_in_registry =
            !is_path(location.as_ref()) && (file.is_registered || file.is_replaced);
        Some(if is_in_registry { file } else { Self::new(location.into()) })
    }

    pub fn get_replaced_path(&self) -> PathBuf {
        self.path.with_added_extension(REPLACED_EXTENSION)
    }

    /// The library that the file names. If both files exist, the registered one is newer.
    pub fn read(&self) -> Option<OsString> {
        match self.is_replaced && !self.is_registered {
            true => read_library_name(&self.get_replaced_path()),
            false => read_library_name(&self.path),
        }
    }
}

/// The `.icd` files in `directory`, sorted by path. In a conda environment, subdirectories are
/// included: its loader reaches the system's vendors through a link to their directory.
pub fn list_icd_files(directory: &Path) -> Vec<IcdFile> {
    let (mut pending, mut visited) = (vec![directory.to_owned()], HashSet::new());
    let mut paths = BTreeSet::new();
    let is_recursive = is_conda_registry(directory);
    while let Some(directory) = pending.pop() {
        // Links can form a cycle.
        if !visited.insert(fs::canonicalize(&directory).ok()) {
            continue;
        }
        let entries = fs::read_dir(&directory)
            .inspect_err(|error| log::info!("skipping {}: {error}", directory.display()));
        for mut path in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.is_dir() {
                pending.extend(is_recursive.then_some(path));
                continue;
            }
            if path.extension().is_some_and(|extension| extension == REPLACED_EXTENSION) {
                path.set_extension("");
            }
            if has_icd_extension(&path) {
                paths.insert(path);
            }
        }
    }
    paths.into_iter().map(IcdFile::new).collect()
}

/// Whether `directory` is `etc/OpenCL/vendors` in a conda environment.
fn is_conda_registry(directory: &Path) -> bool {
    directory.ancestors().nth(3).is_some_and(|prefix| prefix.join("conda-meta").is_dir())
}

/// Whether `dlopen` treats `library` as a path instead of a name to search for.
pub(crate) fn is_path(library: &OsStr) -> bool {
    library.as_bytes().contains(&b'/')
}

fn has_icd_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd")
}

/// The entries of a colon-separated list.
pub(crate) fn split_list(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    split_fields(list.as_bytes(), b':')
}

/// The non-blank fields of `text`, trimmed.
fn split_fields(text: &[u8], separator: u8) -> impl Iterator<Item = &OsStr> {
    text.split(move |&byte| byte == separator)
        .map(<[u8]>::trim_ascii)
        .filter(|field| !field.is_empty())
        .map(OsStr::from_bytes)
}

pub(crate) fn read_library_name(file: &Path) -> Option<OsString> {
    let bytes = fs::read(file)
        .inspect_err(|error| log::warn!("skipping {}: {error}", file.display()))
        .ok()?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let library = split_fields(text, b'\n').next().map(OsString::from);
    if library.is_none() {
        log::warn!("skipping {}: it names no library", file.display());
    }
    library
}
