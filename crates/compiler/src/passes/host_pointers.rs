//! Finds the generic pointers that a kernel receives from the host, which point to global memory.
//!
//! SYCL passes its USM pointers inside a struct. The host has no address of local or private
//! memory, so a pointer that is loaded from an unmodified argument, or from a copy of one, is
//! global. The analysis is flow-insensitive and spans the module.

use spirv::Op as Opcode;

use super::dataflow::{DataflowGraph, Lattice};
use crate::ir::{AddressSpace, Function, Module, Op, Register, Terminator, Type, Value};

/// Whether the memory that a pointer refers to may hold bytes that the device has computed.
#[derive(Clone, Copy, Default, PartialEq)]
struct IsModified(bool);

impl Lattice for IsModified {
    fn join(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Retypes the results of those loads as global pointers.
pub fn retype_host_pointers(module: &mut Module) {
    // The graph numbers the registers of all functions consecutively, after `OTHER_MEMORY`.
    let mut first_nodes = vec![1];
    for function in &module.functions {
        first_nodes.push(first_nodes[first_nodes.len() - 1] + function.registers.len() as u32);
    }
    let mut graph = DataflowGraph::new(first_nodes[module.functions.len()] as usize);
    graph.add_fact(OTHER_MEMORY, IsModified(true));
    for (function, &first_node) in module.functions.iter().zip(&first_nodes) {
        add_constraints(&mut graph, module, function, first_node, &first_nodes);
    }
    for entry in &module.entry_points {
        let function = &module[entry.function];
        for &register in function.parameters.iter().map(|parameter| &parameter.register) {
            if function[register] != Type::Pointer(AddressSpace::Private) {
                let node = get_node(first_nodes[entry.function.index()], Value::Register(register));
                graph.add_fact(node, IsModified(true));
            }
        }
    }
    let facts = graph.compute_fixed_point();

    for (function, first_node) in module.functions.iter_mut().zip(first_nodes) {
        // The result of a load has no other assignment, and precedes its uses.
        let mut is_host_value = vec![false; function.registers.len()];
        for instruction in function.blocks.iter().flat_map(|block| &block.instructions) {
            let (Some(result), &[operand]) = (instruction.result, &*instruction.operands) else {
                continue;
            };
            is_host_value[result.index()] = match (&instruction.op, operand) {
                (Op::Load(_), _) => !facts[get_node(first_node, operand).index()].0,
                // An optimiser often loads a pointer as an integer.
                (Op::Compute(Opcode::ConvertUToPtr, _), Value::Register(bits)) => {
                    is_host_value[bits.index()]
                }
                _ => continue,
            };
            let ty = &mut function.registers[result.index()];
            if is_host_value[result.index()] && *ty == Type::GENERIC {
                *ty = Type::Pointer(AddressSpace::Global);
            }
        }
    }
}

/// Represents the memory of every constant pointer.
const OTHER_MEMORY: Register = Register(0);

fn get_node(first_node: u32, value: Value) -> Register {
    match value {
        Value::Register(register) => Register(first_node + register.0),
        Value::Constant(_) => OTHER_MEMORY,
    }
}

fn add_constraints(
    graph: &mut DataflowGraph<IsModified>,
    module: &Module,
    function: &Function,
    first_node: u32,
    first_nodes: &[u32],
) {
    let get_own_node = |value| get_node(first_node, value);
    let add_alias = |graph: &mut DataflowGraph<IsModified>, a, b| {
        graph.add_edge(a, b);
        graph.add_edge(b, a);
    };
    for instruction in function.iter_instructions() {
        let result = instruction.result.map(|register| get_own_node(Value::Register(register)));
        match (&instruction.op, result, &*instruction.operands) {
            (Op::Allocate(_), ..) => {}
            (Op::Copy | Op::Offset { .. }, Some(result), &[source, ..]) => {
                add_alias(graph, result, get_own_node(source));
            }
            (Op::CopyMemory(_), _, &[target, source, _]) => {
                graph.add_edge(get_own_node(source), get_own_node(target));
            }
            (Op::Load(_), Some(result), _) => graph.add_fact(result, IsModified(true)),
            (Op::Call(callee), _, arguments) => {
                for (parameter, &argument) in module[*callee].parameters.iter().zip(arguments) {
                    let parameter = Value::Register(parameter.register);
                    let node = get_node(first_nodes[callee.index()], parameter);
                    add_alias(graph, node, get_own_node(argument));
                }
                result.into_iter().for_each(|node| graph.add_fact(node, IsModified(true)));
            }
            // Any other instruction may write through its operands or let them escape.
            (_, _, operands) => {
                for node in operands.iter().copied().map(get_own_node).chain(result) {
                    graph.add_fact(node, IsModified(true));
                }
            }
        }
    }
    for block in &function.blocks {
        if let Terminator::Return(Some(value)) = block.terminator {
            graph.add_fact(get_own_node(value), IsModified(true));
        }
    }
}
