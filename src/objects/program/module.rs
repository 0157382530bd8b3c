//! One device's build of a program, and the properties of its kernels.
//!
//! Some applications create a kernel object for each launch, so backend query results are cached
//! here by kernel name.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::non_uniform::{are_splittable, may_observe_range};
use super::parent::ParentKernel;
use super::pipeline::get_build_log;
use super::source::Source;
use super::source_trailer::append_sources;
use super::sub_groups::SubGroupQuery;
use super::translated::{self, Executable, TranslatedProgram, to_c_string};
use crate::backend::{self, KernelQuery};
use crate::cl::*;
use crate::command::{Arg, Args, BackendKernel, Parameter, Value};
use crate::error::Result;
use crate::features::WorkGroupLimits;
use crate::info::Info;
use clutch_compiler::{self as compiler, ArgumentKind};

pub struct Module {
    functions: Mutex<FxHashMap<CString, Arc<Function>>>,
    binary_type: OnceLock<cl_program_binary_type>,
    binary: OnceLock<Arc<[u8]>>,
    pub(super) content: ModuleContent,
    /// The copy that runs non-uniform launches, if one is needed, or the log of its failed build.
    pub(super) region_module: OnceLock<Result<Option<Arc<Self>>, String>>,
}

pub(super) enum ModuleContent {
    /// `sources` is retained for links and for non-uniform launches. It is empty unless the source
    /// of every unit is known.
    Vendor {
        program: Arc<dyn backend::Program>,
        sources: Vec<Arc<Source>>,
    },
    Translated(TranslatedProgram),
}

fn get_or_try_init<T: Clone>(
    cell: &OnceLock<T>,
    initialize: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match cell.get() {
        Some(value) => Ok(value.clone()),
        None => initialize().map(|value| cell.get_or_init(|| value).clone()),
    }
}

impl Module {
    pub(super) fn new(content: ModuleContent) -> Arc<Self> {
        Arc::new(Self {
            functions: Mutex::default(),
            binary_type: OnceLock::new(),
            binary: OnceLock::new(),
            content,
            region_module: OnceLock::new(),
        })
    }

    pub(super) fn get_binary_type(&self) -> Result<cl_program_binary_type> {
        get_or_try_init(&self.binary_type, || match &self.content {
            ModuleContent::Vendor { program, .. } => {
                program.get_build_info(CL_PROGRAM_BINARY_TYPE)?.to_value()
            }
            ModuleContent::Translated(translated) => Ok(translated.get_binary_type()),
        })
    }

    /// True if the binary type query fails; kernel creation then reports any error.
    pub(super) fn is_executable(&self) -> bool {
        !matches!(
            self.get_binary_type(),
            Ok(CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT | CL_PROGRAM_BINARY_TYPE_LIBRARY)
        )
    }

    /// Cached, so that its size matches an earlier `CL_PROGRAM_BINARY_SIZES` result.
    pub(super) fn get_binary(&self) -> Result<Arc<[u8]>> {
        get_or_try_init(&self.binary, || match &self.content {
            ModuleContent::Vendor { program, sources } => {
                let mut binary = program.get_binary()?;
                if are_splittable(sources) && !binary.is_empty() {
                    // An empty source permits the same launches, and discloses nothing.
                    let is_needed = !self.is_executable() || may_observe_range(sources);
                    let empty = [Arc::new(Source { is_splittable: true, ..Source::default() })];
                    append_sources(&mut binary, if is_needed { sources } else { &empty })?;
                }
                Ok(binary.into())
            }
            ModuleContent::Translated(translated) => Ok(translated.container.to_bytes().into()),
        })
    }

    pub(super) fn get_log(&self) -> String {
        match &self.content {
            ModuleContent::Vendor { program, .. } => get_build_log(&**program),
            ModuleContent::Translated(translated) => translated.log.clone(),
        }
    }

    pub(super) fn get_global_variable_size(&self) -> Result<Info> {
        match &self.content {
            ModuleContent::Vendor { program, .. } => {
                program.get_build_info(CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE)
            }
            ModuleContent::Translated(TranslatedProgram { executable, .. }) => {
                let globals =
                    executable.as_ref().and_then(|executable| executable.globals.as_ref());
                Ok(Info::from_value(globals.map_or(0, |buffer| buffer.size)))
            }
        }
    }

    pub(super) fn get_kernel_names(&self) -> Result<Vec<String>> {
        Ok(match &self.content {
            ModuleContent::Vendor { program, .. } => {
                let names = program.get_info(CL_PROGRAM_KERNEL_NAMES)?.to_text();
                names.split(';').filter(|name| !name.is_empty()).map(str::to_owned).collect()
            }
            ModuleContent::Translated(translated) => translated
                .get_executable()?
                .kernels
                .iter()
                .map(|kernel| kernel.name.clone())
                .collect(),
        })
    }

    pub fn get_function(&self, name: &CStr) -> Result<Arc<Function>> {
        let mut functions = self.functions.lock();
        if let Some(function) = functions.get(name) {
            return Ok(function.clone());
        }
        let function = Arc::new(match &self.content {
            ModuleContent::Vendor { program, .. } => {
                Function::new(program, program.create_kernel(name)?)?
            }
            ModuleContent::Translated(translated) => {
                Function::from_translated(translated.get_executable()?, name)?
            }
        });
        functions.insert(name.to_owned(), function.clone());
        Ok(function)
    }
}

/// The values that determine whether the backend accepts a launch: the local size, whether
/// work-groups are uniform, and the local memory size.
pub type LaunchShape = (Option<[usize; 3]>, bool, usize);

pub struct Function {
    pub backend_kernel: Arc<BackendKernel>,
    /// Values for the backend kernel's trailing parameters, which the application does not see.
    pub hidden_args: Args,
    /// The application-visible interface of a translated kernel.
    interface: Option<compiler::Kernel>,
    /// Set if the kernel may use Clutch's device-side enqueue.
    pub parent_kernel: Option<ParentKernel>,
    /// The kernel is translated, and the device-side library implements its sub-groups.
    has_library_sub_groups: bool,
    pub max_work_group_size: usize,
    pub required_work_group_size: Option<[usize; 3]>,
    /// In bytes, excluding `local` arguments.
    pub local_memory_size: cl_ulong,
    /// For each parameter, the last `arg_size` that the backend accepted.
    validated_value_sizes: Vec<AtomicUsize>,
    /// The shapes that the backend has launched successfully.
    pub validated_shapes: Mutex<FxHashSet<LaunchShape>>,
    program: Arc<dyn backend::Program>,
}

impl Function {
    fn new(program: &Arc<dyn backend::Program>, kernel: BackendKernel) -> Result<Self> {
        let query_work_group =
            |name| program.get_kernel_info(&kernel, KernelQuery::WorkGroup(name));
        Ok(Self {
            max_work_group_size: query_work_group(CL_KERNEL_WORK_GROUP_SIZE)?.to_value()?,
            required_work_group_size: Some(
                query_work_group(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.to_value()?,
            )
            .filter(|&size| size != [0; 3]),
            local_memory_size: query_work_group(CL_KERNEL_LOCAL_MEM_SIZE)?.to_value()?,
            validated_value_sizes: kernel.parameters.iter().map(|_| AtomicUsize::new(0)).collect(),
            validated_shapes: Mutex::default(),
            backend_kernel: Arc::new(kernel),
            hidden_args: Args::new(),
            interface: None,
            parent_kernel: None,
            has_library_sub_groups: false,
            program: program.clone(),
        })
    }

    fn from_translated(executable: &Executable, name: &CStr) -> Result<Self> {
        let kernel = executable.find_kernel(name)?;
        let mut backend_kernel = executable.program.create_kernel(&to_c_string(&kernel.symbol))?;
        for (parameter, argument) in backend_kernel.parameters.iter_mut().zip(&kernel.arguments) {
            parameter.kind = translated::get_parameter_kind(argument);
        }
        Ok(Self {
            hidden_args: executable.get_hidden_args(kernel),
            interface: Some(kernel.clone()),
            parent_kernel: ParentKernel::new(executable, kernel)?,
            has_library_sub_groups: executable.has_library_sub_groups,
            ..Self::new(&executable.program, backend_kernel)?
        })
    }

    pub fn is_translated(&self) -> bool {
        self.interface.is_some()
    }

    pub fn get_name(&self) -> &str {
        self.interface.as_ref().map_or(&self.backend_kernel.name, |kernel| &kernel.name)
    }

    /// Returns the parameters that the application sets.
    pub fn get_parameters(&self) -> &[Parameter] {
        let parameters = &self.backend_kernel.parameters;
        self.interface.as_ref().map_or(parameters, |kernel| &parameters[..kernel.arguments.len()])
    }

    pub fn get_info(&self, query: KernelQuery) -> Result<Info> {
        let override_info = self
            .interface
            .as_ref()
            .and_then(|kernel| translated::get_kernel_info_override(kernel, &query));
        override_info.unwrap_or_else(|| self.program.get_kernel_info(&self.backend_kernel, query))
    }

    /// Applies the kernel's required work-group size and sub-group count to `local_size`.
    pub fn resolve_local_size(
        &self,
        global_size: [usize; 3],
        local_size: Option<[usize; 3]>,
    ) -> Result<Option<[usize; 3]>> {
        // Not every vendor defaults to the required work-group size.
        let local_size = local_size.or(self.required_work_group_size);
        let limits = self.get_work_group_limits();
        let Some(required_count) =
            limits.required_sub_group_count.filter(|_| !global_size.contains(&0))
        else {
            return Ok(local_size);
        };
        let query = self.create_sub_group_query();
        query.resolve_local_size(required_count as usize, global_size, local_size).map(Some)
    }

    fn create_sub_group_query(&self) -> SubGroupQuery<'_> {
        let warp_limits = self.has_library_sub_groups.then(|| self.get_work_group_limits());
        SubGroupQuery { program: &*self.program, kernel: &self.backend_kernel, warp_limits }
    }

    /// Returns the number and the maximum size of the sub-groups in a work-group of `local_size`.
    pub(super) fn describe_sub_groups(&self, local_size: [usize; 3]) -> Result<[u32; 2]> {
        let query = self.create_sub_group_query();
        let count = query.query_value(CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, &local_size)?;
        let max_size = query.query_value(CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, &local_size)?;
        Ok([count as u32, max_size as u32])
    }

    /// The vendor's compiler keeps no record of the attribute, so only a translated kernel has one.
    pub fn get_required_sub_group_size(&self) -> Option<u32> {
        self.interface.as_ref()?.required_sub_group_size
    }

    pub fn get_work_group_limits(&self) -> WorkGroupLimits {
        WorkGroupLimits {
            max_size: self.max_work_group_size,
            required_size: self.required_work_group_size,
            required_sub_group_count: self
                .interface
                .as_ref()
                .and_then(|kernel| kernel.required_sub_group_count),
        }
    }

    /// The backend validates a `size` of 0, which only some vendors accept.
    pub fn create_local_arg(&self, index: usize, size: usize) -> Result<Arg> {
        let arg = Arg::Local(size);
        if size == 0 {
            self.program.check_arg(&self.backend_kernel, index, &arg)?;
        }
        Ok(arg)
    }

    /// Only the kernel's compiler knows a parameter's size, so the translator's interface and the
    /// backend validate it.
    pub fn create_value_arg(&self, index: usize, bytes: &[u8]) -> Result<Arg> {
        let arg = Arg::Value(Value::new(bytes));
        if self.validated_value_sizes[index].load(Relaxed) != bytes.len() {
            if let Some(kernel) = &self.interface
                && let ArgumentKind::Value { size } = kernel.arguments[index].kind
            {
                let arg_size = bytes.len();
                ensure!(
                    arg_size == size,
                    CL_INVALID_ARG_SIZE,
                    "arg_size {arg_size} differs from the size {size} of parameter {index}"
                );
            }
            self.program.check_arg(&self.backend_kernel, index, &arg)?;
            self.validated_value_sizes[index].store(bytes.len(), Relaxed);
        }
        Ok(arg)
    }
}
