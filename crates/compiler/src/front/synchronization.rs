//! Lowers barriers, atomics and collective instructions.
//!
//! OpenCL C 1.2 has only relaxed atomics, so a stronger memory order adds fences around one.

use spirv::{GroupOperation, MemorySemantics, Op as Opcode, Scope, Word};

use super::body::FunctionBuilder;
use super::reader::Instruction;
use crate::error::{Result, bail, ensure};
use crate::ir::{Atomic, Fence, Literal, MemoryAccessInfo, Op, SyncScope, Type, Value};

const ACQUIRE_MASK: MemorySemantics = MemorySemantics::ACQUIRE
    .union(MemorySemantics::ACQUIRE_RELEASE)
    .union(MemorySemantics::SEQUENTIALLY_CONSISTENT);
const RELEASE_MASK: MemorySemantics = MemorySemantics::RELEASE
    .union(MemorySemantics::ACQUIRE_RELEASE)
    .union(MemorySemantics::SEQUENTIALLY_CONSISTENT);
const BUFFER_MEMORY_MASK: MemorySemantics =
    MemorySemantics::WORKGROUP_MEMORY.union(MemorySemantics::CROSS_WORKGROUP_MEMORY);

impl FunctionBuilder<'_, '_> {
    /// Non-constant semantics are treated as the strongest.
    fn get_semantics(&mut self, id: Word) -> Result<MemorySemantics> {
        let value = self.get_value(id)?;
        let strongest = MemorySemantics::SEQUENTIALLY_CONSISTENT | BUFFER_MEMORY_MASK;
        let known_bits = self.frontend.get_known_integer(value);
        Ok(known_bits.map_or(strongest, |bits| MemorySemantics::from_bits_truncate(bits as u32)))
    }

    fn get_scope(&mut self, id: Word) -> Result<Option<Scope>> {
        let value = self.get_value(id)?;
        Ok(self.frontend.get_known_integer(value).and_then(|scope| Scope::from_u32(scope as u32)))
    }

    pub fn is_sub_group_scope(&mut self, execution_scope: Word) -> Result<bool> {
        match self.get_scope(execution_scope)? {
            Some(Scope::Workgroup) => Ok(false),
            Some(Scope::Subgroup) => Ok(true),
            _ => bail!("the execution scope is neither Workgroup nor Subgroup"),
        }
    }

    fn get_sync_scope(&mut self, scope: Word) -> Result<SyncScope> {
        Ok(match self.get_scope(scope)? {
            Some(Scope::Invocation | Scope::Subgroup) => SyncScope::SubGroup,
            Some(Scope::Workgroup) => SyncScope::WorkGroup,
            _ => SyncScope::Device,
        })
    }

    fn create_fence(&mut self, scope: Word, semantics: MemorySemantics) -> Result<Fence> {
        Ok(Fence {
            local: semantics.contains(MemorySemantics::WORKGROUP_MEMORY),
            global: semantics.contains(MemorySemantics::CROSS_WORKGROUP_MEMORY),
            image: semantics.contains(MemorySemantics::IMAGE_MEMORY),
            scope: self.get_sync_scope(scope)?,
            sequential: semantics.contains(MemorySemantics::SEQUENTIALLY_CONSISTENT),
        })
    }

    pub fn lower_barrier(&mut self, instruction: Instruction) -> Result<()> {
        let is_control_barrier = instruction.opcode() == Opcode::ControlBarrier;
        let scope_index = usize::from(is_control_barrier);
        let semantics = self.get_semantics(instruction.get_word(scope_index + 1)?)?;
        let fence = self.create_fence(instruction.get_word(scope_index)?, semantics)?;
        let op = if is_control_barrier {
            let sub_group = self.is_sub_group_scope(instruction.get_word(0)?)?;
            Op::Barrier { fence, sub_group }
        } else {
            Op::Fence(fence)
        };
        self.emit_void(op, &[]);
        Ok(())
    }

    pub fn lower_clock(&mut self, instruction: Instruction) -> Result<()> {
        let scope = self.get_sync_scope(instruction.get_word(2)?)?;
        self.emit_result(instruction, Op::Clock(scope), &[])
    }

    pub fn lower_atomic(&mut self, instruction: Instruction) -> Result<()> {
        let opcode = instruction.opcode();
        let has_result = !matches!(opcode, Opcode::AtomicStore | Opcode::AtomicFlagClear);
        let [pointer, scope, semantics, ref rest @ ..] =
            *instruction.get_words_from(2 * has_result as usize)
        else {
            bail!("expected the Pointer, Memory and Semantics operands");
        };
        let pointer = self.get_typed_value(pointer)?;
        let ty = self.frontend.types.get_ir_type(self.frontend.types.get_pointee(pointer.ty)?)?;
        let semantics = self.get_semantics(semantics)?;
        let fence = self.create_fence(scope, semantics | BUFFER_MEMORY_MASK)?;
        let is_ordered = semantics.intersects(ACQUIRE_MASK | RELEASE_MASK);
        let operands = self.get_values(rest)?;

        if semantics.intersects(RELEASE_MASK) {
            self.emit_void(Op::Fence(fence), &[]);
        }
        let mut old_value =
            self.emit_relaxed_atomic(opcode, pointer.value, ty, &operands, is_ordered)?;
        if semantics.intersects(ACQUIRE_MASK) {
            self.emit_void(Op::Fence(fence), &[]);
        }
        if opcode == Opcode::AtomicFlagTestAndSet {
            let zero = self.create_zero(ty);
            old_value = self.emit_compute(Opcode::INotEqual, Type::BOOL, &[old_value, zero]);
        }
        if has_result {
            self.set_result(instruction, old_value)?;
        }
        Ok(())
    }

    /// Returns the old value.
    pub fn emit_relaxed_atomic(
        &mut self,
        opcode: Opcode,
        pointer: Value,
        ty: Type,
        operands: &[Value],
        is_ordered: bool,
    ) -> Result<Value> {
        let numeric = ty.to_numeric()?;
        ensure!(
            !numeric.is_vector() && numeric.get_size() >= 4,
            "atomics on {numeric} are not supported"
        );
        let (zero, one) = (self.create_zero(ty), self.create_constant(ty, Literal::Bits(1)));
        let (atomic, value) = match (opcode, operands) {
            (Opcode::AtomicLoad, []) if !is_ordered => {
                let volatile = MemoryAccessInfo { align: numeric.get_size(), volatile: true };
                return Ok(self.emit_value(Op::Load(volatile), ty, &[pointer]));
            }
            (
                Opcode::AtomicCompareExchange | Opcode::AtomicCompareExchangeWeak,
                &[_, value, expected],
            ) => {
                let op = Op::Atomic(Atomic::CompareExchange);
                return Ok(self.emit_value(op, ty, &[pointer, value, expected]));
            }
            (Opcode::AtomicLoad, []) => (Atomic::Add, zero),
            (Opcode::AtomicFlagClear, []) => (Atomic::Exchange, zero),
            (Opcode::AtomicFlagTestAndSet, []) => (Atomic::Exchange, one),
            (Opcode::AtomicIIncrement, []) => (Atomic::Add, one),
            (Opcode::AtomicIDecrement, []) => (Atomic::Subtract, one),
            (Opcode::AtomicStore | Opcode::AtomicExchange, &[value]) => (Atomic::Exchange, value),
            (Opcode::AtomicIAdd, &[value]) => (Atomic::Add, value),
            (Opcode::AtomicISub, &[value]) => (Atomic::Subtract, value),
            (Opcode::AtomicSMin, &[value]) => (Atomic::SignedMin, value),
            (Opcode::AtomicUMin, &[value]) => (Atomic::UnsignedMin, value),
            (Opcode::AtomicSMax, &[value]) => (Atomic::SignedMax, value),
            (Opcode::AtomicUMax, &[value]) => (Atomic::UnsignedMax, value),
            (Opcode::AtomicAnd, &[value]) => (Atomic::And, value),
            (Opcode::AtomicOr, &[value]) => (Atomic::Or, value),
            (Opcode::AtomicXor, &[value]) => (Atomic::Xor, value),
            (Opcode::AtomicFAddEXT, &[value]) => (Atomic::FloatAdd, value),
            (Opcode::AtomicFMinEXT, &[value]) => (Atomic::FloatMin, value),
            (Opcode::AtomicFMaxEXT, &[value]) => (Atomic::FloatMax, value),
            _ => bail!("invalid number of value operands: {}", operands.len()),
        };
        Ok(self.emit_value(Op::Atomic(atomic), ty, &[pointer, value]))
    }

    /// Each work-item copies its elements synchronously, so waiting for the copy is a barrier.
    pub fn lower_group_copy(&mut self, instruction: Instruction) -> Result<()> {
        let is_wait = instruction.opcode() == Opcode::GroupWaitEvents;
        let scope = instruction.get_word(if is_wait { 0 } else { 2 })?;
        ensure!(!self.is_sub_group_scope(scope)?, "an asynchronous copy requires Workgroup scope");
        if is_wait {
            let fence = self.create_fence(scope, BUFFER_MEMORY_MASK)?;
            let sub_group = false;
            self.emit_void(Op::Barrier { fence, sub_group }, &[]);
            return Ok(());
        }
        let [_, _, _, target, source, count, stride] = instruction.get_words()?;
        let element_layout =
            self.get_typed_value(target).and_then(|target| self.get_pointee_layout(target))?;
        let operands = self.get_values(&[target, source, count, stride])?;
        self.emit_void(Op::GroupCopy(element_layout), &operands);
        let event = self.create_zero(Type::LONG);
        self.set_result(instruction, event)
    }

    pub fn lower_collective(&mut self, instruction: Instruction) -> Result<()> {
        let opcode = instruction.opcode();
        let has_operation = (Opcode::GroupIAdd..=Opcode::GroupSMax).contains(&opcode)
            || (Opcode::GroupNonUniformIAdd..=Opcode::GroupNonUniformLogicalXor).contains(&opcode)
            || (Opcode::GroupIMulKHR..=Opcode::GroupLogicalXorKHR).contains(&opcode)
            || opcode == Opcode::GroupNonUniformBallotBitCount;
        let operation =
            has_operation.then(|| instruction.get_enumerant(3, GroupOperation::from_u32));
        let operation = operation.transpose()?;
        let op = Op::Collective {
            opcode,
            operation,
            sub_group: self.is_sub_group_scope(instruction.get_word(2)?)?,
        };
        self.lower_with_operands(instruction, op, 3 + usize::from(operation.is_some()))
    }
}
