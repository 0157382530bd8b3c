//! Assigns storage to each module-scope variable, and passes it to the functions that use it.
//!
//! Global variables share one buffer. Local variables are declared by each kernel that reaches
//! them. Constant variables stay in constant memory, unless they exceed the device's limit,
//! `printf` receives a pointer to one, or an initialiser or a block has pointers to or from them;
//! then the entire constant address space moves to global memory.

use std::collections::BTreeSet;

use super::{child_kernels, printf};
use crate::error::{Result, bail, ensure};
use crate::interface::{ArgumentKind, HiddenArgument};
use crate::ir::{
    AddressSpace, Capture, ConstantData, ConstantId, Function, Literal, Module, Value, VariableId,
};
use crate::{Target, limits};

#[derive(Clone, Copy, PartialEq)]
pub enum VariableLocation {
    Unused,
    Constant,
    Local,
    Buffer { offset: u64 },
}

pub struct Storage {
    /// Indexed by variable id.
    pub locations: Vec<VariableLocation>,
    /// Whether `constant` pointers are emitted as `global` pointers.
    pub constants_are_global: bool,
    pub buffer_size: u64,
    pub buffer: ConstantData,
}

/// Requires callees to precede their callers.
pub fn assign_storage(module: &mut Module, target: &Target) -> Result<Storage> {
    let direct_uses =
        module.functions.iter().map(|function| collect_used_variables(module, function));
    let direct_uses = direct_uses.collect::<Result<Vec<_>>>()?;
    let storage = compute_layout(module, target, direct_uses.iter().flatten().copied())?;

    for (index, used_variables) in direct_uses.iter().enumerate() {
        let direct_captures = used_variables.iter().filter_map(|&variable| {
            match storage.locations[variable.index()] {
                VariableLocation::Local => Some(Capture::Local(variable)),
                VariableLocation::Buffer { .. } => Some(Capture::Globals),
                VariableLocation::Constant | VariableLocation::Unused => None,
            }
        });
        let mut captures: BTreeSet<Capture> = direct_captures
            .chain(child_kernels::get_direct_captures(&module.functions[index], target))
            .collect();
        for callee in module.functions[index].iter_callees() {
            let inherited = module[callee].captures.as_slice();
            module.budget.consume_bytes(size_of_val(inherited) as u64)?;
            captures.extend(inherited);
        }
        module.functions[index].captures = captures.into_iter().collect();
    }
    for entry in &mut module.entry_points {
        if module.functions[entry.function.index()].captures.first() == Some(&Capture::Globals) {
            entry.kernel.hidden_arguments.push(HiddenArgument::Globals);
        }
    }
    Ok(storage)
}

fn get_referenced_variable(module: &Module, constant: ConstantId) -> Option<VariableId> {
    match module[constant].literal {
        Literal::Address { variable, .. } => Some(variable),
        _ => None,
    }
}

fn collect_pointees(module: &Module, constant: Option<ConstantId>) -> Result<Vec<VariableId>> {
    let addresses = ConstantData::from_constant(module, constant)?.addresses.into_iter();
    Ok(addresses.filter_map(|(_, address)| get_referenced_variable(module, address)).collect())
}

fn collect_used_variables(module: &Module, function: &Function) -> Result<BTreeSet<VariableId>> {
    let (mut variables, mut composites) = (BTreeSet::new(), BTreeSet::new());
    for operand in function.iter_operands() {
        if let Value::Constant(id) = operand {
            variables.extend(get_referenced_variable(module, id));
            if matches!(module[id].literal, Literal::Composite(_)) && composites.insert(id) {
                variables.extend(collect_pointees(module, Some(id))?);
            }
        }
    }
    Ok(variables)
}

fn compute_layout(
    module: &Module,
    target: &Target,
    used_variables: impl Iterator<Item = VariableId>,
) -> Result<Storage> {
    // Unused global variables are included, because the application can query their total size.
    let variable_ids = (0..module.variables.len() as u32).map(VariableId);
    let globals = variable_ids.filter(|&id| {
        module[id].space == AddressSpace::Global && module[id].get_import_name().is_none()
    });
    let mut worklist: Vec<_> = globals.chain(used_variables).collect();
    let mut live = BTreeSet::new();
    let (mut constant_bytes, mut constants_have_pointers) = (0, false);
    while let Some(id) = worklist.pop() {
        let variable = &module[id];
        if !live.insert(id) {
            continue;
        }
        if let Some(name) = variable.get_import_name() {
            bail!("the variable {name} is not defined");
        }
        if variable.space == AddressSpace::Constant {
            constant_bytes += variable.layout.size;
        }
        for pointee in collect_pointees(module, variable.initializer)? {
            let spaces = [variable.space, module[pointee].space];
            ensure!(
                spaces[1] != AddressSpace::Local,
                "an initialiser contains a pointer to local memory"
            );
            constants_have_pointers |= spaces.contains(&AddressSpace::Constant);
            worklist.push(pointee);
        }
    }

    // A vendor may give a constant argument an address that is valid for only one launch.
    let mut roots = module
        .entry_points
        .iter()
        .filter_map(|entry| Some(&module.entry_points[entry.child?.root]));
    constants_have_pointers |= roots.any(|root| {
        root.kernel.find_argument_indices(|kind| kind == ArgumentKind::Constant).next().is_some()
    });
    let prints_constant_pointer = module
        .functions
        .iter()
        .any(|function| printf::has_constant_pointer_argument(module, function));

    let mut storage = Storage {
        locations: vec![VariableLocation::Unused; module.variables.len()],
        constants_are_global: constants_have_pointers
            || prints_constant_pointer
            || constant_bytes > target.max_constant_bytes,
        buffer_size: 0,
        buffer: ConstantData::default(),
    };
    for id in live {
        let variable = &module[id];
        storage.locations[id.index()] = match variable.space {
            AddressSpace::Local => VariableLocation::Local,
            AddressSpace::Constant if !storage.constants_are_global => VariableLocation::Constant,
            _ => {
                let offset = storage.buffer_size.next_multiple_of(variable.layout.align);
                storage.buffer_size = offset + variable.layout.size.max(1);
                if let Some(initializer) = variable.initializer {
                    storage.buffer.append_constant(module, offset, initializer)?;
                }
                VariableLocation::Buffer { offset }
            }
        };
    }
    ensure!(
        storage.buffer_size <= limits::MAX_VARIABLE_BYTES,
        "the program's variables exceed {} bytes",
        limits::MAX_VARIABLE_BYTES
    );
    Ok(storage)
}
