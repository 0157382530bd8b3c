//! Extracts library function names from the diagnostics of clang and ptxas.

use super::templates::CATALOG;

/// The text before a quoted name that is undeclared or has no matching overload.
const MISSING_PREFIXES: [&str; 6] = [
    "declaration of function '",
    "undeclared identifier '",
    "undeclared function '",
    "call to '",
    "extern function '",
    "address of function '",
];

/// The text before a quoted name that both the program and the library define.
const CONFLICT_PREFIXES: [&str; 5] = [
    "redefinition of '",
    "redeclaration of '",
    "conflicting types for '",
    "static declaration of '",
    "expanded from macro '",
];

/// The note whose source excerpt is the guard declaration `void (NAME)(...)`.
const GUARD_NOTE: &str = "previous unmarked overload of function is here";

/// The error of NVIDIA's 575 driver for a `half` vector load through a `const restrict` pointer.
pub const RESTRICT_LOAD_ERROR: &str = "Do not know how to split the result";

pub fn find_missing_names(log: &str) -> Vec<&'static str> {
    find_names_after(&MISSING_PREFIXES, log).collect()
}

pub fn find_conflicting_names(log: &str) -> Vec<&'static str> {
    let guard_excerpts =
        log.split(GUARD_NOTE).skip(1).filter_map(|rest| rest.trim_start().strip_prefix("void ("));
    let guarded_names = guard_excerpts.filter_map(parse_name);
    find_names_after(&CONFLICT_PREFIXES, log).chain(guarded_names).collect()
}

fn find_names_after(prefixes: &[&str], log: &str) -> impl Iterator<Item = &'static str> {
    prefixes.iter().flat_map(|prefix| log.split(prefix).skip(1)).filter_map(parse_name)
}

/// The identifier at the start of `text`, if the library defines it.
fn parse_name(text: &str) -> Option<&'static str> {
    let identifier = text.split(['\'', ')']).next()?;
    // PoCL renames its own built-in functions with macros.
    let identifier = identifier.strip_prefix("_cl_").unwrap_or(identifier);
    Some(CATALOG.names.get_key_value(identifier)?.0)
}
