//! Emits pipe instructions. `pipe.cl` is the run-time library.

use super::function::{FunctionWriter, format_assignment};
use super::memory::Pointer;
use crate::error::{Result, ensure, error};
use crate::ir::{
    AddressSpace, Instruction, MemoryAccessInfo, PipeAccess, PipeOp, SyncScope, Type, Value,
};

pub const PIPE_LIBRARY: [&str; 2] =
    [clutch_device_abi::pipe::DECLARATIONS, include_str!("pipe.cl")];

fn format_end(access: PipeAccess) -> &'static str {
    if access.is_write { "WRITE_END" } else { "READ_END" }
}

/// Whether a work-item is the first of those that share the reservation.
fn format_leader_test(access: PipeAccess) -> &'static str {
    match access.group {
        None => "true",
        Some(SyncScope::SubGroup) => "get_sub_group_local_id() == 0",
        Some(_) => "(get_local_id(0) | get_local_id(1) | get_local_id(2)) == 0",
    }
}

fn format_reserve(header: &str, access: PipeAccess, count: &str) -> String {
    let (end, size) = (format_end(access), access.packet.size);
    format!("reserve_packets({header}, {end}, {count}, {size}u)")
}

impl FunctionWriter<'_> {
    pub fn emit_pipe_op(&self, instruction: &Instruction, op: PipeOp) -> Result<String> {
        self.require_pipe_library()?;
        let pipe = *instruction.operands.first().ok_or_else(|| error!("expected a pipe"))?;
        let (expected, actual) = (Type::Pointer(AddressSpace::Global), self.get_value_type(pipe));
        ensure!(expected == actual, "expected a pipe, found {actual}");
        let header = format!("(PipePointer){}", self.format_operand(pipe)?);
        let format_result = |expression: String, ty| {
            let expression =
                self.coerce_expression(expression, ty, self.get_result_type(instruction))?;
            Ok(format_assignment(instruction, &expression))
        };
        let format_status = || format_result("packet ? 0u : ~0u".to_owned(), Type::INT);
        match op {
            PipeOp::Reserve(access) => {
                let [_, count] = instruction.get_operands()?;
                let call =
                    format_reserve(&header, access, &self.format_operand_as(count, Type::INT)?);
                let is_leader = format_leader_test(access);
                format_result(format!("{is_leader} ? {call} : NULL_RESERVATION"), Type::LONG)
            }
            PipeOp::ReserveToLocal(access) => {
                let [_, count, variable] = instruction.get_operands()?;
                let call =
                    format_reserve(&header, access, &self.format_operand_as(count, Type::INT)?);
                let store = self.dispatch_address_space(variable, |destination| {
                    let alignment = MemoryAccessInfo::with_alignment(8);
                    self.emitter.format_store(destination, &call, Type::LONG, alignment)
                })?;
                Ok(format!("if ({}) {store}", format_leader_test(access)))
            }
            PipeOp::Commit(access) => {
                let [_, reservation] = instruction.get_operands()?;
                let reservation = self.format_operand_as(reservation, Type::LONG)?;
                let (is_leader, end) = (format_leader_test(access), format_end(access));
                let group_size = match access.group {
                    None => "1",
                    Some(SyncScope::SubGroup) => {
                        self.emitter.require_sub_groups().map(|()| "get_sub_group_size()")?
                    }
                    Some(_) => "get_local_size(0) * get_local_size(1) * get_local_size(2)",
                };
                Ok(format!(
                    "commit_packets({header}, {end}, {reservation}, {is_leader}, {group_size});"
                ))
            }
            PipeOp::Transfer(access) => {
                let [_, pointer] = instruction.get_operands()?;
                let (reserve, end) = (format_reserve(&header, access, "1"), format_end(access));
                let copy = self.emit_packet_copy(&header, access, "reservation, 0", pointer)?;
                Ok(format!(
                    "{{\n    ulong reservation = {reserve};\n    {copy}
    commit_packets({header}, {end}, reservation, true, 1);\n    {}\n  }}",
                    format_status()?
                ))
            }
            PipeOp::ReservedTransfer(access) => {
                let [_, reservation, index, pointer] = instruction.get_operands()?;
                let location = format!(
                    "{}, {}",
                    self.format_operand_as(reservation, Type::LONG)?,
                    self.format_operand_as(index, Type::INT)?
                );
                let copy = self.emit_packet_copy(&header, access, &location, pointer)?;
                Ok(format!("{{\n    {copy}\n    {}\n  }}", format_status()?))
            }
            PipeOp::PacketCount => format_result(format!("count_packets({header})"), Type::INT),
            PipeOp::MaxPacketCount => format_result(format!("({header})->max_packets"), Type::INT),
        }
    }

    /// Declares `packet`, and copies to or from it unless it is null. `location` is a reservation
    /// and an index.
    fn emit_packet_copy(
        &self,
        header: &str,
        access: PipeAccess,
        location: &str,
        pointer: Value,
    ) -> Result<String> {
        let packet = Pointer { space: AddressSpace::Global, expression: "packet".to_owned() };
        let (size, alignment) =
            (access.packet.size, MemoryAccessInfo::with_alignment(access.packet.align));
        let copy = self.dispatch_address_space(pointer, |value| match access.is_write {
            true => self.emitter.format_copy(&packet, value, size, alignment),
            false => self.emitter.format_copy(value, &packet, size, alignment),
        })?;
        Ok(format!(
            "__global uchar *packet = get_packet({header}, {location}, {size}u);
    if (packet) {{ {copy} }}"
        ))
    }

    fn require_pipe_library(&self) -> Result<()> {
        let (emitter, target) = (self.emitter, self.emitter.target);
        emitter.require_latest_standard("pipes", target.has_pipes && target.has_device_fences)?;
        for extension in ["cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"] {
            emitter.enable_extension(extension, target.has_int64_atomics)?;
        }
        emitter.preamble.borrow_mut().uses_pipes = true;
        Ok(())
    }
}
