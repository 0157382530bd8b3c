//! Links with the vendor's linker, or with the translator if an input requires it.

use std::ffi::CStr;
use std::sync::Arc;

use super::module::{Module, ModuleContent};
use super::pipeline::{
    BuildFailure, BuildPipeline, BuildResult, create_vendor_module, get_build_log, run_fallback,
};
use super::source::Source;
use super::translated::TranslatedProgram;
use crate::cl::*;
use crate::features::get_toolchain;
use clutch_compiler::Unit;
use clutch_compiler::extension::HALF;

impl BuildPipeline<'_> {
    pub fn link_modules(&self, inputs: &[Arc<Module>], options: &CStr) -> BuildResult {
        let vendor_inputs = inputs.iter().map(|input| match &input.content {
            ModuleContent::Vendor { program, sources } => {
                Some((program.clone(), sources.as_slice()))
            }
            ModuleContent::Translated(_) => None,
        });
        let Some((programs, sources)) = vendor_inputs.collect::<Option<(Vec<_>, Vec<_>)>>() else {
            return self.link_translated(inputs, options);
        };
        let sources = if sources.iter().any(|sources| sources.is_empty()) {
            Vec::new()
        } else {
            sources.concat()
        };
        let mut failure = match self.context.backend.compiler().link_programs(
            self.device_index,
            &programs,
            options,
        ) {
            (Some(program), Ok(())) => {
                let relinked = self.relink_with_formats(&*program, &sources, options);
                let module = create_vendor_module(relinked.unwrap_or(program), sources);
                let translated = self
                    .needs_shared_variables(&module)
                    .then(|| self.link_translated(inputs, options).ok());
                return Ok(translated.flatten().unwrap_or(module));
            }
            (program, result) => BuildFailure {
                error: result.err().unwrap_or_else(|| {
                    error!(
                        CL_OUT_OF_RESOURCES,
                        "the backend's link returned neither a program nor an error"
                    )
                }),
                log: program.map(|program| get_build_log(&*program)).unwrap_or_default(),
            },
        };
        let has_log = !failure.log.trim().is_empty();
        if !has_log {
            failure.log = format!("{}\n", failure.error);
        }
        // The library's workarounds for `half` miscompilation apply only to whole programs.
        let uses_library_half = |source: &Source| {
            self.get_device().features().supplies_extension(HALF)
                && memchr::memmem::find(&source.text, b"half").is_some()
        };
        if sources.iter().any(|source| self.may_need_clang(source) || uses_library_half(source)) {
            return run_fallback(failure, || self.link_translated(inputs, options));
        }
        // If the vendor returns no log (PoCL), only Clutch's linker can name the symbol.
        let can_diagnose = !has_log && !sources.is_empty() && get_toolchain().is_some();
        if can_diagnose
            && failure.is_compilation_error()
            && let Err(translator_failure) = self.link_translated(inputs, options)
        {
            failure.log += &translator_failure.log;
        }
        Err(failure)
    }

    fn link_translated(&self, inputs: &[Arc<Module>], options: &CStr) -> BuildResult {
        let mut options = self.parse_options(options)?;
        let (units, common_options) = self.collect_units(inputs.iter().map(Arc::as_ref))?;
        options.add_codegen_options(&common_options);
        self.translate_units(units, options, String::new(), true)
    }

    /// Returns the SPIR-V of `inputs`, and the code generation options that all of them have.
    pub fn collect_units<'m>(
        &self,
        inputs: impl IntoIterator<Item = &'m Module>,
    ) -> Result<(Vec<Unit>, Vec<String>), BuildFailure> {
        let (mut units, mut unit_options) = (Vec::new(), Vec::new());
        for input in inputs {
            match &input.content {
                ModuleContent::Translated(TranslatedProgram { container, .. }) => {
                    units.extend_from_slice(&container.units);
                    unit_options.push(container.options.clone());
                }
                ModuleContent::Vendor { sources, .. } if sources.is_empty() => {
                    return Err(
                        self.create_failure("a vendor binary cannot be linked with SPIR-V".into())
                    );
                }
                ModuleContent::Vendor { sources, .. } => {
                    for source in sources {
                        let source_options = self.parse_options(&source.options)?;
                        units.push(self.compile_with_clang(source, &source_options)?.spirv.into());
                        unit_options.push(source_options.codegen);
                    }
                }
            }
        }
        // The units are compiled as one program, so only their common options apply.
        let mut common_options = unit_options.pop().unwrap_or_default();
        common_options.retain(|option| {
            unit_options.iter().all(|other_options| other_options.contains(option))
        });
        Ok((units, common_options))
    }
}
