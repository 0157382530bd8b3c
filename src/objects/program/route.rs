//! Selects the compilers for source, SPIR-V or a binary: the vendor's alone, or Clutch's followed by
//! the vendor's.
//!
//! Source goes to the vendor first. clang is the fallback if the vendor rejects it or would
//! miscompile it.

use std::ffi::CStr;
use std::sync::Arc;

use super::module::{Module, ModuleContent};
use super::pipeline::{BuildPipeline, BuildResult, BuildStep, create_vendor_module, run_fallback};
use super::source::{Source, SourceOrigin};
use super::source_trailer::split_sources;
use super::translated::TranslatedProgram;
use crate::backend::ProgramCode;
use crate::cl::*;
use crate::error::Result;
use crate::objects::context::Context;
use crate::settings::{TranslationMode, settings};
use clutch_compiler::container::Container;
use clutch_compiler::{Spirv, Unit};

/// The diagnostic of every clang version for a program-scope variable when the feature is disabled.
const PROGRAM_SCOPE_VARIABLE_ERROR: &str = "must reside in constant address space";

/// Part of clang's diagnostic for a conversion or comparison of pointers to different address
/// spaces.
const ADDRESS_SPACE_MISMATCH_ERROR: &str = "address space";

impl BuildPipeline<'_> {
    pub fn build_source(&self, source: Arc<Source>) -> BuildResult {
        if settings().translation == TranslationMode::AllPrograms {
            return self.build_with_clang(&source);
        }
        let standard = source.get_language_standard();
        let vendor_result =
            self.compile_with_vendor(&source, standard.as_deref(), SourceOrigin::Application);
        if !self.may_need_clang(&source) {
            return Ok(create_vendor_module(vendor_result?, self.retain_source(source)));
        }
        match vendor_result {
            Ok(_)
                if standard.as_deref() == Some("CL2.0") && self.miscompiles_variables(&source) =>
            {
                self.build_with_clang(&source)
            }
            Ok(program) => {
                let module = create_vendor_module(program, self.retain_source(source.clone()));
                let translated = (self.miscompiles_null_local(&source)
                    || self.needs_shared_variables(&module))
                .then(|| self.build_with_clang(&source).ok());
                Ok(translated.flatten().unwrap_or(module))
            }
            Err(failure) => run_fallback(failure, || self.build_with_clang(&source)),
        }
    }

    /// A compiled object retains its source, because linking it with SPIR-V requires recompilation.
    /// So does a program that may be built again for non-uniform work-groups.
    fn retain_source(&self, source: Arc<Source>) -> Vec<Arc<Source>> {
        let splittable = self.create_splittable_source(&source).map(Arc::new);
        Vec::from_iter(splittable.or((self.step == BuildStep::Compile).then_some(source)))
    }

    pub fn may_need_clang(&self, source: &Source) -> bool {
        let (features, standard) = (self.get_device().features(), source.get_language_standard());
        matches!(features.get_vendor_standard(standard.as_deref()), Some("CL2.0" | "CL3.0"))
            && !features.compiler.language_features.is_empty()
    }

    /// Whether `source` has program-scope variables that the vendor would miscompile. PoCL 3.1
    /// accepts them as OpenCL C 2.0 and gives each kernel a copy, but rejects them as 3.0. A
    /// compiler with `has_unreported_features` compiles them correctly.
    fn miscompiles_variables(&self, source: &Source) -> bool {
        let device = self.get_device();
        if !device.features().compiler.adds_program_scope_variables()
            || device.features().profile.has_unreported_features
        {
            return false;
        }
        let probe_pipeline = BuildPipeline { step: BuildStep::Compile, ..*self };
        probe_pipeline
            .compile_with_vendor(source, Some("CL3.0"), SourceOrigin::Application)
            .is_err_and(|failure| failure.log.contains(PROGRAM_SCOPE_VARIABLE_ERROR))
    }

    /// Whether `source` may convert a null `local` pointer to a generic pointer, on a compiler that
    /// turns it into the start address of local memory.
    fn miscompiles_null_local(&self, source: &Source) -> bool {
        let contains_word =
            |word: &str| memchr::memmem::find(&source.text, word.as_bytes()).is_some();
        if !self.get_device().features().profile.converts_null_local_incorrectly
            || !contains_word("NULL")
            || !contains_word("local ")
        {
            return false;
        }
        // OpenCL C 1.2 has no generic pointers, so source that needs one fails to compile.
        let probe_pipeline = BuildPipeline { step: BuildStep::Compile, ..*self };
        probe_pipeline
            .compile_with_vendor(source, Some("CL1.2"), SourceOrigin::Application)
            .is_err_and(|failure| failure.log.contains(ADDRESS_SPACE_MISMATCH_ERROR))
    }

    pub fn build_il(
        &self,
        il: &[u8],
        constants: &[(cl_uint, Vec<u8>)],
        options: &CStr,
    ) -> BuildResult {
        if !self.get_device().features().should_translate_module(il) {
            let program = self
                .context
                .backend
                .compiler()
                .load_program(self.device_index, ProgramCode::Il(il, constants))?;
            return Ok(create_vendor_module(
                self.run_vendor_step(program, options, &[])?,
                Vec::new(),
            ));
        }
        let options = self.parse_options(options)?;
        let mut unit = Unit::from(self.convert_error(Spirv::parse(il))?);
        for (id, bytes) in constants {
            unit.specializations
                .insert(*id, bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)));
        }
        self.translate_units(vec![unit], options, String::new(), false)
    }

    /// Builds a module that [`load_binary`] returned.
    pub fn build_binary(&self, loaded: &Module, options: &CStr) -> BuildResult {
        match &loaded.content {
            ModuleContent::Vendor { program, sources } => {
                // Applications build a binary with the options of its source, including `-cl-std`.
                let options = self.replace_standard_option(options, None);
                Ok(create_vendor_module(
                    self.run_vendor_step(program.clone(), &options, &[])?,
                    sources.clone(),
                ))
            }
            ModuleContent::Translated(TranslatedProgram { container, .. }) => {
                let mut options = self.parse_options(options)?;
                options.add_codegen_options(&container.options);
                self.translate_units(container.units.clone(), options, String::new(), false)
            }
        }
    }
}

/// Loads a `CL_PROGRAM_BINARIES` result in Clutch's or the vendor's format.
pub fn load_binary(context: &Context, device_index: usize, binary: &[u8]) -> Result<Arc<Module>> {
    if !Container::has_magic(binary) {
        let (binary, sources) = split_sources(binary)?;
        return Ok(create_vendor_module(
            context.backend.compiler().load_program(device_index, ProgramCode::Binary(binary))?,
            sources,
        ));
    }
    let container =
        Container::from_bytes(binary).map_err(|error| error!(CL_INVALID_BINARY, "{error}"))?;
    Ok(Module::new(ModuleContent::Translated(TranslatedProgram {
        container,
        log: String::new(),
        executable: None,
    })))
}
