//! Passes that rewrite NVIDIA's OpenCL PTX into PTX that the CUDA driver can run.
//!
//! The names that they add start with `__clutch_`, which C reserves.

mod address_spaces;
mod call_graph;
mod conversion;
mod dependent_launch;
mod edit;
mod error;
mod images;
mod launch_values;
mod printf;
mod prune;

pub use address_spaces::{
    LOCAL_ALIGNMENT, lower_constant_parameters, lower_local_parameters, reserve_null_local_address,
};
pub use conversion::{Conversion, CudaProgram};
pub use dependent_launch::insert_grid_dependency_waits;
pub use error::PassError;
pub use images::lower_images;
pub use launch_values::{GridCount, lower_environment_registers, pass_launch_values};
pub use printf::lower_printf;
pub use prune::{extract_kernel, remove_target_option, strip_debug_information};

use crate::IndexedModule;
use crate::queries::is_library_table;
use crate::syntax::{Function, Module, StateSpace, Statement, Variable};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ConversionOptions {
    /// Runs [`insert_grid_dependency_waits`].
    pub wait_for_prior_grids: bool,
}

/// Converts a whole program into one CUDA module, so that its kernels share its variables.
///
/// No pass changes a floating-point instruction of the program.
pub fn convert_program_to_cuda(
    mut module: Module,
    options: ConversionOptions,
) -> Result<CudaProgram, PassError> {
    strip_debug_information(&mut module);
    let mut conversion = Conversion::new(module);
    lower_images(&mut conversion)?;
    lower_printf(&mut conversion);
    lower_launch_conventions(&mut conversion, GridCount::Several)?;
    if options.wait_for_prior_grids {
        insert_grid_dependency_waits(&mut conversion)?;
    }
    conversion.finish()
}

/// Converts one kernel into a CUDA module that runs beside the vendor's copy of the program.
///
/// The kernel keeps its name. [`GridCount::One`] and [`lower_local_parameters`] describe how its
/// parameters change.
pub fn convert_kernel_to_cuda(
    source: &IndexedModule,
    kernel_name: &str,
) -> Result<Module, PassError> {
    let module = extract_kernel(source, kernel_name)?;
    check_state_is_not_shared(&module)?;
    let mut conversion = Conversion::new(module);
    lower_launch_conventions(&mut conversion, GridCount::One)?;
    Ok(conversion.finish()?.module)
}

fn lower_launch_conventions(
    conversion: &mut Conversion,
    grid_count: GridCount,
) -> Result<(), PassError> {
    remove_target_option(&mut conversion.module, "texmode_independent");
    lower_local_parameters(conversion)?;
    lower_constant_parameters(&mut conversion.module);
    lower_environment_registers(&mut conversion.module, grid_count)?;
    reserve_null_local_address(conversion);
    pass_launch_values(conversion, grid_count)
}

/// Rejects images, samplers and writable variables, which exist only in the vendor's context.
fn check_state_is_not_shared(module: &Module) -> Result<(), PassError> {
    let mut parameters = module.functions().flat_map(|function| &function.signature.parameters);
    if let Some(parameter) = parameters.find(|parameter| parameter.get_opaque_type().is_some()) {
        return Err(PassError::OpaqueParameter(parameter.name.to_string()));
    }
    let statements = module.functions().flat_map(Function::statements);
    let function_variables = statements.filter_map(|statement| match statement {
        Statement::Variable(variable) => Some(&**variable),
        _ => None,
    });
    let is_writable =
        |variable: &&Variable| variable.space == StateSpace::Global && !is_library_table(variable);
    match module.variables().chain(function_variables).find(is_writable) {
        Some(variable) => Err(PassError::GlobalVariable(variable.name.to_string())),
        None => Ok(()),
    }
}
