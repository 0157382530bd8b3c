//! Kernel objects. A kernel refers to one function of a program on each device that it is built
//! for.

mod bindings;

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use smallvec::SmallVec;

pub use self::bindings::{ArgValue, Binding, Bindings, ExecInfoValue};
use super::device::Device;
use super::object::{Object, ObjectType};
use super::program::{Function, Program};
use crate::backend::KernelQuery;
use crate::cl::*;
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use clutch_compiler::extension::{REQUIRED_SIZE, SUB_GROUPS};

pub type Kernel = Object<KernelState>;

pub struct KernelState {
    pub(super) bindings: Mutex<Bindings>,
    /// Each function with the context index of its device.
    functions: SmallVec<(usize, Arc<Function>), 1>,
    pub(super) program: Arc<Program>,
}

impl ObjectType for KernelState {
    const NAME: &str = "kernel";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_KERNEL;
}

impl Drop for KernelState {
    fn drop(&mut self) {
        self.program.kernel_count.fetch_sub(1, Relaxed);
    }
}

impl Kernel {
    pub fn new(program: &Program, name: &CStr) -> Result<Arc<Self>> {
        let executables = program.get_executables()?.into_iter();
        let functions: SmallVec<_, 1> = executables
            .map(|(device_index, module)| Ok((device_index, module.get_function(name)?)))
            .collect::<Result<_>>()?;
        let get_parameter_kinds = |index: usize| {
            functions[index].1.get_parameters().iter().map(|parameter| parameter.kind)
        };
        ensure!(
            (1..functions.len()).all(|index| get_parameter_kinds(index).eq(get_parameter_kinds(0))),
            CL_INVALID_KERNEL_DEFINITION,
            "the parameters of kernel {name:?} differ between devices"
        );
        let bindings = Bindings::new_unset(get_parameter_kinds(0).len());
        Ok(Self::attach_to_program(program, functions, bindings))
    }

    pub fn create_all_kernels(program: &Program) -> Result<Vec<Arc<Self>>> {
        let names = program.get_kernel_names()?.into_iter();
        names.map(|name| Self::new(program, &CString::new(name).unwrap_or_default())).collect()
    }

    pub fn clone_kernel(&self) -> Arc<Self> {
        Self::attach_to_program(&self.program, self.functions.clone(), self.bindings.lock().clone())
    }

    fn attach_to_program(
        program: &Program,
        functions: SmallVec<(usize, Arc<Function>), 1>,
        bindings: Bindings,
    ) -> Arc<Self> {
        program.kernel_count.fetch_add(1, Relaxed);
        Self::from_state(KernelState {
            bindings: Mutex::new(bindings),
            functions,
            program: program.to_arc(),
        })
    }

    fn get_first_function(&self) -> &Function {
        &self.functions[0].1
    }

    pub(super) fn get_function(&self, device_index: usize) -> Result<&Function> {
        let function = self.functions.iter().find(|(index, _)| *index == device_index);
        Ok(&function
            .ok_or_else(|| {
                error!(
                    CL_INVALID_PROGRAM_EXECUTABLE,
                    "kernel {} is not built for context device {device_index}",
                    self.get_first_function().get_name()
                )
            })?
            .1)
    }

    /// `device` may be `None` if the kernel has only one device.
    fn get_function_for_query(&self, device: Option<&Device>) -> Result<&Function> {
        let Some(device) = device else {
            ensure!(
                self.functions.len() == 1,
                CL_INVALID_DEVICE,
                "device is null, but kernel has {} devices",
                self.functions.len()
            );
            return Ok(self.get_first_function());
        };
        self.get_function(self.program.context.find_device_index(device)?)
            .map_err(|error| error.with_code(CL_INVALID_DEVICE))
    }

    pub fn get_info(&self, name: cl_kernel_info) -> Result<Info> {
        let function = self.get_first_function();
        Ok(match name {
            CL_KERNEL_FUNCTION_NAME => Info::from_text(function.get_name()),
            CL_KERNEL_NUM_ARGS => Info::from_count(function.get_parameters().len()),
            CL_KERNEL_REFERENCE_COUNT => self.get_reference_count_info(),
            CL_KERNEL_CONTEXT => self.program.context.get_handle_info(),
            CL_KERNEL_PROGRAM => self.program.get_handle_info(),
            CL_KERNEL_ATTRIBUTES => function.get_info(KernelQuery::Kernel(name))?,
            _ => return Err(create_unknown_query_error(name)),
        })
    }

    pub fn get_parameter_info(&self, index: cl_uint, name: cl_kernel_arg_info) -> Result<Info> {
        self.get_parameter_kind(index)?;
        if !(CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME).contains(&name) {
            return Err(create_unknown_query_error(name));
        }
        ensure!(
            self.get_first_function().is_translated()
                || !self.program.hides_argument_info.load(Relaxed),
            CL_KERNEL_ARG_INFO_NOT_AVAILABLE,
            "the program was built without -cl-kernel-arg-info"
        );
        self.get_first_function().get_info(KernelQuery::Parameter(index as usize, name))
    }

    fn get_device_for_query<'a>(&'a self, device: Option<&'a Device>) -> &'a Device {
        device.unwrap_or(&self.program.context.devices[self.functions[0].0])
    }

    pub fn get_work_group_info(
        &self,
        device: Option<&Device>,
        name: cl_kernel_work_group_info,
    ) -> Result<Info> {
        let function = self.get_function_for_query(device)?;
        Ok(match name {
            CL_KERNEL_WORK_GROUP_SIZE => Info::from_value(function.max_work_group_size),
            CL_KERNEL_COMPILE_WORK_GROUP_SIZE => {
                Info::from_value(function.required_work_group_size.unwrap_or_default())
            }
            CL_KERNEL_LOCAL_MEM_SIZE => Info::from_value(
                function
                    .local_memory_size
                    .saturating_add(self.bindings.lock().get_local_memory_size() as cl_ulong),
            ),
            // NVIDIA counts spilled registers as private memory, and has no separate figure.
            CL_KERNEL_SPILL_MEM_SIZE_INTEL
                if self
                    .get_device_for_query(device)
                    .features()
                    .supplies_extension(REQUIRED_SIZE) =>
            {
                function.get_info(KernelQuery::WorkGroup(CL_KERNEL_PRIVATE_MEM_SIZE))?
            }
            _ => function.get_info(KernelQuery::WorkGroup(name))?,
        })
    }

    pub fn get_sub_group_info(
        &self,
        device: Option<&Device>,
        name: cl_kernel_sub_group_info,
        input: &[u8],
        result_size: usize,
    ) -> Result<Info> {
        let function = self.get_function_for_query(device)?;
        let device = self.get_device_for_query(device);
        if name == CL_KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL
            && device.features().supplies_extension(REQUIRED_SIZE)
        {
            return Ok(Info::from_value(
                function.get_required_sub_group_size().unwrap_or(0) as usize
            ));
        }
        if device.features().supplies_extension(SUB_GROUPS) {
            return function.get_work_group_limits().get_sub_group_info(name, input, result_size);
        }
        function.get_info(KernelQuery::SubGroup { name, input, result_size })
    }
}
