//! The search for vendor libraries.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use crate::loader::Loader;
use crate::registry::{IcdFile, is_path, list_icd_files, split_list};
use crate::{DRIVER_FILE, SYSTEM_REGISTRY, get_secure_variable};

/// Container runtimes often mount this library without its `.icd` file.
pub const NVIDIA_LIBRARY: &str = "libnvidia-opencl.so.1";

/// An entry of `CLUTCH_VENDORS`: the default directory of the application's loader.
const DEFAULT_ENTRY: &str = "@default";
/// An entry of `CLUTCH_VENDORS`: the vendors that are installed into PyOpenCL's package.
const BUNDLED_ENTRY: &str = "@bundled";

/// The library names or paths that a tool should `dlopen`, in order and without duplicates. The
/// vendors of the active conda environment precede the system's.
pub fn find_vendor_libraries() -> Vec<OsString> {
    let conda_loader = get_secure_variable("CONDA_PREFIX")
        .map(|prefix| Path::new(&prefix).join("lib/libOpenCL.so.1"))
        .filter(|library| library.is_file())
        .and_then(|library| Loader::read(&library));
    let loaders = conda_loader.into_iter().chain([Loader::default()]);
    remove_duplicates(loaders.flat_map(|loader| find_vendors(&loader)).collect())
}

/// The library names or paths to `dlopen`, in order and without duplicates: those of
/// `CLUTCH_VENDORS` if it is set, and otherwise those that `loader` would find without Clutch.
pub fn find_vendors(loader: &Loader) -> Vec<OsString> {
    Search { get_variable: get_secure_variable, loader }.find_libraries()
}

/// The entries of `CLUTCH_VENDORS` for a child process. The child's loader is unknown until it
/// calls the driver, so the entries that depend on it stay unexpanded.
pub fn list_vendor_entries() -> Vec<OsString> {
    Search { get_variable: get_secure_variable, loader: &Loader::default() }.list_entries()
}

/// The libraries in a colon-separated list of directories, `.icd` files and libraries.
pub fn expand_library_list(list: &OsStr) -> Vec<OsString> {
    let search = Search { get_variable: |_: &str| None, loader: &Loader::default() };
    search.expand_entries(search.parse_list(list))
}

/// Whether the expansion of `entry` depends on the application's loader.
pub fn is_loader_entry(entry: &OsStr) -> bool {
    entry == DEFAULT_ENTRY || entry == BUNDLED_ENTRY
}

struct Search<'a, F> {
    get_variable: F,
    loader: &'a Loader,
}

impl<F: Fn(&str) -> Option<OsString>> Search<'_, F> {
    fn find_libraries(&self) -> Vec<OsString> {
        self.expand_entries(self.list_entries())
    }

    /// Libraries, `DEFAULT_ENTRY` and `BUNDLED_ENTRY`.
    fn list_entries(&self) -> Vec<OsString> {
        if let Some(list) = (self.get_variable)("CLUTCH_VENDORS") {
            return self.parse_list(&list);
        }
        let filenames = (self.get_variable)("OCL_ICD_FILENAMES").unwrap_or_default();
        let mut entries = Vec::from_iter(split_list(&filenames).map(OsString::from));
        let location = (self.get_variable)("OCL_ICD_VENDORS")
            .or_else(|| (self.get_variable)("OPENCL_VENDOR_PATH"));
        match location.map(|location| (self.read_location(&location), PathBuf::from(location))) {
            // A location that names only Clutch selects the application's platform, not the vendor.
            Some((libraries, location)) if !is_only_clutch(&libraries) => {
                entries.extend(libraries);
                entries.extend(location.is_dir().then(|| BUNDLED_ENTRY.into()));
            }
            _ => entries.extend([DEFAULT_ENTRY.into(), BUNDLED_ENTRY.into()]),
        }
        remove_duplicates(entries)
    }

    fn parse_list(&self, list: &OsStr) -> Vec<OsString> {
        remove_duplicates(split_list(list).flat_map(|entry| self.read_location(entry)).collect())
    }

    /// The libraries that a directory, an `.icd` file or a library name denotes.
    fn read_location(&self, location: &OsStr) -> Vec<OsString> {
        let path = Path::new(location);
        if path.is_dir() && !is_loader_entry(location) {
            return read_directory(path);
        }
        let registry = (self.get_variable)("OPENCL_VENDOR_PATH").map(PathBuf::from);
        let registry = registry.as_deref().unwrap_or(&self.loader.default_directory);
        match IcdFile::resolve(path, registry) {
            Some(file) => Vec::from_iter(file.read()),
            None => vec![location.into()],
        }
    }

    fn expand_entries(&self, entries: Vec<OsString>) -> Vec<OsString> {
        let mut libraries = Vec::new();
        for entry in entries {
            if entry == DEFAULT_ENTRY {
                let directory = &self.loader.default_directory;
                libraries.extend(read_directory(directory));
                if directory == Path::new(SYSTEM_REGISTRY) {
                    libraries.push(NVIDIA_LIBRARY.into());
                }
            } else if entry == BUNDLED_ENTRY {
                let home = (self.get_variable)("PYOPENCL_HOME");
                let directory = self.loader.get_bundled_directory(home);
                libraries.extend(directory.as_deref().into_iter().flat_map(read_directory));
            } else {
                libraries.push(entry);
            }
        }
        remove_duplicates(
            libraries.into_iter().map(|name| self.loader.resolve_library(name)).collect(),
        )
    }
}

fn is_only_clutch(libraries: &[OsString]) -> bool {
    !libraries.is_empty() && libraries.iter().all(|name| Path::new(name).ends_with(DRIVER_FILE))
}

fn read_directory(directory: &Path) -> Vec<OsString> {
    list_icd_files(directory).iter().filter_map(IcdFile::read).collect()
}

/// Removes duplicates, including links to an earlier path. A name and a path can still resolve to
/// the same library, which only `dlopen` detects.
fn remove_duplicates(mut libraries: Vec<OsString>) -> Vec<OsString> {
    let mut seen = HashSet::new();
    libraries.retain(|library| {
        let file = is_path(library).then(|| fs::canonicalize(library).ok());
        seen.insert(file.flatten().unwrap_or_else(|| library.into()))
    });
    libraries
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::env;
    use tempfile::TempDir;

    fn create_directory(files: &[(&str, &str)]) -> TempDir {
        let directory = TempDir::new().unwrap();
        for (name, text) in files {
            fs::write(directory.path().join(name), text).unwrap();
        }
        directory
    }

    fn search_with_variables(variables: &[(&str, &str)]) -> Vec<OsString> {
        let system =
            create_directory(&[("b.icd", "libb.so\n"), ("a.icd", "liba.so"), ("c.txt", "c")]);
        let get_variable =
            |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.into());
        let loader = Loader { default_directory: system.path().into(), ..Loader::default() };
        Search { get_variable, loader: &loader }.find_libraries()
    }

    #[test]
    fn default_is_loader_directory_and_includes_nvidia_only_for_system() {
        assert_eq!(search_with_variables(&[]), ["liba.so", "libb.so"]);
        assert!(expand_library_list(DEFAULT_ENTRY.as_ref()).contains(&NVIDIA_LIBRARY.into()));
    }

    #[test]
    fn replaced_files_are_read_unless_reinstalled() {
        let registry = create_directory(&[
            ("a.icd.replaced-by-clutch", "liba.so"),
            ("b.icd.replaced-by-clutch", "libold.so"),
            ("b.icd", "libnew.so"),
        ]);
        assert_eq!(expand_library_list(registry.path().as_os_str()), ["liba.so", "libnew.so"]);
        assert_eq!(expand_library_list(registry.path().join("a.icd").as_os_str()), ["liba.so"]);
    }

    #[test]
    fn subdirectories_are_read_only_in_conda_environment() {
        let (prefix, system) = (create_directory(&[]), create_directory(&[("a.icd", "liba.so")]));
        let registry = prefix.path().join("etc/OpenCL/vendors");
        fs::create_dir_all(&registry).unwrap();
        std::os::unix::fs::symlink(system.path(), registry.join("ocl-icd-system")).unwrap();
        std::os::unix::fs::symlink(&registry, registry.join("cycle")).unwrap();
        assert!(expand_library_list(registry.as_os_str()).is_empty());
        fs::create_dir(prefix.path().join("conda-meta")).unwrap();
        assert_eq!(expand_library_list(registry.as_os_str()), ["liba.so"]);
    }

    #[test]
    fn filenames_precede_default_directory() {
        let list = "libnvidia-opencl.so.1::libb.so";
        let expected = [NVIDIA_LIBRARY, "libb.so", "liba.so"];
        assert_eq!(search_with_variables(&[("OCL_ICD_FILENAMES", list)]), expected);
    }

    #[test]
    fn loader_variables_restrict_search() {
        let other = create_directory(&[("o.icd", "libo.so")]);
        let other = other.path().to_str().unwrap();
        assert_eq!(search_with_variables(&[("OCL_ICD_VENDORS", other)]), ["libo.so"]);
        assert_eq!(search_with_variables(&[("OCL_ICD_VENDORS", "b.icd")]), ["libb.so"]);
        assert_eq!(search_with_variables(&[("OCL_ICD_VENDORS", "libx.so")]), ["libx.so"]);
        assert_eq!(search_with_variables(&[("OPENCL_VENDOR_PATH", other)]), ["libo.so"]);
        let both = [("OPENCL_VENDOR_PATH", other), ("OCL_ICD_VENDORS", "x.so")];
        assert_eq!(search_with_variables(&both), ["x.so"]);
    }

    #[test]
    fn selecting_only_clutch_keeps_default_vendors() {
        assert_eq!(
            search_with_variables(&[("OCL_ICD_VENDORS", "/l/libclutch.so")]),
            search_with_variables(&[])
        );
    }

    #[test]
    fn clutch_vendors_overrides_the_loaders() {
        let variables = [
            ("CLUTCH_VENDORS", "b.icd: libz.so :missing.icd:libb.so"),
            ("OCL_ICD_FILENAMES", "libx.so"),
        ];
        assert_eq!(search_with_variables(&variables), ["libb.so", "libz.so"]);
    }

    #[test]
    fn bom_crlf_and_blank_lines_are_ignored() {
        let directory = create_directory(&[
            ("1.icd", "\u{feff}liba.so\r\n"),
            ("2.icd", "\r\n\n  /my libs/libb.so \t\r\n\r\n"),
            ("3.icd", " \n"),
        ]);
        fs::create_dir(directory.path().join("0.icd")).unwrap();
        let libraries = expand_library_list(directory.path().as_os_str());
        assert_eq!(libraries, ["liba.so", "/my libs/libb.so"]);
    }

    #[test]
    fn symlink_to_earlier_library_is_duplicate() {
        let directory = create_directory(&[("liba.so.1", "")]);
        let [file, link] = ["liba.so.1", "liba.so"].map(|name| directory.path().join(name));
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let list = env::join_paths([&link, &file]).unwrap();
        assert_eq!(expand_library_list(&list), [link]);
    }
}
