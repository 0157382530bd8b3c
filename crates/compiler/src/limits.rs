//! The limits that keep time and memory linear in the input. `docs/spirv.md` lists them.

use std::cell::Cell;

use super::error::{Result, error};

pub const MAX_MODULE_BYTES: usize = 1 << 30;
pub const MAX_TYPE_DEPTH: u32 = 255;
pub const MAX_TYPE_BYTES: u64 = 1 << 48;
/// For one variable, and for the sum of all program-scope variables.
pub const MAX_VARIABLE_BYTES: u64 = 1 << 31;
pub const MAX_ALIGNMENT: u64 = 1 << 16;
/// Address space specialisations of one function. Further callers share a copy that uses tagged
/// pointers.
pub const MAX_SPECIALIZATIONS: usize = 8;

const MAX_EXPANSION_FACTOR: u64 = 64;
const BASE_BUDGET_BYTES: u64 = 16 << 20;

/// The number of bytes that a translation may still produce.
///
/// A small module can expand greatly: constants nest, and every kernel declares all local variables
/// reachable from it. Such work is deducted from the budget before it is done.
#[derive(Debug)]
pub struct Budget(Cell<u64>);

impl Budget {
    pub fn from_input_size(bytes: usize) -> Self {
        Self(Cell::new(BASE_BUDGET_BYTES + MAX_EXPANSION_FACTOR * bytes as u64))
    }

    pub fn consume_bytes(&self, bytes: u64) -> Result<()> {
        let remaining_bytes = self.0.get().checked_sub(bytes);
        self.0.set(remaining_bytes.ok_or_else(|| {
            error!("the module expands to more than {MAX_EXPANSION_FACTOR} times its size")
        })?);
        Ok(())
    }
}
