//! Finds OpenCL vendor libraries, and chooses the ones a child process sees.
//!
//! The loaders in common use read the environment differently:
//!
//! | variable | ocl-icd | Khronos |
//! | --- | --- | --- |
//! | `OCL_ICD_FILENAMES` | ignored before 2.3.5 | libraries, loaded before the directory's |
//! | `OCL_ICD_VENDORS` | a directory, an `.icd` file or a library | a directory |
//! | `OPENCL_VENDOR_PATH` | replaces the default directory | ignored |
//!
//! conda's build of ocl-icd reads its environment's directory, recursively. PyOpenCL's build also
//! reads `$PYOPENCL_HOME/.directory` whenever it reads a directory.
//!
//! No function here loads a library, so a list may name a missing library or a copy of Clutch.

mod child;
mod environment;
mod loader;
mod registry;
mod search;
mod trace;
mod usage;

pub use child::{expose_clutch, expose_libraries, expose_library, find_driver};
pub use environment::get_secure_variable;
pub use loader::{
    ListedLibrary, Loader, is_repeated_enumeration, is_same_loaded_library, pin_calling_module,
};
pub use registry::{IcdFile, REPLACED_EXTENSION, list_icd_files};
pub use search::{
    NVIDIA_LIBRARY, expand_library_list, find_vendor_libraries, find_vendors, is_loader_entry,
    list_vendor_entries,
};
pub use trace::{TRACE_HEADER, open_trace};
pub use usage::{USAGE_DIRECTORY_VARIABLE, UsageMarker};

/// The file name of the driver.
pub const DRIVER_FILE: &str = "libclutch.so";

/// The symbol that distinguishes a copy of the driver from a vendor's library.
pub const DRIVER_SYMBOL: &std::ffi::CStr = c"clutch_driver_version";

/// The directory of `.icd` files that both loaders read by default.
pub const SYSTEM_REGISTRY: &str = "/etc/OpenCL/vendors";
