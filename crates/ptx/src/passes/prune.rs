//! Passes that remove parts of a module.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::edit::edit_blocks;
use super::error::PassError;
use crate::IndexedModule;
use crate::scope::visit_instructions;
use crate::syntax::{Directive, Item, Module, Operand, Statement};

/// Copies a kernel, with the functions and variables that it refers to, into a module of its own.
/// Debug information is left out.
pub fn extract_kernel(source: &IndexedModule, kernel_name: &str) -> Result<Module, PassError> {
    let kernel = source.find_kernel(kernel_name).ok_or(PassError::UndefinedKernel)?;
    let items = &source.module().items;
    let mut item_indices: BTreeSet<_> = source.header.iter().copied().collect();
    let (mut pending_names, mut visited_names) =
        (vec![&kernel.signature.name], FxHashSet::default());
    while let Some(name) = pending_names.pop() {
        if !visited_names.insert(name) {
            continue;
        }
        let is_defined = source.find_function(name).is_some();
        for &index in source.get_item_indices(name) {
            item_indices.insert(index);
            match &items[index] {
                Item::Variable(variable) => {
                    variable
                        .initializer
                        .iter()
                        .for_each(|value| value.collect_names(&mut pending_names));
                }
                Item::Function(function) if is_defined => {
                    visit_instructions(function, |instruction, scopes| {
                        let names = instruction.collect_names().into_iter();
                        pending_names.extend(names.filter(|name| scopes.resolve(name).is_none()));
                        Ok::<_, PassError>(())
                    })?;
                }
                _ => return Err(PassError::UndefinedFunction(name.to_string())),
            }
        }
    }
    let mut module =
        Module { items: item_indices.into_iter().map(|index| items[index].clone()).collect() };
    strip_debug_information(&mut module);
    Ok(module)
}

/// Removes `.file`, `.loc`, sections, OpenCL's metadata and the `debug` target option.
pub fn strip_debug_information(module: &mut Module) {
    let is_debug = |directive: &Directive| matches!(&*directive.name, ".file" | ".loc");
    module.items.retain(|item| match item {
        Item::Directive(directive) => !is_debug(directive),
        item => !matches!(item, Item::Section { .. } | Item::Metadata(_)),
    });
    for function in module.functions_mut() {
        edit_blocks(function, |block| {
            block.retain(|statement| !matches!(statement, Statement::Directive(directive) if is_debug(directive)));
        });
    }
    remove_target_option(module, "debug");
}

/// Removes `option`, such as `texmode_independent`, from the `.target` directive.
pub fn remove_target_option(module: &mut Module, option: &str) {
    for item in &mut module.items {
        if let Item::Directive(directive) = item
            && directive.name == ".target"
        {
            // The first argument is the architecture, without which the directive does not parse.
            let is_option =
                |argument: &mut Vec<Operand>| *argument == [Operand::Name(option.into())];
            let first_option = directive.arguments.len().min(1);
            directive.arguments.extract_if(first_option.., is_option).for_each(drop);
        }
    }
}
