//! The vendors in `OCL_ICD_FILENAMES`. A loader loads them without reading an `.icd` file, so
//! renaming those files does not hide them.

use std::env;
use std::path::PathBuf;

use clutch_discovery::{DRIVER_FILE, SYSTEM_REGISTRY, get_secure_variable, list_icd_files};

pub const FILENAMES_ADVICE: &str = "Give each of those vendors an .icd file, \
    run `sudo clutch install --replace` again, and unset OCL_ICD_FILENAMES.";

/// A message that names the vendors in the variable, if there are any.
pub fn describe_unhidden_vendors() -> Option<String> {
    let libraries = get_secure_variable("OCL_ICD_FILENAMES")?;
    let names = env::split_paths(&libraries)
        .filter(|library| !library.ends_with(DRIVER_FILE))
        .map(|library| library.display().to_string().trim().to_owned());
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()));
    (!names.is_empty()).then(|| {
        format!(
            "`install --replace` does not hide the vendors in OCL_ICD_FILENAMES, which stay \
             visible with a loader that reads that variable: {}",
            names.join(", ")
        )
    })
}

/// Whether `install --replace` has hidden a vendor in the directory that loaders read.
pub fn is_registry_replaced() -> bool {
    let registry = get_secure_variable("OCL_ICD_VENDORS").map(PathBuf::from);
    let registry = registry.filter(|path| path.is_dir()).unwrap_or_else(|| SYSTEM_REGISTRY.into());
    list_icd_files(&registry).iter().any(|file| file.is_replaced)
}
