//! Inserts a barrier at the exit of each conditional region that contains one.
//!
//! In `if (a) { barrier(); if (b) { … } }`, PoCL evaluates `b` in the first work-item for the whole
//! group, and may then hang. All work-items that pass the barrier leave the region, so if it has a
//! single exit, a barrier there preserves the semantics.

use crate::error::Result;
use crate::ir::{BlockId, Function, Instruction, Module, Op, Terminator};

pub fn insert_exit_barriers(module: &Module, function: &mut Function) -> Result<()> {
    for index in 1..function.blocks.len() {
        let instructions = &function.blocks[index].instructions;
        let Some(barrier) =
            instructions.iter().find(|&instruction| is_barrier(instruction)).cloned()
        else {
            continue;
        };
        module.budget.consume_bytes(function.blocks.len() as u64)?;
        if let Some(exit_index) =
            find_single_exit(function, index).filter(|&exit_index| exit_index != index)
            && !function.blocks[exit_index].instructions.last().is_some_and(is_barrier)
        {
            function.blocks[exit_index].instructions.push(barrier);
        }
    }
    Ok(())
}

fn is_barrier(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Barrier { sub_group: false, .. })
}

fn get_successors(terminator: &Terminator) -> Vec<BlockId> {
    match terminator {
        &Terminator::Jump(target) => vec![target],
        &Terminator::Branch { true_target, false_target, .. } => vec![true_target, false_target],
        Terminator::Switch { cases, default, .. } => {
            cases.iter().map(|case| case.1).chain([*default]).collect()
        }
        Terminator::Return(_) => Vec::new(),
    }
}

/// The only exit of the region that `header` dominates, if that exit is a forward jump.
fn find_single_exit(function: &Function, header: usize) -> Option<usize> {
    let mut is_outside = vec![false; function.blocks.len()];
    let mut worklist = vec![BlockId(0)];
    while let Some(block) = worklist.pop() {
        if block.index() != header && !std::mem::replace(&mut is_outside[block.index()], true) {
            worklist.extend(get_successors(&function[block].terminator));
        }
    }
    let mut exits = (0..function.blocks.len()).filter(|&index| {
        let successors = get_successors(&function.blocks[index].terminator);
        !is_outside[index]
            && (successors.is_empty() || successors.iter().any(|target| is_outside[target.index()]))
    });
    let exit_index = exits.next().filter(|_| exits.next().is_none())?;
    matches!(function.blocks[exit_index].terminator, Terminator::Jump(target) if target.index() > exit_index).then_some(exit_index)
}
