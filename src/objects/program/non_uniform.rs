//! Finds the kernel that runs the regions of a non-uniform launch.
//!
//! A region's global offset gives a kernel its ids. If the program can read anything else about
//! the range, the translator builds a second copy of it, at the first non-uniform launch.

use std::sync::Arc;

use super::Program;
use super::module::{Function, Module, ModuleContent};
use super::pipeline::{BuildFailure, BuildPipeline, BuildStep};
use super::source::Source;
use super::translated::{TranslatedProgram, to_c_string};
use crate::cl::*;
use crate::command::{NdRange, RangeSplit};
use crate::error::Result;
use clutch_compiler::Options;
use clutch_compiler::container::{BinaryType, Container};
use clutch_compiler::library::{IdentifierScan, embed_includes};

/// Parts of the names through which source can tell a region from the whole range.
const RANGE_NAME_PARTS: [&str; 10] = [
    "get_global_size",
    "get_global_offset",
    "get_global_linear_id",
    "get_group_id",
    "get_num_groups",
    "get_enqueued_",
    "get_max_sub_group_size",
    "reqd_work_group_size",
    "__asm",
    "__nvvm",
];

/// Whether `options` forbid non-uniform work-groups, for source if `is_source` is set.
pub fn requires_uniform_groups(options: &str, is_source: bool) -> bool {
    is_source && Options::find_standard(options).is_none_or(|name| name.starts_with("CL1."))
        || options.split_whitespace().any(|option| option == Options::UNIFORM_OPTION)
}

/// Whether every unit of a program is known, and allows Clutch's non-uniform work-groups.
pub fn are_splittable(sources: &[Arc<Source>]) -> bool {
    !sources.is_empty() && sources.iter().all(|source| source.is_splittable)
}

/// False only if a launch with a region's global offset behaves as that part of the whole range.
pub fn may_observe_range(sources: &[Arc<Source>]) -> bool {
    let is_range_name = |word: &[u8]| {
        let contains_part = |part: &&str| memchr::memmem::find(word, part.as_bytes()).is_some();
        word == b"asm" || RANGE_NAME_PARTS.iter().any(contains_part)
    };
    sources.iter().any(|source| {
        let options = source.options.to_string_lossy();
        let scan = IdentifierScan::from_source(&source.text, &source.list_headers(), &options);
        scan.is_partial
            || scan.uses_token_pasting
            || scan.has_spliced_word
            || scan.words.iter().any(|word| is_range_name(word))
    })
}

/// False if every kernel is proven to write no program-scope variable and to store no address.
fn may_write_variables(module: &Module) -> bool {
    let is_proven = |name: &String| {
        let function = module.get_function(&to_c_string(name));
        function.is_ok_and(|function| function.backend_kernel.accesses_only_arguments)
    };
    !module.get_kernel_names().is_ok_and(|names| names.iter().all(is_proven))
}

impl BuildPipeline<'_> {
    /// Returns a copy of `source` that a later build can use, if it allows non-uniform work-groups
    /// that are Clutch's. The included files may be gone by then, so they become headers.
    pub fn create_splittable_source(&self, source: &Source) -> Option<Source> {
        let options = source.options.to_string_lossy();
        if !self.get_device().features().compiler.adds_non_uniform_groups
            || requires_uniform_groups(&options, true)
        {
            return None;
        }
        let (text, headers) = embed_includes(&source.text, &source.list_headers(), &options);
        Some(Source { text, headers, options: source.options.clone(), is_splittable: true })
    }

    /// Whether the vendor's `module` has variables that a second copy of it would have to share.
    /// Only translated programs can.
    pub fn needs_shared_variables(&self, module: &Module) -> bool {
        let ModuleContent::Vendor { sources, .. } = &module.content else { return false };
        self.step != BuildStep::Compile
            && are_splittable(sources)
            && module.is_executable()
            && module.get_global_variable_size().and_then(|size| size.to_value()).unwrap_or(0usize)
                > 0
            && may_observe_range(sources)
            && may_write_variables(module)
    }

    /// Returns `None` if the kernels of `module` can run the regions themselves.
    fn build_region_module(&self, module: &Module) -> Result<Option<Arc<Module>>, BuildFailure> {
        let (container, globals) = match &module.content {
            ModuleContent::Translated(translated) => {
                (translated.container.clone(), translated.get_executable()?.globals.clone())
            }
            ModuleContent::Vendor { sources, .. } if !are_splittable(sources) => {
                let reason =
                    "the program has a vendor binary without source, or OpenCL C 1.x source";
                return Err(self.create_failure(reason.into()));
            }
            ModuleContent::Vendor { sources, .. } if !may_observe_range(sources) => {
                return Ok(None);
            }
            ModuleContent::Vendor { .. } if self.needs_shared_variables(module) => {
                let reason = "the vendor's compiler has allocated the program-scope variables";
                return Err(self.create_failure(reason.into()));
            }
            ModuleContent::Vendor { .. } => {
                let (units, options) = self.collect_units([module])?;
                (Container { binary_type: BinaryType::Executable, options, units }, None)
            }
        };
        if container.options.iter().any(|option| option == Options::UNIFORM_OPTION) {
            let reason = format!("the program was compiled with {}", Options::UNIFORM_OPTION);
            return Err(self.create_failure(reason));
        }
        log::info!("building a copy of a program for non-uniform work-groups");
        let executable = Some(self.build_region_executable(&container, globals)?);
        let translated = TranslatedProgram { container, log: String::new(), executable };
        Ok(Some(Module::new(ModuleContent::Translated(translated))))
    }
}

impl Program {
    /// Returns how to split a launch of `function` over the non-uniform `range`, and the function
    /// to launch instead, if any. Returns `None` if the vendor takes the range as it is.
    pub(in crate::objects) fn plan_split(
        &self,
        device_index: usize,
        function: &Function,
        range: &NdRange,
    ) -> Result<Option<(RangeSplit, Option<Arc<Function>>)>> {
        let pipeline =
            BuildPipeline { context: &self.context, device_index, step: BuildStep::Build };
        let device = pipeline.get_device();
        if !function.is_translated() && !device.features().compiler.adds_non_uniform_groups {
            return Ok(None);
        }
        let (global, local) = (range.global, range.local.unwrap_or([1; 3]));
        let module = self.builds.lock()[self.find_build_index(device)?].module.clone();
        let module = module.ok_or_else(|| {
            error!(CL_INVALID_PROGRAM_EXECUTABLE, "program has no successfully built executable")
        })?;
        let region_module = module.region_module.get_or_init(|| {
            pipeline
                .build_region_module(&module)
                .map_err(|failure| format!("{}\n{}", failure.error, failure.log))
        });
        let region_module = region_module.as_ref().map_err(|reason| {
            error!(
                CL_INVALID_WORK_GROUP_SIZE,
                "local_work_size {local:?} does not divide global_work_size {global:?}, and the \
                 program cannot be built for that: {reason}"
            )
        })?;
        let Some(region_module) = region_module else {
            return Ok(Some((RangeSplit::OffsetOnly, None)));
        };
        ensure!(
            (0..3).all(|axis| u32::try_from(global[axis].div_ceil(local[axis])).is_ok()),
            CL_OUT_OF_RESOURCES,
            "global_work_size {global:?} has 2^32 or more work-groups of {local:?} in a dimension"
        );
        let region_function = region_module.get_function(&to_c_string(function.get_name()))?;
        ensure!(
            region_function.get_parameters().len() == function.get_parameters().len(),
            CL_INVALID_WORK_GROUP_SIZE,
            "local_work_size {local:?} does not divide global_work_size {global:?}, and the \
             parameters of kernel {} differ between clang and the vendor's compiler",
            function.get_name()
        );
        let [sub_group_count, max_sub_group_size] =
            match device.get_scalar_info::<cl_uint>(CL_DEVICE_MAX_NUM_SUB_GROUPS) {
                0 => [0; 2],
                _ => region_function.describe_sub_groups(local)?,
            };
        let split = RangeSplit::RegionArgument { sub_group_count, max_sub_group_size };
        Ok(Some((split, Some(region_function))))
    }
}
