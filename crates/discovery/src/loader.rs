//! Identifies the ICD loader that called the driver, and lists the libraries that it loads.

use std::ffi::{CStr, CString, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};
use std::{fs, mem};

use memchr::memmem;

use crate::registry::{IcdFile, is_path, list_icd_files, read_library_name, split_list};
use crate::{SYSTEM_REGISTRY, get_secure_variable};

/// A larger file is an application, not a loader, and is not read.
const MAX_LOADER_BYTES: u64 = 16 << 20;
/// Bounds the number of the driver's own stack frames above the loader's frame.
const MAX_FRAME_COUNT: usize = 256;

/// The configuration that an ICD loader was compiled with.
#[derive(Clone, Debug, PartialEq)]
pub struct Loader {
    /// The directory of `.icd` files that it reads if no variable overrides it.
    pub(crate) default_directory: PathBuf,
    /// PyOpenCL's build also reads `$PYOPENCL_HOME/.directory`.
    pub(crate) reads_pyopencl_home: bool,
    pub(crate) reads_filenames: bool,
    pub(crate) is_ocl_icd: bool,
    /// The loader's own directory, if its run path makes `dlopen` search there.
    pub(crate) origin_directory: Option<PathBuf>,
}

impl Default for Loader {
    /// A loader that reads the system's directory and every standard variable.
    fn default() -> Self {
        Self {
            default_directory: SYSTEM_REGISTRY.into(),
            reads_pyopencl_home: false,
            reads_filenames: true,
            is_ocl_icd: true,
            origin_directory: None,
        }
    }
}

impl Loader {
    /// The loader that called into this library; `None` if the application links the driver.
    pub fn find_caller() -> Option<Self> {
        Self::read(&find_calling_module()?)
    }

    /// No loader has a query for its configuration, so it is read from the string constants in
    /// `library`. conda, Nix and Spack each compile in a directory of their own.
    pub(crate) fn read(library: &Path) -> Option<Self> {
        let is_small = fs::metadata(library).is_ok_and(|file| file.len() <= MAX_LOADER_BYTES);
        match is_small.then(|| fs::read(library)) {
            Some(Ok(image)) => Self::parse(&image, library),
            _ => Some(Self { is_ocl_icd: false, ..Self::default() }),
        }
    }

    fn parse(image: &[u8], library: &Path) -> Option<Self> {
        let contains = |constant: &str| memmem::find(image, constant.as_bytes()).is_some();
        let mut directories = memmem::find_iter(image, "/OpenCL/vendors").filter_map(|offset| {
            let start = memchr::memrchr(0, &image[..offset])? + 1;
            let text = CStr::from_bytes_until_nul(&image[start..]).ok()?.to_bytes();
            let path = Path::new(OsStr::from_bytes(text));
            (path.is_absolute() && path.ends_with("OpenCL/vendors")).then_some(path)
        });
        let is_loader = contains("OCL_ICD_VENDORS\0");
        let directory = directories.next().or(is_loader.then_some(Path::new(SYSTEM_REGISTRY)))?;
        Some(Self {
            default_directory: directory.into(),
            reads_pyopencl_home: contains("PYOPENCL_HOME\0"),
            reads_filenames: contains("OCL_ICD_FILENAMES\0"),
            is_ocl_icd: contains("OCL_ICD_ASSUME_ICD_EXTENSION\0"),
            origin_directory: library.parent().filter(|_| contains("$ORIGIN")).map(PathBuf::from),
        })
    }

    /// The argument for the driver's `dlopen` that finds the same file as the loader's.
    pub(crate) fn resolve_library(&self, name: OsString) -> OsString {
        let path = self
            .origin_directory
            .as_ref()
            .filter(|_| !is_path(&name))
            .map(|origin| origin.join(&name));
        path.filter(|path| path.is_file()).map_or(name, OsString::from)
    }

    /// The directory of vendors that are installed into PyOpenCL's own package.
    pub(crate) fn get_bundled_directory(&self, home: Option<OsString>) -> Option<PathBuf> {
        Some(PathBuf::from(home.filter(|_| self.reads_pyopencl_home)?).join(".libs"))
    }

    /// The libraries that this loader loads itself, given the process's environment.
    pub fn list_libraries(&self) -> Vec<ListedLibrary> {
        let filenames = get_secure_variable("OCL_ICD_FILENAMES").filter(|_| self.reads_filenames);
        let mut libraries = Vec::from_iter(
            split_list(&filenames.unwrap_or_default()).map(|name| ListedLibrary::new(name.into())),
        );
        let registry = get_secure_variable("OPENCL_VENDOR_PATH").filter(|_| self.is_ocl_icd);
        let registry = registry.map_or_else(|| self.default_directory.clone(), PathBuf::from);
        let location =
            get_secure_variable("OCL_ICD_VENDORS").map_or(registry.clone(), PathBuf::from);
        if location.is_dir() {
            let bundled = self.get_bundled_directory(get_secure_variable("PYOPENCL_HOME"));
            let directories = [location].into_iter().chain(bundled);
            let files = directories.flat_map(|directory| list_icd_files(&directory));
            libraries.extend(files.filter(|file| file.is_registered).filter_map(|file| {
                Some(ListedLibrary { name: file.read()?, is_reinstalled: file.is_replaced })
            }));
        } else if self.is_ocl_icd {
            let name = match IcdFile::resolve(&location, &registry) {
                Some(file) => read_library_name(&file.path),
                None => Some(location.into()),
            };
            libraries.extend(name.map(ListedLibrary::new));
        }
        libraries
    }
}

/// A library that a loader loads.
pub struct ListedLibrary {
    pub name: OsString,
    /// An installer recreated its `.icd` file after `clutch install --replace` had renamed it.
    pub is_reinstalled: bool,
}

impl ListedLibrary {
    fn new(name: OsString) -> Self {
        Self { name, is_reinstalled: false }
    }
}

/// Whether the caller of `clIcdGetPlatformIDsKHR` already received the driver's platforms.
/// `returns_handles` is false for a call that only queries their count.
///
/// ocl-icd enumerates a library once for each variable or `.icd` file that names it, and would
/// list every platform as many times. Khronos's loader skips such duplicates itself.
pub fn is_repeated_enumeration(returns_handles: bool) -> bool {
    static ENUMERATED_LOADERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let lock_loaders = || ENUMERATED_LOADERS.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(module) = find_calling_module() else { return false };
    if lock_loaders().contains(&module) {
        return true;
    }
    let is_ocl_icd = || Loader::read(&module).is_some_and(|loader| loader.is_ocl_icd);
    // A loader that is unloaded and loaded again must enumerate again, so it is kept loaded.
    if returns_handles && is_ocl_icd() && pin_library(module.as_ref()).is_some() {
        lock_loaders().push(module);
    }
    false
}

/// Whether both names resolve to the same library, and that library is loaded.
pub fn is_same_loaded_library(first: &OsStr, second: &OsStr) -> bool {
    pin_library(first).is_some_and(|handle| pin_library(second) == Some(handle))
}

/// Keeps the library that called into this one loaded until the process exits.
pub fn pin_calling_module() {
    find_calling_module().inspect(|module| _ = pin_library(module.as_ref()));
}

/// Returns the `dlopen` handle of `library` if it is loaded, and keeps it loaded from then on.
fn pin_library(library: &OsStr) -> Option<NonNull<c_void>> {
    let name = CString::new(library.as_bytes()).ok()?;
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: `name` is NUL-terminated, and `RTLD_NOLOAD` runs no initialiser.
    NonNull::new(unsafe { libc::dlopen(name.as_ptr(), flags) })
}

/// The file of the innermost stack frame outside the module that contains this function.
fn find_calling_module() -> Option<PathBuf> {
    let find_module = |address: *const c_void| {
        // SAFETY: zeroes are a valid `Dl_info`, and `dladdr` does not dereference `address`.
        unsafe {
            let mut module: libc::Dl_info = mem::zeroed();
            (libc::dladdr(address, &mut module) != 0).then_some(module)
        }
    };
    let own_base = find_module(find_calling_module as *const c_void)?.dli_fbase;
    let mut frames = [std::ptr::null_mut(); MAX_FRAME_COUNT];
    // SAFETY: `frames` holds `MAX_FRAME_COUNT` addresses.
    let frame_count = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAME_COUNT as _) };
    let modules = frames[..frame_count as usize].iter().filter_map(|&frame| find_module(frame));
    // A sanitizer's interceptor of `backtrace` precedes this module's frames.
    let mut modules = modules.skip_while(|module| module.dli_fbase != own_base);
    let caller = modules.find(|module| module.dli_fbase != own_base)?;
    // SAFETY: the module has a frame on this stack, so it is loaded and its name is valid.
    let name = unsafe { CStr::from_ptr(caller.dli_fname.as_ref()?) };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn configuration_is_read_from_string_constants() {
        let image = b"\0see /etc/OpenCL/vendors\0/my env/etc/OpenCL/vendors/\0OCL_ICD_FILENAMES\0";
        let expected = Loader {
            default_directory: "/my env/etc/OpenCL/vendors".into(),
            is_ocl_icd: false,
            ..Loader::default()
        };
        assert_eq!(Loader::parse(image, "/lib/a.so".as_ref()), Some(expected));
        assert_eq!(Loader::parse(b"\0an application\0", "/bin/a".as_ref()), None);
    }
}
