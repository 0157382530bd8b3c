//! Checks the capabilities and extensions that a module declares.

use spirv::{Capability, Op as Opcode, Word};

use super::reader::Instruction;
use crate::Target;
use crate::error::{Result, WithLocation, error};

/// DPC++ emits this capability of a draft, which SPIR-V's registry does not list.
const GLOBAL_VARIABLE_DECORATIONS: Word = 6146;

/// The capabilities that are accepted although no device query reports them. Most are hints.
const UNREPORTED_CAPABILITIES: [Capability; 15] = {
    use Capability::*;
    [
        ArithmeticFenceEXT,
        CacheControlsINTEL,
        FPFastMathModeINTEL,
        FPGABufferLocationALTERA,
        FPGAKernelAttributesINTEL,
        FPGALoopControlsALTERA,
        GlobalVariableHostAccessINTEL,
        KernelAttributesINTEL,
        MemoryAccessAliasingINTEL,
        OptNoneEXT,
        RegisterLimitsINTEL,
        RuntimeAlignedAttributeALTERA,
        SubgroupBufferBlockIOINTEL,
        SubgroupShuffleINTEL,
        UnstructuredLoopControlsINTEL,
    ]
};

/// As [`UNREPORTED_CAPABILITIES`], without the prefix `SPV_`.
const UNREPORTED_EXTENSIONS: &str = "
    EXT_arithmetic_fence EXT_optnone EXT_relaxed_printf_string_address_space
    INTEL_arithmetic_fence INTEL_cache_controls INTEL_fp_fast_math_mode
    INTEL_fpga_buffer_location INTEL_fpga_loop_controls INTEL_global_variable_decorations
    INTEL_global_variable_host_access INTEL_kernel_attributes INTEL_maximum_registers
    INTEL_memory_access_aliasing INTEL_optnone INTEL_runtime_aligned INTEL_subgroups
    INTEL_unstructured_loop_controls KHR_non_semantic_info
";

/// The error is located at the first unsupported declaration and names all of them, because a
/// capability that has only a number is identified by its extension.
pub fn check_requirements<'a>(instructions: impl Iterator<Item = Instruction<'a>>) -> Result<()> {
    let (mut first_location, mut descriptions) = (None, Vec::new());
    for instruction in instructions {
        if let Some(description) =
            describe_unsupported(instruction).with_location(instruction.location)?
        {
            first_location.get_or_insert(instruction.location);
            descriptions.push(description);
        }
    }
    first_location.map_or(Ok(()), |location| {
        Err(error!("not supported: {}", descriptions.join(", "))).with_location(location)
    })
}

fn describe_unsupported(instruction: Instruction) -> Result<Option<String>> {
    Ok(match instruction.opcode() {
        Opcode::Capability => {
            let value = instruction.get_word(0)?;
            match Capability::from_u32(value) {
                Some(capability) => (!Target::is_known_capability(capability)
                    && !UNREPORTED_CAPABILITIES.contains(&capability))
                .then(|| format!("capability {capability:?}")),
                None => {
                    (value != GLOBAL_VARIABLE_DECORATIONS).then(|| format!("capability {value}"))
                }
            }
        }
        Opcode::Extension => {
            let name = instruction.get_string(0)?.0;
            let mut unreported = UNREPORTED_EXTENSIONS.split_whitespace();
            let is_known = Target::is_known_extension(&name)
                || unreported.any(|suffix| name.strip_prefix("SPV_") == Some(suffix));
            (!is_known).then(|| format!("extension {name}"))
        }
        _ => None,
    })
}
