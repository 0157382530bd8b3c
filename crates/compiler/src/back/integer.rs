//! Emits bit field and integer dot product instructions.

use spirv::Op as Opcode;

use super::function::{FunctionWriter, format_assignment};
use super::{append, syntax};
use crate::error::{Result, ensure};
use crate::extension::{BIT_OPERATIONS, DOT_PRODUCT};
use crate::ir::{Instruction, Numeric, Scalar, Type, Value};

const UCHAR4: Type = Type::Numeric(Numeric { scalar: Scalar::I8, lane_count: 4 });

impl FunctionWriter<'_> {
    fn get_integer_result_type(&self, instruction: &Instruction) -> Result<Numeric> {
        let ty = self.get_result_type(instruction).to_numeric()?;
        ensure!(ty.scalar.is_integer(), "invalid result type {ty}");
        Ok(ty)
    }

    pub fn format_bit_field(&self, instruction: &Instruction, opcode: Opcode) -> Result<String> {
        self.emitter.require_extension(BIT_OPERATIONS)?;
        let ty = self.get_integer_result_type(instruction)?;
        let format_bits = |value| self.format_operand_as(value, Type::Numeric(ty));
        let format_field = |offset, count| -> Result<String> {
            let (offset, count) =
                (self.format_scalar_integer(offset)?.0, self.format_scalar_integer(count)?.0);
            Ok(format!("(uint){offset}, (uint){count}"))
        };
        if opcode == Opcode::BitFieldInsert {
            let [base, inserted, offset, count] = instruction.get_operands()?;
            let (base, inserted, field) =
                (format_bits(base)?, format_bits(inserted)?, format_field(offset, count)?);
            return Ok(format!("bitfield_insert({base}, {inserted}, {field})"));
        }
        let [base, offset, count] = instruction.get_operands()?;
        let arguments = format!("{}, {}", format_bits(base)?, format_field(offset, count)?);
        Ok(match opcode {
            Opcode::BitFieldUExtract => format!("bitfield_extract_unsigned({arguments})"),
            _ => {
                syntax::format_reinterpret(ty, ty, &format!("bitfield_extract_signed({arguments})"))
            }
        })
    }

    /// Optimisers generate this instruction from portable code, so it also works without its
    /// extension.
    pub fn emit_bit_reverse(&self, instruction: &Instruction) -> Result<String> {
        let (result, ty) =
            (self.format_result(instruction)?, self.get_integer_result_type(instruction)?);
        let value =
            self.format_operand_as(instruction.get_operands::<1>()?[0], Type::Numeric(ty))?;
        if self.emitter.target.has_extension(BIT_OPERATIONS) {
            self.emitter.require_extension(BIT_OPERATIONS)?;
            return Ok(format_assignment(instruction, &format!("bit_reverse({value})")));
        }
        // Swaps adjacent bits, then adjacent pairs, doubling the width in each step.
        let mut text = format_assignment(instruction, &value);
        for width in (0..(8 * ty.scalar.get_size()).ilog2()).map(|step| 1_u32 << step) {
            let mask = syntax::format_scalar(
                ty.scalar,
                ty.scalar.truncate_bits(u64::MAX / ((1 << width) + 1)),
            );
            append!(
                text,
                "\n  {result} = ({result} & {mask}) << {width} | {result} >> {width} & {mask};"
            );
        }
        Ok(text)
    }

    /// Always calls the packed functions, which every device with the extension supports.
    pub fn format_dot_product(&self, instruction: &Instruction, opcode: Opcode) -> Result<String> {
        use Opcode::*;
        self.emitter.require_extension(DOT_PRODUCT)?;
        let ty = self.get_integer_result_type(instruction)?;
        ensure!(!ty.is_vector(), "invalid result type {ty}");
        let (signs, name) = match opcode {
            UDot | UDotAccSat => ("uu_uint", ty.to_string()),
            SDot | SDotAccSat => ("ss_int", syntax::format_signed_type(ty)),
            _ => ("su_int", syntax::format_signed_type(ty)),
        };
        let format_factors = |a, b| {
            Ok(format!("{}, {}", self.format_packed_operand(a)?, self.format_packed_operand(b)?))
        };
        if matches!(opcode, UDot | SDot | SUDot) {
            let [a, b] = instruction.get_operands()?;
            return Ok(format!("dot_4x8packed_{signs}({})", format_factors(a, b)?));
        }
        let [a, b, sum] = instruction.get_operands()?;
        let (factors, sum) =
            (format_factors(a, b)?, self.format_operand_as(sum, Type::Numeric(ty))?);
        Ok(match ty.scalar {
            Scalar::I32 => format!("dot_acc_sat_4x8packed_{signs}({factors}, ({name}){sum})"),
            // The product must fit the result type at any width; only the accumulation saturates.
            _ => format!("add_sat(({name})dot_4x8packed_{signs}({factors}), ({name}){sum})"),
        })
    }

    fn format_packed_operand(&self, value: Value) -> Result<String> {
        match self.get_value_type(value) {
            UCHAR4 => Ok(format!("as_uint({})", self.format_operand(value)?)),
            _ => self.format_operand_as(value, Type::INT),
        }
    }
}
