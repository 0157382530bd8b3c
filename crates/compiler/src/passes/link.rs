//! Resolves each use of a linkage name to its definition.

use std::collections::{HashMap, HashSet};

use spirv::LinkageType;

use crate::error::{Result, WithLocation, bail, ensure, error};
use crate::ir::{AddressSpace, EntryRole, FunctionId, Linkage, Literal, Module, Type, VariableId};

pub fn link_symbols(module: &mut Module) -> Result<()> {
    let functions =
        resolve_symbols(module.functions.iter().map(|function| function.linkage.as_ref()))?;
    let get_definition = |function: FunctionId| FunctionId(functions[function.index()]);
    for function in &mut module.functions {
        function.redirect_calls(get_definition);
    }

    let variables =
        resolve_symbols(module.variables.iter().map(|variable| variable.linkage.as_ref()))?;
    for (declaration, &definition) in module.variables.iter().zip(&variables) {
        let space = module[VariableId(definition)].space;
        if let Some(linkage) = declaration.linkage.as_ref().filter(|_| declaration.space != space) {
            let [declared_space, defined_space] =
                [declaration.space, space].map(AddressSpace::get_name);
            bail!("{} is declared {declared_space} but defined {defined_space}", linkage.name);
        }
    }
    for constant in &mut module.constants {
        if let Literal::Address { variable, .. } = &mut constant.literal {
            *variable = VariableId(variables[variable.index()]);
        }
    }

    let mut names = HashSet::new();
    for entry in &module.entry_points {
        let name = &entry.kernel.name;
        let function = &module[entry.function];
        ensure!(
            entry.role != EntryRole::Kernel || names.insert(name),
            "the kernel {name} is defined twice"
        );
        if function.blocks.is_empty() || function.result_type != Type::Void {
            return Err(error!("the kernel {name} must have a body and return void"))
                .with_location(entry.location);
        }
    }
    Ok(())
}

/// The index of each symbol's definition. An unresolved import maps to its own index.
fn resolve_symbols<'a>(
    symbols: impl Iterator<Item = Option<&'a Linkage>> + Clone,
) -> Result<Vec<u32>> {
    let mut definitions: HashMap<&str, (u32, LinkageType)> = HashMap::new();
    for (index, symbol) in (0..).zip(symbols.clone()) {
        let Some(Linkage { name, kind }) = symbol else {
            continue;
        };
        match (kind, definitions.get(&**name)) {
            (LinkageType::Import, _) => {}
            (LinkageType::Export, Some((_, LinkageType::Export))) => {
                bail!("{name} is defined twice")
            }
            (LinkageType::Export, _) | (_, None) => _ = definitions.insert(name, (index, *kind)),
            _ => {}
        }
    }
    let find_definition = |symbol: Option<&Linkage>| Some(definitions.get(&*symbol?.name)?.0);
    Ok((0..).zip(symbols).map(|(index, symbol)| find_definition(symbol).unwrap_or(index)).collect())
}
