//! Lowers the construction of vectors, structs and arrays, and access to their members.

use spirv::{Op as Opcode, Word};

use super::body::FunctionBuilder;
use super::reader::Instruction;
use crate::error::{Result, ensure};
use crate::ir::{Literal, Op, Type, Value};

impl FunctionBuilder<'_, '_> {
    pub fn lower_construct(&mut self, instruction: Instruction) -> Result<()> {
        let type_id = instruction.get_word(0)?;
        let ty = self.get_result_type(instruction)?;
        let mut operands = self.get_values(instruction.get_words_from(2))?;
        if let Type::Numeric(vector) = ty {
            let lanes = Op::Swizzle((0..vector.lane_count.into()).collect());
            return self.emit_result(instruction, lanes, &operands);
        }
        let offsets = (0..).zip(&operands);
        let offsets =
            offsets.map(|(index, &value)| self.get_member_offset(type_id, &[index], value));
        let offsets = offsets.collect::<Result<_>>()?;
        operands.insert(0, self.create_zero(ty));
        self.emit_result(instruction, Op::Insert(offsets), &operands)
    }

    /// The offset of the member at `indices`, whose type must match that of `value`.
    fn get_member_offset(&self, composite: Word, indices: &[Word], value: Value) -> Result<u64> {
        let (offset, member) = self.frontend.types.get_nested_member(composite, indices)?;
        let (expected, actual) =
            (self.frontend.types.get_ir_type(member)?, self.get_value_type(value));
        ensure!(expected == actual, "expected {expected}, found {actual}");
        Ok(offset)
    }

    pub fn lower_extract(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, source, index] = instruction.get_words()?;
        let is_dynamic = instruction.opcode() == Opcode::VectorExtractDynamic;
        if let Some(&built_in) = self.built_ins.get(&source) {
            // The built-in function also accepts dimensions above 2, as OpenCL C requires.
            let dimension = match is_dynamic {
                true => self.get_value(index)?,
                false => self.create_constant(Type::INT, Literal::Bits(index.into())),
            };
            return self.emit_result(instruction, Op::WorkItem(built_in), &[dimension]);
        }
        if is_dynamic {
            let op = Op::Compute(Opcode::VectorExtractDynamic, Default::default());
            return self.lower_with_operands(instruction, op, 2);
        }
        let composite = self.get_typed_value(source)?;
        let (offset, member) =
            self.frontend.types.get_nested_member(composite.ty, instruction.get_words_from(3))?;
        let op = match self.get_value_type(composite.value) {
            Type::Numeric(_) => Op::Swizzle(vec![index]),
            _ => Op::Extract(offset),
        };
        let value =
            self.emit_value(op, self.frontend.types.get_ir_type(member)?, &[composite.value]);
        self.set_result(instruction, value)
    }

    pub fn lower_insert(&mut self, instruction: Instruction) -> Result<()> {
        let [ty, _, object, composite, index] = instruction.get_words()?;
        let operands = [self.get_value(composite)?, self.get_value(object)?];
        let offset = self.get_member_offset(ty, instruction.get_words_from(4), operands[1])?;
        if let Type::Numeric(_) = self.get_result_type(instruction)? {
            let index = self.create_constant(Type::INT, Literal::Bits(index.into()));
            let op = Op::Compute(Opcode::VectorInsertDynamic, Default::default());
            return self.emit_result(instruction, op, &[operands[0], operands[1], index]);
        }
        self.emit_result(instruction, Op::Insert(vec![offset]), &operands)
    }

    pub fn lower_shuffle(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, first, second] = instruction.get_words()?;
        let operands = self.get_values(&[first, second])?;
        // The index 0xFFFFFFFF selects an undefined lane.
        let lanes = instruction
            .get_words_from(4)
            .iter()
            .map(|&lane| if lane == Word::MAX { 0 } else { lane });
        self.emit_result(instruction, Op::Swizzle(lanes.collect()), &operands)
    }
}
