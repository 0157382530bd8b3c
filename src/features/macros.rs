//! Macros that make the vendor's compiler consistent with the reported features.

use super::{Features, device_enqueue, get_language_features, is_forwarded, pipes};
use clutch_compiler::extension::{HALF, is_extension_feature};
use clutch_compiler::library::IdentifierScan;

impl Features {
    /// Generates the directives to prepend to a program whose `-cl-std` value is `standard`. A
    /// program that references no affected macro gets none, so it reaches the vendor unchanged and
    /// hits the vendor's cache.
    pub fn generate_macros(&self, scan: &IdentifierScan, standard: Option<&str>) -> String {
        let vendor_standard = self.get_vendor_standard(standard);
        let mut directives = String::new();
        for extension in &self.hidden_extensions {
            // Most extensions that Clutch hides by default have no macro.
            let may_be_referenced = |name: &str| {
                scan.contains_word(name) || (scan.is_partial && is_forwarded(extension))
            };
            let names =
                get_language_features(extension).iter().copied().chain([extension.as_str()]);
            directives.extend(
                names.filter(|name| may_be_referenced(name)).map(|name| format!("#undef {name}\n")),
            );
        }

        let mut definitions = self.get_translator_macros(vendor_standard);
        definitions.extend(self.get_supplied_extensions().map(|name| (name, 1)));
        let is_defined =
            |name: &&str| vendor_standard == Some("CL3.0") || is_extension_feature(name);
        definitions
            .extend(self.get_supplied_language_features().filter(is_defined).map(|name| (name, 1)));
        definitions.extend(self.versions.is_raised().then_some(("CL_VERSION_3_1", 310)));
        definitions.extend((standard != vendor_standard).then_some(("__OPENCL_C_VERSION__", 310)));
        let referenced = definitions.iter().filter(|(name, _)| scan.may_contain_word(name));
        directives.extend(
            referenced.map(|(name, value)| format!("#undef {name}\n#define {name} {value}\n")),
        );

        // NVIDIA's compiler derives this macro from `-cl-std`, and programs test it before they
        // call newer functions.
        if self.versions.is_raised() && scan.may_contain_word("__OPENCL_VERSION__") {
            directives += "#if __OPENCL_VERSION__ == 300\n#undef __OPENCL_VERSION__\n\
                     #define __OPENCL_VERSION__ 310\n#endif\n";
        }
        // The compiler warns about a pragma that enables an unknown extension.
        let mut unknown_extensions = self.get_supplied_extensions().filter(|&name| name != HALF);
        if scan.may_contain_word("EXTENSION")
            && unknown_extensions.any(|name| scan.may_contain_word(name))
        {
            directives += "#pragma clang diagnostic ignored \"-Wignored-pragmas\"\n";
        }
        if matches!(vendor_standard, Some("CL2.0" | "CL3.0")) {
            directives.extend(self.generate_rejection_macros(scan));
        }
        directives
    }

    /// Generates macros that make the vendor's compiler reject a program that uses Clutch's
    /// device-side enqueue or pipes, so that the build falls back to clang. NVIDIA's compiler would
    /// accept it, and hang in `enqueue_kernel`.
    fn generate_rejection_macros(&self, scan: &IdentifierScan) -> impl Iterator<Item = String> {
        let identifiers = [
            self.compiler.reports_device_enqueue().then_some(device_enqueue::FEATURE_IDENTIFIERS),
            self.compiler.adds_pipes().then_some(pipes::FEATURE_IDENTIFIERS),
        ];
        let names = identifiers.into_iter().flatten().flat_map(str::split_whitespace);
        names.filter(|name| scan.may_contain_word(name)).map(|name| {
            format!("#undef {name}\n#define {name} \"{name} requires the clang fallback\"\n")
        })
    }
}
