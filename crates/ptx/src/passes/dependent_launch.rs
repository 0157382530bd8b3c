//! Prepares kernels for programmatic dependent launch.

use super::call_graph::collect_reachable_flags;
use super::conversion::Conversion;
use super::edit::{edit_statements, insert_prologue};
use super::error::PassError;
use crate::opcodes::{Category, classify_instruction};
use crate::queries::find_architecture;
use crate::syntax::Statement;

const MIN_ARCHITECTURE: u32 = 90;

/// Starts kernels with `griddepcontrol.wait`, if the module targets compute capability 9.0 or later.
///
/// The assembler assumes that textures, and the sources of non-coherent loads, do not change from
/// the start of a grid, and moves such reads above the wait. So the loads become ordinary ones, and
/// a kernel that reads an image gets no wait.
pub fn insert_grid_dependency_waits(conversion: &mut Conversion) -> Result<(), PassError> {
    if find_architecture(&conversion.module) < Some(MIN_ARCHITECTURE) {
        return Ok(());
    }
    let reads_images = collect_reachable_flags(&conversion.module, |instruction| {
        u16::from(classify_instruction(instruction) == Some(Category::ImageRead))
    })?;
    for (function, state) in conversion.functions_mut() {
        if let Some(state) = state {
            if reads_images[&function.signature.name] != 0 {
                continue;
            }
            state.waits_for_prior_grids = true;
            insert_prologue(function, "griddepcontrol.wait;");
        }
        edit_statements(function, |statement| {
            if let Statement::Instruction(load) = statement
                && matches!(load.mnemonic(), "ld" | "ldu")
            {
                load.replace_opcode_part("nc", None);
                load.replace_opcode_part("ldu", Some("ld"));
            }
        });
    }
    Ok(())
}
