//! Runs Clutch's compiler: clang for source, the translator for SPIR-V, and the vendor's compiler for
//! the emitted source.

use super::module::{Module, ModuleContent};
use super::parent::ChildKernelLimits;
use super::pipeline::{BuildFailure, BuildPipeline, BuildResult, BuildStep};
use super::source::{Source, SourceOrigin};
use super::translated::{Executable, TranslatedProgram, create_globals, to_c_string};
use crate::cl::*;
use crate::command::Mem;
use crate::error::Result;
use crate::features::get_toolchain;
use clutch_compiler::container::{BinaryType, Container};
use clutch_compiler::extension::SUB_GROUPS;
use clutch_compiler::{self as compiler, Options, Target, Unit, clang};

impl BuildPipeline<'_> {
    pub fn build_with_clang(&self, source: &Source) -> BuildResult {
        let options = self.parse_options(&source.options)?;
        let compiled = self.compile_with_clang(source, &options)?;
        self.translate_units(vec![compiled.spirv.into()], options, compiled.warnings, true)
    }

    pub fn compile_with_clang(
        &self,
        source: &Source,
        options: &Options,
    ) -> Result<clang::CompileOutput, BuildFailure> {
        let create_missing_error = || {
            self.create_failure(
                "the program requires clang and llvm-spirv of the same version on PATH".into(),
            )
        };
        let toolchain = get_toolchain().ok_or_else(create_missing_error)?;
        log::info!("compiling a program with clang");
        let device = self.get_device();
        let query_device = |name| device.get_info(name).unwrap_or_default();
        let mut features: Vec<_> = query_device(CL_DEVICE_EXTENSIONS)
            .to_text()
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        features.extend(
            query_device(CL_DEVICE_OPENCL_C_FEATURES)
                .to_name_versions()
                .into_iter()
                .map(|(name, _)| name),
        );
        let limits = device.limits();
        let (major, minor) = unpack_version(limits.version);
        let mut macros = vec![
            format!("__OPENCL_VERSION__={}", major * 100 + minor * 10),
            format!(
                "CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE={}",
                device.get_scalar_info::<usize>(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE)
            ),
        ];
        macros.extend(limits.supports_images.then(|| "__IMAGE_SUPPORT__=1".to_owned()));
        let headers: Vec<_> = source
            .headers
            .iter()
            .map(|(name, text)| (name.to_string_lossy().into_owned(), text.clone()))
            .collect();
        self.convert_error(toolchain.compile_source(&clang::Source {
            text: &source.text,
            headers: &headers,
            options,
            features: &features,
            macros: &macros,
        }))
    }

    /// `is_from_source` retains kernel attributes, which OpenCL reports only for source programs.
    pub fn translate_units(
        &self,
        units: Vec<Unit>,
        options: Options,
        log: String,
        is_from_source: bool,
    ) -> BuildResult {
        let stage = match self.step {
            BuildStep::Compile => BinaryType::Object,
            BuildStep::Link if options.create_library => BinaryType::Library,
            BuildStep::Build | BuildStep::Link => BinaryType::Executable,
        };
        let container = Container { binary_type: stage, options: options.codegen, units };
        let executable = match stage {
            BinaryType::Executable => {
                let mut executable =
                    self.build_executable(&container, &self.create_target(), None)?;
                if !is_from_source {
                    executable.kernels.iter_mut().for_each(|kernel| kernel.attributes.clear());
                }
                Some(executable)
            }
            BinaryType::Object | BinaryType::Library => {
                self.convert_error(compiler::validate_units(&container.units)).map(|()| None)?
            }
        };
        Ok(Module::new(ModuleContent::Translated(TranslatedProgram { container, log, executable })))
    }

    fn create_target(&self) -> Target {
        let device = self.get_device();
        device.features().create_target(&|name| device.get_info(name).unwrap_or_default())
    }

    /// Builds kernels that each run one region of a non-uniform range. `shared_globals` is the
    /// buffer of an earlier build of `container`, which has the same layout.
    pub fn build_region_executable(
        &self,
        container: &Container,
        shared_globals: Option<Mem>,
    ) -> Result<Executable, BuildFailure> {
        let target = Target { launches_regions: true, ..self.create_target() };
        self.build_executable(container, &target, shared_globals)
    }

    fn build_executable(
        &self,
        container: &Container,
        target: &Target,
        shared_globals: Option<Mem>,
    ) -> Result<Executable, BuildFailure> {
        let (backend, device) = (&*self.context.backend, self.get_device());
        let mut translation =
            self.convert_error(compiler::translate_units(&container.units, target))?;
        log::debug!("translated SPIR-V to:\n{}", translation.source);
        let mut options = container.options.clone();
        options.retain(|option| !Options::DEVICE_ENQUEUE_OPTIONS.contains(&option.as_str()));
        let options = format!("-w -cl-std={} {}", translation.standard, options.join(" "));
        let text = std::mem::take(&mut translation.source).into_bytes();
        let source = Source {
            text,
            headers: Vec::new(),
            options: to_c_string(&options),
            is_splittable: false,
        };
        let program =
            self.compile_with_vendor(&source, Some(translation.standard), SourceOrigin::Translator);
        let program = program.map_err(|failure| {
            let log = format!(
                "the vendor's compiler rejected the translated source (CLUTCH_LOG=debug prints it):\n{}",
                failure.log
            );
            if failure.is_compilation_error() { self.create_failure(log) } else { failure }
        })?;
        let symbols =
            translation.globals.iter().flat_map(|globals| globals.symbols.clone()).collect();
        let globals = translation.globals.map(|globals| {
            shared_globals
                .map_or_else(|| create_globals(backend, self.device_index, &*program, &globals), Ok)
        });
        let child_limits =
            ChildKernelLimits::new(&self.context.backend, device.limits(), &container.options);
        Ok(Executable {
            child_limits,
            has_library_sub_groups: device.features().supplies_extension(SUB_GROUPS),
            globals: globals.transpose()?,
            symbols,
            program,
            kernels: translation.kernels,
        })
    }
}
