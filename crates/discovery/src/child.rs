//! Configures a child process so that any loader loads only the given libraries.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::DRIVER_FILE;
use crate::registry::is_path;

/// The driver that belongs to the running executable: beside it, or in `../lib`.
pub fn find_driver() -> io::Result<PathBuf> {
    let executable = env::current_exe()?;
    let adjacent_path = executable.with_file_name(DRIVER_FILE);
    let prefix = executable.ancestors().nth(2).unwrap_or(Path::new("/"));
    let installed_path = prefix.join("lib").join(DRIVER_FILE);
    let message =
        format!("found neither {} nor {}", adjacent_path.display(), installed_path.display());
    let found = [adjacent_path, installed_path].into_iter().find(|path| path.is_file());
    found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, message))
}

/// Makes `library` the only ICD that `command` sees. This needs no file.
pub fn expose_library(command: &mut Command, library: impl AsRef<OsStr>) -> io::Result<()> {
    let library = join_libraries(&[library])?;
    // ocl-icd takes a library instead of a directory. Khronos's loader finds no such directory, and
    // uses only `OCL_ICD_FILENAMES`.
    set_loader_variables(command, &library, &library);
    Ok(())
}

/// Makes `libraries` the only ICDs that `command` sees. The loader chooses their order.
///
/// Writes one `.icd` file for each library into `empty_directory`, which must outlive the child.
pub fn expose_libraries(
    command: &mut Command,
    libraries: &[impl AsRef<OsStr>],
    empty_directory: &Path,
) -> io::Result<()> {
    for (index, library) in libraries.iter().enumerate() {
        let line = [make_absolute(library.as_ref())?.as_bytes(), b"\n"].concat();
        fs::write(empty_directory.join(format!("{index}.icd")), line)?;
    }
    set_loader_variables(command, "".as_ref(), path::absolute(empty_directory)?.as_os_str());
    // ocl-icd 2.3.5 would list a library twice if both variables named it.
    command.env_remove("OCL_ICD_FILENAMES");
    Ok(())
}

/// Makes Clutch, loaded from `driver` and running over `vendors`, the only ICD that `command` sees.
pub fn expose_clutch(
    command: &mut Command,
    driver: &Path,
    vendors: &[impl AsRef<OsStr>],
) -> io::Result<()> {
    command.env("CLUTCH_VENDORS", join_libraries(vendors)?);
    expose_library(command, path::absolute(driver)?)
}

fn set_loader_variables(command: &mut Command, filenames: &OsStr, vendors: &OsStr) {
    command
        .env("OCL_ICD_FILENAMES", filenames)
        .env("OCL_ICD_VENDORS", vendors)
        // An index into the platforms that the child no longer sees.
        .env_remove("OCL_ICD_DEFAULT_PLATFORM");
}

fn join_libraries(libraries: &[impl AsRef<OsStr>]) -> io::Result<OsString> {
    let libraries = libraries.iter().map(|library| make_absolute(library.as_ref()));
    let libraries = libraries.collect::<io::Result<Vec<_>>>()?;
    env::join_paths(&libraries).map_err(|_| {
        let message = format!("a library's path cannot contain a colon: {libraries:?}");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}

/// Makes a relative path absolute, since the child may change its directory.
fn make_absolute(library: &OsStr) -> io::Result<OsString> {
    if is_path(library) { path::absolute(library).map(OsString::from) } else { Ok(library.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expand_library_list;

    fn get_variable<'a>(command: &'a Command, name: &str) -> &'a OsStr {
        let (_, value) = command.get_envs().find(|(n, _)| *n == name).unwrap();
        value.unwrap()
    }

    #[test]
    fn libraries_are_exposed_once_with_absolute_paths() {
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new("true");
        expose_libraries(&mut command, &["liba.so", "my libs/b.so"], directory.path()).unwrap();
        let expected = [PathBuf::from("liba.so"), path::absolute("my libs/b.so").unwrap()];
        assert_eq!(expand_library_list(get_variable(&command, "OCL_ICD_VENDORS")), expected);
        assert!(command.get_envs().any(|entry| entry == ("OCL_ICD_FILENAMES".as_ref(), None)));
    }

    #[test]
    fn path_with_colon_is_rejected() {
        let error = expose_library(&mut Command::new("true"), "/a:b/lib.so").unwrap_err();
        assert!(error.to_string().contains("/a:b/lib.so"));
    }
}
