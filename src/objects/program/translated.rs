//! Programs that Clutch's compiler translated, and the application-visible interface of their
//! kernels.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::parent::ChildKernelLimits;
use crate::backend::{self, Allocation, DedicatedQueue, KernelQuery, QueueClass};
use crate::cl::*;
use crate::command::{Arg, Args, Command, HostSpan, Launch, Mem, NdRange, ParameterKind};
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use clutch_compiler::container::{BinaryType, Container};
use clutch_compiler::{
    Argument, ArgumentKind, GlobalSymbol, Globals, HiddenArgument, ImageAccess, Kernel,
};

pub struct TranslatedProgram {
    pub container: Container,
    pub log: String,
    pub executable: Option<Executable>,
}

impl TranslatedProgram {
    pub fn get_binary_type(&self) -> cl_program_binary_type {
        match self.container.binary_type {
            BinaryType::Object => CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
            BinaryType::Library => CL_PROGRAM_BINARY_TYPE_LIBRARY,
            BinaryType::Executable => CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
        }
    }

    pub fn get_executable(&self) -> Result<&Executable> {
        let executable = self.executable.as_ref();
        executable.ok_or_else(|| {
            error!(CL_INVALID_PROGRAM_EXECUTABLE, "program has no successfully built executable")
        })
    }
}

pub struct Executable {
    /// The vendor's build of the emitted source.
    pub program: Arc<dyn backend::Program>,
    pub kernels: Vec<Kernel>,
    /// Holds the program-scope variables.
    pub globals: Option<Mem>,
    /// The variables in `globals` that the host can access by name.
    pub symbols: Vec<GlobalSymbol>,
    pub child_limits: ChildKernelLimits,
    /// The device-side library implements its sub-groups.
    pub has_library_sub_groups: bool,
}

impl Executable {
    pub fn find_kernel(&self, name: &CStr) -> Result<&Kernel> {
        let kernel = self.kernels.iter().find(|kernel| kernel.name.as_bytes() == name.to_bytes());
        kernel.ok_or_else(|| {
            error!(CL_INVALID_KERNEL_NAME, "kernel_name {name:?} is not defined in program")
        })
    }

    /// Returns the arguments that follow the application's in every launch of `kernel`.
    pub fn get_hidden_args(&self, kernel: &Kernel) -> Args {
        let create_arg = |hidden: &HiddenArgument| match hidden {
            HiddenArgument::Globals => self.globals.clone().map_or(Arg::NullBuffer, Arg::Memory),
        };
        kernel.hidden_arguments.iter().map(create_arg).collect()
    }
}

pub fn to_c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Creates and initializes the buffer of program-scope variables.
pub fn create_globals(
    context: &dyn backend::Context,
    device_index: usize,
    program: &dyn backend::Program,
    globals: &Globals,
) -> Result<Mem> {
    let buffer = context.allocate_memory(&Allocation::Buffer {
        flags: CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
        size: globals.size,
        host: Some(&HostSpan::from_vec(globals.build_initial_contents())),
    })?;
    if let Some(initializer) = globals.initializer {
        let launch = Command::Launch(Box::new(Launch {
            kernel: Arc::new(program.create_kernel(&to_c_string(initializer))?),
            range: NdRange { dimensions: 1, offset: [0; 3], global: [1; 3], local: Some([1; 3]) },
            args: [Arg::Memory(buffer.clone())].into_iter().collect(),
            exec_info: None,
            split: None,
        }));
        let mut queue = DedicatedQueue::new(context, QueueClass::unprofiled(device_index))?;
        queue.submit(launch)?;
        queue.finish()?;
    }
    Ok(buffer)
}

pub fn get_parameter_kind(argument: &Argument) -> ParameterKind {
    match argument.kind {
        ArgumentKind::Global | ArgumentKind::Constant => ParameterKind::Buffer,
        ArgumentKind::Local => ParameterKind::Local,
        ArgumentKind::Image(_) => {
            ParameterKind::Image { access: Some(get_access_qualifier(argument)) }
        }
        ArgumentKind::Sampler => ParameterKind::Sampler,
        ArgumentKind::Queue => ParameterKind::Queue,
        ArgumentKind::Pipe { .. } => ParameterKind::Pipe,
        ArgumentKind::Value { .. } => ParameterKind::Value,
    }
}

fn get_access_qualifier(argument: &Argument) -> cl_kernel_arg_access_qualifier {
    match argument.kind {
        ArgumentKind::Image(ImageAccess::ReadOnly) | ArgumentKind::Pipe { is_writable: false } => {
            CL_KERNEL_ARG_ACCESS_READ_ONLY
        }
        ArgumentKind::Image(ImageAccess::WriteOnly) | ArgumentKind::Pipe { is_writable: true } => {
            CL_KERNEL_ARG_ACCESS_WRITE_ONLY
        }
        ArgumentKind::Image(ImageAccess::ReadWrite) => CL_KERNEL_ARG_ACCESS_READ_WRITE,
        _ => CL_KERNEL_ARG_ACCESS_NONE,
    }
}

/// Handles the queries for which the backend would describe the emitted kernel instead of the
/// original. Returns `None` for other queries.
pub fn get_kernel_info_override(kernel: &Kernel, query: &KernelQuery) -> Option<Result<Info>> {
    match *query {
        KernelQuery::Kernel(CL_KERNEL_ATTRIBUTES) => Some(Ok(Info::from_text(&kernel.attributes))),
        KernelQuery::SubGroup { name: CL_KERNEL_COMPILE_NUM_SUB_GROUPS, .. } => {
            kernel.required_sub_group_count.map(|count| Ok(Info::from_value(count as usize)))
        }
        KernelQuery::Parameter(index, name) => {
            Some(get_argument_info(&kernel.arguments[index], name))
        }
        _ => None,
    }
}

fn get_argument_info(argument: &Argument, name: cl_kernel_arg_info) -> Result<Info> {
    let Argument { kind, qualifiers, .. } = argument;
    Ok(match name {
        CL_KERNEL_ARG_ADDRESS_QUALIFIER => Info::from_value(match kind {
            ArgumentKind::Global | ArgumentKind::Image(_) | ArgumentKind::Pipe { .. } => {
                CL_KERNEL_ARG_ADDRESS_GLOBAL
            }
            ArgumentKind::Constant => CL_KERNEL_ARG_ADDRESS_CONSTANT,
            ArgumentKind::Local => CL_KERNEL_ARG_ADDRESS_LOCAL,
            ArgumentKind::Sampler | ArgumentKind::Queue | ArgumentKind::Value { .. } => {
                CL_KERNEL_ARG_ADDRESS_PRIVATE
            }
        }),
        CL_KERNEL_ARG_ACCESS_QUALIFIER => Info::from_value(get_access_qualifier(argument)),
        CL_KERNEL_ARG_TYPE_NAME => Info::from_text(&argument.type_name),
        CL_KERNEL_ARG_TYPE_QUALIFIER if matches!(kind, ArgumentKind::Pipe { .. }) => {
            Info::from_value(cl_bitfield::from(CL_KERNEL_ARG_TYPE_PIPE))
        }
        CL_KERNEL_ARG_TYPE_QUALIFIER => Info::from_value(cl_bitfield::from(
            (u32::from(qualifiers.constant) * CL_KERNEL_ARG_TYPE_CONST)
                | (u32::from(qualifiers.restrict) * CL_KERNEL_ARG_TYPE_RESTRICT)
                | (u32::from(qualifiers.volatile) * CL_KERNEL_ARG_TYPE_VOLATILE),
        )),
        CL_KERNEL_ARG_NAME => {
            ensure!(
                !argument.name.is_empty(),
                CL_KERNEL_ARG_INFO_NOT_AVAILABLE,
                "the SPIR-V module has no name for the parameter of type {}",
                argument.type_name
            );
            Info::from_text(&argument.name)
        }
        _ => return Err(create_unknown_query_error(name)),
    })
}
