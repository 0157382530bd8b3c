//! Compiles OpenCL C with the vendor's compiler, after a prelude of Clutch's macros and built-ins.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::include_paths::IncludePathAliases;
use super::pipeline::{BuildFailure, BuildPipeline, BuildStep, get_build_log};
use super::printf::find_global_strings;
use super::translated::to_c_string;
use crate::backend::{self, ProgramCode};
use clutch_compiler::Options;
use clutch_compiler::library::{BuiltinSelection, IdentifierScan, is_unsupported_format};

/// Source text with the headers and options that are needed to recompile it.
#[derive(Default, Serialize, Deserialize)]
pub struct Source {
    pub text: Vec<u8>,
    pub headers: Vec<(CString, Vec<u8>)>,
    pub options: CString,
    /// It allows non-uniform work-groups that are Clutch's, and its includes are among `headers`.
    pub is_splittable: bool,
}

impl Source {
    pub fn list_headers(&self) -> Vec<(&CStr, &[u8])> {
        self.headers.iter().map(|(name, text)| (name.as_c_str(), text.as_slice())).collect()
    }

    pub fn get_language_standard(&self) -> Option<String> {
        Options::find_standard(&self.options.to_string_lossy()).map(str::to_owned)
    }
}

/// The producer of a source text.
#[derive(Clone, Copy, PartialEq)]
pub enum SourceOrigin {
    Application,
    /// Translator output tests no feature macro, so its prelude needs none.
    Translator,
}

impl BuildPipeline<'_> {
    /// Returns `options` with the `-cl-std` value replaced by the vendor's equivalent of
    /// `standard`, or of the existing value if `standard` is `None`.
    pub fn replace_standard_option(&self, options: &CStr, standard: Option<&str>) -> CString {
        let option_text = options.to_string_lossy();
        let old_standard = Options::find_standard(&option_text);
        match old_standard
            .zip(self.get_device().features().get_vendor_standard(standard.or(old_standard)))
        {
            Some((old_standard, new_standard)) if old_standard != new_standard => {
                to_c_string(&option_text.replace(
                    &format!("-cl-std={old_standard}"),
                    &format!("-cl-std={new_standard}"),
                ))
            }
            _ => options.to_owned(),
        }
    }

    /// `standard` replaces the `-cl-std` value in `source.options`, if there is one.
    pub fn compile_with_vendor(
        &self,
        source: &Source,
        standard: Option<&str>,
        origin: SourceOrigin,
    ) -> Result<Arc<dyn backend::Program>, BuildFailure> {
        self.compile_with_formats(source, standard, origin, &[])
    }

    /// Like [`Self::compile_with_vendor`]. `formats` are strings that may be `printf` formats of
    /// `source`.
    fn compile_with_formats(
        &self,
        source: &Source,
        standard: Option<&str>,
        origin: SourceOrigin,
        formats: &[Vec<u8>],
    ) -> Result<Arc<dyn backend::Program>, BuildFailure> {
        let features = self.get_device().features();
        let text = source.text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&source.text);
        let headers = source.list_headers();
        let options = self.replace_standard_option(&source.options, standard);
        let aliases = self
            .get_device()
            .features()
            .profile
            .splits_include_paths
            .then(|| IncludePathAliases::new(&options))
            .flatten();
        let options = aliases.as_ref().map_or(&options, |aliases| &aliases.options);

        let scan = IdentifierScan::from_source(text, &headers, &source.options.to_string_lossy());
        let available_builtins = features.get_available_builtins(standard);
        let (macros, mut selection) = match origin {
            SourceOrigin::Application => (
                features.generate_macros(&scan, standard),
                BuiltinSelection::for_application(available_builtins, &scan),
            ),
            SourceOrigin::Translator => {
                (String::new(), BuiltinSelection::for_translator(available_builtins, &scan))
            }
        };
        selection.add_formats(formats);
        loop {
            let prelude = macros.clone() + &selection.generate_code();
            let code = ProgramCode::Source { prelude: &prelude, text };
            let program = self.context.backend.compiler().load_program(self.device_index, code)?;
            let needs_warnings = self.step == BuildStep::Compile
                && selection.is_on_demand()
                && features.profile.only_warns_of_undeclared_calls;
            let options = if needs_warnings { &enable_warnings(options) } else { options };
            let result = self.run_vendor_step(program, options, &headers);
            let needs_rebuild = match &result {
                // A call of an undeclared function is only a warning until the program is linked.
                Ok(program) if self.step == BuildStep::Compile => {
                    selection.add_missing_names(&get_build_log(&**program))
                }
                Ok(program) => {
                    selection.accepts_formats()
                        && selection.add_formats(&find_global_strings(&**program))
                }
                Err(failure) => {
                    failure.is_compilation_error() && selection.recover_from_failure(&failure.log)
                }
            };
            if !needs_rebuild {
                return result;
            }
            log::info!("building again with other parts of the device-side library");
        }
    }

    /// Recompiles and relinks `sources` if `linked_program` has a `printf` format that the compiler
    /// does not support. Only an executable has the PTX that shows the formats after preprocessing.
    pub fn relink_with_formats(
        &self,
        linked_program: &dyn backend::Program,
        sources: &[Arc<Source>],
        options: &CStr,
    ) -> Option<Arc<dyn backend::Program>> {
        if sources.is_empty() || !self.get_device().features().profile.has_incomplete_printf {
            return None;
        }
        let mut formats = find_global_strings(linked_program);
        formats.retain(|format| is_unsupported_format(format));
        if formats.is_empty() {
            return None;
        }
        log::info!("linking again with rewritten printf formats");
        let pipeline = BuildPipeline { step: BuildStep::Compile, ..*self };
        let objects = sources.iter().map(|source| {
            let standard = source.get_language_standard();
            pipeline
                .compile_with_formats(
                    source,
                    standard.as_deref(),
                    SourceOrigin::Application,
                    &formats,
                )
                .ok()
        });
        let objects = objects.collect::<Option<Vec<_>>>()?;
        let (program, result) =
            self.context.backend.compiler().link_programs(self.device_index, &objects, options);
        result.ok().and(program)
    }
}

/// Returns `options` without `-w`, which would hide the warning about an undeclared function.
fn enable_warnings(options: &CStr) -> CString {
    let words = options.to_bytes().split_inclusive(u8::is_ascii_whitespace);
    let bytes: Vec<u8> =
        words.filter(|word| word.trim_ascii() != b"-w").flatten().copied().collect();
    CString::new(bytes).unwrap_or_default()
}
