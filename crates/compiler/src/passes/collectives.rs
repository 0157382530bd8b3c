//! Gives local memory to the work-group collectives that the vendor has no function for.

use spirv::Op as Opcode;

use crate::Target;
use crate::extension::UNIFORM_ARITHMETIC;
use crate::ir::{
    AddressSpace, COLLECTIVE_SCRATCH_SLOTS, ConstantId, Layout, Literal, Module, Op, Type, Value,
    Variable, VariableId,
};

pub fn emulate_missing_collectives(module: &mut Module, target: &Target) {
    let is_missing = |opcode| match opcode {
        _ if (Opcode::GroupIMulKHR..=Opcode::GroupLogicalXorKHR).contains(&opcode) => {
            !(target.has_work_group_functions && target.has_extension(UNIFORM_ARITHMETIC))
        }
        _ => opcode <= Opcode::GroupSMax && !target.has_work_group_functions,
    };
    let (mut functions, mut scratch) = (std::mem::take(&mut module.functions), None);
    for instruction in functions.iter_mut().flat_map(|function| function.iter_instructions_mut()) {
        if let Op::Collective { opcode, operation, sub_group: false } = instruction.op
            && is_missing(opcode)
        {
            instruction.op = Op::EmulatedCollective { opcode, operation };
            let address = *scratch.get_or_insert_with(|| add_scratch_variable(module));
            instruction.operands.push(Value::Constant(address));
        }
    }
    module.functions = functions;
}

/// Returns the variable's address.
fn add_scratch_variable(module: &mut Module) -> ConstantId {
    let variable = VariableId(module.variables.len() as u32);
    module.variables.push(Variable {
        space: AddressSpace::Local,
        layout: Layout { size: 8 * (COLLECTIVE_SCRATCH_SLOTS + 1), align: 8 },
        initializer: None,
        linkage: None,
        host_name: None,
        is_read_only: false,
    });
    module
        .add_constant(Type::Pointer(AddressSpace::Local), Literal::Address { variable, offset: 0 })
}
