//! Imported conversions, relational and math functions, and vector loads and stores.

use std::collections::HashMap;
use std::sync::LazyLock;

use spirv::{FPRoundingMode, Op as Opcode, OpenclStd100Op as Std};

use super::{Definition, Import};
use crate::front::body::FunctionBuilder;
use crate::ir::{Modifiers, Op, Scalar, Type};

static STD_INSTRUCTIONS: LazyLock<HashMap<String, Std>> = LazyLock::new(|| {
    let instructions = (0..=u8::MAX.into()).filter_map(Std::from_u32);
    instructions.map(|instruction| (format!("{instruction:?}"), instruction)).collect()
});

/// Splits a suffix such as `_rte` from `name`.
fn split_rounding_mode(name: &str) -> (&str, Option<FPRoundingMode>) {
    match name.rsplit_once('_') {
        Some((stem, "rte")) => (stem, Some(FPRoundingMode::RTE)),
        Some((stem, "rtz")) => (stem, Some(FPRoundingMode::RTZ)),
        Some((stem, "rtp")) => (stem, Some(FPRoundingMode::RTP)),
        Some((stem, "rtn")) => (stem, Some(FPRoundingMode::RTN)),
        _ => (name, None),
    }
}

fn strip_lane_count(name: &str) -> &str {
    name.trim_end_matches(|character: char| character.is_ascii_digit())
}

fn find_relational_opcode(name: &str) -> Option<Opcode> {
    Some(match name {
        "isequal" => Opcode::FOrdEqual,
        "isnotequal" => Opcode::FUnordNotEqual,
        "isgreater" => Opcode::FOrdGreaterThan,
        "isgreaterequal" => Opcode::FOrdGreaterThanEqual,
        "isless" => Opcode::FOrdLessThan,
        "islessequal" => Opcode::FOrdLessThanEqual,
        "islessgreater" => Opcode::FOrdNotEqual,
        "isordered" => Opcode::Ordered,
        "isunordered" => Opcode::Unordered,
        "isfinite" => Opcode::IsFinite,
        "isinf" => Opcode::IsInf,
        "isnan" => Opcode::IsNan,
        "isnormal" => Opcode::IsNormal,
        "signbit" => Opcode::SignBitSet,
        "any" => Opcode::Any,
        "all" => Opcode::All,
        _ => return None,
    })
}

impl FunctionBuilder<'_, '_> {
    pub(super) fn define_conversion(&mut self, import: &Import) -> Definition {
        let (Some(suffix), &[value]) =
            (import.symbol.name.strip_prefix("convert_"), &import.parameters[..])
        else {
            return Ok(None);
        };
        let (suffix, rounding) = split_rounding_mode(suffix);
        let saturate = suffix.ends_with("_sat");
        let (is_result_float, is_result_signed) =
            match strip_lane_count(suffix.trim_end_matches("_sat")) {
                "half" | "float" | "double" => (true, false),
                "char" | "short" | "int" | "long" => (false, true),
                "uchar" | "ushort" | "uint" | "ulong" => (false, false),
                _ => return Ok(None),
            };
        let is_float = self.get_value_type(value).to_numeric()?.scalar.is_float();
        let opcode = match (is_float, import.symbol.is_signed[0]) {
            (true, _) if is_result_float => Opcode::FConvert,
            (true, _) if is_result_signed => Opcode::ConvertFToS,
            (true, _) => Opcode::ConvertFToU,
            (_, true) if is_result_float => Opcode::ConvertSToF,
            (_, true) if saturate && !is_result_signed => Opcode::SatConvertSToU,
            (_, true) => Opcode::SConvert,
            (_, false) if is_result_float => Opcode::ConvertUToF,
            (_, false) if saturate && is_result_signed => Opcode::SatConvertUToS,
            (_, false) => Opcode::UConvert,
        };
        let op = Op::Compute(opcode, Modifiers { saturate, rounding, no_signed_wrap: false });
        Ok(Some(self.emit_value(op, import.result_type, &[value])))
    }

    pub(super) fn define_relational(&mut self, import: &Import) -> Definition {
        let (Some(opcode), &[first, ..]) =
            (find_relational_opcode(import.symbol.name), &import.parameters[..])
        else {
            return Ok(None);
        };
        let boolean_type =
            Type::Numeric(self.get_value_type(first).to_numeric()?.with_scalar(Scalar::Bool));
        let condition = if let Opcode::Any | Opcode::All = opcode {
            let zero = self.create_zero(self.get_value_type(first));
            let is_negative = self.emit_compute(Opcode::SLessThan, boolean_type, &[first, zero]);
            self.emit_compute(opcode, Type::BOOL, &[is_negative])
        } else {
            self.emit_compute(opcode, boolean_type, &import.parameters)
        };
        self.emit_truth_value(condition, import.result_type).map(Some)
    }

    /// Bit fields and dot products. The floating-point `dot` shares its name with the latter.
    pub(super) fn define_integer_extension(&mut self, import: &Import) -> Definition {
        let (name, ty) = (import.symbol.name, import.result_type);
        let (name, is_signed) = match name.split_once("_4x8packed_") {
            Some((name, signs)) => {
                (name, [0, 1].map(|index| signs.get(index..=index) == Some("s")))
            }
            None => (name, import.symbol.is_signed),
        };
        let mut operands = import.parameters.clone();
        let opcode = match name {
            "bit_reverse" => Opcode::BitReverse,
            "bitfield_insert" => Opcode::BitFieldInsert,
            "bitfield_extract_signed" => Opcode::BitFieldSExtract,
            "bitfield_extract_unsigned" => Opcode::BitFieldUExtract,
            "dot" if ty.to_numeric()?.scalar.is_float() => Opcode::Dot,
            "dot" | "dot_acc_sat" if operands.len() >= 2 => {
                // The mixed instructions take the signed operand first.
                if is_signed == [false, true] {
                    operands.swap(0, 1);
                }
                let [non_accumulating, accumulating] = match is_signed {
                    [false, false] => [Opcode::UDot, Opcode::UDotAccSat],
                    [true, true] => [Opcode::SDot, Opcode::SDotAccSat],
                    _ => [Opcode::SUDot, Opcode::SUDotAccSat],
                };
                if name == "dot" { non_accumulating } else { accumulating }
            }
            _ => return Ok(None),
        };
        Ok(Some(self.emit_compute(opcode, ty, &operands)))
    }

    pub(super) fn define_vector_access(&mut self, import: &Import) -> Definition {
        let (name, rounding) = split_rounding_mode(import.symbol.name);
        // The lane count is that of the vector's type.
        let instruction = match strip_lane_count(name) {
            "vload" => Std::vloadn,
            "vstore" => Std::vstoren,
            "vload_half" => Std::vload_halfn,
            "vloada_half" => Std::vloada_halfn,
            "vstore_half" => Std::vstore_halfn,
            "vstorea_half" => Std::vstorea_halfn,
            _ => return Ok(None),
        };
        let op = Op::ExtInst(instruction, rounding);
        Ok(Some(self.emit_value(op, import.result_type, &import.parameters)))
    }

    /// The functions that are an `OpenCL.std` instruction of the same name.
    pub(super) fn define_math_function(&mut self, import: &Import) -> Definition {
        let ty = import.result_type.to_numeric()?;
        let name = match import.symbol.name {
            "clamp" if ty.scalar.is_float() => "fclamp",
            "max" if ty.scalar.is_float() => "fmax_common",
            "min" if ty.scalar.is_float() => "fmin_common",
            name => name,
        };
        let sign = if import.symbol.is_signed[0] { 's' } else { 'u' };
        let instruction = STD_INSTRUCTIONS.get(&format!("{sign}_{name}"));
        let Some(&instruction) = instruction.or(STD_INSTRUCTIONS.get(name)) else {
            return Ok(None);
        };
        // Forms such as `fmax(float4, float)` have no instruction.
        let operands: Vec<_> =
            import.parameters.iter().map(|&value| self.emit_splat(value, ty.lane_count)).collect();
        Ok(Some(self.emit_value(Op::ExtInst(instruction, None), import.result_type, &operands)))
    }
}
