//! Properties of a whole module.

use crate::syntax::{Function, Item, Module, Operand, StateSpace, Statement, Variable};

/// Whether `variable` is a table of NVIDIA's maths library, which is never written.
pub(crate) fn is_library_table(variable: &Variable) -> bool {
    variable.name.starts_with("__cudart")
}

/// 90 for `.target sm_90a`.
pub(crate) fn find_architecture(module: &Module) -> Option<u32> {
    module.items.iter().find_map(|item| match item {
        Item::Directive(directive) if directive.name == ".target" => {
            let Operand::Name(name) = directive.arguments.first()?.first()? else { return None };
            name.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse().ok()
        }
        _ => None,
    })
}

/// The size in bytes of the program's own variables in global memory.
pub fn compute_global_variable_size(module: &Module) -> u64 {
    // The compiler adds library tables, and format strings named `_$_str`.
    let is_counted = |variable: &&Variable| {
        variable.space == StateSpace::Global
            && !is_library_table(variable)
            && !variable.name.starts_with("_$_")
    };
    // A three-component vector is declared without its padding.
    let compute_padded_size = |variable: &Variable| {
        variable.compute_size()?.checked_next_multiple_of(variable.alignment.unwrap_or(1))
    };
    let sizes = module.variables().filter(is_counted).filter_map(compute_padded_size);
    sizes.fold(0, u64::saturating_add)
}

/// Whether a `half` may be an argument or result of a function that was not inlined.
///
/// NVIDIA's compiler names its `half` registers `%h` and `%hh`. The non-inlined functions of its
/// library and of Clutch's take no `half`.
pub fn may_pass_halves(module: &Module) -> bool {
    let is_program_function = |function: &Function| {
        let has_prefix = |prefix| function.signature.name.starts_with(prefix);
        !function.is_kernel
            && function.body.is_some()
            && !["__internal_", "__clutch_"].into_iter().any(has_prefix)
    };
    module.functions().any(is_program_function)
        && module.functions().flat_map(Function::statements).any(
            |statement| matches!(statement, Statement::Variable(variable) if variable.name.starts_with("%h")),
        )
}

/// Whether work-items share memory or synchronise, so that the work-group size affects the result.
pub fn uses_work_group(module: &Module) -> bool {
    const COLLECTIVES: [&str; 8] =
        ["bar", "barrier", "shfl", "vote", "redux", "activemask", "match", "elect"];
    let is_shared = |variable: &Variable| {
        variable.space == StateSpace::Shared || variable.points_to(StateSpace::Shared)
    };
    let is_cooperative = |statement: &Statement| match statement {
        Statement::Variable(variable) => is_shared(variable),
        Statement::Instruction(instruction) => {
            COLLECTIVES.contains(&instruction.mnemonic())
                || instruction.modifiers().any(|modifier| modifier.starts_with("shared"))
                || instruction.collect_names().iter().any(|name| name.starts_with("%lane"))
        }
        _ => false,
    };
    module.variables().any(is_shared)
        || module.functions().any(|function| {
            function.signature.parameters.iter().any(is_shared)
                || function.statements().any(is_cooperative)
        })
}

/// The number of instructions in the module that have `mnemonic`, such as `dp4a`.
pub fn count_instructions(module: &Module, mnemonic: &str) -> usize {
    let is_match = |statement: &&Statement| matches!(statement, Statement::Instruction(instruction) if instruction.mnemonic() == mnemonic);
    module.functions().flat_map(Function::statements).filter(is_match).count()
}

/// The text of a byte array in global memory, up to its first zero. NVIDIA's compiler puts every
/// `printf` format in such an array.
pub fn read_global_string(variable: &Variable) -> Option<Vec<u8>> {
    if variable.space != StateSpace::Global || variable.data_type != ".b8" {
        return None;
    }
    let elements = match &variable.initializer {
        Some(Operand::Vector(elements)) => elements,
        // Trailing zeros are left out, and with them the whole initializer of an empty string.
        _ => return (variable.dimensions == [Some(1)]).then(Vec::new),
    };
    let bytes = elements.iter().map_while(|element| match *element {
        Operand::Integer(value) if value != 0 => Some(value as u8),
        _ => None,
    });
    Some(bytes.collect())
}
