//! Infers the address space of each generic pointer that can point into only one.
//!
//! A bottom-up pass summarises each function in terms of its generic parameters. A top-down pass
//! then specialises it for each combination of address spaces that it is called with. The back end
//! represents the remaining generic pointers as tagged integers.

use std::collections::HashMap;

use spirv::Op as Opcode;

use super::dataflow::{DataflowGraph, Lattice};
use crate::ir::{
    AddressSpace, Function, FunctionId, Instruction, Literal, Module, Op, Register, Terminator,
    Type, Value,
};
use crate::limits;

const NAMED_SPACES: [AddressSpace; 3] =
    [AddressSpace::Private, AddressSpace::Global, AddressSpace::Local];

/// A bit set of a pointer's possible origins: one bit for each of [`NAMED_SPACES`], then one for
/// each generic parameter of the function. It is empty for a null pointer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origins(u64);

impl Origins {
    const ANY_SPACE: Self = Self((1 << NAMED_SPACES.len()) - 1);

    fn from_space(space: AddressSpace) -> Self {
        let index = NAMED_SPACES.iter().position(|&named| named == space);
        index.map_or(Self::ANY_SPACE, |index| Self(1 << index))
    }

    fn from_parameter(ordinal: usize) -> Self {
        let bit = 1_u64.checked_shl((NAMED_SPACES.len() + ordinal) as u32);
        bit.map_or(Self::ANY_SPACE, Self)
    }

    fn mask_spaces(self) -> Self {
        Self(self.0 & Self::ANY_SPACE.0)
    }

    fn iter_parameters(self) -> impl Iterator<Item = usize> {
        let bits = self.0 >> NAMED_SPACES.len();
        (0..(u64::BITS - bits.leading_zeros()) as usize).filter(move |bit| bits >> bit & 1 == 1)
    }

    /// The address space, given those of the generic arguments.
    fn resolve_space(self, arguments: &[AddressSpace]) -> AddressSpace {
        let argument_origins =
            self.iter_parameters().map(|ordinal| Self::from_space(arguments[ordinal]));
        match argument_origins.fold(self.mask_spaces(), Self::join).0 {
            0 => AddressSpace::Global,
            bits if bits.is_power_of_two() => NAMED_SPACES[bits.trailing_zeros() as usize],
            _ => AddressSpace::Generic,
        }
    }
}

impl Lattice for Origins {
    fn join(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

struct FunctionSummary {
    /// The indices of the generic parameters.
    generic_indices: Vec<usize>,
    registers: Vec<Origins>,
    result: Origins,
}

/// Requires callees to precede their callers, and does not preserve that order.
pub fn infer_address_spaces(module: &mut Module) {
    let mut summaries = Vec::new();
    for function in &module.functions {
        summaries.push(summarize_function(module, function, &summaries));
    }
    let mut cache = SpecializationCache::default();
    for entry in &mut module.entry_points {
        entry.function = cache.get_or_insert(entry.function, Vec::new());
    }
    let mut functions = Vec::new();
    while let Some((id, arguments)) = cache.requests.get(functions.len()).cloned() {
        let summary = &summaries[id.index()];
        let mut function = match summary.generic_indices.is_empty() {
            true => std::mem::take(&mut module[id]),
            false => module[id].clone(),
        };
        retype_registers(&mut function, summary, &arguments);
        for block in &mut function.blocks {
            for instruction in &mut block.instructions {
                if let Op::Call(callee) = &mut instruction.op {
                    let get_argument_space = |&index: &usize| match instruction.operands.get(index)
                    {
                        Some(Value::Register(register)) => {
                            function.registers[register.index()].to_address_space().ok()
                        }
                        Some(&value) => {
                            Some(get_constant_origins(module, value).resolve_space(&[]))
                        }
                        None => None,
                    };
                    let generic_indices =
                        summaries[callee.index()].generic_indices.iter().map(get_argument_space);
                    let spaces = generic_indices
                        .map(|space| space.unwrap_or(AddressSpace::Generic))
                        .collect();
                    *callee = cache.get_or_insert(*callee, spaces);
                }
            }
        }
        functions.push(function);
    }
    module.functions = functions;
}

#[derive(Default)]
struct SpecializationCache {
    requests: Vec<(FunctionId, Vec<AddressSpace>)>,
    specializations: HashMap<FunctionId, Vec<FunctionId>>,
}

impl SpecializationCache {
    fn get_or_insert(&mut self, original: FunctionId, mut spaces: Vec<AddressSpace>) -> FunctionId {
        let specializations = self.specializations.entry(original).or_default();
        let find_specialization = |spaces: &[AddressSpace]| {
            let mut specializations = specializations.iter().copied();
            specializations.find(|specialization| self.requests[specialization.index()].1 == spaces)
        };
        if specializations.len() >= limits::MAX_SPECIALIZATIONS
            && find_specialization(&spaces).is_none()
        {
            spaces.fill(AddressSpace::Generic);
        }
        if let Some(specialization) = find_specialization(&spaces) {
            return specialization;
        }
        let specialization = FunctionId(self.requests.len() as u32);
        specializations.push(specialization);
        self.requests.push((original, spaces));
        specialization
    }
}

fn get_constant_origins(module: &Module, value: Value) -> Origins {
    let Value::Constant(id) = value else {
        return Origins::ANY_SPACE;
    };
    match module[id].literal {
        Literal::Zero => Origins::default(),
        Literal::Address { variable, .. } => Origins::from_space(module[variable].space),
        _ => Origins::ANY_SPACE,
    }
}

fn summarize_function(
    module: &Module,
    function: &Function,
    callees: &[FunctionSummary],
) -> FunctionSummary {
    // An extra register represents the return value.
    let return_register = Register(function.registers.len() as u32);
    let mut graph = DataflowGraph::new(return_register.index() + 1);
    let add_assignment =
        |graph: &mut DataflowGraph<Origins>, destination: Register, source: Value| match source {
            Value::Register(source) => match function[source] {
                Type::GENERIC => graph.add_edge(source, destination),
                ty => graph.add_fact(
                    destination,
                    ty.to_address_space().map_or(Origins::ANY_SPACE, Origins::from_space),
                ),
            },
            Value::Constant(_) => graph.add_fact(destination, get_constant_origins(module, source)),
        };

    let mut generic_indices = Vec::new();
    for (index, parameter) in function.parameters.iter().enumerate() {
        if function[parameter.register] == Type::GENERIC {
            graph.add_fact(parameter.register, Origins::from_parameter(generic_indices.len()));
            generic_indices.push(index);
        }
    }
    for instruction in function.iter_instructions() {
        let Some(result) =
            instruction.result.filter(|&register| function[register] == Type::GENERIC)
        else {
            continue;
        };
        match (&instruction.op, &*instruction.operands) {
            (Op::Copy | Op::Offset { .. }, &[source, ..]) => {
                add_assignment(&mut graph, result, source)
            }
            (Op::Select, &[_, first, second]) => {
                add_assignment(&mut graph, result, first);
                add_assignment(&mut graph, result, second);
            }
            (Op::Call(callee), arguments) => {
                let callee = &callees[callee.index()];
                graph.add_fact(result, callee.result.mask_spaces());
                let indices =
                    callee.result.iter_parameters().map(|ordinal| callee.generic_indices[ordinal]);
                for &argument in indices.filter_map(|index| arguments.get(index)) {
                    add_assignment(&mut graph, result, argument);
                }
            }
            _ => graph.add_fact(result, Origins::ANY_SPACE),
        }
    }
    for block in &function.blocks {
        if let Terminator::Return(Some(value)) = block.terminator {
            add_assignment(&mut graph, return_register, value);
        }
    }
    let registers = graph.compute_fixed_point();
    FunctionSummary { generic_indices, result: registers[return_register.index()], registers }
}

fn retype_registers(
    function: &mut Function,
    summary: &FunctionSummary,
    arguments: &[AddressSpace],
) {
    let original_count = function.registers.len();
    preserve_tags(function);
    let registers = function.registers[..original_count].iter_mut().zip(&summary.registers);
    for (ty, origins) in registers.chain([(&mut function.result_type, &summary.result)]) {
        if *ty == Type::GENERIC {
            *ty = Type::Pointer(origins.resolve_space(arguments));
        }
    }
}

/// Copies a generic pointer to a register that stays generic wherever its bits are observable.
fn preserve_tags(function: &mut Function) {
    let mut blocks = std::mem::take(&mut function.blocks);
    for block in &mut blocks {
        let mut instructions = Vec::with_capacity(block.instructions.len());
        for mut instruction in block.instructions.drain(..) {
            let first_observable = match instruction.op {
                Op::Compute(Opcode::ConvertPtrToU, _) => 0,
                Op::Store(_) | Op::Insert(_) => 1,
                ref op if op.is_printf() => 1,
                _ => usize::MAX,
            };
            for operand in instruction.operands.iter_mut().skip(first_observable) {
                if matches!(*operand, Value::Register(register) if function[register] == Type::GENERIC)
                {
                    let tagged = function.add_register(Type::GENERIC);
                    instructions.push(Instruction::new_copy(
                        tagged,
                        *operand,
                        instruction.location,
                    ));
                    *operand = Value::Register(tagged);
                }
            }
            instructions.push(instruction);
        }
        block.instructions = instructions;
    }
    function.blocks = blocks;
}
