//! Converts the constant strings of `printf` calls to literals, which vendors parse at compile
//! time.
//!
//! Runs after linking, when an imported string has its initialiser.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::error::Result;
use crate::ir::{
    AddressSpace, ConstantData, ConstantId, Function, Literal, Module, Op, Register, Type, Value,
};

pub fn inline_string_literals(module: &mut Module, function: &mut Function) -> Result<()> {
    if !function.iter_instructions().any(|instruction| instruction.op.is_printf()) {
        return Ok(());
    }
    let sources = find_pointer_sources(function);
    for instruction in
        function.iter_instructions_mut().filter(|instruction| instruction.op.is_printf())
    {
        for (index, operand) in instruction.operands.iter_mut().enumerate() {
            if let Value::Constant(address) = *operand
                && (index == 0 || module[address].ty == Type::Pointer(AddressSpace::Constant))
                && let Some(literal) = create_literal(module, address)?
            {
                *operand = Value::Constant(literal);
            }
        }
        // An optimiser merges calls that differ only in their format.
        if let Some(&Value::Register(format)) = instruction.operands.first()
            && let Some(addresses) = find_possible_addresses(module, &sources, format)?
        {
            let mut formats = Vec::new();
            for address in addresses {
                formats.extend(create_literal(module, address)?.map(|text| (address, text)));
            }
            if !formats.is_empty() {
                instruction.op = Op::SelectedPrintf(formats);
            }
        }
    }
    Ok(())
}

/// Whether a `printf` call in `function` has a non-literal argument in constant memory. NVIDIA's
/// `printf` reads such a string as if it were in global memory.
pub fn has_constant_pointer_argument(module: &Module, function: &Function) -> bool {
    let calls = function.iter_instructions().filter(|instruction| instruction.op.is_printf());
    calls.flat_map(|call| call.operands.iter().skip(1)).any(|&argument| match argument {
        Value::Constant(id) if matches!(module[id].literal, Literal::String(_)) => false,
        _ => module.get_value_type(function, argument) == Type::Pointer(AddressSpace::Constant),
    })
}

/// The values that each pointer is copied from. `None` represents any other source.
type PointerSources = HashMap<Register, Vec<Option<Value>>>;

fn find_pointer_sources(function: &Function) -> PointerSources {
    let mut sources = PointerSources::new();
    for instruction in function.iter_instructions() {
        let result =
            instruction.result.filter(|&register| matches!(function[register], Type::Pointer(_)));
        let Some(result) = result else { continue };
        let values = sources.entry(result).or_default();
        match instruction.op {
            Op::Copy => values.extend(instruction.operands.iter().copied().map(Some)),
            Op::Select => values.extend(instruction.operands.iter().skip(1).copied().map(Some)),
            _ => values.push(None),
        }
    }
    sources
}

/// The constants that `pointer` can hold; `None` if it can hold any other value.
fn find_possible_addresses(
    module: &Module,
    sources: &PointerSources,
    pointer: Register,
) -> Result<Option<BTreeSet<ConstantId>>> {
    let (mut addresses, mut visited) = (BTreeSet::new(), HashSet::new());
    let mut worklist = vec![Some(Value::Register(pointer))];
    while let Some(source) = worklist.pop() {
        module.budget.consume_bytes(1)?;
        match source {
            Some(Value::Constant(address)) => _ = addresses.insert(address),
            Some(Value::Register(register)) if !visited.insert(register) => {}
            Some(Value::Register(register)) if let Some(values) = sources.get(&register) => {
                worklist.extend(values);
            }
            _ => return Ok(None),
        }
    }
    Ok(Some(addresses))
}

/// A [`Literal::String`] with the string at `address`, if that is in an initialised read-only
/// variable.
fn create_literal(module: &mut Module, address: ConstantId) -> Result<Option<ConstantId>> {
    let Literal::Address { variable, offset } = module[address].literal else { return Ok(None) };
    let variable = &module[variable];
    if !variable.is_read_only || variable.initializer.is_none() {
        return Ok(None);
    }
    let bytes =
        ConstantData::from_constant(module, variable.initializer)?.to_dense_bytes(module)?;
    let text = bytes.into_iter().skip(offset as usize).take_while(|&byte| byte != 0).collect();
    Ok(Some(module.add_constant(Type::Pointer(AddressSpace::Constant), Literal::String(text))))
}
