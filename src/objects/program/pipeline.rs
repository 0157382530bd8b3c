//! One device's build step, and the parts that all of its routes share.

use std::ffi::CStr;
use std::sync::Arc;

use super::module::{Module, ModuleContent};
use super::source::Source;
use crate::backend;
use crate::cl::*;
use crate::error::{Error, Result};
use crate::objects::context::Context;
use crate::objects::device::Device;
use clutch_compiler::{self as compiler, Options, QuoteStyle};

#[derive(Clone, Copy, PartialEq)]
pub enum BuildStep {
    Build,
    Compile,
    Link,
}

impl BuildStep {
    fn get_failure_code(self) -> cl_int {
        match self {
            Self::Build => CL_BUILD_PROGRAM_FAILURE,
            Self::Compile => CL_COMPILE_PROGRAM_FAILURE,
            Self::Link => CL_LINK_PROGRAM_FAILURE,
        }
    }

    fn get_invalid_options_code(self) -> cl_int {
        match self {
            Self::Build => CL_INVALID_BUILD_OPTIONS,
            Self::Compile => CL_INVALID_COMPILER_OPTIONS,
            Self::Link => CL_INVALID_LINKER_OPTIONS,
        }
    }
}

pub type BuildResult = Result<Arc<Module>, BuildFailure>;

pub struct BuildFailure {
    pub error: Error,
    pub log: String,
}

impl From<Error> for BuildFailure {
    fn from(error: Error) -> Self {
        Self { error, log: String::new() }
    }
}

impl BuildFailure {
    pub fn is_compilation_error(&self) -> bool {
        [BuildStep::Build, BuildStep::Compile, BuildStep::Link]
            .map(BuildStep::get_failure_code)
            .contains(&self.error.code)
    }
}

pub struct BuildPipeline<'a> {
    pub context: &'a Context,
    /// An index into the context's device list.
    pub device_index: usize,
    pub step: BuildStep,
}

impl BuildPipeline<'_> {
    pub fn get_device(&self) -> &Device {
        &self.context.devices[self.device_index]
    }

    pub fn run_vendor_step(
        &self,
        program: Arc<dyn backend::Program>,
        options: &CStr,
        headers: &[(&CStr, &[u8])],
    ) -> Result<Arc<dyn backend::Program>, BuildFailure> {
        let result = match self.step {
            BuildStep::Compile => program.compile(options, headers),
            BuildStep::Build | BuildStep::Link => program.build(options),
        };
        result.map_err(|error| BuildFailure { error, log: get_build_log(&*program) })?;
        Ok(program)
    }

    pub fn parse_options(&self, options: &CStr) -> Result<Options, BuildFailure> {
        // Quotes are interpreted as in the vendor's compiler.
        let quote_style = match self.get_device().features().profile.strips_option_quotes {
            true => QuoteStyle::Shell,
            false => QuoteStyle::CharacterConstants,
        };
        Options::parse_with_style(&options.to_string_lossy(), quote_style).map_err(|error| {
            BuildFailure {
                error: error!(self.step.get_invalid_options_code(), "{error}"),
                log: format!("{error}\n"),
            }
        })
    }

    pub fn convert_error<T>(&self, result: compiler::Result<T>) -> Result<T, BuildFailure> {
        result.map_err(|error| self.create_failure(error.to_string()))
    }

    pub fn create_failure(&self, log: String) -> BuildFailure {
        let error =
            error!(self.step.get_failure_code(), "{}", log.lines().next().unwrap_or_default());
        BuildFailure { error, log: log + "\n" }
    }
}

pub fn create_vendor_module(
    program: Arc<dyn backend::Program>,
    sources: Vec<Arc<Source>>,
) -> Arc<Module> {
    Module::new(ModuleContent::Vendor { program, sources })
}

pub fn get_build_log(program: &dyn backend::Program) -> String {
    program.get_build_info(CL_PROGRAM_BUILD_LOG).unwrap_or_default().to_text()
}

/// Runs `fallback` after a compilation error. If it also fails, both logs are kept, because either
/// may have the relevant diagnostic.
pub fn run_fallback(
    first_failure: BuildFailure,
    fallback: impl FnOnce() -> BuildResult,
) -> BuildResult {
    if !first_failure.is_compilation_error() {
        return Err(first_failure);
    }
    fallback().map_err(|second_failure| BuildFailure {
        log: format!(
            "{}\nBuild log of the first attempt, with the vendor's compiler:\n{}",
            second_failure.log, first_failure.log
        ),
        error: if second_failure.is_compilation_error() {
            second_failure.error
        } else {
            first_failure.error
        },
    })
}
