//! Folds `OpSpecConstantOp`. Array lengths and initialisers need the result during parsing.

use spirv::{Op as Opcode, Word};

use super::reader::Instruction;
use super::{Frontend, half};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{AddressSpace, Constant, ConstantId, Literal, Numeric, Scalar, Type, Value};

/// One lane of a constant.
#[derive(Clone, Copy)]
struct Lane {
    scalar: Scalar,
    bits: u64,
}

impl Lane {
    fn to_signed(self) -> i64 {
        self.scalar.sign_extend(self.bits)
    }

    fn to_float(self) -> Result<f64> {
        match self.scalar {
            Scalar::F16 => Ok(half::to_f64(self.bits as u16)),
            Scalar::F32 => Ok(f32::from_bits(self.bits as u32).into()),
            Scalar::F64 => Ok(f64::from_bits(self.bits)),
            _ => bail!("expected a floating-point constant"),
        }
    }
}

impl Frontend<'_> {
    pub fn fold_spec_constant(&mut self, instruction: Instruction) -> Result<Literal> {
        let result = instruction.get_word(0)?;
        let opcode = instruction.get_enumerant(2, Opcode::from_u32)?;
        let ty = self.types.get_ir_type(result)?;
        let (first_operand, first_type) = self.get_constant(instruction.get_word(3)?)?;
        let is_address = |constant: &Constant| {
            matches!(constant.ty, Type::Pointer(_))
                || matches!(constant.literal, Literal::Address { .. })
        };
        match opcode {
            Opcode::AccessChain
            | Opcode::InBoundsAccessChain
            | Opcode::PtrAccessChain
            | Opcode::InBoundsPtrAccessChain => {
                let indices = self.get_constants(instruction.get_words_from(4))?;
                let indices: Vec<_> = indices.into_iter().map(Value::Constant).collect();
                let access_path = self.compute_access_path(opcode, first_type, &indices)?;
                ensure!(
                    access_path.indices.is_empty(),
                    "an access chain index is not an integer constant"
                );
                self.offset_address(first_operand, access_path.constant_offset, ty)
            }
            Opcode::PtrCastToGeneric
            | Opcode::GenericCastToPtr
            | Opcode::ConvertPtrToU
            | Opcode::ConvertUToPtr => self.offset_address(first_operand, 0, ty),
            Opcode::Bitcast if is_address(&self.module[first_operand]) => {
                self.offset_address(first_operand, 0, ty)
            }
            Opcode::IAdd | Opcode::ISub if is_address(&self.module[first_operand]) => {
                let bytes = self.get_integer(instruction.get_word(4)?)? as i64;
                let sign = if opcode == Opcode::IAdd { 1 } else { -1 };
                self.offset_address(first_operand, bytes.wrapping_mul(sign), ty)
            }
            Opcode::CompositeExtract => {
                let (mut member, mut member_type) = (first_operand, first_type);
                for &index in instruction.get_words_from(4) {
                    let members = self.expand_members(member, member_type)?;
                    member_type = self.types.get_member(member_type, index.into())?.1;
                    member = members[index as usize].1;
                }
                self.clone_literal(member, ty)
            }
            Opcode::CompositeInsert => {
                let composite = self.get_constant_of_type(instruction.get_word(4)?, result)?;
                let inserted = self.insert_member(
                    composite,
                    result,
                    instruction.get_words_from(5),
                    first_operand,
                )?;
                self.clone_literal(inserted, ty)
            }
            Opcode::Select if self.module[first_operand].ty == Type::BOOL => {
                let operand_index =
                    if self.module[first_operand].to_bits() == Some(0) { 5 } else { 4 };
                self.clone_literal(self.get_constant(instruction.get_word(operand_index)?)?.0, ty)
            }
            _ => {
                let numeric = ty.to_numeric()?;
                let lanes = self.fold_lanes(opcode, instruction.get_words_from(3), numeric)?;
                self.create_vector(numeric, &lanes)
            }
        }
    }

    fn get_constants(&self, ids: &[Word]) -> Result<Vec<ConstantId>> {
        ids.iter().map(|&id| Ok(self.get_constant(id)?.0)).collect()
    }

    fn clone_literal(&self, id: ConstantId, ty: Type) -> Result<Literal> {
        let constant = &self.module[id];
        ensure!(constant.ty == ty, "expected {ty}, found {}", constant.ty);
        if let Literal::Composite(members) = &constant.literal {
            self.module.budget.consume_bytes(size_of_val(members.as_slice()) as u64)?;
        }
        Ok(constant.literal.clone())
    }

    /// The address `bytes` after `base`, as a pointer or an integer of type `ty`.
    pub fn offset_address(&self, base: ConstantId, bytes: i64, ty: Type) -> Result<Literal> {
        let base = &self.module[base];
        let scalar = match ty {
            Type::Pointer(_) => Scalar::I64,
            Type::Numeric(Numeric { scalar, lane_count: 1 }) if scalar.is_integer() => scalar,
            _ => bail!("invalid address type {ty}"),
        };
        if let Literal::Address { variable, offset } = base.literal {
            // The integer value of a generic pointer to local memory has a tag that is added at run
            // time.
            let is_tagged =
                base.ty == Type::GENERIC && self.module[variable].space == AddressSpace::Local;
            ensure!(
                !(is_tagged && ty == Type::LONG) && scalar == Scalar::I64,
                "this address has no constant value as {ty}"
            );
            let offset = offset.wrapping_add(bytes);
            return Ok(Literal::Address { variable, offset });
        }
        let bits = base.to_bits().ok_or_else(|| error!("{} is not an address", base.ty))?;
        Ok(match scalar.truncate_bits(bits.wrapping_add_signed(bytes)) {
            0 => Literal::Zero,
            bits => Literal::Bits(bits),
        })
    }

    /// The members of a composite, expanded even if it is [`Literal::Zero`].
    fn expand_members(
        &mut self,
        composite: ConstantId,
        ty: Word,
    ) -> Result<Vec<(u64, ConstantId)>> {
        let count = self.types.get_member_count(ty)?;
        let cost = count.saturating_mul(size_of::<Constant>() as u64);
        self.module.budget.consume_bytes(cost)?;
        match &self.module[composite].literal {
            Literal::Composite(members) if members.len() as u64 == count => Ok(members.clone()),
            Literal::Zero => (0..count)
                .map(|index| {
                    let (offset, member) = self.types.get_member(ty, index)?;
                    let ty = self.types.get_ir_type(member)?;
                    Ok((offset, self.module.add_constant(ty, Literal::Zero)))
                })
                .collect(),
            _ => bail!("the composite does not match its type"),
        }
    }

    /// The recursion depth is bounded by the type's nesting depth.
    fn insert_member(
        &mut self,
        composite: ConstantId,
        ty: Word,
        indices: &[Word],
        object: ConstantId,
    ) -> Result<ConstantId> {
        let lowered = self.types.get_ir_type(ty)?;
        let literal = match indices.split_first() {
            None => self.clone_literal(object, lowered)?,
            Some((&index, inner_indices)) => {
                let member_type = self.types.get_member(ty, index.into())?.1;
                let mut members = self.expand_members(composite, ty)?;
                let (offset, member) = members[index as usize];
                let replaced = self.insert_member(member, member_type, inner_indices, object)?;
                ensure!(
                    self.module[replaced].ty == self.module[member].ty,
                    "the composite does not match its type"
                );
                members[index as usize] = (offset, replaced);
                Literal::Composite(members)
            }
        };
        Ok(self.module.add_constant(lowered, literal))
    }

    fn get_lanes(&self, id: Word) -> Result<Vec<Lane>> {
        let constant = &self.module[self.get_constant(id)?.0];
        let Numeric { scalar, lane_count: lanes } = constant.ty.to_numeric()?;
        let create_lane = |bits: Option<u64>| {
            let bits = bits.ok_or_else(|| error!("%{id} is not a compile-time constant"))?;
            Ok(Lane { scalar, bits })
        };
        match &constant.literal {
            Literal::Composite(members) => {
                members.iter().map(|member| create_lane(self.module[member.1].to_bits())).collect()
            }
            Literal::Zero => (0..lanes).map(|_| create_lane(Some(0))).collect(),
            _ => Ok(vec![create_lane(constant.to_bits())?]),
        }
    }

    fn create_vector(&mut self, ty: Numeric, lanes: &[u64]) -> Result<Literal> {
        ensure!(
            lanes.len() == ty.lane_count.into(),
            "the operands' lane count does not match {ty}"
        );
        let create_literal = |lane: u64| match ty.scalar {
            Scalar::Bool => Literal::Bits(lane & 1),
            scalar => Literal::Bits(scalar.truncate_bits(lane)),
        };
        if let [single_lane] = *lanes {
            return Ok(create_literal(single_lane));
        }
        let members = (0..).zip(lanes).map(|(index, &lane)| {
            let lane = self.module.add_constant(Type::from_scalar(ty.scalar), create_literal(lane));
            (index * ty.scalar.get_size(), lane)
        });
        Ok(Literal::Composite(members.collect()))
    }

    fn fold_lanes(&self, opcode: Opcode, operands: &[Word], ty: Numeric) -> Result<Vec<u64>> {
        match (opcode, operands) {
            (Opcode::VectorShuffle, [first, second, indices @ ..]) => {
                let lanes = [self.get_lanes(*first)?, self.get_lanes(*second)?].concat();
                let select_lane =
                    |&index: &Word| lanes.get(index as usize).map_or(0, |lane| lane.bits);
                Ok(indices.iter().map(select_lane).collect())
            }
            (Opcode::Bitcast, &[source]) => {
                let get_lane_bytes = |lane: Lane| {
                    let bytes = lane.bits.to_le_bytes().into_iter();
                    bytes.take(lane.scalar.get_size() as usize)
                };
                let bytes: Vec<u8> =
                    self.get_lanes(source)?.into_iter().flat_map(get_lane_bytes).collect();
                let join_bytes =
                    |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
                Ok(bytes.chunks(ty.scalar.get_size() as usize).map(join_bytes).collect())
            }
            _ => {
                let operands = operands.iter().map(|&id| self.get_lanes(id));
                let operands = operands.collect::<Result<Vec<_>>>()?;
                let has_matching_lanes =
                    operands.iter().all(|lanes| lanes.len() == ty.lane_count.into());
                ensure!(has_matching_lanes, "the operands' lane count does not match {ty}");
                let fold_lane = |index: usize| {
                    let lanes: Vec<_> = operands.iter().map(|lanes| lanes[index]).collect();
                    evaluate_lane(opcode, &lanes, ty.scalar)
                };
                (0..ty.lane_count.into()).map(fold_lane).collect()
            }
        }
    }
}

/// An operation that SPIR-V leaves undefined, such as division by zero, yields an arbitrary value.
fn evaluate_lane(opcode: Opcode, operands: &[Lane], result: Scalar) -> Result<u64> {
    // A double has enough precision that rounding twice is correct for these operations on floats.
    let encode_float = |single: f32, double: f64| match result {
        Scalar::F16 => Ok(half::from_f64(double).into()),
        Scalar::F32 => Ok(u64::from(single.to_bits())),
        Scalar::F64 => Ok(double.to_bits()),
        _ => bail!("expected a floating-point result"),
    };
    let round_to_result = |value: f64| encode_float(value as f32, value);
    let compute_remainder =
        |a: Lane, b: Lane| a.to_signed().checked_rem(b.to_signed()).unwrap_or(0);
    Ok(match (opcode, operands) {
        (Opcode::UConvert, [a]) => a.bits,
        (Opcode::SConvert, [a]) => a.to_signed() as u64,
        (Opcode::FConvert, [a]) => round_to_result(a.to_float()?)?,
        (Opcode::ConvertFToS, [a]) => a.to_float()? as i64 as u64,
        (Opcode::ConvertFToU, [a]) => a.to_float()? as u64,
        (Opcode::ConvertSToF, [a]) => encode_float(a.to_signed() as f32, a.to_signed() as f64)?,
        (Opcode::ConvertUToF, [a]) => encode_float(a.bits as f32, a.bits as f64)?,
        (Opcode::SNegate, [a]) => a.bits.wrapping_neg(),
        (Opcode::FNegate, [a]) => round_to_result(-a.to_float()?)?,
        (Opcode::Not | Opcode::LogicalNot, [a]) => !a.bits,
        (Opcode::IAdd, [a, b]) => a.bits.wrapping_add(b.bits),
        (Opcode::ISub, [a, b]) => a.bits.wrapping_sub(b.bits),
        (Opcode::IMul, [a, b]) => a.bits.wrapping_mul(b.bits),
        (Opcode::UDiv, [a, b]) => a.bits.checked_div(b.bits).unwrap_or(0),
        (Opcode::UMod, [a, b]) => a.bits.checked_rem(b.bits).unwrap_or(0),
        (Opcode::SDiv, [a, b]) => a.to_signed().checked_div(b.to_signed()).unwrap_or(0) as u64,
        (Opcode::SRem, &[a, b]) => compute_remainder(a, b) as u64,
        (Opcode::SMod, &[a, b]) => match compute_remainder(a, b) {
            remainder if remainder != 0 && (remainder < 0) != (b.to_signed() < 0) => {
                (remainder + b.to_signed()) as u64
            }
            remainder => remainder as u64,
        },
        (Opcode::FAdd, [a, b]) => round_to_result(a.to_float()? + b.to_float()?)?,
        (Opcode::FSub, [a, b]) => round_to_result(a.to_float()? - b.to_float()?)?,
        (Opcode::FMul, [a, b]) => round_to_result(a.to_float()? * b.to_float()?)?,
        (Opcode::FDiv, [a, b]) => round_to_result(a.to_float()? / b.to_float()?)?,
        (Opcode::FRem, [a, b]) => round_to_result(a.to_float()? % b.to_float()?)?,
        (Opcode::FMod, [a, b]) => match (a.to_float()? % b.to_float()?, b.to_float()?) {
            (remainder, b) if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) => {
                round_to_result(remainder + b)?
            }
            (remainder, b) => round_to_result(remainder.copysign(b))?,
        },
        (Opcode::ShiftLeftLogical, [a, b]) => a.bits.wrapping_shl(b.bits as u32),
        (Opcode::ShiftRightLogical, [a, b]) => a.bits.wrapping_shr(b.bits as u32),
        (Opcode::ShiftRightArithmetic, [a, b]) => a.to_signed().wrapping_shr(b.bits as u32) as u64,
        (Opcode::BitwiseAnd | Opcode::LogicalAnd, [a, b]) => a.bits & b.bits,
        (Opcode::BitwiseOr | Opcode::LogicalOr, [a, b]) => a.bits | b.bits,
        (Opcode::BitwiseXor, [a, b]) => a.bits ^ b.bits,
        (Opcode::IEqual | Opcode::LogicalEqual, [a, b]) => (a.bits == b.bits).into(),
        (Opcode::INotEqual | Opcode::LogicalNotEqual, [a, b]) => (a.bits != b.bits).into(),
        (Opcode::ULessThan, [a, b]) | (Opcode::UGreaterThan, [b, a]) => (a.bits < b.bits).into(),
        (Opcode::ULessThanEqual, [a, b]) | (Opcode::UGreaterThanEqual, [b, a]) => {
            (a.bits <= b.bits).into()
        }
        (Opcode::SLessThan, [a, b]) | (Opcode::SGreaterThan, [b, a]) => {
            (a.to_signed() < b.to_signed()).into()
        }
        (Opcode::SLessThanEqual, [a, b]) | (Opcode::SGreaterThanEqual, [b, a]) => {
            (a.to_signed() <= b.to_signed()).into()
        }
        (Opcode::Select, [condition, a, b]) => if condition.bits != 0 { a } else { b }.bits,
        _ => bail!("cannot fold Op{opcode:?} with {} operands", operands.len()),
    })
}
