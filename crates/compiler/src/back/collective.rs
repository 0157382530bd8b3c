//! Emits work-group and sub-group collective instructions.

use spirv::{GroupOperation, Op as Opcode};

use super::function::FunctionWriter;
use super::syntax;
use crate::error::{Result, bail, ensure, error};
use crate::extension::{
    ARITHMETIC, BALLOT, CLUSTERED, EXTENDED_TYPES, RELATIVE_SHUFFLE, ROTATE, SHUFFLE,
    UNIFORM_ARITHMETIC, VOTE,
};
use crate::ir::{Instruction, Numeric, Scalar, Type, Value};

/// The kind of a built-in function's parameter or result.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueKind {
    Predicate,
    /// A `uint4` with a bit for each work-item.
    Mask,
    /// An integer of any width.
    Index,
    /// Any scalar.
    AnyScalar,
    /// Has the result's type. Vectors are scalarised.
    Scalarized,
    /// As `Scalarized`, but the function accepts vectors.
    Broadcast,
    Unsigned,
    Signed,
    Float,
}

impl ValueKind {
    fn accepts_type(self, ty: Numeric) -> bool {
        match self {
            Self::Predicate => Type::Numeric(ty) == Type::BOOL,
            Self::Mask => ty == Numeric { scalar: Scalar::I32, lane_count: 4 },
            Self::Index => ty.scalar.is_integer() && !ty.is_vector(),
            Self::AnyScalar => !ty.is_vector(),
            Self::Scalarized | Self::Broadcast => true,
            Self::Unsigned | Self::Signed => ty.scalar.is_integer(),
            Self::Float => ty.scalar.is_float(),
        }
    }

    fn has_result_type(self) -> bool {
        !matches!(self, Self::Predicate | Self::Mask | Self::Index | Self::AnyScalar)
    }
}

pub struct CollectiveFunction {
    /// The name without the prefix `work_group_` or `sub_group_`.
    name: String,
    /// `None` for a function that also exists for work-groups.
    extension: Option<&'static str>,
    parameter_kinds: Vec<ValueKind>,
    result_kind: ValueKind,
}

/// The function for an instruction without a group operation. If `operand_count` is 3, the last
/// operand is a cluster size.
fn find_communication_function(opcode: Opcode, operand_count: usize) -> Option<CollectiveFunction> {
    use {Opcode::*, ValueKind::*};
    let (name, extension, parameter_kinds, result_kind): (_, _, &[ValueKind], _) = match opcode {
        GroupAll => ("all", None, &[Predicate], Predicate),
        GroupAny => ("any", None, &[Predicate], Predicate),
        GroupBroadcast => ("broadcast", None, &[Broadcast, Index], Broadcast),
        GroupNonUniformElect => ("elect", Some(VOTE), &[], Predicate),
        GroupNonUniformAll => ("non_uniform_all", Some(VOTE), &[Predicate], Predicate),
        GroupNonUniformAny => ("non_uniform_any", Some(VOTE), &[Predicate], Predicate),
        GroupNonUniformAllEqual => ("non_uniform_all_equal", Some(VOTE), &[AnyScalar], Predicate),
        GroupNonUniformBroadcast => {
            ("non_uniform_broadcast", Some(BALLOT), &[Broadcast, Index], Broadcast)
        }
        GroupNonUniformBroadcastFirst => {
            ("broadcast_first", Some(BALLOT), &[Scalarized], Scalarized)
        }
        GroupNonUniformBallot => ("ballot", Some(BALLOT), &[Predicate], Mask),
        GroupNonUniformInverseBallot => ("inverse_ballot", Some(BALLOT), &[Mask], Predicate),
        GroupNonUniformBallotBitExtract => {
            ("ballot_bit_extract", Some(BALLOT), &[Mask, Index], Predicate)
        }
        GroupNonUniformBallotFindLSB => ("ballot_find_lsb", Some(BALLOT), &[Mask], Index),
        GroupNonUniformBallotFindMSB => ("ballot_find_msb", Some(BALLOT), &[Mask], Index),
        GroupNonUniformShuffle => ("shuffle", Some(SHUFFLE), &[Scalarized, Index], Scalarized),
        GroupNonUniformShuffleXor => {
            ("shuffle_xor", Some(SHUFFLE), &[Scalarized, Index], Scalarized)
        }
        GroupNonUniformShuffleUp => {
            ("shuffle_up", Some(RELATIVE_SHUFFLE), &[Scalarized, Index], Scalarized)
        }
        GroupNonUniformShuffleDown => {
            ("shuffle_down", Some(RELATIVE_SHUFFLE), &[Scalarized, Index], Scalarized)
        }
        GroupNonUniformRotateKHR if operand_count == 3 => {
            ("clustered_rotate", Some(ROTATE), &[Scalarized, Index, Index], Scalarized)
        }
        GroupNonUniformRotateKHR => ("rotate", Some(ROTATE), &[Scalarized, Index], Scalarized),
        _ => return None,
    };
    Some(CollectiveFunction {
        name: name.to_owned(),
        extension,
        parameter_kinds: parameter_kinds.to_vec(),
        result_kind,
    })
}

/// The operator of a reduction or a scan, and the kind of its operands.
pub fn get_reduction_operator(opcode: Opcode) -> Option<(&'static str, ValueKind)> {
    use {Opcode::*, ValueKind::*};
    Some(match opcode {
        GroupIAdd | GroupNonUniformIAdd => ("add", Unsigned),
        GroupFAdd | GroupNonUniformFAdd => ("add", Float),
        GroupUMin | GroupNonUniformUMin => ("min", Unsigned),
        GroupSMin | GroupNonUniformSMin => ("min", Signed),
        GroupFMin | GroupNonUniformFMin => ("min", Float),
        GroupUMax | GroupNonUniformUMax => ("max", Unsigned),
        GroupSMax | GroupNonUniformSMax => ("max", Signed),
        GroupFMax | GroupNonUniformFMax => ("max", Float),
        GroupIMulKHR | GroupNonUniformIMul => ("mul", Unsigned),
        GroupFMulKHR | GroupNonUniformFMul => ("mul", Float),
        GroupBitwiseAndKHR | GroupNonUniformBitwiseAnd => ("and", Unsigned),
        GroupBitwiseOrKHR | GroupNonUniformBitwiseOr => ("or", Unsigned),
        GroupBitwiseXorKHR | GroupNonUniformBitwiseXor => ("xor", Unsigned),
        GroupLogicalAndKHR | GroupNonUniformLogicalAnd => ("logical_and", Predicate),
        GroupLogicalOrKHR | GroupNonUniformLogicalOr => ("logical_or", Predicate),
        GroupLogicalXorKHR | GroupNonUniformLogicalXor => ("logical_xor", Predicate),
        _ => return None,
    })
}

fn find_reduction_function(
    opcode: Opcode,
    operation: GroupOperation,
    sub_group: bool,
) -> Option<CollectiveFunction> {
    use GroupOperation::*;
    let is_uniform_extension = opcode >= Opcode::GroupIMulKHR;
    let (scan, ballot_name) = match operation {
        Reduce => ("reduce", "ballot_bit_count"),
        InclusiveScan => ("scan_inclusive", "ballot_inclusive_scan"),
        ExclusiveScan => ("scan_exclusive", "ballot_exclusive_scan"),
        ClusteredReduce if opcode >= Opcode::GroupNonUniformIAdd && !is_uniform_extension => {
            let (operator, result_kind) = get_reduction_operator(opcode)?;
            let (name, parameter_kinds) =
                (format!("clustered_reduce_{operator}"), vec![result_kind, ValueKind::Index]);
            return Some(CollectiveFunction {
                name,
                extension: Some(CLUSTERED),
                parameter_kinds,
                result_kind,
            });
        }
        _ => return None,
    };
    if opcode == Opcode::GroupNonUniformBallotBitCount {
        let (name, parameter_kinds) = (ballot_name.to_owned(), vec![ValueKind::Mask]);
        return Some(CollectiveFunction {
            name,
            extension: Some(BALLOT),
            parameter_kinds,
            result_kind: ValueKind::Index,
        });
    }
    let (operator, result_kind) = get_reduction_operator(opcode)?;
    // Sub-groups have the extension's operators only as non-uniform functions.
    let (extension, prefix) = match opcode {
        _ if is_uniform_extension && !sub_group => (Some(UNIFORM_ARITHMETIC), ""),
        _ if opcode >= Opcode::GroupNonUniformIAdd => (Some(ARITHMETIC), "non_uniform_"),
        _ => (None, ""),
    };
    let name = format!("{prefix}{scan}_{operator}");
    Some(CollectiveFunction { name, extension, parameter_kinds: vec![result_kind], result_kind })
}

impl FunctionWriter<'_> {
    /// Checks the number of `operands` and the result type `ty`.
    pub fn find_collective_function(
        opcode: Opcode,
        operation: Option<GroupOperation>,
        sub_group: bool,
        operands: &[Value],
        ty: Numeric,
    ) -> Result<CollectiveFunction> {
        let function = match operation {
            Some(operation) => find_reduction_function(opcode, operation, sub_group)
                .ok_or_else(|| error!("{operation:?} is not supported"))?,
            None => find_communication_function(opcode, operands.len())
                .ok_or_else(|| error!("this instruction is not supported"))?,
        };
        let (expected, actual) = (function.parameter_kinds.len(), operands.len());
        ensure!(expected == actual, "expected {expected} operands, found {actual}");
        ensure!(function.result_kind.accepts_type(ty), "invalid result type {ty}");
        Ok(function)
    }

    pub fn format_collective(
        &self,
        instruction: &Instruction,
        opcode: Opcode,
        operation: Option<GroupOperation>,
        sub_group: bool,
    ) -> Result<String> {
        let operands = instruction.operands.as_slice();
        let ty = self.get_result_type(instruction).to_numeric()?;
        let CollectiveFunction { name, extension, parameter_kinds, result_kind } =
            Self::find_collective_function(opcode, operation, sub_group, operands, ty)?;
        if sub_group && !self.emitter.target.has_sub_groups {
            for (&value, &kind) in operands.iter().zip(&parameter_kinds) {
                self.format_argument(value, kind, ty, None)?;
            }
            return self.format_single_item_collective(operands, opcode, operation, ty);
        }
        let prefix = self.require_group_function(extension, ty, sub_group)?;

        // Only a work-group has multi-dimensional local ids.
        let is_multidimensional = !sub_group && opcode == Opcode::GroupBroadcast;
        let format_call = |lane: Option<u8>| {
            let arguments =
                operands.iter().zip(&parameter_kinds).map(|(&value, &kind)| match kind {
                    ValueKind::Index if is_multidimensional => self.format_local_id(value),
                    _ => self.format_argument(value, kind, ty, lane),
                });
            Ok(format!("{prefix}{name}({})", arguments.collect::<Result<Vec<_>>>()?.join(", ")))
        };
        let accepts_vectors =
            result_kind == ValueKind::Mask || result_kind == ValueKind::Broadcast && sub_group;
        if accepts_vectors || !ty.is_vector() {
            return format_call(None);
        }
        let lanes = (0..ty.lane_count).map(|lane| format_call(Some(lane)));
        Ok(format!("({ty})({})", lanes.collect::<Result<Vec<_>>>()?.join(", ")))
    }

    /// Checks that the device supports the function for `ty`, and returns the prefix of its name.
    fn require_group_function(
        &self,
        extension: Option<&str>,
        ty: Numeric,
        sub_group: bool,
    ) -> Result<&'static str> {
        if !sub_group {
            match extension {
                Some(UNIFORM_ARITHMETIC) => self.emitter.require_extension(UNIFORM_ARITHMETIC)?,
                _ => ensure!(extension.is_none(), "this instruction requires Subgroup scope"),
            }
            let is_available = self.emitter.target.has_work_group_functions;
            self.emitter.require_latest_standard("work-group functions", is_available)?;
            return Ok("work_group_");
        }
        self.emitter.require_sub_groups()?;
        let is_extended = ty.is_vector() || ty.scalar.is_integer() && ty.get_size() < 4;
        if let Some(extension) = extension.or(is_extended.then_some(EXTENDED_TYPES)) {
            self.emitter.require_extension(extension)?;
        }
        Ok("sub_group_")
    }

    fn format_local_id(&self, id: Value) -> Result<String> {
        let (id, ty) = self.format_numeric(id)?;
        ensure!(ty.scalar.is_integer() && ty.lane_count <= 3, "invalid local id type {ty}");
        Ok((0..ty.lane_count)
            .map(|lane| syntax::format_lane(&id, ty, lane))
            .collect::<Vec<_>>()
            .join(", "))
    }

    /// Formats `value`, or its `lane` if the instruction is scalarised.
    fn format_argument(
        &self,
        value: Value,
        kind: ValueKind,
        result: Numeric,
        lane: Option<u8>,
    ) -> Result<String> {
        let (mut text, mut ty) = self.format_numeric(value)?;
        if kind.has_result_type() {
            ensure!(ty == result, "expected {result}, found {ty}");
            if let Some(lane) = lane {
                // The lanes of a Boolean vector are `char`s, which need no widening.
                (text, ty) = (syntax::format_lane(&text, ty, lane), ty.to_lane_type());
                ty.scalar = if ty.scalar == Scalar::Bool { Scalar::I8 } else { ty.scalar };
            }
        } else if !kind.accepts_type(ty) {
            bail!("invalid operand type {ty}");
        }
        Ok(match kind {
            ValueKind::Signed => format!("({}){text}", syntax::format_signed_type(ty)),
            ValueKind::Index if ty.scalar != Scalar::I32 => format!("(uint){text}"),
            ValueKind::Predicate => text,
            _ if Type::Numeric(ty) == Type::BOOL => format!("(uint){text}"),
            _ => text,
        })
    }
}
