//! Checks whether vendor libraries load, and suggests packages if none does.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::mem::ManuallyDrop;

use anyhow::{Result, bail};
use clutch_discovery::{DRIVER_SYMBOL, is_same_loaded_library};
use libloading::Library;

pub const VENDOR_INSTALL_ADVICE: &str = "\
Clutch runs on top of a vendor's OpenCL driver. Install one (Debian and Ubuntu package names):
  NVIDIA GPU   the NVIDIA driver: nvidia-opencl-icd, or libnvidia-compute-<version>
  AMD GPU      mesa-opencl-icd, or ROCm's rocm-opencl-runtime
  Intel GPU    intel-opencl-icd
  no GPU       pocl-opencl-icd
If one is installed in a non-standard location, name its library in CLUTCH_VENDORS.";

/// Fails with each library's load error, unless one of `libraries` is a vendor's and loads.
pub fn ensure_vendor_loads(libraries: &[OsString]) -> Result<()> {
    let mut reasons = String::new();
    for library in libraries {
        match load_library(library) {
            Ok(LibraryKind::Vendor) => return Ok(()),
            Ok(LibraryKind::Clutch) => {
                reasons += &format!("\n  {}: a copy of Clutch", library.display())
            }
            Err(reason) => reasons += &format!("\n  {reason}"),
        }
    }
    bail!("found no OpenCL vendor{reasons}\n{VENDOR_INSTALL_ADVICE}")
}

/// Keeps one name for each vendor library. ocl-icd lists a library once for each of its names.
pub fn remove_duplicate_vendors(libraries: Vec<OsString>) -> Result<Vec<OsString>> {
    ensure_vendor_loads(&libraries)?;
    let mut vendors: Vec<OsString> = Vec::new();
    for library in libraries {
        let kind = load_library(&library);
        let is_duplicate = vendors.iter().any(|known| is_same_loaded_library(known, &library));
        // A library that does not load here may load with the program's run path.
        if kind != Ok(LibraryKind::Clutch) && !is_duplicate {
            vendors.push(library);
        }
    }
    Ok(vendors)
}

#[derive(PartialEq)]
pub enum LibraryKind {
    Vendor,
    Clutch,
}

pub fn load_library(name: &OsStr) -> Result<LibraryKind, String> {
    // SAFETY: the user's configuration names this library as an OpenCL driver, and any OpenCL
    // program would run its initialisers too.
    let library = unsafe { Library::new(name) };
    // Vendor libraries do not support being unloaded.
    let library = ManuallyDrop::new(library.map_err(|e| e.source().unwrap_or(&e).to_string())?);
    // SAFETY: the symbol is only looked up, never used.
    let has_symbol = |symbol: &[u8]| unsafe { library.get::<*const ()>(symbol) }.is_ok();
    if has_symbol(DRIVER_SYMBOL.to_bytes()) {
        Ok(LibraryKind::Clutch)
    } else if !has_symbol(b"clGetExtensionFunctionAddress") {
        Err(format!("{}: not an OpenCL driver", name.display()))
    } else {
        Ok(LibraryKind::Vendor)
    }
}
