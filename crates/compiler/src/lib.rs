//! Translates SPIR-V to OpenCL C, which the vendor compiles.
//!
//! ```text
//! source ─ clang ─▶ SPIR-V ─ front ─▶ ir ─ passes ─▶ ir ─ back ─▶ OpenCL C + interface
//! ```
//!
//! The emitted dialect is OpenCL C 1.2 with `goto`, and requires no other vendor feature: generic
//! pointers are resolved or tagged, and program-scope variables are stored in a buffer that the
//! caller provides. `docs/spirv.md` describes the output.

#![forbid(unsafe_code)]

mod back;
pub mod clang;
pub mod container;
mod error;
pub mod extension;
mod front;
mod interface;
mod ir;
pub mod library;
mod limits;
mod literal;
mod options;
mod passes;
mod target;

pub use error::{Error, Result};
pub use front::{Spirv, Unit};
pub use interface::{
    Argument, ArgumentKind, BlockKernel, GlobalSymbol, Globals, HiddenArgument, ImageAccess,
    Kernel, Qualifiers, Translation,
};
pub use options::{Options, QuoteStyle, split_options};
pub use target::Target;

/// Links `units` and translates them into one OpenCL C program.
pub fn translate_units(units: &[Unit], target: &Target) -> Result<Translation> {
    let mut module = parse_units(units)?;
    let storage = passes::run_passes(&mut module, target)?;
    back::emit_module(&module, storage, target)
}

/// Checks that `units` parse and have no duplicate definitions. Imports may stay unresolved.
pub fn validate_units(units: &[Unit]) -> Result<()> {
    passes::link_symbols(&mut parse_units(units)?)
}

fn parse_units(units: &[Unit]) -> Result<ir::Module> {
    let input_bytes = units.iter().map(|unit| unit.spirv.get_size()).sum();
    let mut module = ir::Module::new(limits::Budget::from_input_size(input_bytes));
    for unit in units {
        front::lower_unit(unit, &mut module)?;
    }
    Ok(module)
}
