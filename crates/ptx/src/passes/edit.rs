//! Mutable traversal of modules and function bodies.

use super::error::PassError;
use crate::parser::parse_statements;
use crate::scope::{Scopes, visit_instructions};
use crate::syntax::{Function, Instruction, Item, Module, Statement};

/// Calls `edit` with the body of `function` and with each nested block, innermost first.
pub fn edit_blocks(function: &mut Function, mut edit: impl FnMut(&mut Vec<Statement>)) {
    fn visit_block(block: &mut Vec<Statement>, edit: &mut impl FnMut(&mut Vec<Statement>)) {
        for statement in block.iter_mut() {
            if let Statement::Block(inner) = statement {
                visit_block(inner, edit);
            }
        }
        edit(block);
    }
    if let Some(body) = &mut function.body {
        visit_block(body, &mut edit);
    }
}

/// Calls `edit` in order with each statement of `function` but blocks. It may replace the statement.
pub fn edit_statements(function: &mut Function, mut edit: impl FnMut(&mut Statement)) {
    fn visit_block(block: &mut [Statement], edit: &mut impl FnMut(&mut Statement)) {
        for statement in block {
            match statement {
                Statement::Block(inner) => visit_block(inner, edit),
                _ => edit(statement),
            }
        }
    }
    visit_block(function.body.as_deref_mut().unwrap_or_default(), &mut edit);
}

/// Replaces each instruction for which `rewrite` returns PTX. The guard applies to all of it.
pub fn replace_instructions(
    function: &mut Function,
    mut rewrite: impl for<'a> FnMut(&'a Instruction, &Scopes<'a>) -> Result<Option<String>, PassError>,
) -> Result<(), PassError> {
    let (mut replacements, mut index) = (Vec::new(), 0usize);
    visit_instructions(function, |instruction, scopes| {
        if let Some(text) = rewrite(instruction, scopes)? {
            replacements.push((index, create_replacement(instruction, &text)?));
        }
        index += 1;
        Ok::<_, PassError>(())
    })?;
    let (mut replacements, mut index) = (replacements.into_iter().peekable(), 0);
    edit_statements(function, |statement| {
        if matches!(statement, Statement::Instruction(_)) {
            if let Some((_, replacement)) = replacements.next_if(|entry| entry.0 == index) {
                *statement = replacement;
            }
            index += 1;
        }
    });
    Ok(())
}

fn create_replacement(original: &Instruction, text: &str) -> Result<Statement, PassError> {
    // `text` quotes operands of `original`, which can be of any form.
    let mut statements = parse_statements(text).map_err(|_| original)?;
    if let [Statement::Instruction(instruction)] = &mut statements[..] {
        instruction.guard.clone_from(&original.guard);
        return Ok(statements.remove(0));
    }
    if let Some(guard) = &original.guard {
        let negation = if guard.is_negated { "" } else { "!" };
        let branch = format!("@{negation}{} bra __clutch_skip;", guard.predicate);
        statements.splice(0..0, parse_template(&branch));
        statements.push(Statement::Label("__clutch_skip".into()));
    }
    Ok(Statement::Block(statements))
}

/// Parses statements that contain nothing of the input but identifiers.
pub fn parse_template(text: &str) -> Vec<Statement> {
    parse_statements(text).expect("a template of a pass is valid PTX")
}

/// Parses items that contain nothing of the input but identifiers.
pub fn parse_item_template(text: &str) -> Vec<Item> {
    let module = crate::parse(&format!(".version 1.0 {text}"));
    module.expect("a template of a pass is valid PTX").items.split_off(1)
}

/// Inserts `text` at the start of the body of `function`.
pub fn insert_prologue(function: &mut Function, text: &str) {
    if let Some(body) = &mut function.body {
        body.splice(0..0, parse_template(text));
    }
}

/// Inserts `text` before the first declaration of `module`.
pub fn insert_after_header(module: &mut Module, text: &str) {
    let index = module.items.iter().take_while(|item| matches!(item, Item::Directive(_))).count();
    module.items.splice(index..index, parse_item_template(text));
}
