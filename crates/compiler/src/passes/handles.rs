//! Replaces each image and sampler with the parameter or constant that it was copied from, because
//! OpenCL C cannot assign them.

use super::dataflow::{DataflowGraph, Lattice};
use crate::error::{Result, WithLocation, error};
use crate::ir::{Function, Instruction, Literal, Module, Op, Value};

#[derive(Clone, Copy, Default, PartialEq)]
enum Origin {
    #[default]
    Unset,
    Unique(Value),
    Unknown,
}

impl Lattice for Origin {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, origin) | (origin, Self::Unset) => origin,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }
}

pub fn propagate_handles(module: &Module, function: &mut Function) -> Result<()> {
    if !function.registers.iter().any(|ty| ty.is_handle()) {
        return Ok(());
    }
    let origins = compute_origins(module, function);
    let registers = &function.registers;
    let is_handle_copy = |instruction: &Instruction| {
        let result = instruction.result.filter(|register| registers[register.index()].is_handle());
        result.is_some() && matches!(instruction.op, Op::Copy | Op::Select)
    };
    for block in &mut function.blocks {
        block.instructions.retain(|instruction| !is_handle_copy(instruction));
        for instruction in &mut block.instructions {
            for operand in &mut instruction.operands {
                if let Value::Register(register) = *operand
                    && registers[register.index()].is_handle()
                {
                    let Origin::Unique(origin) = origins[register.index()] else {
                        let message = "an image or sampler cannot be selected at run time";
                        return Err(error!("{message}")).with_location(instruction.location);
                    };
                    *operand = origin;
                }
            }
        }
    }
    Ok(())
}

fn compute_origins(module: &Module, function: &Function) -> Vec<Origin> {
    let mut graph = DataflowGraph::new(function.registers.len());
    for parameter in &function.parameters {
        graph.add_fact(parameter.register, Origin::Unique(Value::Register(parameter.register)));
    }
    for instruction in function.iter_instructions() {
        let Some(result) = instruction.result.filter(|&register| function[register].is_handle())
        else {
            continue;
        };
        let sources = match instruction.op {
            Op::Copy => &instruction.operands[..],
            Op::Select => instruction.operands.get(1..).unwrap_or_default(),
            _ => &[],
        };
        if sources.is_empty() {
            graph.add_fact(result, Origin::Unknown);
        }
        for &source in sources {
            match source {
                Value::Register(register) => graph.add_edge(register, result),
                Value::Constant(id) if module[id].literal == Literal::Zero => {}
                Value::Constant(_) => graph.add_fact(result, Origin::Unique(source)),
            }
        }
    }
    graph.compute_fixed_point()
}
