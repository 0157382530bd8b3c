//! Lowers the instructions of `SPV_INTEL_subgroups` to standard shuffles, loads and stores.

use spirv::{BuiltIn, Op as Opcode};

use super::body::FunctionBuilder;
use super::reader::Instruction;
use crate::error::Result;
use crate::ir::{Literal, MemoryAccessInfo, Op, Operands, Type, Value};

impl FunctionBuilder<'_, '_> {
    fn emit_shuffle(&mut self, opcode: Opcode, value: Value, lane_operand: Value) -> Value {
        let op = Op::Collective { opcode, operation: None, sub_group: true };
        self.emit_value(op, self.get_value_type(value), &[value, lane_operand])
    }

    /// The work-item's id in its sub-group, and the size of a full sub-group.
    fn emit_lane_and_width(&mut self) -> [Value; 2] {
        [BuiltIn::SubgroupLocalInvocationId, BuiltIn::SubgroupMaxSize]
            .map(|built_in| self.emit_value(Op::WorkItem(built_in), Type::INT, &[]))
    }

    pub fn lower_intel_shuffle(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, value, lane_operand] = instruction.get_words()?;
        let opcode = match instruction.opcode() {
            Opcode::SubgroupShuffleINTEL => Opcode::GroupNonUniformShuffle,
            _ => Opcode::GroupNonUniformShuffleXor,
        };
        let (value, lane_operand) = (self.get_value(value)?, self.get_value(lane_operand)?);
        let result = self.emit_shuffle(opcode, value, lane_operand);
        self.set_result(instruction, result)
    }

    /// These shuffles index the concatenation of two values across the sub-group. `Down` counts
    /// from the work-item's element in the first value, and `Up` from that in the second.
    pub fn lower_intel_shift(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, first, second, delta] = instruction.get_words()?;
        let (first, second, delta) =
            (self.get_value(first)?, self.get_value(second)?, self.get_value(delta)?);
        let [lane, width] = self.emit_lane_and_width();
        let offset = match instruction.opcode() {
            Opcode::SubgroupShuffleDownINTEL => delta,
            _ => self.emit_compute(Opcode::ISub, Type::INT, &[width, delta]),
        };
        let index = self.emit_compute(Opcode::IAdd, Type::INT, &[lane, offset]);
        let source_lane = self.emit_compute(Opcode::UMod, Type::INT, &[index, width]);
        let mut result = self.emit_shuffle(Opcode::GroupNonUniformShuffle, first, source_lane);
        if first != second {
            let operands = [
                self.emit_compute(Opcode::ULessThan, Type::BOOL, &[index, width]),
                result,
                self.emit_shuffle(Opcode::GroupNonUniformShuffle, second, source_lane),
            ];
            result = self.emit_value(Op::Select, self.get_value_type(first), &operands);
        }
        self.set_result(instruction, result)
    }

    /// Element `n` of a work-item's vector is at index `lane + n * width` of the block.
    pub fn lower_block_access(&mut self, instruction: Instruction) -> Result<()> {
        let (pointer, stored_value, ty) = match instruction.opcode() {
            Opcode::SubgroupBlockReadINTEL => {
                (instruction.get_word(2)?, None, self.get_result_type(instruction)?)
            }
            _ => {
                let value = self.get_value(instruction.get_word(1)?)?;
                (instruction.get_word(0)?, Some(value), self.get_value_type(value))
            }
        };
        let (pointer, vector) = (self.get_value(pointer)?, ty.to_numeric()?);
        let (element_type, size) = (Type::from_scalar(vector.scalar), vector.scalar.get_size());
        let access = MemoryAccessInfo::with_alignment(size);
        let [lane, width] = self.emit_lane_and_width();
        let mut elements = Operands::new();
        for index in 0..u32::from(vector.lane_count) {
            let factor = self.create_constant(Type::INT, Literal::Bits(index.into()));
            let row_start = self.emit_compute(Opcode::IMul, Type::INT, &[width, factor]);
            let offset = Op::Offset { strides: [size; 2].into(), bytes: 0, in_bounds: true };
            let address =
                self.emit_value(offset, self.get_value_type(pointer), &[pointer, row_start, lane]);
            match stored_value {
                None => elements.push(self.emit_value(Op::Load(access), element_type, &[address])),
                Some(value) => {
                    let element = self.emit_value(Op::Swizzle(vec![index]), element_type, &[value]);
                    self.emit_void(Op::Store(access), &[address, element]);
                }
            }
        }
        if stored_value.is_some() {
            return Ok(());
        }
        self.emit_result(
            instruction,
            Op::Swizzle((0..vector.lane_count.into()).collect()),
            &elements,
        )
    }
}
