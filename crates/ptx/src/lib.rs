//! NVIDIA PTX: lexer, syntax tree, passes and printer.
//!
//! [`parse`] builds a [`syntax::Module`], and its `Display` implementation prints PTX that parses
//! to the same tree. [`passes`] rewrite the tree, and [`access`], [`duration`] and [`queries`]
//! analyse it. All are pure functions, with time and memory linear in the size of the input.

#![forbid(unsafe_code)]

pub mod abi;
pub mod access;
pub mod duration;
mod lexer;
mod opcodes;
mod parser;
pub mod passes;
mod printer;
pub mod printf;
pub mod queries;
mod scope;
mod symbols;
pub mod syntax;

pub use parser::{MAX_NESTING_DEPTH, ParseError, parse};
pub use symbols::IndexedModule;
