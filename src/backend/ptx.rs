//! Adapts `clutch_ptx` to the driver's types. NVIDIA's program binaries are PTX.

use clutch_ptx::access::{Access, analyse_kernel};
pub use clutch_ptx::passes::LOCAL_ALIGNMENT;
use clutch_ptx::passes::{PassError, convert_kernel_to_cuda};
use clutch_ptx::syntax::Variable;
use clutch_ptx::{IndexedModule, duration, queries};

use crate::cl::*;
use crate::command::{Parameter, ParameterKind};

pub struct Module {
    indexed: IndexedModule,
    /// The size of the program's own variables in global memory.
    pub global_variable_size: usize,
}

/// What the PTX of a kernel proves about its parameters.
pub struct KernelAccess {
    /// The declared access of each parameter that is an image.
    image_qualifiers: Vec<Option<cl_kernel_arg_access_qualifier>>,
    /// `None` if the kernel may access memory beyond its arguments.
    accesses: Option<Vec<Access>>,
}

/// A module for the CUDA driver; see [`convert_kernel_to_cuda`].
pub struct CudaKernel {
    pub text: String,
    /// Work-items share memory or synchronise, so the work-group size affects the result.
    pub uses_work_group: bool,
}

impl Module {
    /// Returns `None` if `binary` is not PTX. Its kernels may then access any memory.
    pub fn parse(binary: Vec<u8>) -> Option<Self> {
        // Comments and file names can have any encoding.
        let module = clutch_ptx::parse(&String::from_utf8_lossy_owned(binary))
            .inspect_err(|error| log::info!("cannot parse the program binary as PTX: {error}"))
            .ok()?;
        Some(Self::new(module))
    }

    pub fn new(module: clutch_ptx::syntax::Module) -> Self {
        let global_variable_size = queries::compute_global_variable_size(&module) as usize;
        Self { indexed: IndexedModule::new(module), global_variable_size }
    }

    pub fn may_pass_halves(&self) -> bool {
        queries::may_pass_halves(self.indexed.module())
    }

    /// Returns `None` if the module does not define the kernel.
    pub fn analyse_kernel_access(&self, kernel_name: &str) -> Option<KernelAccess> {
        let get_qualifier = |parameter: &Variable| match parameter.get_opaque_type()? {
            ".texref" => Some(CL_KERNEL_ARG_ACCESS_READ_ONLY),
            ".surfref" => Some(CL_KERNEL_ARG_ACCESS_WRITE_ONLY),
            _ => None,
        };
        let parameters = &self.indexed.find_kernel(kernel_name)?.signature.parameters;
        let accesses = analyse_kernel(&self.indexed, kernel_name).inspect_err(|reason| {
            log::debug!("kernel {kernel_name} may access any memory: it {reason}");
        });
        Some(KernelAccess {
            image_qualifiers: parameters.iter().map(get_qualifier).collect(),
            accesses: accesses.ok(),
        })
    }

    /// The indices of the parameters that, with the range, bound the kernel's running time; see
    /// [`duration::find_duration_parameters`].
    pub fn find_duration_parameters(&self, kernel_name: &str) -> Option<Vec<usize>> {
        duration::find_duration_parameters(&self.indexed, kernel_name)
    }

    pub fn convert_to_cuda(&self, kernel_name: &str) -> Result<CudaKernel, PassError> {
        let module = convert_kernel_to_cuda(&self.indexed, kernel_name)?;
        Ok(CudaKernel {
            text: module.to_string(),
            uses_work_group: queries::uses_work_group(&module),
        })
    }
}

impl KernelAccess {
    /// Updates `parameters`, and returns whether the kernel accesses only its arguments.
    pub fn update_parameters(&self, parameters: &mut [Parameter]) -> bool {
        if parameters.len() != self.image_qualifiers.len() {
            return false;
        }
        for (index, parameter) in parameters.iter_mut().enumerate() {
            let qualifier = self.image_qualifiers[index];
            if let ParameterKind::Image { access } = &mut parameter.kind {
                *access = access.or(qualifier);
                parameter.may_be_written = qualifier != Some(CL_KERNEL_ARG_ACCESS_READ_ONLY);
            } else if let Some(accesses) = &self.accesses {
                parameter.may_be_written = accesses[index].is_written;
            }
        }
        self.accesses.is_some()
    }
}
