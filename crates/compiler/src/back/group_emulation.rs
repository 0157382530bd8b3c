//! Emits the group instructions that the vendor has no function for. SYCL has no optional group
//! algorithms, so its programs use them on any device.
//!
//! A work-group collective goes through local memory. On a device without sub-groups, each
//! work-item is a sub-group of its own, which is also the size that SYCL reports there.

use spirv::{BuiltIn, GroupOperation, Op as Opcode};

use super::collective::{ValueKind, get_reduction_operator};
use super::function::FunctionWriter;
use super::synchronization::{LOCAL_LINEAR_ID, LOCAL_LINEAR_SIZE, get_mask_relation};
use super::{append, syntax};
use crate::error::{Result, bail, ensure};
use crate::ir::{COLLECTIVE_SCRATCH_SLOTS, Instruction, Numeric, Scalar, Type, Value};

const BARRIER: &str = "barrier(CLK_LOCAL_MEM_FENCE);";

/// The identity of a reduction's `operator` on scalars of type `ty`.
fn format_identity(operator: &str, kind: ValueKind, ty: Numeric) -> String {
    let all_ones = ty.scalar.truncate_bits(u64::MAX);
    let bits = match (operator, kind) {
        ("min", ValueKind::Float) => return format!("({ty})INFINITY"),
        ("max", ValueKind::Float) => return format!("({ty})-INFINITY"),
        ("mul" | "logical_and", _) => return format!("({ty})1"),
        ("min", ValueKind::Signed) => all_ones >> 1,
        ("max", ValueKind::Signed) => all_ones ^ all_ones >> 1,
        ("min" | "and", _) => all_ones,
        _ => 0,
    };
    syntax::format_scalar(ty.scalar, bits)
}

/// Applies `operator` to the variables `total` and `next`.
fn format_combination(operator: &str, kind: ValueKind, ty: Numeric) -> String {
    let signed_type = syntax::format_signed_type(ty);
    match (operator.trim_start_matches("logical_"), kind) {
        ("min" | "max", ValueKind::Float) => format!("f{operator}(total, next)"),
        ("min" | "max", ValueKind::Signed) => {
            format!("{operator}(({signed_type})total, ({signed_type})next)")
        }
        ("min" | "max", _) => format!("{operator}(total, next)"),
        ("add", _) => "total + next".to_owned(),
        // C would multiply narrow integers as `int`, which can overflow.
        ("mul", ValueKind::Unsigned) => "(ulong)total * next".to_owned(),
        ("mul", _) => "total * next".to_owned(),
        ("and", _) => "total & next".to_owned(),
        ("or", _) => "total | next".to_owned(),
        _ => "total ^ next".to_owned(),
    }
}

impl FunctionWriter<'_> {
    pub fn emit_emulated_collective(
        &self,
        instruction: &Instruction,
        opcode: Opcode,
        operation: Option<GroupOperation>,
    ) -> Result<String> {
        let Some((&scratch, operands)) = instruction.operands.split_last() else {
            bail!("the collective has no scratch operand");
        };
        let (result, ty) =
            (self.format_result(instruction)?, self.get_result_type(instruction).to_numeric()?);
        Self::find_collective_function(opcode, operation, false, operands, ty)?;
        let value = self.format_operand_as(operands[0], Type::Numeric(ty))?;
        // A Boolean is stored as a byte, and the lanes of a Boolean vector are bytes.
        let slot_type = match ty.to_lane_type() {
            lane_type if lane_type.scalar == Scalar::Bool => lane_type.with_scalar(Scalar::I8),
            lane_type => lane_type,
        };
        let mut text = format!(
            "{{ __local {slot_type} *slots = (__local {slot_type} *){};\n    \
             uint id = {LOCAL_LINEAR_ID};\n    uint count = {LOCAL_LINEAR_SIZE};",
            self.format_operand(scratch)?
        );
        for lane in 0..ty.lane_count {
            let [value, result] = [&value, &result].map(|name| syntax::format_lane(name, ty, lane));
            let reduction_opcode = match opcode {
                Opcode::GroupAll => Opcode::GroupLogicalAndKHR,
                Opcode::GroupAny => Opcode::GroupLogicalOrKHR,
                _ => opcode,
            };
            text += &match get_reduction_operator(reduction_opcode) {
                Some(operator) => format_scan(&result, &value, slot_type, operator, operation),
                None => format!(
                    "\n    if (id == {}) slots[0] = {value};\n    \
                     {BARRIER} {result} = slots[0]; {BARRIER}",
                    self.format_linear_id(operands[1])?
                ),
            };
        }
        Ok(text + " }")
    }

    fn format_linear_id(&self, id: Value) -> Result<String> {
        let (id, ty) = self.format_numeric(id)?;
        ensure!(ty.scalar.is_integer() && ty.lane_count <= 3, "invalid local id type {ty}");
        Ok((0..ty.lane_count).rfold("0".to_owned(), |outer, axis| {
            format!("({outer} * get_local_size({axis}) + {})", syntax::format_lane(&id, ty, axis))
        }))
    }

    /// The value of a sub-group built-in on a device without sub-groups.
    pub fn format_single_item_query(
        &self,
        instruction: &Instruction,
        built_in: BuiltIn,
    ) -> Result<Option<String>> {
        use BuiltIn::*;
        Ok(Some(match (built_in, instruction.get_operands()) {
            _ if self.emitter.target.has_sub_groups => return Ok(None),
            (SubgroupSize | SubgroupMaxSize, _) => "1".to_owned(),
            (SubgroupLocalInvocationId, _) => "0".to_owned(),
            (SubgroupId, _) => LOCAL_LINEAR_ID.to_owned(),
            (NumSubgroups | NumEnqueuedSubgroups, _) => LOCAL_LINEAR_SIZE.to_owned(),
            (_, Ok([word_index])) if let Some(relation) = get_mask_relation(built_in) => {
                let includes_own_bit = matches!(relation, "eq" | "ge" | "le");
                format!("{includes_own_bit} && {} == 0", self.format_scalar_integer(word_index)?.0)
            }
            _ => return Ok(None),
        }))
    }

    /// A collective of a sub-group of one work-item. The operands have been checked.
    pub fn format_single_item_collective(
        &self,
        operands: &[Value],
        opcode: Opcode,
        operation: Option<GroupOperation>,
        ty: Numeric,
    ) -> Result<String> {
        use Opcode::*;
        let Some(&value) = operands.first() else { return Ok("true".to_owned()) };
        let value = self.format_operand(value)?;
        let is_exclusive = operation == Some(GroupOperation::ExclusiveScan);
        Ok(match opcode {
            _ if is_exclusive && let Some((operator, kind)) = get_reduction_operator(opcode) => {
                format!("({ty})({})", format_identity(operator, kind, ty.to_lane_type()))
            }
            GroupNonUniformAllEqual => "true".to_owned(),
            GroupNonUniformBallot => format!("(uint4)((uint){value}, 0u, 0u, 0u)"),
            GroupNonUniformBallotFindLSB | GroupNonUniformBallotFindMSB => "0".to_owned(),
            GroupNonUniformBallotBitCount if is_exclusive => "0".to_owned(),
            GroupNonUniformBallotBitCount
            | GroupNonUniformInverseBallot
            | GroupNonUniformBallotBitExtract => format!("{value}.x & 1"),
            _ => value,
        })
    }
}

/// The work-group is scanned in chunks that fit the slots. The last slot holds the running total.
fn format_scan(
    result: &str,
    value: &str,
    ty: Numeric,
    (operator, kind): (&str, ValueKind),
    operation: Option<GroupOperation>,
) -> String {
    let (identity, combination) =
        (format_identity(operator, kind, ty), format_combination(operator, kind, ty));
    let (slot_count, is_exclusive) =
        (COLLECTIVE_SCRATCH_SLOTS, operation == Some(GroupOperation::ExclusiveScan));
    let (combine, store) = (format!("total = {combination};"), "slots[i] = total;".to_owned());
    let steps = if is_exclusive { [store, combine] } else { [combine, store] }.join(" ");
    let mut text = format!(
        "
    for (uint start = 0; start < count; start += {slot_count}) {{
      if (id - start < {slot_count}) slots[id - start] = {value};
      {BARRIER}
      if (id == 0) {{
        {ty} total = start ? slots[{slot_count}] : {identity};
        for (uint i = 0; i < min(count - start, {slot_count}u); i++) {{
          {ty} next = slots[i]; {steps}
        }}
        slots[{slot_count}] = total;
      }}
      {BARRIER}
      "
    );
    match operation {
        None | Some(GroupOperation::Reduce) => append!(text, "{result} = slots[{slot_count}];"),
        _ => append!(text, "if (id - start < {slot_count}) {result} = slots[id - start];"),
    }
    text + "\n      " + BARRIER + "\n    }"
}
