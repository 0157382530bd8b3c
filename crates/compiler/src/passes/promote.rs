//! Promotes private variables that are only loaded and stored to registers.
//!
//! Unoptimised modules pass every value through such a variable. After promotion, later passes can
//! trace the origin of a generic pointer or an image.

use crate::ir::{Function, Instruction, Literal, Module, Op, Terminator, Type, Value};

#[derive(Clone, Copy, PartialEq)]
enum VariableUsage {
    /// Not a variable, or a variable whose address escapes.
    NotPromotable,
    Unused {
        size: u64,
    },
    Promotable(Type),
}

pub fn promote_variables(module: &mut Module, function: &mut Function) {
    let usages = classify_variables(module, function);
    let get_promoted = |value: Value| match value {
        Value::Register(register) => match usages[register.index()] {
            VariableUsage::Promotable(ty) => Some((register, ty)),
            _ => None,
        },
        Value::Constant(_) => None,
    };
    for instruction in function.iter_instructions_mut() {
        let location = instruction.location;
        match (&instruction.op, instruction.result, &*instruction.operands) {
            (Op::Allocate(_), Some(result), _) => {
                // Reading an uninitialised variable yields an unspecified value in SPIR-V, but is
                // undefined behaviour in C.
                if let Some((variable, ty)) = get_promoted(Value::Register(result)) {
                    let zero = Value::Constant(module.add_constant(ty, Literal::Zero));
                    *instruction = Instruction::new_copy(variable, zero, location);
                }
            }
            (Op::Load(_), _, &[pointer]) if get_promoted(pointer).is_some() => {
                instruction.op = Op::Copy
            }
            (Op::Store(_), _, &[pointer, value]) => {
                if let Some((variable, _)) = get_promoted(pointer) {
                    *instruction = Instruction::new_copy(variable, value, location);
                }
            }
            _ => {}
        }
    }
    for (register, usage) in function.registers.iter_mut().zip(usages) {
        if let VariableUsage::Promotable(ty) = usage {
            *register = ty;
        }
    }
}

fn classify_variables(module: &Module, function: &Function) -> Vec<VariableUsage> {
    let mut usages = vec![VariableUsage::NotPromotable; function.registers.len()];
    for instruction in function.iter_instructions() {
        if let (Op::Allocate(layout), Some(result)) = (&instruction.op, instruction.result) {
            usages[result.index()] = VariableUsage::Unused { size: layout.size };
        }
    }
    let mut record_use = |value: Value, accessed_type: Option<Type>| {
        if let Value::Register(register) = value {
            let usage = &mut usages[register.index()];
            *usage = match (*usage, accessed_type) {
                (_, Some(Type::Aggregate(_))) => VariableUsage::NotPromotable,
                (VariableUsage::Unused { size }, Some(ty)) if ty.get_layout().size == size => {
                    VariableUsage::Promotable(ty)
                }
                (VariableUsage::Promotable(previous_type), Some(ty)) if previous_type == ty => {
                    VariableUsage::Promotable(ty)
                }
                _ => VariableUsage::NotPromotable,
            };
        }
    };
    for instruction in function.iter_instructions() {
        let accessed_type = match (&instruction.op, instruction.result, &*instruction.operands) {
            (Op::Load(access), Some(result), _) if !access.volatile => Some(function[result]),
            (Op::Store(access), _, &[_, value]) if !access.volatile => {
                Some(module.get_value_type(function, value))
            }
            _ => None,
        };
        for (index, &operand) in instruction.operands.iter().enumerate() {
            record_use(operand, accessed_type.filter(|&ty| index == 0 && ty != Type::Void));
        }
    }
    for block in &function.blocks {
        if let Terminator::Return(Some(value)) = block.terminator {
            record_use(value, None);
        }
    }
    usages
}
