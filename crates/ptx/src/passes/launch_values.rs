//! Values of a launch that any function can read: the range and the `printf` buffer.
//!
//! Each has a register with the same name in every function. A kernel loads it from a parameter of
//! its own, and a function receives it from its caller.

use std::fmt::Write;

use super::call_graph::{INDIRECT_CALLEE, collect_reachable_flags, get_callee};
use super::conversion::Conversion;
use super::edit::{edit_statements, insert_prologue, replace_instructions};
use super::error::PassError;
use crate::abi::RangeValue::{DimensionCount, GlobalOffset, GroupCount, GroupOffset};
use crate::abi::SlotContent::{self, PrintfBuffer, Range};
use crate::syntax::*;

pub(super) const PRINTF_BUFFER_REGISTER: &str = "%__clutch_printf_buffer";

/// The number of CUDA grids that one OpenCL range may run as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GridCount {
    /// Every kernel gains four `.u32` parameters: three global offsets and the dimension count.
    One,
    /// A kernel gains a parameter for each value that it reads.
    Several,
}

struct LaunchValue {
    register: &'static str,
    content: SlotContent,
    /// The special register in which the vendor passes the value.
    source: Option<&'static str>,
}

#[rustfmt::skip]
const LAUNCH_VALUES: [LaunchValue; 11] = {
    const fn describe(register: &'static str, content: SlotContent, source: &'static str) -> LaunchValue {
        LaunchValue { register, content, source: Some(source) }
    }
    [
        describe("%__clutch_global_offset_x", Range(GlobalOffset(0)), "%envreg3"),
        describe("%__clutch_global_offset_y", Range(GlobalOffset(1)), "%envreg4"),
        describe("%__clutch_global_offset_z", Range(GlobalOffset(2)), "%envreg5"),
        describe("%__clutch_dimension_count", Range(DimensionCount), "%envreg9"),
        describe("%__clutch_group_offset_x", Range(GroupOffset(0)), "%envreg0"),
        describe("%__clutch_group_offset_y", Range(GroupOffset(1)), "%envreg1"),
        describe("%__clutch_group_offset_z", Range(GroupOffset(2)), "%envreg2"),
        describe("%__clutch_group_count_x", Range(GroupCount(0)), "%envreg6"),
        describe("%__clutch_group_count_y", Range(GroupCount(1)), "%envreg7"),
        describe("%__clutch_group_count_z", Range(GroupCount(2)), "%envreg8"),
        LaunchValue { register: PRINTF_BUFFER_REGISTER, content: PrintfBuffer, source: None },
    ]
};

/// The first four of `LAUNCH_VALUES`.
const ONE_GRID_FLAGS: u16 = 0b1111;

impl LaunchValue {
    fn get_data_type(&self) -> &'static str {
        if self.content == PrintfBuffer { ".b64" } else { ".b32" }
    }
}

/// The values whose indices are the bits of `flags`.
fn select_values(flags: u16) -> impl Iterator<Item = &'static LaunchValue> {
    let values = LAUNCH_VALUES.iter().enumerate();
    values.filter_map(move |(index, value)| (flags >> index & 1 != 0).then_some(value))
}

/// Replaces reads of `%envreg` registers, in which OpenCL passes the range, with reads of the
/// registers that [`pass_launch_values`] defines.
pub fn lower_environment_registers(
    module: &mut Module,
    grid_count: GridCount,
) -> Result<(), PassError> {
    module.functions_mut().try_for_each(|function| {
        replace_instructions(function, |instruction, _| {
            if !instruction.collect_names().iter().any(|name| name.starts_with("%envreg")) {
                return Ok(None);
            }
            let ("mov.b32" | "mov.u32", [Operand::Name(target), Operand::Name(source)]) =
                (&*instruction.opcode, &instruction.operands[..])
            else {
                return Err(instruction.into());
            };
            let value = LAUNCH_VALUES.iter().find(|value| value.source == Some(source));
            let value = value.ok_or(instruction)?;
            let source = match (grid_count, value.content) {
                (GridCount::One, Range(GroupOffset(_))) => "0",
                (GridCount::One, Range(GroupCount(axis))) => {
                    ["%nctaid.x", "%nctaid.y", "%nctaid.z"][axis]
                }
                _ => value.register,
            };
            Ok(Some(format!("mov.u32 {target}, {source};")))
        })
    })
}

/// Adds a parameter for each launch value to the functions that need it, and to their callers.
pub fn pass_launch_values(
    conversion: &mut Conversion,
    grid_count: GridCount,
) -> Result<(), PassError> {
    let flags = collect_reachable_flags(&conversion.module, |instruction| {
        let Some(Operand::Name(source)) = instruction.operands.get(1) else { return 0 };
        let index = LAUNCH_VALUES.iter().position(|value| value.register == source);
        index.map_or(0, |index| 1 << index)
    })?;
    let get_flags = |name: &str| flags.get(name).copied().unwrap_or(0);
    let declare = |value: &LaunchValue, name| {
        Variable::new(StateSpace::Register, value.get_data_type(), name)
    };
    for (function, state) in conversion.functions_mut() {
        edit_statements(function, |statement| match statement {
            Statement::Instruction(call) if call.mnemonic() == "call" => {
                append_arguments(call, get_flags(get_callee(call)));
            }
            Statement::Prototype(prototype) => {
                let values = select_values(get_flags(INDIRECT_CALLEE));
                prototype.parameters.extend(values.map(|value| declare(value, "_")));
            }
            _ => {}
        });
        let (flags, parameters) =
            (get_flags(&function.signature.name), &mut function.signature.parameters);
        let Some(state) = state else {
            parameters.extend(select_values(flags).map(|value| declare(value, value.register)));
            continue;
        };
        let fixed_flags = if grid_count == GridCount::One { ONE_GRID_FLAGS } else { 0 };
        let mut prologue = String::new();
        for value in select_values(flags | fixed_flags) {
            let (register, data_type) = (value.register, value.get_data_type());
            let parameter = state.add_parameter(parameters, value.content);
            _ = write!(
                prologue,
                ".reg {data_type} {register}; ld.param{data_type} {register}, [{parameter}];"
            );
        }
        insert_prologue(function, &prologue);
    }
    Ok(())
}

fn append_arguments(call: &mut Instruction, flags: u16) {
    let is_callee = |operand: &Operand| !matches!(operand, Operand::List(_));
    let Some(callee_index) = call.operands.iter().position(is_callee).filter(|_| flags != 0) else {
        return;
    };
    let registers = select_values(flags).map(|value| Operand::Name(value.register.into()));
    match call.operands.get_mut(callee_index + 1) {
        Some(Operand::List(arguments)) => arguments.extend(registers),
        _ => call.operands.insert(callee_index + 1, Operand::List(registers.collect())),
    }
}
