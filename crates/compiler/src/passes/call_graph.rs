//! Removes unreachable functions, and sorts the others so that callees precede their callers.

use crate::error::{Result, SourceLocation, WithLocation, error};
use crate::ir::{Function, FunctionId, Module, Op};

#[derive(Clone, Copy)]
enum VisitState {
    Unvisited,
    InProgress,
    Finished(FunctionId),
}

pub fn sort_functions(module: &mut Module) -> Result<()> {
    let mut states = vec![VisitState::Unvisited; module.functions.len()];
    let mut order = Vec::new();
    let roots = module.entry_points.iter().map(|entry| (entry.function, entry.location));
    let mut stack = vec![(None, roots.rev().collect::<Vec<_>>())];
    while let Some((caller, calls)) = stack.last_mut() {
        let Some((id, location)) = calls.pop() else {
            if let Some(finished_id) = *caller {
                states[FunctionId::index(finished_id)] =
                    VisitState::Finished(FunctionId(order.len() as u32));
                order.push(finished_id);
            }
            stack.pop();
            continue;
        };
        let function = &module[id];
        match states[id.index()] {
            VisitState::Finished(_) => {}
            VisitState::InProgress => {
                return Err(error!("{} is recursive", describe_function(function)))
                    .with_location(location);
            }
            VisitState::Unvisited if function.blocks.is_empty() => {
                return Err(error!("{} is not defined", describe_function(function)))
                    .with_location(location);
            }
            VisitState::Unvisited => {
                states[id.index()] = VisitState::InProgress;
                stack.push((Some(id), collect_calls(function)));
            }
        }
    }

    let remap_id = |id: FunctionId| match states[id.index()] {
        VisitState::Finished(new_id) => new_id,
        VisitState::Unvisited | VisitState::InProgress => {
            unreachable!("the traversal finished every reachable function")
        }
    };
    let sorted_functions = order.into_iter().map(|id| {
        let mut function = std::mem::take(&mut module[id]);
        function.redirect_calls(remap_id);
        function
    });
    module.functions = sorted_functions.collect();
    for entry in &mut module.entry_points {
        entry.function = remap_id(entry.function);
    }
    Ok(())
}

fn collect_calls(function: &Function) -> Vec<(FunctionId, SourceLocation)> {
    let calls = function.iter_instructions().filter_map(|instruction| match instruction.op {
        Op::Call(callee) => Some((callee, instruction.location)),
        _ => None,
    });
    calls.collect()
}

fn describe_function(function: &Function) -> String {
    match (&function.linkage, function.name.as_str()) {
        (Some(linkage), _) => format!("the function {}", linkage.name),
        (None, "") => "the function".to_owned(),
        (None, name) => format!("the function {name}"),
    }
}
