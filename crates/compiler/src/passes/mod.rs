//! Lowers the IR features that OpenCL C 1.2 cannot express. Optimisation is left to the vendor.

mod address_spaces;
mod barriers;
mod call_graph;
mod captured_handles;
mod child_kernels;
mod collectives;
mod dataflow;
mod handles;
mod host_pointers;
mod link;
mod printf;
mod promote;
mod storage;

pub use link::link_symbols;
pub use storage::{Storage, VariableLocation};

use super::Target;
use super::error::Result;
use super::ir::{Module, Op};

pub fn run_passes(module: &mut Module, target: &Target) -> Result<Storage> {
    link_symbols(module)?;
    child_kernels::add_block_entry_points(module)?;
    call_graph::sort_functions(module)?;
    for mut function in std::mem::take(&mut module.functions) {
        promote::promote_variables(module, &mut function);
        printf::inline_string_literals(module, &mut function)?;
        handles::propagate_handles(module, &mut function)?;
        // The barriers of a work-group's pipe functions are Clutch's, as is a child's early return.
        let uses_pipes = || {
            function.iter_instructions().any(|instruction| matches!(instruction.op, Op::Pipe(_)))
        };
        if target.has_conditional_barrier_bug && (function.runs_in_child || uses_pipes()) {
            barriers::insert_exit_barriers(module, &mut function)?;
        }
        module.functions.push(function);
    }
    collectives::emulate_missing_collectives(module, target);
    host_pointers::retype_host_pointers(module);
    address_spaces::infer_address_spaces(module);
    call_graph::sort_functions(module)?;
    propagate_contraction_off(module);
    propagate_layout_dependence(module);
    storage::assign_storage(module, target)
}

/// Requires callees to precede their callers.
fn propagate_contraction_off(module: &mut Module) {
    for index in (0..module.functions.len()).rev() {
        let (callees, callers) = module.functions.split_at_mut(index);
        for callee in callers[0].iter_callees().filter(|_| callers[0].contraction_off) {
            callees[callee.index()].contraction_off = true;
        }
    }
}

/// Requires callees to precede their callers.
fn propagate_layout_dependence(module: &mut Module) {
    for index in 0..module.functions.len() {
        let function = &module.functions[index];
        module.functions[index].depends_on_item_layout =
            function.iter_instructions().any(|instruction| instruction.op.depends_on_item_layout())
                || function.iter_callees().any(|callee| module[callee].depends_on_item_layout);
    }
}
