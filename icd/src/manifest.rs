//! Installs files and records them in a manifest, so that exactly those files can be removed.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

// Set explicitly: the installer's umask must not hide the driver from other users.
pub const DATA_MODE: u32 = 0o644;
pub const EXECUTABLE_MODE: u32 = 0o755;

pub struct File {
    pub path: PathBuf,
    pub contents: Contents,
}

pub enum Contents {
    Regular { bytes: Vec<u8>, mode: u32 },
    Symlink(PathBuf),
}

impl File {
    pub fn with_data(path: PathBuf, bytes: impl Into<Vec<u8>>) -> Self {
        Self { path, contents: Contents::Regular { bytes: bytes.into(), mode: DATA_MODE } }
    }
}

/// The files and directories that an installation created.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub files: BTreeSet<PathBuf>,
    #[serde(rename = "folders")]
    directories: BTreeSet<PathBuf>,
}

/// Writes `files` in order and records them at `manifest_path`. Overwrites only files that the
/// manifest already records.
pub fn install_files(manifest_path: &Path, files: &[File]) -> Result<()> {
    let mut manifest = read_manifest(manifest_path)?.unwrap_or_default();
    for File { path, .. } in files {
        let is_foreign = path.symlink_metadata().is_ok() && !manifest.files.contains(path);
        ensure!(!is_foreign, "{} exists, and `clutch install` did not create it", path.display());
        manifest.files.insert(path.clone());
    }
    let paths = files.iter().map(|file| file.path.as_path()).chain([manifest_path]);
    let directories = paths.flat_map(|path| path.ancestors().skip(1));
    manifest.directories.extend(directories.filter(|path| !path.exists()).map(PathBuf::from));

    // The manifest is written first, so that an interrupted installation can be removed.
    let manifest_file =
        File::with_data(manifest_path.into(), serde_json::to_vec_pretty(&manifest)?);
    [&manifest_file].into_iter().chain(files).try_for_each(|file| {
        write_atomically(file).with_context(|| format!("cannot write {}", file.path.display()))
    })
}

/// Removes the files that `manifest_path` records and returns them; `None` if it does not exist.
pub fn remove_files(manifest_path: &Path) -> Result<Option<Vec<PathBuf>>> {
    let remove = |path: &Path| {
        let result = ignore_not_found(fs::remove_file(path));
        result.map(drop).with_context(|| format!("cannot remove {}", path.display()))
    };
    remove(&get_temporary_path(manifest_path))?;
    let Some(Manifest { files, directories }) = read_manifest(manifest_path)? else {
        return Ok(None);
    };
    // The `.icd` file goes before the library that it names. The command goes last, so that it can
    // resume an interrupted removal.
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|path| (path.ends_with("bin/clutch"), !path.ends_with("clutch.icd")));
    for path in files.iter().map(PathBuf::as_path).chain([manifest_path]) {
        remove(&get_temporary_path(path))?;
        remove(path)?;
    }
    // Deepest first. A directory that contains other files is kept.
    for directory in directories.iter().rev() {
        match ignore_not_found(fs::remove_dir(directory)) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            other => drop(other.with_context(|| format!("cannot remove {}", directory.display()))?),
        }
    }
    Ok(Some(files))
}

pub fn read_manifest(path: &Path) -> Result<Option<Manifest>> {
    let parse = || {
        let bytes = ignore_not_found(fs::read(path))?;
        anyhow::Ok(bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}

/// A fixed name, so that `remove_files` finds the file that an interrupted write leaves.
fn get_temporary_path(path: &Path) -> PathBuf {
    path.with_added_extension("clutch-new")
}

/// Renames a new file over the old one, so that a program that has mapped the old one keeps
/// running. An identical file is not rewritten, which would trigger the systemd path unit again.
fn write_atomically(File { path, contents }: &File) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("/"));
    create_directories(directory)?;
    let temporary_path = get_temporary_path(path);
    ignore_not_found(fs::remove_file(&temporary_path))?;
    match contents {
        Contents::Symlink(target) => symlink(target, &temporary_path)?,
        Contents::Regular { bytes, mode } => {
            let permissions = Permissions::from_mode(*mode);
            if fs::read(path).is_ok_and(|existing| existing == *bytes) {
                let has_mode = path.metadata()?.permissions().mode() & 0o7777 == *mode;
                return if has_mode { Ok(()) } else { fs::set_permissions(path, permissions) };
            }
            let mut file = fs::File::create_new(&temporary_path)?;
            file.write_all(bytes)?;
            file.set_permissions(permissions)?;
            file.sync_all()?;
        }
    }
    rename_durably(&temporary_path, path)
}

/// Renames within one directory. After a power failure, no later step persists without this one.
pub fn rename_durably(source: &Path, destination: &Path) -> io::Result<()> {
    fs::rename(source, destination)?;
    fs::File::open(destination.parent().unwrap_or(Path::new("/")))?.sync_all()
}

fn create_directories(directory: &Path) -> io::Result<()> {
    if directory.exists() {
        return Ok(());
    }
    directory.parent().map_or(Ok(()), create_directories)?;
    fs::create_dir(directory)?;
    fs::set_permissions(directory, Permissions::from_mode(EXECUTABLE_MODE))
}

pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
