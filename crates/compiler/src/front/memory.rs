//! Lowers variables, pointer operations, loads and stores.

use spirv::{BuiltIn, MemoryAccess, Op as Opcode, Word};

use super::Definition;
use super::annotations::parse_alignment;
use super::body::{FunctionBuilder, TypedValue};
use super::reader::Instruction;
use crate::error::{Result, ensure, error};
use crate::ir::{AddressSpace, Layout, Literal, MemoryAccessInfo, Op, Operands, Type, Value};

impl FunctionBuilder<'_, '_> {
    pub fn lower_variable(&mut self, instruction: Instruction) -> Result<()> {
        let [pointer, id] = instruction.get_words()?;
        let layout =
            self.frontend.get_variable_layout(id, self.frontend.types.get_pointee(pointer)?)?;
        let mut typed = TypedValue::new(self.emit_allocation(layout), pointer);
        typed.volatile = self.frontend.annotations.get_decorations(id).qualifiers.volatile;
        if let Some(initializer) = instruction.get_optional_word(3) {
            self.emit_store(typed, initializer, &[])?;
        }
        self.set_typed_result(instruction, typed)
    }

    pub fn emit_allocation(&mut self, layout: Layout) -> Value {
        self.emit_value(Op::Allocate(layout), Type::Pointer(AddressSpace::Private), &[])
    }

    /// Emits the callee's copy of a `ByVal` pointer argument.
    pub fn emit_private_copy(&mut self, id: Word, original: TypedValue) -> Result<Value> {
        let pointee = self.frontend.types.get_pointee(original.ty)?;
        let layout = self.frontend.get_variable_layout(id, pointee)?;
        let copy = self.emit_allocation(layout);
        let size = self.create_constant(Type::LONG, Literal::Bits(layout.size));
        let access =
            MemoryAccessInfo::with_alignment(self.frontend.types.get_layout(pointee)?.align);
        self.emit_void(Op::CopyMemory(access), &[copy, original.value, size]);
        Ok(self.emit_value(Op::Copy, self.get_value_type(original.value), &[copy]))
    }

    pub fn emit_built_in(&mut self, built_in: BuiltIn, ty: Type) -> Result<Value> {
        let numeric = ty.to_numeric()?;
        if !numeric.is_vector() {
            return Ok(self.emit_value(Op::WorkItem(built_in), ty, &[]));
        }
        let lanes: Operands = (0..numeric.lane_count.into())
            .map(|dimension| {
                let dimension = self.create_constant(Type::INT, Literal::Bits(dimension));
                self.emit_value(
                    Op::WorkItem(built_in),
                    Type::from_scalar(numeric.scalar),
                    &[dimension],
                )
            })
            .collect();
        Ok(self.emit_value(Op::Swizzle((0..numeric.lane_count.into()).collect()), ty, &lanes))
    }

    /// Copies a built-in variable to private memory in the prologue, and returns the copy's
    /// address.
    pub fn emit_built_in_copy(&mut self, built_in: BuiltIn, pointer: Word) -> Result<Value> {
        let ty = self.frontend.types.get_ir_type(self.frontend.types.get_pointee(pointer)?)?;
        let start = self.current_instructions.len();
        let operands = [self.emit_allocation(ty.get_layout()), self.emit_built_in(built_in, ty)?];
        self.emit_void(
            Op::Store(MemoryAccessInfo::with_alignment(ty.get_layout().align)),
            &operands,
        );
        self.prologue.extend(self.current_instructions.drain(start..));
        Ok(operands[0])
    }

    pub fn lower_load(&mut self, instruction: Instruction) -> Result<()> {
        let [_, id, pointer] = instruction.get_words()?;
        let ty = self.get_result_type(instruction)?;
        if let Some(&Definition::BuiltIn(built_in, _)) = self.frontend.definitions.get(&pointer) {
            self.built_ins.insert(id, built_in);
            let value = self.emit_built_in(built_in, ty)?;
            return self.set_result(instruction, value);
        }
        let pointer = self.get_typed_value(pointer)?;
        if let Some(sampler) = self.find_constant_sampler(pointer.value) {
            return self.set_result(instruction, sampler);
        }
        let access = parse_memory_operands(
            pointer,
            ty.get_layout().align,
            &mut instruction.get_words_from(3),
        )?;
        self.emit_result(instruction, Op::Load(access), &[pointer.value])
    }

    /// The sampler in the constant variable that `pointer` points to.
    fn find_constant_sampler(&self, pointer: Value) -> Option<Value> {
        let module = &self.frontend.module;
        let Value::Constant(id) = pointer else {
            return None;
        };
        let Literal::Address { variable, .. } = module[id].literal else {
            return None;
        };
        let initializer = module[variable].initializer?;
        (module[initializer].ty == Type::Sampler).then_some(Value::Constant(initializer))
    }

    pub fn lower_store(&mut self, instruction: Instruction) -> Result<()> {
        let [pointer, value] = instruction.get_words()?;
        let pointer = self.get_typed_value(pointer)?;
        self.emit_store(pointer, value, instruction.get_words_from(2))
    }

    fn emit_store(
        &mut self,
        pointer: TypedValue,
        value: Word,
        mut operands: &[Word],
    ) -> Result<()> {
        let value = self.get_value(value)?;
        let access = parse_memory_operands(
            pointer,
            self.get_value_type(value).get_layout().align,
            &mut operands,
        )?;
        self.emit_void(Op::Store(access), &[pointer.value, value]);
        Ok(())
    }

    pub fn lower_copy_memory(&mut self, instruction: Instruction) -> Result<()> {
        let [target, source] = instruction.get_words()?;
        let (target, source) = (self.get_typed_value(target)?, self.get_typed_value(source)?);
        let (size, natural_align, operands) = if instruction.opcode() == Opcode::CopyMemorySized {
            (self.get_value(instruction.get_word(2)?)?, 1, instruction.get_words_from(3))
        } else {
            let Layout { size, align } = self.get_pointee_layout(target)?;
            let size = self.create_constant(Type::LONG, Literal::Bits(size));
            (size, align, instruction.get_words_from(2))
        };
        // A single set of memory operands applies to both pointers; a second set applies to the
        // source.
        let mut remaining_operands = operands;
        let target_access = parse_memory_operands(target, natural_align, &mut remaining_operands)?;
        let mut source_operands =
            if remaining_operands.is_empty() { operands } else { remaining_operands };
        let source_access = parse_memory_operands(source, natural_align, &mut source_operands)?;
        let access = MemoryAccessInfo {
            align: target_access.align.min(source_access.align),
            volatile: target_access.volatile || source_access.volatile,
        };
        self.emit_void(Op::CopyMemory(access), &[target.value, source.value, size]);
        Ok(())
    }

    pub fn get_pointee_layout(&self, pointer: TypedValue) -> Result<Layout> {
        self.frontend.types.get_layout(self.frontend.types.get_pointee(pointer.ty)?)
    }

    pub fn lower_access_chain(&mut self, instruction: Instruction) -> Result<()> {
        let opcode = instruction.opcode();
        let mut pointer = self.get_typed_value(instruction.get_word(2)?)?;
        let indices = self.get_values(instruction.get_words_from(3))?;
        let path = self.frontend.compute_access_path(opcode, pointer.ty, &indices)?;
        let ty = self.get_value_type(pointer.value);
        pointer.packed |= path.packed;
        pointer.value = match pointer.value {
            base if path.indices.is_empty() && path.constant_offset == 0 => base,
            Value::Constant(base) if path.indices.is_empty() => self
                .create_constant(ty, self.frontend.offset_address(base, path.constant_offset, ty)?),
            base => {
                let operands: Operands = [base].into_iter().chain(path.indices).collect();
                let offset = Op::Offset {
                    strides: path.strides,
                    bytes: path.constant_offset,
                    in_bounds: opcode != Opcode::PtrAccessChain,
                };
                self.emit_value(offset, ty, &operands)
            }
        };
        self.set_typed_result(instruction, pointer)
    }

    pub fn lower_cast(&mut self, instruction: Instruction) -> Result<()> {
        let mut typed = self.get_typed_value(instruction.get_word(2)?)?;
        let (source_type, result_type) =
            (self.get_value_type(typed.value), self.get_result_type(instruction)?);
        // DPC++ casts a built-in variable to a global pointer, which cannot address the copy.
        typed.built_in &=
            matches!(result_type, Type::Pointer(space) if space != AddressSpace::Generic);
        typed.value = match (source_type, result_type) {
            _ if source_type == result_type || typed.built_in => typed.value,
            (Type::Pointer(_), Type::Pointer(_)) => {
                self.emit_value(Op::Copy, result_type, &[typed.value])
            }
            (Type::Pointer(_), _) => {
                let bits = self.emit_compute(Opcode::ConvertPtrToU, Type::LONG, &[typed.value]);
                self.emit_compute(Opcode::Bitcast, result_type, &[bits])
            }
            (_, Type::Pointer(_)) => {
                let bits = self.emit_compute(Opcode::Bitcast, Type::LONG, &[typed.value]);
                self.emit_compute(Opcode::ConvertUToPtr, result_type, &[bits])
            }
            _ => self.emit_compute(Opcode::Bitcast, result_type, &[typed.value]),
        };
        self.set_typed_result(instruction, typed)
    }

    pub fn lower_pointer_comparison(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, left, right] = instruction.get_words()?;
        let (left, right) = (self.get_typed_value(left)?, self.get_typed_value(right)?);
        let ty = self.get_result_type(instruction)?;
        let addresses = [left, right]
            .map(|pointer| self.emit_compute(Opcode::ConvertPtrToU, Type::LONG, &[pointer.value]));
        let value = match instruction.opcode() {
            Opcode::PtrEqual => self.emit_compute(Opcode::IEqual, ty, &addresses),
            Opcode::PtrNotEqual => self.emit_compute(Opcode::INotEqual, ty, &addresses),
            _ => {
                let stride = self.get_pointee_layout(left)?.size;
                ensure!(stride > 0, "the pointee type has size 0");
                let stride = self.create_constant(Type::LONG, Literal::Bits(stride));
                let bytes = self.emit_compute(Opcode::ISub, Type::LONG, &addresses);
                let element_count = self.emit_compute(Opcode::SDiv, Type::LONG, &[bytes, stride]);
                self.emit_compute(Opcode::SConvert, ty, &[element_count])
            }
        };
        self.set_result(instruction, value)
    }

    pub fn lower_size_of(&mut self, instruction: Instruction) -> Result<()> {
        let pointer = self.get_typed_value(instruction.get_word(2)?)?;
        let size =
            self.create_constant(Type::LONG, Literal::Bits(self.get_pointee_layout(pointer)?.size));
        let size = self.emit_compute(Opcode::UConvert, self.get_result_type(instruction)?, &[size]);
        self.set_result(instruction, size)
    }
}

/// Consumes one set of memory operands from the start of `operands`.
fn parse_memory_operands(
    pointer: TypedValue,
    natural_align: u64,
    operands: &mut &[Word],
) -> Result<MemoryAccessInfo> {
    let mask = MemoryAccess::from_bits_truncate(operands.split_off_first().copied().unwrap_or(0));
    let mut align = if pointer.packed { 1 } else { natural_align };
    if mask.contains(MemoryAccess::ALIGNED) {
        let word = operands.split_off_first();
        align = parse_alignment(
            *word.ok_or_else(|| error!("the Aligned memory operand has no value"))?,
        )?;
    }
    // Each of these hints has an id.
    for hint in [MemoryAccess::ALIAS_SCOPE_INTEL_MASK, MemoryAccess::NO_ALIAS_INTEL_MASK] {
        if mask.contains(hint) {
            operands.split_off_first();
        }
    }
    Ok(MemoryAccessInfo {
        align,
        volatile: pointer.volatile || mask.contains(MemoryAccess::VOLATILE),
    })
}
