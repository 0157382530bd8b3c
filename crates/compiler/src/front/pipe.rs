//! Lowers pipe instructions. A group reservation becomes an operation of the group's first
//! work-item between two barriers.

use spirv::{Op as Opcode, Word};

use super::body::FunctionBuilder;
use super::reader::Instruction;
use crate::error::{Result, bail, ensure};
use crate::ir::{
    AddressSpace, Fence, Layout, Literal, MemoryAccessInfo, NULL_RESERVATION, Op, PipeAccess,
    PipeOp, SyncScope, Type, Value, Variable, VariableId,
};
use crate::limits;

pub fn is_pipe_instruction(opcode: Opcode) -> bool {
    (Opcode::ReadPipe..=Opcode::GroupCommitWritePipe).contains(&opcode)
}

impl FunctionBuilder<'_, '_> {
    pub fn lower_pipe_op(&mut self, instruction: Instruction) -> Result<()> {
        use Opcode::*;
        let opcode = instruction.opcode();
        if opcode == IsValidReserveId {
            let reservation = self.get_value(instruction.get_word(2)?)?;
            let null = self.create_constant(Type::LONG, Literal::Bits(NULL_RESERVATION));
            let is_valid = self.emit_compute(INotEqual, Type::BOOL, &[reservation, null]);
            return self.set_result(instruction, is_valid);
        }
        let has_result = !matches!(
            opcode,
            CommitReadPipe | CommitWritePipe | GroupCommitReadPipe | GroupCommitWritePipe
        );
        let first_index = if has_result { 2 } else { 0 };
        let has_scope = opcode >= GroupReserveReadPipePackets;
        let [ref ids @ .., size, align] =
            *instruction.get_words_from(first_index + usize::from(has_scope))
        else {
            bail!("expected the Packet Size and Packet Alignment operands");
        };
        let is_sub_group =
            has_scope.then(|| self.is_sub_group_scope(instruction.get_word(first_index)?));
        let access = PipeAccess {
            is_write: matches!(
                opcode,
                WritePipe
                    | ReservedWritePipe
                    | ReserveWritePipePackets
                    | CommitWritePipe
                    | GroupReserveWritePipePackets
                    | GroupCommitWritePipe
            ),
            packet: self.get_packet_layout(size, align)?,
            group: is_sub_group.transpose()?.map(|is_sub_group| match is_sub_group {
                true => SyncScope::SubGroup,
                false => SyncScope::WorkGroup,
            }),
        };
        let operands = self.get_values(ids)?;
        let op = match opcode {
            ReadPipe | WritePipe => PipeOp::Transfer(access),
            ReservedReadPipe | ReservedWritePipe => PipeOp::ReservedTransfer(access),
            ReserveReadPipePackets | ReserveWritePipePackets => PipeOp::Reserve(access),
            GetNumPipePackets => PipeOp::PacketCount,
            GetMaxPipePackets => PipeOp::MaxPacketCount,
            GroupReserveReadPipePackets | GroupReserveWritePipePackets => {
                let reservation = self.emit_group_reservation(access, &operands);
                return self.set_result(instruction, reservation);
            }
            _ => {
                self.emit_void(Op::Pipe(PipeOp::Commit(access)), &operands);
                return Ok(());
            }
        };
        self.emit_result(instruction, Op::Pipe(op), &operands)
    }

    fn get_packet_layout(&self, size: Word, align: Word) -> Result<Layout> {
        let (size, align) = (self.frontend.get_integer(size)?, self.frontend.get_integer(align)?);
        ensure!(
            (1..=limits::MAX_VARIABLE_BYTES).contains(&size) && align.is_power_of_two(),
            "invalid packet size {size} or alignment {align}"
        );
        Ok(Layout::without_padding(
            size,
            align.min(clutch_device_abi::pipe::PIPE_HEADER_BYTES.into()),
        ))
    }

    /// The first barrier orders the group's earlier reservations, and its reads of the variable
    /// that shares this one. The second orders its packet accesses after the reservation.
    fn emit_group_reservation(&mut self, access: PipeAccess, operands: &[Value]) -> Value {
        self.emit_pipe_barrier(access);
        if access.group == Some(SyncScope::SubGroup) {
            let own = self.emit_value(Op::Pipe(PipeOp::Reserve(access)), Type::LONG, operands);
            self.emit_pipe_barrier(access);
            let first_lane = self.create_zero(Type::INT);
            let broadcast =
                Op::Collective { opcode: Opcode::GroupBroadcast, operation: None, sub_group: true };
            return self.emit_value(broadcast, Type::LONG, &[own, first_lane]);
        }
        let (space, layout) = (AddressSpace::Local, Type::LONG.get_layout());
        let variables = &mut self.frontend.module.variables;
        let variable = VariableId(variables.len() as u32);
        variables.push(Variable {
            space,
            layout,
            initializer: None,
            linkage: None,
            host_name: None,
            is_read_only: false,
        });
        let address =
            self.create_constant(Type::Pointer(space), Literal::Address { variable, offset: 0 });
        self.emit_void(Op::Pipe(PipeOp::ReserveToLocal(access)), &[operands, &[address]].concat());
        self.emit_pipe_barrier(access);
        let load = Op::Load(MemoryAccessInfo::with_alignment(layout.align));
        self.emit_value(load, Type::LONG, &[address])
    }

    fn emit_pipe_barrier(&mut self, access: PipeAccess) {
        let scope = access.group.unwrap_or(SyncScope::WorkGroup);
        let fence = Fence { local: true, global: true, image: false, scope, sequential: false };
        self.emit_void(Op::Barrier { fence, sub_group: scope == SyncScope::SubGroup }, &[]);
    }
}
