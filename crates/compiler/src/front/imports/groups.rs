//! Imported work-item queries, and work-group and sub-group collective functions.

use spirv::{BuiltIn, GroupOperation, Op as Opcode};

use super::synchronization::create_buffer_fence;
use super::{Definition, Import};
use crate::front::body::FunctionBuilder;
use crate::ir::{Layout, Numeric, Op, SyncScope, Type};

fn find_built_in_variable(name: &str) -> Option<BuiltIn> {
    use BuiltIn::*;
    Some(match name.strip_prefix("get_")? {
        "work_dim" => WorkDim,
        "global_id" => GlobalInvocationId,
        "global_size" => GlobalSize,
        "global_offset" => GlobalOffset,
        "global_linear_id" => GlobalLinearId,
        "local_id" => LocalInvocationId,
        "local_size" => WorkgroupSize,
        "local_linear_id" => LocalInvocationIndex,
        "enqueued_local_size" => EnqueuedWorkgroupSize,
        "group_id" => WorkgroupId,
        "num_groups" => NumWorkgroups,
        "sub_group_size" => SubgroupSize,
        "max_sub_group_size" => SubgroupMaxSize,
        "num_sub_groups" => NumSubgroups,
        "enqueued_num_sub_groups" => NumEnqueuedSubgroups,
        "sub_group_id" => SubgroupId,
        "sub_group_local_id" => SubgroupLocalInvocationId,
        "sub_group_eq_mask" => SubgroupEqMask,
        "sub_group_ge_mask" => SubgroupGeMask,
        "sub_group_gt_mask" => SubgroupGtMask,
        "sub_group_le_mask" => SubgroupLeMask,
        "sub_group_lt_mask" => SubgroupLtMask,
        _ => return None,
    })
}

/// An instruction, its group operation, and whether its first operand and its result are Booleans.
type Collective = (Opcode, Option<GroupOperation>, [bool; 2]);

/// `name` excludes the prefix `work_group_` or `sub_group_`.
fn find_communication_op(name: &str) -> Option<Collective> {
    use {GroupOperation::*, Opcode::*};
    const NO_BOOLEANS: [bool; 2] = [false; 2];
    Some(match name {
        "all" => (GroupAll, None, [true; 2]),
        "any" => (GroupAny, None, [true; 2]),
        "broadcast" => (GroupBroadcast, None, NO_BOOLEANS),
        "elect" => (GroupNonUniformElect, None, [false, true]),
        "non_uniform_all" => (GroupNonUniformAll, None, [true; 2]),
        "non_uniform_any" => (GroupNonUniformAny, None, [true; 2]),
        "non_uniform_all_equal" => (GroupNonUniformAllEqual, None, [false, true]),
        "non_uniform_broadcast" => (GroupNonUniformBroadcast, None, NO_BOOLEANS),
        "broadcast_first" => (GroupNonUniformBroadcastFirst, None, NO_BOOLEANS),
        "ballot" => (GroupNonUniformBallot, None, [true, false]),
        "inverse_ballot" => (GroupNonUniformInverseBallot, None, [false, true]),
        "ballot_bit_extract" => (GroupNonUniformBallotBitExtract, None, [false, true]),
        "ballot_bit_count" => (GroupNonUniformBallotBitCount, Some(Reduce), NO_BOOLEANS),
        "ballot_inclusive_scan" => {
            (GroupNonUniformBallotBitCount, Some(InclusiveScan), NO_BOOLEANS)
        }
        "ballot_exclusive_scan" => {
            (GroupNonUniformBallotBitCount, Some(ExclusiveScan), NO_BOOLEANS)
        }
        "ballot_find_lsb" => (GroupNonUniformBallotFindLSB, None, NO_BOOLEANS),
        "ballot_find_msb" => (GroupNonUniformBallotFindMSB, None, NO_BOOLEANS),
        "shuffle" => (GroupNonUniformShuffle, None, NO_BOOLEANS),
        "shuffle_xor" => (GroupNonUniformShuffleXor, None, NO_BOOLEANS),
        "shuffle_up" => (GroupNonUniformShuffleUp, None, NO_BOOLEANS),
        "shuffle_down" => (GroupNonUniformShuffleDown, None, NO_BOOLEANS),
        "rotate" | "clustered_rotate" => (GroupNonUniformRotateKHR, None, NO_BOOLEANS),
        _ => return None,
    })
}

/// As [`find_communication_op`], for reductions and scans.
fn find_reduction(name: &str, is_float: bool, is_signed: bool) -> Option<Collective> {
    use {GroupOperation::*, Opcode::*};
    let is_uniform = !name.starts_with("non_uniform_") && !name.starts_with("clustered_");
    let operations = [
        ("reduce_", Reduce),
        ("scan_inclusive_", InclusiveScan),
        ("scan_exclusive_", ExclusiveScan),
        ("clustered_reduce_", ClusteredReduce),
    ];
    let name = name.trim_start_matches("non_uniform_");
    let (operator, operation) = operations
        .into_iter()
        .find_map(|(prefix, operation)| Some((name.strip_prefix(prefix)?, operation)))?;
    let [unsigned, signed, float] = match (operator, is_uniform) {
        ("add", true) => [GroupIAdd, GroupIAdd, GroupFAdd],
        ("min", true) => [GroupUMin, GroupSMin, GroupFMin],
        ("max", true) => [GroupUMax, GroupSMax, GroupFMax],
        ("mul", true) => [GroupIMulKHR, GroupIMulKHR, GroupFMulKHR],
        ("and", true) => [GroupBitwiseAndKHR; 3],
        ("or", true) => [GroupBitwiseOrKHR; 3],
        ("xor", true) => [GroupBitwiseXorKHR; 3],
        ("logical_and", true) => [GroupLogicalAndKHR; 3],
        ("logical_or", true) => [GroupLogicalOrKHR; 3],
        ("logical_xor", true) => [GroupLogicalXorKHR; 3],
        ("add", false) => [GroupNonUniformIAdd, GroupNonUniformIAdd, GroupNonUniformFAdd],
        ("mul", false) => [GroupNonUniformIMul, GroupNonUniformIMul, GroupNonUniformFMul],
        ("min", false) => [GroupNonUniformUMin, GroupNonUniformSMin, GroupNonUniformFMin],
        ("max", false) => [GroupNonUniformUMax, GroupNonUniformSMax, GroupNonUniformFMax],
        ("and", false) => [GroupNonUniformBitwiseAnd; 3],
        ("or", false) => [GroupNonUniformBitwiseOr; 3],
        ("xor", false) => [GroupNonUniformBitwiseXor; 3],
        ("logical_and", false) => [GroupNonUniformLogicalAnd; 3],
        ("logical_or", false) => [GroupNonUniformLogicalOr; 3],
        ("logical_xor", false) => [GroupNonUniformLogicalXor; 3],
        _ => return None,
    };
    let integer = if is_signed { signed } else { unsigned };
    let opcode = if is_float { float } else { integer };
    Some((opcode, Some(operation), [operator.starts_with("logical_"); 2]))
}

impl FunctionBuilder<'_, '_> {
    pub(super) fn define_work_item_query(&mut self, import: &Import) -> Definition {
        let Some(variable) = find_built_in_variable(import.symbol.name) else { return Ok(None) };
        Ok(Some(match import.parameters[..] {
            [] => self.emit_built_in(variable, import.result_type)?,
            _ => self.emit_value(Op::WorkItem(variable), import.result_type, &import.parameters),
        }))
    }

    pub(super) fn define_collective(&mut self, import: &Import) -> Definition {
        let (name, ty) = (import.symbol.name, import.result_type);
        let Some((group @ ("work" | "sub"), name)) = name.split_once("_group_") else {
            return Ok(None);
        };
        let is_float = ty.to_numeric()?.scalar.is_float();
        let collective = find_communication_op(name)
            .or_else(|| find_reduction(name, is_float, import.symbol.is_signed[0]));
        let Some((opcode, operation, [takes_boolean, returns_boolean])) = collective else {
            return Ok(None);
        };
        let mut operands = import.parameters.clone();
        if let Some(predicate) = operands.first_mut().filter(|_| takes_boolean) {
            *predicate = self.emit_is_nonzero(*predicate);
        }
        // The instruction takes the coordinates of a local id as one vector.
        if let (Opcode::GroupBroadcast, lanes @ (2 | 3)) =
            (opcode, operands.len().saturating_sub(1))
        {
            let scalar = self.get_value_type(operands[1]).to_numeric()?.scalar;
            let id_type = Type::Numeric(Numeric { scalar, lane_count: lanes as u8 });
            let coordinates = operands.split_off(1);
            operands.push(self.emit_value(
                Op::Swizzle((0..lanes as u32).collect()),
                id_type,
                &coordinates,
            ));
        }
        let op = Op::Collective { opcode, operation, sub_group: group == "sub" };
        if !returns_boolean {
            return Ok(Some(self.emit_value(op, ty, &operands)));
        }
        let result = self.emit_value(op, Type::BOOL, &operands);
        self.emit_truth_value(result, ty).map(Some)
    }

    /// As for `OpGroupAsyncCopy`, the copy is synchronous and waiting for it is a barrier.
    pub(super) fn define_group_copy(&mut self, import: &Import) -> Definition {
        let operands = match (import.symbol.name, &import.parameters[..]) {
            ("prefetch", _) => return Ok(Some(self.create_zero(Type::INT))),
            ("wait_group_events", _) => {
                let fence = create_buffer_fence(SyncScope::WorkGroup);
                let barrier = Op::Barrier { fence, sub_group: false };
                return Ok(Some(self.emit_value(barrier, Type::Void, &[])));
            }
            ("async_work_group_copy", &[target, source, count, _]) => {
                [target, source, count, self.emit_integer(Type::LONG, 1)?]
            }
            ("async_work_group_strided_copy", &[target, source, count, stride, _]) => {
                [target, source, count, stride]
            }
            _ => return Ok(None),
        };
        let Some(element_size) = import.symbol.element_size else { return Ok(None) };
        self.emit_void(Op::GroupCopy(Layout::with_natural_alignment(element_size)), &operands);
        Ok(Some(self.create_zero(import.result_type)))
    }
}
