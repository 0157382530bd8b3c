//! Imported barriers, fences, clocks, atomics and address space queries.
//!
//! Flags, memory orders and scopes are run-time parameters here, so the strongest value of each is
//! assumed.

use spirv::{MemorySemantics, Op as Opcode};

use super::{Definition, Import};
use crate::error::{Result, bail};
use crate::front::body::FunctionBuilder;
use crate::ir::{Fence, MemoryAccessInfo, Op, SyncScope, Type, Value};

const CLK_LOCAL_MEM_FENCE: u64 = 1;
const CLK_GLOBAL_MEM_FENCE: u64 = 2;

pub const fn create_buffer_fence(scope: SyncScope) -> Fence {
    Fence { local: true, global: true, image: false, scope, sequential: true }
}

/// `operation` is the name without `atomic_` or `atom_`, `fetch_` and `_explicit`.
fn find_atomic_opcode(operation: &str, is_signed: bool) -> Option<Opcode> {
    Some(match operation {
        "load" => Opcode::AtomicLoad,
        "store" | "init" => Opcode::AtomicStore,
        "xchg" | "exchange" => Opcode::AtomicExchange,
        "cmpxchg" | "compare_exchange_strong" | "compare_exchange_weak" => {
            Opcode::AtomicCompareExchange
        }
        "inc" => Opcode::AtomicIIncrement,
        "dec" => Opcode::AtomicIDecrement,
        "add" => Opcode::AtomicIAdd,
        "sub" => Opcode::AtomicISub,
        "min" if is_signed => Opcode::AtomicSMin,
        "min" => Opcode::AtomicUMin,
        "max" if is_signed => Opcode::AtomicSMax,
        "max" => Opcode::AtomicUMax,
        "and" => Opcode::AtomicAnd,
        "or" => Opcode::AtomicOr,
        "xor" => Opcode::AtomicXor,
        "flag_test_and_set" => Opcode::AtomicFlagTestAndSet,
        "flag_clear" => Opcode::AtomicFlagClear,
        _ => return None,
    })
}

impl FunctionBuilder<'_, '_> {
    pub(super) fn define_barrier(&mut self, import: &Import) -> Definition {
        let has_scope = import.parameters.len() > 1;
        let create_fence = |default_scope| Fence {
            image: true,
            ..create_buffer_fence(if has_scope { SyncScope::Device } else { default_scope })
        };
        let op = match import.symbol.name {
            "barrier" | "work_group_barrier" => {
                Op::Barrier { fence: create_fence(SyncScope::WorkGroup), sub_group: false }
            }
            "sub_group_barrier" => {
                Op::Barrier { fence: create_fence(SyncScope::SubGroup), sub_group: true }
            }
            "mem_fence" | "read_mem_fence" | "write_mem_fence" => {
                Op::Fence(create_buffer_fence(SyncScope::WorkGroup))
            }
            "atomic_work_item_fence" => Op::Fence(create_fence(SyncScope::Device)),
            _ => return Ok(None),
        };
        Ok(Some(self.emit_value(op, Type::Void, &[])))
    }

    pub(super) fn define_clock(&mut self, import: &Import) -> Definition {
        let name = import.symbol.name.strip_prefix("clock_read_");
        let scope = match name.map(|name| name.trim_start_matches("hilo_")) {
            Some("sub_group") => SyncScope::SubGroup,
            Some("work_group") => SyncScope::WorkGroup,
            Some("device") => SyncScope::Device,
            _ => return Ok(None),
        };
        Ok(Some(self.emit_value(Op::Clock(scope), import.result_type, &[])))
    }

    pub(super) fn define_atomic(&mut self, import: &Import) -> Definition {
        let name = import.symbol.name;
        let Some(suffix) = name.strip_prefix("atomic_").or(name.strip_prefix("atom_")) else {
            return Ok(None);
        };
        let operation = suffix.trim_start_matches("fetch_").trim_end_matches("_explicit");
        let Some(opcode) = find_atomic_opcode(operation, import.symbol.is_signed[0]) else {
            return Ok(None);
        };
        // The functions of OpenCL C 1.x are relaxed, and `atomic_init` is not atomic.
        let is_relaxed = "add sub xchg inc dec cmpxchg min max and or xor init"
            .split(' ')
            .any(|relaxed_name| relaxed_name == suffix);
        let fence = (!is_relaxed).then_some(Op::Fence(create_buffer_fence(SyncScope::Device)));
        fence.iter().for_each(|fence| self.emit_void(fence.clone(), &[]));
        let result = self.emit_atomic_operation(import, operation, opcode)?;
        fence.iter().for_each(|fence| self.emit_void(fence.clone(), &[]));
        Ok(Some(result))
    }

    fn emit_atomic_operation(
        &mut self,
        import: &Import,
        operation: &str,
        opcode: Opcode,
    ) -> Result<Value> {
        use Opcode::*;
        match (opcode, &import.parameters[..]) {
            (AtomicCompareExchange, &[pointer, expected, desired]) if operation == "cmpxchg" => {
                let operands = [expected, desired, expected];
                self.emit_relaxed_atomic(opcode, pointer, import.result_type, &operands, true)
            }
            (AtomicCompareExchange, &[pointer, expected_pointer, desired, ..]) => {
                let is_exchanged =
                    self.emit_compare_exchange(pointer, expected_pointer, desired)?;
                self.emit_truth_value(is_exchanged, import.result_type)
            }
            (AtomicLoad | AtomicIIncrement | AtomicIDecrement, &[pointer, ..]) => {
                self.emit_relaxed_atomic(opcode, pointer, import.result_type, &[], true)
            }
            (AtomicFlagClear, &[pointer, ..]) => {
                self.emit_relaxed_atomic(opcode, pointer, Type::INT, &[], true)
            }
            (AtomicFlagTestAndSet, &[pointer, ..]) => {
                let old_value = self.emit_relaxed_atomic(opcode, pointer, Type::INT, &[], true)?;
                let was_set = self.emit_is_nonzero(old_value);
                self.emit_truth_value(was_set, import.result_type)
            }
            (_, &[pointer, value, ..]) => {
                let ty = self.get_value_type(value);
                let (opcode, value) = match opcode {
                    AtomicStore | AtomicExchange => (opcode, value),
                    _ if !ty.to_numeric()?.scalar.is_float() => (opcode, value),
                    AtomicIAdd => (AtomicFAddEXT, value),
                    AtomicISub => (AtomicFAddEXT, self.emit_compute(FNegate, ty, &[value])),
                    AtomicUMin => (AtomicFMinEXT, value),
                    AtomicUMax => (AtomicFMaxEXT, value),
                    _ => bail!("atomic {operation} of {ty} is not supported"),
                };
                self.emit_relaxed_atomic(opcode, pointer, ty, &[value], true)
            }
            _ => bail!("atomic {operation} has too few parameters"),
        }
    }

    /// Compares bit patterns. On failure only, `expected_pointer` receives the old value.
    fn emit_compare_exchange(
        &mut self,
        pointer: Value,
        expected_pointer: Value,
        desired: Value,
    ) -> Result<Value> {
        let scalar = self.get_value_type(desired).to_numeric()?.scalar;
        let (ty, access) = (
            Type::from_scalar(scalar.to_integer_type()),
            MemoryAccessInfo::with_alignment(scalar.get_size()),
        );
        let desired = self.emit_compute(Opcode::Bitcast, ty, &[desired]);
        let expected = self.emit_value(Op::Load(access), ty, &[expected_pointer]);
        let operands = [expected, desired, expected];
        let old_value =
            self.emit_relaxed_atomic(Opcode::AtomicCompareExchange, pointer, ty, &operands, true)?;
        let is_exchanged = self.emit_compute(Opcode::IEqual, Type::BOOL, &[old_value, expected]);

        // After a success, another work-item may own `expected_pointer`, so nothing is stored.
        let source = self.emit_allocation(ty.get_layout());
        self.emit_void(Op::Store(access), &[source, old_value]);
        let sizes =
            [self.create_zero(Type::LONG), self.emit_integer(Type::LONG, scalar.get_size())?];
        let size = self.emit_value(Op::Select, Type::LONG, &[is_exchanged, sizes[0], sizes[1]]);
        self.emit_void(Op::CopyMemory(access), &[expected_pointer, source, size]);
        Ok(is_exchanged)
    }

    pub(super) fn define_address_query(&mut self, import: &Import) -> Definition {
        let ty = import.result_type;
        Ok(Some(match import.symbol.name {
            "to_global" | "to_local" | "to_private" => {
                self.emit_value(Op::AddressSpaceCast, ty, &import.parameters)
            }
            "get_fence" => {
                let semantics =
                    self.emit_value(Op::PointerSemantics, Type::INT, &import.parameters);
                let local_bits = MemorySemantics::WORKGROUP_MEMORY.bits().into();
                let local_semantics = self.emit_integer(Type::INT, local_bits)?;
                let operands = [
                    self.emit_compute(Opcode::IEqual, Type::BOOL, &[semantics, local_semantics]),
                    self.emit_integer(ty, CLK_LOCAL_MEM_FENCE)?,
                    self.emit_integer(ty, CLK_GLOBAL_MEM_FENCE)?,
                ];
                self.emit_value(Op::Select, ty, &operands)
            }
            _ => return Ok(None),
        }))
    }
}
