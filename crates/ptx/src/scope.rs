//! Resolves the names in a function to their declarations.

use rustc_hash::FxHashMap;

use crate::syntax::{Function, Instruction, Statement, Variable};

/// One register, parameter or variable of a function.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub variable: &'a Variable,
    /// Numbers the declarations in order, starting with the parameters and then the results.
    pub declaration_index: usize,
    /// 3 for `%r3` in `%r<4>`; 0 for a plain name.
    pub name_index: u64,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("has an ambiguous declaration of {0}")]
pub struct AmbiguousName(pub String);

#[derive(Default)]
pub struct Scopes<'a> {
    /// The visible declarations and their block depths, innermost last, by name and by whether the
    /// name has a count.
    visible: FxHashMap<(&'a str, bool), Vec<(Binding<'a>, usize)>>,
    declaration_count: usize,
    depth: usize,
}

fn get_key(variable: &Variable) -> (&str, bool) {
    (&variable.name, variable.name_count.is_some())
}

impl<'a> Scopes<'a> {
    /// Returns `None` for a name that is not declared in the function.
    pub fn resolve(&self, name: &'a str) -> Option<Binding<'a>> {
        let prefix = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let numbered = name[prefix.len()..].parse().ok().and_then(|name_index| {
            let mut candidates = self.visible.get(&(prefix, true))?.iter().rev();
            let (binding, _) =
                candidates.find(|(binding, _)| binding.variable.name_count > Some(name_index))?;
            Some(Binding { name_index, ..*binding })
        });
        let plain = self.visible.get(&(name, false)).and_then(|stack| Some(stack.last()?.0));
        plain.into_iter().chain(numbered).max_by_key(|binding| binding.declaration_index)
    }

    fn declare(&mut self, variable: &'a Variable) -> Result<(), AmbiguousName> {
        let stack = self.visible.entry(get_key(variable)).or_default();
        let is_duplicate = stack.last().is_some_and(|&(_, depth)| depth == self.depth);
        // `%r1<3>` and `%r<13>` would both declare `%r12`.
        let has_numeric_suffix = variable.name.ends_with(|last: char| last.is_ascii_digit());
        if is_duplicate || (variable.name_count.is_some() && has_numeric_suffix) {
            return Err(AmbiguousName(variable.name.to_string()));
        }
        let binding =
            Binding { variable, declaration_index: self.declaration_count, name_index: 0 };
        stack.push((binding, self.depth));
        self.declaration_count += 1;
        Ok(())
    }

    fn visit_block<E: From<AmbiguousName>>(
        &mut self,
        block: &'a [Statement],
        visit: &mut impl FnMut(&'a Instruction, &Self) -> Result<(), E>,
    ) -> Result<(), E> {
        self.depth += 1;
        for statement in block {
            match statement {
                Statement::Variable(variable) => self.declare(variable)?,
                Statement::Instruction(instruction) => visit(instruction, self)?,
                Statement::Block(inner) => self.visit_block(inner, visit)?,
                Statement::Label(_) | Statement::Directive(_) | Statement::Prototype(_) => {}
            }
        }
        for statement in block {
            if let Statement::Variable(variable) = statement {
                self.visible.get_mut(&get_key(variable)).and_then(Vec::pop);
            }
        }
        self.depth -= 1;
        Ok(())
    }
}

/// Calls `visit` with each instruction of `function` and the declarations that are visible to it.
pub fn visit_instructions<'a, E: From<AmbiguousName>>(
    function: &'a Function,
    mut visit: impl FnMut(&'a Instruction, &Scopes<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let mut scopes = Scopes::default();
    for variable in function.signature.parameters.iter().chain(&function.signature.results) {
        scopes.declare(variable)?;
    }
    scopes.visit_block(function.body.as_deref().unwrap_or_default(), &mut visit)
}
