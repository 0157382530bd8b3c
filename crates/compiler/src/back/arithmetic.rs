//! Emits arithmetic, logical, comparison and conversion instructions.

use spirv::{FPRoundingMode, Op as Opcode};

use super::function::{FunctionWriter, format_assignment};
use super::{append, syntax};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Instruction, Modifiers, Numeric, Scalar, Type, Value};

/// How an instruction interprets its operands.
#[derive(Clone, Copy, PartialEq)]
enum OperandKind {
    Unsigned,
    Signed,
    Float,
    Boolean,
}

impl OperandKind {
    fn accepts_scalar(self, scalar: Scalar) -> bool {
        match self {
            Self::Unsigned | Self::Signed => scalar.is_integer(),
            Self::Float => scalar.is_float(),
            Self::Boolean => scalar == Scalar::Bool,
        }
    }
}

/// The expression template of an instruction whose operands all have one type. `A` and `B` are the
/// operands, and `Z` is zero of their type.
fn get_arithmetic_template(
    opcode: Opcode,
    no_signed_wrap: bool,
) -> Option<(OperandKind, &'static str)> {
    use {Opcode::*, OperandKind::*};
    // Signed arithmetic conveys `NoSignedWrap` to the vendor, which uses it to optimise loops.
    let overflow_kind = if no_signed_wrap { Signed } else { Unsigned };
    Some(match opcode {
        SNegate => (overflow_kind, "-A"),
        IAdd => (overflow_kind, "A + B"),
        ISub => (overflow_kind, "A - B"),
        IMul => (overflow_kind, "A * B"),
        UDiv => (Unsigned, "A / B"),
        UMod => (Unsigned, "A % B"),
        SDiv => (Signed, "A / B"),
        SRem => (Signed, "A % B"),
        SMod => (Signed, "A % B + (A % B != Z && (A ^ B) < Z ? B : Z)"),
        Not => (Unsigned, "~A"),
        BitwiseAnd => (Unsigned, "A & B"),
        BitwiseOr => (Unsigned, "A | B"),
        BitwiseXor => (Unsigned, "A ^ B"),
        FNegate => (Float, "-A"),
        FAdd => (Float, "A + B"),
        FSub => (Float, "A - B"),
        FMul => (Float, "A * B"),
        FDiv => (Float, "A / B"),
        FRem => (Float, "fmod(A, B)"),
        FMod => (
            Float,
            "fmod(A, B) != Z && (A < Z) != (B < Z) ? fmod(A, B) + B : copysign(fmod(A, B), B)",
        ),
        LogicalNot => (Boolean, "!A"),
        LogicalAnd => (Boolean, "A & B"),
        LogicalOr => (Boolean, "A | B"),
        LogicalEqual => (Boolean, "A == B"),
        LogicalNotEqual => (Boolean, "A != B"),
        _ => return None,
    })
}

/// As [`get_arithmetic_template`], for instructions with a Boolean result.
fn get_comparison_template(opcode: Opcode) -> Option<(OperandKind, &'static str)> {
    use {Opcode::*, OperandKind::*};
    Some(match opcode {
        IEqual => (Unsigned, "A == B"),
        INotEqual => (Unsigned, "A != B"),
        ULessThan => (Unsigned, "A < B"),
        ULessThanEqual => (Unsigned, "A <= B"),
        UGreaterThan => (Unsigned, "A > B"),
        UGreaterThanEqual => (Unsigned, "A >= B"),
        SLessThan => (Signed, "A < B"),
        SLessThanEqual => (Signed, "A <= B"),
        SGreaterThan => (Signed, "A > B"),
        SGreaterThanEqual => (Signed, "A >= B"),
        FOrdEqual => (Float, "A == B"),
        FOrdNotEqual | LessOrGreater => (Float, "(A < B) | (A > B)"),
        FOrdLessThan => (Float, "A < B"),
        FOrdLessThanEqual => (Float, "A <= B"),
        FOrdGreaterThan => (Float, "A > B"),
        FOrdGreaterThanEqual => (Float, "A >= B"),
        FUnordEqual => (Float, "!((A < B) | (A > B))"),
        FUnordNotEqual => (Float, "A != B"),
        FUnordLessThan => (Float, "!(A >= B)"),
        FUnordLessThanEqual => (Float, "!(A > B)"),
        FUnordGreaterThan => (Float, "!(A <= B)"),
        FUnordGreaterThanEqual => (Float, "!(A < B)"),
        Ordered => (Float, "isordered(A, B)"),
        Unordered => (Float, "isunordered(A, B)"),
        IsNan => (Float, "isnan(A)"),
        IsInf => (Float, "isinf(A)"),
        IsFinite => (Float, "isfinite(A)"),
        IsNormal => (Float, "isnormal(A)"),
        SignBitSet => (Float, "signbit(A)"),
        _ => return None,
    })
}

/// The source and result kinds of a conversion, and whether it always saturates.
fn get_conversion_kinds(opcode: Opcode) -> Option<(OperandKind, OperandKind, bool)> {
    use {Opcode::*, OperandKind::*};
    Some(match opcode {
        ConvertFToU => (Float, Unsigned, false),
        ConvertFToS => (Float, Signed, false),
        ConvertUToF => (Unsigned, Float, false),
        ConvertSToF => (Signed, Float, false),
        UConvert => (Unsigned, Unsigned, false),
        SConvert => (Signed, Signed, false),
        FConvert => (Float, Float, false),
        SatConvertSToU => (Signed, Unsigned, true),
        SatConvertUToS => (Unsigned, Signed, true),
        _ => return None,
    })
}

pub fn get_rounding_suffix(rounding: Option<FPRoundingMode>) -> &'static str {
    match rounding {
        None => "",
        Some(FPRoundingMode::RTE) => "_rte",
        Some(FPRoundingMode::RTZ) => "_rtz",
        Some(FPRoundingMode::RTP) => "_rtp",
        Some(FPRoundingMode::RTN) => "_rtn",
    }
}

impl FunctionWriter<'_> {
    pub fn emit_compute(
        &self,
        instruction: &Instruction,
        opcode: Opcode,
        modifiers: Modifiers,
    ) -> Result<String> {
        use Opcode::*;
        let expression = match opcode {
            IAddCarry | ISubBorrow | UMulExtended | SMulExtended => {
                return self.emit_extended_arithmetic(instruction, opcode);
            }
            VectorInsertDynamic => return self.emit_insert_lane(instruction),
            BitReverse => return self.emit_bit_reverse(instruction),
            BitFieldInsert | BitFieldSExtract | BitFieldUExtract => {
                self.format_bit_field(instruction, opcode)?
            }
            SDot | UDot | SUDot | SDotAccSat | UDotAccSat | SUDotAccSat => {
                self.format_dot_product(instruction, opcode)?
            }
            ConvertUToPtr => {
                let (bits, _) = self.format_scalar_integer(instruction.get_operands::<1>()?[0])?;
                let ty = self.get_result_type(instruction);
                ty.to_address_space()?;
                format!("({})(ulong){bits}", self.emitter.format_type(ty)?)
            }
            _ => self.format_expression(instruction, opcode, modifiers)?,
        };
        Ok(format_assignment(instruction, &expression))
    }

    fn format_expression(
        &self,
        instruction: &Instruction,
        opcode: Opcode,
        modifiers: Modifiers,
    ) -> Result<String> {
        use Opcode::*;
        let ty = self.get_result_type(instruction).to_numeric()?;
        let operands = instruction.operands.as_slice();
        let first_operand =
            *operands.first().ok_or_else(|| error!("expected at least one operand"))?;
        if let Some((kind, template)) = get_arithmetic_template(opcode, modifiers.no_signed_wrap) {
            // C would multiply narrow scalars as `int`, which two `ushort`s overflow.
            let needs_widening = opcode == IMul && ty.get_size() < 4 && !ty.is_vector();
            let text = self.expand_template(
                if needs_widening { "(uint)A * B" } else { template },
                kind,
                ty,
                operands,
            )?;
            return Ok(cast_to_unsigned(kind, ty, text));
        }
        if let Some((kind, template)) = get_comparison_template(opcode) {
            let operand_type =
                ty.with_scalar(self.get_value_type(first_operand).to_numeric()?.scalar);
            ensure!(ty.scalar == Scalar::Bool, "expected a Boolean result, found {ty}");
            let text = self.expand_template(template, kind, operand_type, operands)?;
            return Ok(if ty.is_vector() { format!("convert_{ty}({text})") } else { text });
        }
        if let Some((source_kind, result_kind, saturates)) = get_conversion_kinds(opcode) {
            let [value] = instruction.get_operands()?;
            let value = self.format_operand_as_kind(
                source_kind,
                ty.with_scalar(self.get_value_type(value).to_numeric()?.scalar),
                value,
            )?;
            ensure!(result_kind.accepts_scalar(ty.scalar), "invalid result type {ty}");
            let name = if result_kind == OperandKind::Signed {
                syntax::format_signed_type(ty)
            } else {
                ty.to_string()
            };
            let saturate = (saturates || modifiers.saturate) && result_kind != OperandKind::Float;
            let rounding = get_rounding_suffix(modifiers.rounding);
            let text = match (saturate, rounding) {
                (false, "") if !ty.is_vector() => format!("({name}){value}"),
                (false, _) => format!("convert_{name}{rounding}({value})"),
                // NVIDIA saturates a `double` NaN to the minimum integer instead of 0.
                (true, _) if source_kind == OperandKind::Float => {
                    format!("convert_{name}_sat{rounding}({value} == {value} ? {value} : 0)")
                }
                (true, _) => format!("convert_{name}_sat{rounding}({value})"),
            };
            return Ok(cast_to_unsigned(result_kind, ty, text));
        }
        if opcode == ConvertPtrToU {
            self.get_value_type(first_operand).to_address_space()?;
            ensure!(ty.scalar.is_integer() && !ty.is_vector(), "invalid address type {ty}");
            return Ok(format!("(ulong){}", self.format_operand(first_operand)?));
        }
        let (text, operand_type) = self.format_numeric(first_operand)?;
        let (text, expression_type) = match (opcode, operands) {
            (ShiftLeftLogical | ShiftRightLogical | ShiftRightArithmetic, &[_, count]) => {
                (self.format_shift(opcode, ty, first_operand, count)?, ty)
            }
            (Bitcast, [_])
                if operand_type.get_size() == ty.get_size() && ty.scalar != Scalar::Bool =>
            {
                (format!("as_{ty}({text})"), ty)
            }
            (BitCount, [_]) if operand_type.scalar.is_integer() && ty.scalar.is_integer() => {
                (format!("convert_{ty}(popcount({text}))"), operand_type.with_scalar(ty.scalar))
            }
            (Any | All, [_]) if operand_type.scalar == Scalar::Bool => {
                let function = if opcode == Any { "any" } else { "all" };
                (
                    if operand_type.is_vector() { format!("{function}({text})") } else { text },
                    operand_type.to_lane_type(),
                )
            }
            // clang's own target passes the argument of OpenCL C's function, which tests sign bits.
            (Any | All, [_]) if operand_type.scalar.is_integer() => {
                let function = if opcode == Any { "any" } else { "all" };
                let signs = self.format_signed(first_operand)?;
                (
                    format!("{function}({signs})"),
                    operand_type.to_lane_type().with_scalar(Scalar::Bool),
                )
            }
            (Dot, _) if operand_type.lane_count <= 4 => (
                self.expand_template("dot(A, B)", OperandKind::Float, operand_type, operands)?,
                operand_type.to_lane_type(),
            ),
            (Dot, _) => {
                let product =
                    self.expand_template("(A * B)", OperandKind::Float, operand_type, operands)?;
                let lanes = (0..operand_type.lane_count)
                    .map(|lane| syntax::format_lane(&product, operand_type, lane));
                (lanes.collect::<Vec<_>>().join(" + "), operand_type.to_lane_type())
            }
            (VectorTimesScalar, &[_, factor]) => {
                let factor = self.format_operand_as_kind(
                    OperandKind::Float,
                    operand_type.to_lane_type(),
                    factor,
                )?;
                (format!("{text} * {factor}"), operand_type)
            }
            (VectorExtractDynamic, &[_, index]) if operand_type.is_vector() => (
                format!("{text}[{}]", self.format_scalar_integer(index)?.0),
                operand_type.to_lane_type(),
            ),
            _ => bail!("this instruction is not supported on {operand_type}"),
        };
        self.coerce_expression(text, Type::Numeric(expression_type), Type::Numeric(ty))
    }

    fn format_operand_as_kind(
        &self,
        kind: OperandKind,
        ty: Numeric,
        value: Value,
    ) -> Result<String> {
        // Unoptimised producers apply integer instructions to Booleans.
        let is_boolean =
            kind == OperandKind::Unsigned && ty.scalar == Scalar::Bool && !ty.is_vector();
        ensure!(kind.accepts_scalar(ty.scalar) || is_boolean, "invalid operand type {ty}");
        let actual = self.get_value_type(value);
        ensure!(actual == Type::Numeric(ty), "expected {ty}, found {actual}");
        match kind {
            OperandKind::Signed => self.format_signed(value),
            _ => self.format_operand(value),
        }
    }

    fn expand_template(
        &self,
        template: &str,
        kind: OperandKind,
        ty: Numeric,
        operands: &[Value],
    ) -> Result<String> {
        let (expected, actual) = (1 + usize::from(template.contains('B')), operands.len());
        ensure!(expected == actual, "expected {expected} operands, found {actual}");
        let mut text = String::with_capacity(32);
        for character in template.chars() {
            match character {
                'A' => text.push_str(&self.format_operand_as_kind(kind, ty, operands[0])?),
                'B' => text.push_str(&self.format_operand_as_kind(kind, ty, operands[1])?),
                'Z' if kind == OperandKind::Signed => {
                    append!(text, "({})(0)", syntax::format_signed_type(ty))
                }
                'Z' => text.push_str(&syntax::format_zero(ty)),
                other => text.push(other),
            }
        }
        Ok(text)
    }

    /// OpenCL C takes the shift count modulo the width, so every count has defined behaviour.
    fn format_shift(
        &self,
        opcode: Opcode,
        ty: Numeric,
        value: Value,
        count: Value,
    ) -> Result<String> {
        let (kind, operator) = match opcode {
            Opcode::ShiftLeftLogical => (OperandKind::Unsigned, "<<"),
            Opcode::ShiftRightLogical => (OperandKind::Unsigned, ">>"),
            _ => (OperandKind::Signed, ">>"),
        };
        let count_type = ty.with_scalar(self.get_value_type(count).to_numeric()?.scalar);
        let mut count = self.format_operand_as_kind(OperandKind::Unsigned, count_type, count)?;
        if ty.is_vector() && count_type != ty {
            count = format!("convert_{ty}({count})");
        }
        let needs_widening = kind == OperandKind::Unsigned && ty.get_size() < 4 && !ty.is_vector();
        let cast = if needs_widening { "(uint)" } else { "" };
        let text =
            format!("{cast}{} {operator} {count}", self.format_operand_as_kind(kind, ty, value)?);
        Ok(cast_to_unsigned(kind, ty, text))
    }

    fn emit_extended_arithmetic(
        &self,
        instruction: &Instruction,
        opcode: Opcode,
    ) -> Result<String> {
        let operands = instruction.get_operands::<2>()?;
        let ty = self.get_value_type(operands[0]).to_numeric()?;
        let (result, pair_type) =
            (self.format_result(instruction)?, self.get_result_type(instruction));
        ensure!(
            pair_type.get_layout().size == 2 * ty.get_size(),
            "the result type must be a struct of two {ty} members"
        );
        let (low, kind, high) = match opcode {
            Opcode::IAddCarry => ("A + B", OperandKind::Unsigned, "A > (T)~B ? (T)(1) : Z"),
            Opcode::ISubBorrow => ("A - B", OperandKind::Unsigned, "A < B ? (T)(1) : Z"),
            Opcode::UMulExtended => ("A * B", OperandKind::Unsigned, "mul_hi(A, B)"),
            _ => ("A * B", OperandKind::Signed, "mul_hi(A, B)"),
        };
        let cast = if ty.get_size() < 4 && !ty.is_vector() { "(uint)" } else { "" };
        let low =
            self.expand_template(&[cast, low].concat(), OperandKind::Unsigned, ty, &operands)?;
        let high =
            self.expand_template(&high.replace('T', &ty.to_string()), kind, ty, &operands)?;
        let stores =
            [(0, low), (ty.get_size(), cast_to_unsigned(kind, ty, high))].map(|(offset, half)| {
                let (member, access) = self.get_member_pointer(&result, pair_type, offset)?;
                self.emitter.format_store(&member, &half, Type::Numeric(ty), access)
            });
        Ok(stores.into_iter().collect::<Result<Vec<_>>>()?.join("\n  "))
    }

    fn emit_insert_lane(&self, instruction: &Instruction) -> Result<String> {
        let [vector, lane, index] = instruction.get_operands()?;
        let (result, ty) =
            (self.format_result(instruction)?, self.get_result_type(instruction).to_numeric()?);
        ensure!(ty.is_vector(), "expected a vector, found {ty}");
        let vector = self.format_operand_as(vector, Type::Numeric(ty))?;
        let lane = self.format_operand_as(lane, Type::Numeric(ty.to_lane_type()))?;
        let sign = if ty.scalar == Scalar::Bool { "-" } else { "" };
        let index = self.format_scalar_integer(index)?.0;
        Ok(format!("{result} = {vector}; {result}[{index}] = {sign}{lane};"))
    }

    pub fn format_select(
        &self,
        [condition, true_value, false_value]: [Value; 3],
        ty: Type,
    ) -> Result<String> {
        let (true_value, false_value) =
            (self.format_operand_as(true_value, ty)?, self.format_operand_as(false_value, ty)?);
        if self.get_value_type(condition) == Type::BOOL {
            return Ok(format!(
                "{} ? {true_value} : {false_value}",
                self.format_operand(condition)?
            ));
        }
        let ty = ty.to_numeric()?;
        let condition = self.format_operand_as_kind(
            OperandKind::Boolean,
            ty.with_scalar(Scalar::Bool),
            condition,
        )?;
        Ok(format!(
            "convert_{}({condition}) ? {true_value} : {false_value}",
            syntax::format_signed_type(ty)
        ))
    }

    pub fn format_swizzle(&self, instruction: &Instruction, indices: &[u32]) -> Result<String> {
        let ty = self.get_result_type(instruction).to_numeric()?;
        ensure!(
            indices.len() == ty.lane_count.into(),
            "lane count {} does not match {ty}",
            indices.len()
        );
        let operands = instruction.operands.iter().map(|&operand| self.format_numeric(operand));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let format_lane = |&index: &u32| {
            let mut lanes = operands
                .iter()
                .flat_map(|operand| (0..operand.1.lane_count).map(move |lane| (operand, lane)));
            let Some(((text, source_type), lane)) = lanes.nth(index as usize) else {
                bail!("lane index {index} is out of range");
            };
            ensure!(
                source_type.scalar == ty.scalar,
                "the lane type of {source_type} does not match {ty}"
            );
            let widens_boolean =
                ty.scalar == Scalar::Bool && ty.is_vector() && !source_type.is_vector();
            let sign = if widens_boolean { "(char)-" } else { "" };
            Ok([sign, &syntax::format_lane(text, *source_type, lane)].concat())
        };
        let lanes = indices.iter().map(format_lane).collect::<Result<Vec<_>>>()?.join(", ");
        Ok(if ty.is_vector() { format!("({ty})({lanes})") } else { lanes })
    }
}

/// Reinterprets a signed vector as unsigned. A scalar is converted implicitly on assignment.
fn cast_to_unsigned(kind: OperandKind, ty: Numeric, text: String) -> String {
    match kind {
        OperandKind::Signed if ty.is_vector() => syntax::format_reinterpret(ty, ty, &text),
        _ => text,
    }
}
