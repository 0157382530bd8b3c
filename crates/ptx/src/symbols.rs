//! Lookup of module-scope symbols.

use rustc_hash::FxHashMap;

use crate::syntax::{Function, Item, Module, Operand, Text, Variable};

/// A module with a symbol table, so that work on one kernel is independent of the module's size.
#[derive(Debug)]
pub struct IndexedModule {
    module: Module,
    /// The indices of the items that declare or define each name.
    symbols: FxHashMap<Text, Vec<usize>>,
    /// The indices of the directives that apply to every kernel.
    pub(crate) header: Vec<usize>,
}

impl IndexedModule {
    pub fn new(module: Module) -> Self {
        let (mut symbols, mut header) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (index, item) in module.items.iter().enumerate() {
            let name = match item {
                Item::Variable(variable) => &variable.name,
                Item::Function(function) => &function.signature.name,
                Item::Directive(directive)
                    if !matches!(&*directive.name, ".file" | ".loc" | ".alias") =>
                {
                    header.push(index);
                    continue;
                }
                _ => continue,
            };
            symbols.entry(name.clone()).or_default().push(index);
        }
        Self { module, symbols, header }
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub(crate) fn get_item_indices(&self, name: &str) -> &[usize] {
        self.symbols.get(name).map_or(&[], Vec::as_slice)
    }

    /// The definition of a function, if the module has exactly one.
    pub fn find_function(&self, name: &str) -> Option<&Function> {
        let items = self.get_item_indices(name).iter().map(|&index| &self.module.items[index]);
        let mut definitions = items.filter_map(|item| match item {
            Item::Function(function) if function.body.is_some() => Some(function),
            _ => None,
        });
        definitions.next().filter(|_| definitions.next().is_none())
    }

    pub fn find_kernel(&self, name: &str) -> Option<&Function> {
        self.find_function(name).filter(|function| function.is_kernel)
    }

    pub fn find_variable(&self, name: &str) -> Option<&Variable> {
        match &self.module.items[*self.get_item_indices(name).last()?] {
            Item::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    pub fn has_64_bit_addresses(&self) -> bool {
        self.header.iter().any(|&index| {
            matches!(&self.module.items[index], Item::Directive(directive)
                if directive.name == ".address_size"
                    && directive.arguments == [[Operand::Integer(64)]])
        })
    }
}
