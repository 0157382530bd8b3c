//! Passes for `local` and `constant` parameters, which CUDA lacks.

use super::conversion::Conversion;
use super::edit::{edit_statements, insert_after_header, insert_prologue, replace_instructions};
use super::error::PassError;
use crate::abi::SlotContent;
use crate::queries::find_architecture;
use crate::scope::Scopes;
use crate::syntax::*;

/// The alignment of dynamic shared memory, which suffices for every `local` argument.
pub const LOCAL_ALIGNMENT: usize = 128;

const DYNAMIC_SHARED_MEMORY: &str = "__clutch_dynamic_shared";

/// Changes each `local` parameter from an address to an offset into dynamic shared memory.
pub fn lower_local_parameters(conversion: &mut Conversion) -> Result<(), PassError> {
    let is_local = |parameter: &Variable| parameter.points_to(StateSpace::Shared);
    let mut has_local_parameters = false;
    for (kernel, state) in conversion.kernels_mut() {
        if !kernel.signature.parameters.iter().any(is_local) {
            continue;
        }
        has_local_parameters = true;
        replace_instructions(kernel, add_shared_base)?;
        for (parameter, content) in kernel.signature.parameters.iter_mut().zip(&mut state.contents)
        {
            if let (true, SlotContent::Argument(argument)) = (is_local(parameter), *content) {
                let alignment = parameter.pointer.as_ref().and_then(|pointer| pointer.alignment);
                let alignment = alignment.map_or(LOCAL_ALIGNMENT, |value| value as usize);
                *content = SlotContent::LocalOffset { argument, alignment };
                *parameter = Variable::new(StateSpace::Parameter, ".u64", &parameter.name);
            }
        }
    }
    if has_local_parameters {
        let declaration =
            format!(".extern .shared .align {LOCAL_ALIGNMENT} .b8 {DYNAMIC_SHARED_MEMORY}[];");
        insert_after_header(&mut conversion.module, &declaration);
    }
    Ok(())
}

/// Occupies address 0 of shared memory, which is OpenCL's null `local` pointer. From compute
/// capability 9.0, CUDA reserves it itself.
///
/// The assembler places a kernel's first variable first, provided that an instruction refers to it.
pub fn reserve_null_local_address(conversion: &mut Conversion) {
    if find_architecture(&conversion.module) >= Some(90) {
        return;
    }
    for (kernel, _) in conversion.kernels_mut() {
        insert_prologue(
            kernel,
            ".shared .b8 __clutch_null; .reg .u32 %__clutch_null; mov.u32 %__clutch_null, __clutch_null;",
        );
    }
}

/// Adds the address of dynamic shared memory to the result of a load of a `local` parameter.
fn add_shared_base<'a>(
    load: &'a Instruction,
    scopes: &Scopes<'a>,
) -> Result<Option<String>, PassError> {
    let mut bindings = load.collect_names().into_iter().filter_map(|name| scopes.resolve(name));
    if !bindings.any(|binding| binding.variable.points_to(StateSpace::Shared)) {
        return Ok(None);
    }
    let data_type = match &*load.opcode {
        "ld.param.u64" | "ld.param.b64" => "u64",
        "ld.param.u32" | "ld.param.b32" => "u32",
        _ => return Err(load.into()),
    };
    let [Operand::Name(target), address] = &load.operands[..] else { return Err(load.into()) };
    let Some((parameter, 0)) = address.as_named_address() else { return Err(load.into()) };
    // A 32-bit load may target a 64-bit register, so the sum is converted to the load's type by
    // `cvt`, which accepts a wider destination as `ld` does.
    Ok(Some(format!(
        ".reg .{data_type} %__clutch_base, %__clutch_offset;
        ld.param.{data_type} %__clutch_offset, [{parameter}];
        mov.{data_type} %__clutch_base, {DYNAMIC_SHARED_MEMORY};
        add.{data_type} %__clutch_base, %__clutch_base, %__clutch_offset;
        cvt.{data_type}.{data_type} {target}, %__clutch_base;"
    )))
}

/// Moves all constant memory to global memory if a kernel has a `constant` parameter, because CUDA
/// cannot bind a buffer to a constant bank, and one load can serve a parameter and a variable.
pub fn lower_constant_parameters(module: &mut Module) {
    let is_constant = |parameter: &Variable| parameter.points_to(StateSpace::Constant);
    if module.functions().flat_map(|function| &function.signature.parameters).any(is_constant) {
        move_constants_to_global(module);
    }
}

pub(super) fn move_constants_to_global(module: &mut Module) {
    let move_variable = |variable: &mut Variable| {
        if variable.space == StateSpace::Constant {
            variable.space = StateSpace::Global;
        } else if variable.points_to(StateSpace::Constant) {
            variable.pointer.get_or_insert_default().target = Some(".global".into());
        }
    };
    for item in &mut module.items {
        match item {
            Item::Variable(variable) => move_variable(variable),
            Item::Function(function) => {
                function.signature.parameters.iter_mut().for_each(move_variable);
                edit_statements(function, |statement| match statement {
                    Statement::Variable(variable) => move_variable(variable),
                    Statement::Instruction(instruction) => {
                        instruction.replace_opcode_part("const", Some("global"));
                    }
                    _ => {}
                });
            }
            _ => {}
        }
    }
}
