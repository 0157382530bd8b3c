//! Adds an entry point for every block that a kernel or its descendants can enqueue.

use std::collections::BTreeSet;

use super::captured_handles;
use crate::Target;
use crate::error::Result;
use crate::interface::Kernel;
use crate::ir::{
    Capture, ChildEntry, EntryPoint, EntryRole, Function, FunctionId, Module, Op,
    depends_on_enqueued_group, depends_on_range,
};

/// The functions and blocks that are reachable through calls and enqueues.
pub struct ReachableSet {
    pub functions: BTreeSet<FunctionId>,
    blocks: BTreeSet<u32>,
}

impl ReachableSet {
    fn from_roots(module: &Module, roots: impl IntoIterator<Item = FunctionId>) -> Result<Self> {
        let mut reachable = Self { functions: BTreeSet::new(), blocks: BTreeSet::new() };
        let mut worklist = Vec::from_iter(roots);
        while let Some(id) = worklist.pop() {
            if !reachable.functions.insert(id) {
                continue;
            }
            module.budget.consume_bytes(module[id].registers.len() as u64 + 1)?;
            for instruction in module[id].iter_instructions() {
                match instruction.op {
                    Op::Call(callee) => worklist.push(callee),
                    Op::Device(op) => {
                        reachable.blocks.extend(op.get_block_index());
                        worklist.extend(op.get_block_index().map(|block_index| {
                            module.enqueued_blocks[block_index as usize].function
                        }));
                    }
                    _ => {}
                }
            }
        }
        Ok(reachable)
    }
}

pub fn add_block_entry_points(module: &mut Module) -> Result<()> {
    let loads_handles: Vec<bool> =
        module.functions.iter().map(captured_handles::loads_handles).collect();
    if module.enqueued_blocks.is_empty() && !loads_handles.contains(&true) {
        return Ok(());
    }
    let block_reachable = ReachableSet::from_roots(
        module,
        module.enqueued_blocks.iter().map(|block_index| block_index.function),
    )?;
    for id in block_reachable.functions {
        module[id].runs_in_child = true;
    }
    for root in 0..module.entry_points.len() {
        let reachable = ReachableSet::from_roots(module, [module.entry_points[root].function])?;
        let captures_handles = reachable.functions.iter().any(|id| loads_handles[id.index()]);
        let clones = captures_handles
            .then(|| captured_handles::lower_captured_handles(module, root, &reachable))
            .transpose()?;
        for block_index in reachable.blocks {
            let enqueued = &module.enqueued_blocks[block_index as usize];
            let name = module[enqueued.function].name.clone();
            module.budget.consume_bytes((size_of::<EntryPoint>() + name.len()) as u64)?;
            module.entry_points.push(EntryPoint {
                function: clones
                    .as_ref()
                    .map_or(enqueued.function, |clones| clones[&enqueued.function]),
                kernel: Kernel { name, ..Kernel::default() },
                pointee_types: Vec::new(),
                location: enqueued.location,
                child: Some(ChildEntry { root, block_index }),
                role: EntryRole::Kernel,
            });
        }
    }
    Ok(())
}

/// The captures that the instructions of `function` require, excluding those of its callees.
pub fn get_direct_captures(function: &Function, target: &Target) -> impl Iterator<Item = Capture> {
    let is_indirect = function.runs_in_child || target.launches_regions;
    let captures = function.iter_instructions().flat_map(move |instruction| match instruction.op {
        // A child may receive the address of a variable, so it also needs the globals buffer.
        Op::Device(_) => &[Capture::Globals, Capture::NestedLaunch][..],
        Op::WorkItem(built_in) if is_indirect && depends_on_range(built_in) => &[Capture::Range],
        Op::WorkItem(built_in) if is_indirect && depends_on_enqueued_group(built_in) => {
            &[Capture::SubGroups]
        }
        _ => &[],
    });
    captures.copied()
}
