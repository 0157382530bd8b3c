//! The extensions that Clutch reports. Every extension list, feature macro and capability query is
//! derived from the tables in this module, so they are consistent.

mod compiler;
mod compiler_profile;
mod device_enqueue;
mod interop;
mod library;
mod macros;
mod pipes;
mod spirv;
mod table;
mod target;
mod unified_memory;
mod versions;
mod warps;

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::cl::*;
use crate::info::Info;
use crate::settings::{BackendMode, ExtensionEdit, settings};
use clutch_compiler::extension::HALF;
pub use compiler::get_toolchain;
use compiler::{CompilerFeatures, DeviceQueryFn};
pub use compiler_profile::CompilerProfile;
pub use device_enqueue::{MAX_DEVICE_QUEUE_SIZE, PREFERRED_DEVICE_QUEUE_SIZE};
pub use interop::*;
use library::LibraryFeatures;
pub use table::*;
use unified_memory::UnifiedMemoryFeatures;
pub use unified_memory::{BUFFER_DEVICE_ADDRESS, UNIFIED_SHARED_MEMORY};
pub use versions::OpenClVersions;
pub use warps::WorkGroupLimits;

/// The extensions of a platform or a device.
pub struct Features {
    reported_extensions: Vec<(String, cl_version)>,
    /// The vendor's extensions that Clutch does not report.
    hidden_extensions: Vec<String>,
    pub compiler: CompilerFeatures,
    pub library: LibraryFeatures,
    unified_memory: UnifiedMemoryFeatures,
    pub versions: OpenClVersions,
    pub profile: CompilerProfile,
}

impl Features {
    /// Creates the features of a platform.
    pub fn new(vendor_extensions: &[(String, cl_version)], is_nvidia: bool) -> Self {
        Self::with_edits(
            vendor_extensions,
            CompilerFeatures::default(),
            LibraryFeatures::default(),
            UnifiedMemoryFeatures::default(),
            &list_edits(is_nvidia),
        )
    }

    pub fn from_device(query_vendor: DeviceQueryFn, profile: CompilerProfile) -> Self {
        let with_versions = Some(query_vendor(CL_DEVICE_EXTENSIONS_WITH_VERSION));
        let mut names = query_vendor(CL_DEVICE_EXTENSIONS).to_text().to_string();
        if profile.ptx_architecture.is_some() && settings().backend == BackendMode::Cuda {
            names += &format!(" {PRIORITY_HINTS}");
        }
        let extensions = parse_vendor_extensions(&Info::from_text(names), with_versions);
        let library = LibraryFeatures::new(query_vendor, &profile, |name| {
            extensions.iter().any(|(extension, _)| extension == name)
        });
        let features = Self::with_edits(
            &extensions,
            CompilerFeatures::new(query_vendor, &profile),
            library,
            UnifiedMemoryFeatures::new(query_vendor, &profile),
            &list_edits(profile.ptx_architecture.is_some()),
        );
        let features = Self { profile, ..features };
        Self { versions: features.compute_versions(query_vendor), ..features }
    }

    fn with_edits(
        vendor_extensions: &[(String, cl_version)],
        compiler: CompilerFeatures,
        library: LibraryFeatures,
        unified_memory: UnifiedMemoryFeatures,
        edits: &[ExtensionEdit],
    ) -> Self {
        let get_translator_extensions =
            || TRANSLATOR_EXTENSIONS.iter().filter(|_| compiler.translates_spirv);
        let get_added_extensions = || {
            ADDED_EXTENSIONS
                .iter()
                .chain(get_translator_extensions())
                .chain(library.extensions.iter().copied())
                .chain(&unified_memory.extensions)
        };
        let is_replaced = |name: &str| {
            get_added_extensions().any(|spec| spec.name == name)
                || compiler.translates_spirv && target::requires_vendor_spirv(name)
        };
        let forwarded =
            vendor_extensions.iter().filter(|(name, _)| is_forwarded(name) && !is_replaced(name));
        let mut reported_extensions: Vec<_> = forwarded.cloned().collect();
        reported_extensions
            .extend(get_added_extensions().map(|spec| (spec.name.to_owned(), spec.version)));
        for edit in edits {
            match edit {
                ExtensionEdit::Hide(hidden) => {
                    let depends_on_hidden = |name: &str| {
                        get_added_extensions()
                            .any(|spec| spec.name == name && spec.dependency == Some(hidden))
                            || depends_on_extension(name, hidden)
                    };
                    reported_extensions
                        .retain(|(name, _)| name != hidden && !depends_on_hidden(name));
                }
                ExtensionEdit::Request(_) => {}
                ExtensionEdit::Pin(pinned_name, requested_version) => {
                    for (_, version) in
                        reported_extensions.iter_mut().filter(|(name, _)| name == pinned_name)
                    {
                        match is_compatible_version(pinned_name, *version, *requested_version) {
                            true => *version = *requested_version,
                            false => log_rejected_pin(pinned_name, *version, *requested_version),
                        }
                    }
                }
            }
        }
        let hidden = vendor_extensions
            .iter()
            .map(|(name, _)| name)
            .filter(|&name| reported_extensions.iter().all(|(other_name, _)| other_name != name));
        Self {
            hidden_extensions: hidden.cloned().collect(),
            reported_extensions,
            compiler,
            library,
            unified_memory,
            versions: OpenClVersions::default(),
            profile: CompilerProfile::default(),
        }
    }

    pub fn has_extension(&self, extension: &str) -> bool {
        self.reported_extensions.iter().any(|(name, _)| name == extension)
    }

    /// Whether the vendor has `extension` and Clutch does not report it.
    fn is_hidden(&self, extension: &str) -> bool {
        self.hidden_extensions.iter().any(|name| name == extension)
    }

    pub fn get_extension_names(&self) -> Info {
        Info::from_text(
            self.reported_extensions
                .iter()
                .map(|(name, _)| name.as_str())
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    pub fn get_extension_versions(&self) -> Info {
        Info::from_name_versions(
            self.reported_extensions.iter().map(|(name, version)| (name.as_str(), *version)),
        )
    }

    /// Returns `None` unless an added extension defines `query`, and `Some(None)` if that extension
    /// is not reported.
    pub fn get_extension_info(&self, query: cl_uint) -> Option<Option<Info>> {
        if let Some(capabilities) = self.unified_memory.get_capabilities(query) {
            let info = Info::from_value(capabilities);
            return Some(self.has_extension(UNIFIED_SHARED_MEMORY).then_some(info));
        }
        let (extension, info) = get_extension_capability(query, |name| self.has_extension(name))?;
        Some(self.has_extension(extension).then_some(info))
    }

    /// Returns the result of a device query if it differs from the vendor's. `query_device` returns
    /// Clutch's results and `query_vendor` the vendor's.
    pub fn get_device_info_override(
        &self,
        query: cl_device_info,
        query_device: DeviceQueryFn,
        query_vendor: DeviceQueryFn,
    ) -> Option<Info> {
        let result = self.get_spirv_info(query, query_device, query_vendor);
        let result = result.or_else(|| self.get_compiler_info(query));
        let result = result.or_else(|| self.get_library_info(query, query_vendor));
        let result = result.or_else(|| self.get_version_info(query, query_device, query_vendor));
        result.or_else(|| self.get_adjusted_info(query, query_vendor))
    }

    /// Returns the vendor's result, adjusted for hidden and added extensions.
    fn get_adjusted_info(
        &self,
        query: cl_device_info,
        query_vendor: DeviceQueryFn,
    ) -> Option<Info> {
        let get_vendor_features = || query_vendor(CL_DEVICE_OPENCL_C_FEATURES).to_name_versions();
        Some(match query {
            CL_DEVICE_EXTENSIONS => self.get_extension_names(),
            CL_DEVICE_EXTENSIONS_WITH_VERSION => self.get_extension_versions(),
            CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => Info::from_value(QUEUE_PROPERTIES),
            CL_DEVICE_OPENCL_C_FEATURES if self.versions.vendor >= versions::OPENCL_3_0 => {
                let get_hidden_features =
                    || self.hidden_extensions.iter().flat_map(|name| get_language_features(name));
                let mut features = get_vendor_features();
                features
                    .retain(|(feature, _)| get_hidden_features().all(|hidden| hidden != feature));
                for added_feature in self
                    .compiler
                    .language_features
                    .iter()
                    .copied()
                    .chain(self.get_supplied_language_features())
                {
                    if features.iter().all(|(feature, _)| feature != added_feature) {
                        features.push((added_feature.to_owned(), versions::OPENCL_3_0));
                    }
                }
                Info::from_name_versions(
                    features.iter().map(|(feature, version)| (feature.as_str(), *version)),
                )
            }
            // A device may report a scope that its compiler lacks (PoCL 3.1).
            CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES
                if get_vendor_features()
                    .iter()
                    .all(|(name, _)| name != "__opencl_c_atomic_scope_all_devices") =>
            {
                let capabilities = query_vendor(query).to_value::<cl_bitfield>().ok()?;
                Info::from_value(capabilities & !CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES)
            }
            CL_DEVICE_DOUBLE_FP_CONFIG if !self.has_extension("cl_khr_fp64") => {
                Info::from_value::<cl_bitfield>(0)
            }
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE | CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE
                if !self.has_extension("cl_khr_fp64") =>
            {
                Info::from_count(0)
            }
            CL_DEVICE_HALF_FP_CONFIG if self.is_hidden(HALF) => Info::from_value::<cl_bitfield>(0),
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF
                if self.is_hidden(HALF) =>
            {
                Info::from_count(0)
            }
            _ => return None,
        })
    }
}

/// The edits of `CLUTCH_EXTENSIONS`, and those that hide what is untested on NVIDIA's driver.
fn list_edits(is_nvidia: bool) -> Vec<ExtensionEdit> {
    let untested: &[_] = match (is_nvidia, settings().backend) {
        (false, _) => &[],
        (true, BackendMode::Cuda) => &[MIPMAP_IMAGE],
        (true, _) => &[GL_SHARING, MIPMAP_IMAGE, PRIORITY_HINTS],
    };
    let hidden = untested.iter().filter(|name| !settings().is_requested(name));
    let hiding_edits = hidden.map(|name| ExtensionEdit::Hide(name.to_string()));
    hiding_edits.chain(settings().extensions.iter().cloned()).collect()
}

/// Logs each message once, although every platform and device applies the same pins.
fn log_rejected_pin(extension: &str, implemented: cl_version, requested: cl_version) {
    static LOGGED_MESSAGES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let [implemented, requested] = [implemented, requested].map(|packed| {
        let [major, minor, patch] = split_version(packed);
        format!("{major}.{minor}.{patch}")
    });
    let message = format!(
        "ignoring {extension}={requested} in CLUTCH_EXTENSIONS: version {requested} is not \
         compatible with the implemented version {implemented}"
    );
    if LOGGED_MESSAGES.lock().insert(message.clone()) {
        log::error!("{message}");
    }
}

/// Parses a vendor's extension string. The versions come from `with_versions` and default to 1.0.0.
pub fn parse_vendor_extensions(
    names: &Info,
    with_versions: Option<Info>,
) -> Vec<(String, cl_version)> {
    let versions = with_versions.map(|info| info.to_name_versions()).unwrap_or_default();
    let find_version = |name: &str| {
        versions.iter().find(|(other_name, _)| other_name == name).map(|&(_, version)| version)
    };
    let mut extensions: Vec<(String, cl_version)> = Vec::new();
    for name in names.to_text().split_whitespace() {
        if extensions.iter().all(|(other_name, _)| other_name != name) {
            extensions.push((name.to_owned(), find_version(name).unwrap_or(make_version(1, 0, 0))));
        }
    }
    extensions
}

#[cfg(test)]
mod tests {
    use super::*;
    use clutch_compiler::library::IdentifierScan;

    fn create_features(edits: &[ExtensionEdit]) -> Features {
        Features::with_edits(
            &parse_vendor_extensions(
                &Info::from_text("cl_khr_fp64 cl_khr_egl_image  cl_khr_command_buffer"),
                None,
            ),
            CompilerFeatures::default(),
            LibraryFeatures::default(),
            UnifiedMemoryFeatures::default(),
            edits,
        )
    }

    #[test]
    fn reports_only_supported_extensions() {
        let features = create_features(&[]);
        assert!(
            features.has_extension("cl_khr_fp64") && !features.has_extension("cl_khr_egl_image")
        );
        assert_eq!(
            features.reported_extensions.iter().filter(|(name, _)| name == COMMAND_BUFFER).count(),
            1
        );
        assert_eq!(
            features.generate_macros(
                &IdentifierScan::from_source(b"kernel void k() {}", &[], ""),
                None
            ),
            ""
        );
    }

    #[test]
    fn hiding_extension_removes_dependents_queries_and_macros() {
        let features = create_features(&[
            ExtensionEdit::Hide(COMMAND_BUFFER.into()),
            ExtensionEdit::Hide("cl_khr_fp64".into()),
        ]);
        assert!(!features.has_extension(MUTABLE_DISPATCH));
        assert!(matches!(
            features.get_extension_info(CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR),
            Some(None)
        ));
        let macros = features
            .generate_macros(&IdentifierScan::from_source(b"#ifdef cl_khr_fp64", &[], ""), None);
        assert_eq!(macros, "#undef cl_khr_fp64\n");
    }
}
