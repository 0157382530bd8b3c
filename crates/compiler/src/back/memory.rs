//! Emits loads, stores, pointer arithmetic and aggregate accesses.

use spirv::MemorySemantics;

use super::function::FunctionWriter;
use super::{Emitter, append, syntax};
use crate::error::{Result, bail, ensure};
use crate::ir::{
    AddressSpace, ConstantId, Instruction, Layout, Literal, MemoryAccessInfo, Scalar, Type, Value,
};

/// A pointer that OpenCL C can dereference.
#[derive(Clone)]
pub struct Pointer {
    pub space: AddressSpace,
    pub expression: String,
}

impl Pointer {
    pub fn with_offset(&self, bytes: impl std::fmt::Display) -> Self {
        Self { space: self.space, expression: format!("({} + {bytes})", self.expression) }
    }

    /// A pointer to the bytes of the aggregate variable `aggregate`.
    fn from_aggregate(aggregate: &str) -> Self {
        Self { space: AddressSpace::Private, expression: format!("{aggregate}.bytes") }
    }
}

impl Emitter<'_> {
    /// The memory at `pointer` as an lvalue of type `ty`.
    pub fn format_lvalue(
        &self,
        pointer: &Pointer,
        ty: Type,
        access: MemoryAccessInfo,
    ) -> Result<String> {
        let align = access.align.min(ty.get_layout().align);
        let name = match ty {
            Type::Aggregate(Layout { size, .. }) => {
                self.format_type(Type::Aggregate(Layout::without_padding(size, access.align)))?
            }
            Type::BOOL => {
                return self.format_lvalue(pointer, Type::from_scalar(Scalar::I8), access);
            }
            Type::Numeric(_) | Type::Pointer(_) => {
                let name = match ty {
                    Type::Pointer(space) => format!("{}_pointer_a{align}", space.get_name()),
                    _ => format!("{ty}_a{align}"),
                };
                if !self.preamble.borrow().alias_types.contains_key(&name) {
                    let alias = (self.format_type(ty)?, align);
                    self.preamble.borrow_mut().alias_types.insert(name.clone(), alias);
                }
                name
            }
            _ => bail!("{ty} cannot be stored in memory"),
        };
        let volatile = if access.volatile { "volatile " } else { "" };
        Ok(format!(
            "*({volatile}{} {name} *){}",
            self.get_qualifier(pointer.space),
            pointer.expression
        ))
    }

    pub fn format_load(
        &self,
        destination: &str,
        ty: Type,
        source: &Pointer,
        access: MemoryAccessInfo,
    ) -> Result<String> {
        if let Type::Aggregate(layout) = ty {
            return self.format_copy(
                &Pointer::from_aggregate(destination),
                source,
                layout.size,
                clamp_alignment(access, layout),
            );
        }
        let lvalue = self.format_lvalue(source, ty, access)?;
        Ok(match ty {
            Type::Numeric(numeric) if numeric.scalar == Scalar::Bool => {
                format!("{destination} = {lvalue} != {};", syntax::format_zero(numeric))
            }
            _ => format!("{destination} = {lvalue};"),
        })
    }

    pub fn format_store(
        &self,
        destination: &Pointer,
        value: &str,
        ty: Type,
        access: MemoryAccessInfo,
    ) -> Result<String> {
        ensure!(destination.space != AddressSpace::Constant, "constant memory cannot be written");
        match ty {
            Type::Aggregate(layout) => self.format_copy(
                destination,
                &Pointer::from_aggregate(value),
                layout.size,
                clamp_alignment(access, layout),
            ),
            _ => Ok(format!("{} = {value};", self.format_lvalue(destination, ty, access)?)),
        }
    }

    pub fn format_copy(
        &self,
        destination: &Pointer,
        source: &Pointer,
        size: u64,
        access: MemoryAccessInfo,
    ) -> Result<String> {
        ensure!(destination.space != AddressSpace::Constant, "constant memory cannot be written");
        if size == 0 {
            return Ok(";".to_owned());
        }
        let ty = Type::Aggregate(Layout { size, align: 1 });
        Ok(format!(
            "{} = {};",
            self.format_lvalue(destination, ty, access)?,
            self.format_lvalue(source, ty, access)?
        ))
    }

    /// Stores the constant `address` at `offset` bytes from `base`.
    pub fn format_address_store(
        &self,
        space: AddressSpace,
        base: &str,
        offset: u64,
        address: ConstantId,
    ) -> Result<String> {
        let text = base.to_owned();
        let destination = Pointer { space, expression: text }.with_offset(offset);
        self.format_store(
            &destination,
            &self.format_constant(address)?,
            self.module[address].ty,
            MemoryAccessInfo::with_alignment(1),
        )
    }
}

/// Limits the alignment of `access` to that of the aggregate variable on its other side.
fn clamp_alignment(access: MemoryAccessInfo, layout: Layout) -> MemoryAccessInfo {
    MemoryAccessInfo { align: access.align.min(layout.align), ..access }
}

impl FunctionWriter<'_> {
    /// Emits a plain load, store or copy. Unlike a built-in function, that works on the vendor's
    /// generic pointers.
    pub fn access_memory(
        &self,
        pointer: Value,
        emit_statement: impl Fn(&Pointer) -> Result<String>,
    ) -> Result<String> {
        if self.emitter.target.has_generic_pointers && self.get_value_type(pointer) == Type::GENERIC
        {
            let expression = self.format_operand(pointer)?;
            return emit_statement(&Pointer { space: AddressSpace::Generic, expression });
        }
        self.dispatch_address_space(pointer, emit_statement)
    }

    /// Emits the statement for each address space that `pointer` may point into, with a run-time
    /// dispatch if there are several.
    pub fn dispatch_address_space(
        &self,
        pointer: Value,
        emit_statement: impl Fn(&Pointer) -> Result<String>,
    ) -> Result<String> {
        let (space, text) =
            (self.get_value_type(pointer).to_address_space()?, self.format_operand(pointer)?);
        if space != AddressSpace::Generic {
            return emit_statement(&Pointer { space, expression: text });
        }
        let [local, private, global] =
            [AddressSpace::Local, AddressSpace::Private, AddressSpace::Global].map(|space| {
                let text =
                    self.emitter.format_pointer_cast(text.clone(), AddressSpace::Generic, space);
                emit_statement(&Pointer { space, expression: text })
            });
        // On a CPU every test may succeed, and only the global functions are then always correct.
        if self.emitter.target.has_generic_pointers {
            return Ok(format!(
                "if (is_global({text})) {{ {} }}\n  else if (is_local({text})) {{ {} }}\n  else {{ {} }}",
                global?, local?, private?
            ));
        }
        Ok(format!(
            "if (is_local({text})) {{ {} }}\n  else if (is_private({text})) {{ {} }}\n  else {{ {} }}",
            local?, private?, global?
        ))
    }

    pub fn emit_load(&self, instruction: &Instruction, access: MemoryAccessInfo) -> Result<String> {
        let [pointer] = instruction.get_operands()?;
        let (result, ty) = (self.format_result(instruction)?, self.get_result_type(instruction));
        self.access_memory(pointer, |source| self.emitter.format_load(&result, ty, source, access))
    }

    pub fn emit_store(
        &self,
        instruction: &Instruction,
        access: MemoryAccessInfo,
    ) -> Result<String> {
        let [pointer, value] = instruction.get_operands()?;
        let (text, ty) = (self.format_operand(value)?, self.get_value_type(value));
        self.access_memory(pointer, |destination| {
            self.emitter.format_store(destination, &text, ty, access)
        })
    }

    pub fn emit_copy_memory(
        &self,
        instruction: &Instruction,
        access: MemoryAccessInfo,
    ) -> Result<String> {
        let [target, source, size] = instruction.get_operands()?;
        let count = self.format_scalar_integer(size)?.0;
        let emit_copy = |destination: &Pointer, source: &Pointer| {
            if let Value::Constant(id) = size
                && let Literal::Bits(size) = self.emitter.module[id].literal
                && size <= crate::limits::MAX_VARIABLE_BYTES
            {
                return self.emitter.format_copy(destination, source, size, access);
            }
            let byte_copy = self.emitter.format_copy(
                &destination.with_offset('i'),
                &source.with_offset('i'),
                1,
                access,
            )?;
            Ok(format!("for (ulong i = 0; i < {count}; i++) {byte_copy}"))
        };
        self.access_memory(target, |destination| {
            self.access_memory(source, |source| emit_copy(destination, source))
        })
    }

    pub fn format_offset(
        &self,
        instruction: &Instruction,
        strides: &[u64],
        bytes: i64,
        in_bounds: bool,
    ) -> Result<String> {
        let ty = self.get_result_type(instruction);
        let (space, name) = (ty.to_address_space()?, self.emitter.format_type(ty)?);
        let mut text = self.format_operand_as(instruction.operands[0], ty)?;
        // Out-of-bounds pointer arithmetic is undefined in C. A compiler knows the bounds of a
        // variable but not of a buffer, so an offset that may leave a variable is computed in
        // integers.
        let is_tagged = space == AddressSpace::Generic && !self.emitter.target.has_generic_pointers;
        let uses_integer_arithmetic = is_tagged || !in_bounds && space != AddressSpace::Global;
        if uses_integer_arithmetic {
            text = format!("(ulong){text}");
        }
        for (&index, &stride) in instruction.operands[1..].iter().zip(strides) {
            self.format_scalar_integer(index)?;
            let index = self.format_signed(index)?;
            if uses_integer_arithmetic {
                append!(text, " + {index} * {stride}ul");
            } else {
                let (qualifier, element) =
                    (self.emitter.get_qualifier(space), self.format_element_type(stride)?);
                text = format!("({name})(({qualifier} {element} *){text} + {index})");
            }
        }
        if bytes != 0 {
            append!(text, " + {}", syntax::format_long(bytes));
        }
        Ok(if uses_integer_arithmetic { format!("({name})({text})") } else { text })
    }

    /// The name of a type of `size` bytes, which scales an index.
    fn format_element_type(&self, size: u64) -> Result<String> {
        let integers = [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64];
        self.emitter.format_type(
            match integers.into_iter().find(|integer| integer.get_size() == size) {
                Some(integer) => Type::from_scalar(integer),
                None => Type::Aggregate(Layout { size, align: 1 }),
            },
        )
    }

    /// An expression that tests whether `pointer` points into `space`.
    fn format_space_test(&self, pointer: Value, space: AddressSpace) -> Result<String> {
        Ok(match self.get_value_type(pointer).to_address_space()? {
            AddressSpace::Generic => {
                self.emitter.require_generic_functions();
                format!("is_{}({})", space.get_name(), self.format_operand(pointer)?)
            }
            known_space => (known_space == space).to_string(),
        })
    }

    pub fn format_address_space_cast(&self, instruction: &Instruction) -> Result<String> {
        let [pointer] = instruction.get_operands()?;
        let ty = self.get_result_type(instruction);
        let space = ty.to_address_space()?;
        ensure!(
            !matches!(space, AddressSpace::Generic | AddressSpace::Constant),
            "cannot cast a generic pointer to {ty}"
        );
        let null = format!("({})0", self.emitter.format_type(ty)?);
        Ok(match self.format_space_test(pointer, space)?.as_str() {
            "true" => self.format_operand(pointer)?,
            "false" => null,
            test => format!("{test} ? {} : {null}", self.format_operand_as(pointer, ty)?),
        })
    }

    pub fn format_pointer_semantics(&self, instruction: &Instruction) -> Result<String> {
        let [pointer] = instruction.get_operands()?;
        self.coerce_expression(
            format!(
                "{} ? {}u : {}u",
                self.format_space_test(pointer, AddressSpace::Local)?,
                MemorySemantics::WORKGROUP_MEMORY.bits(),
                MemorySemantics::CROSS_WORKGROUP_MEMORY.bits()
            ),
            Type::INT,
            self.get_result_type(instruction),
        )
    }

    pub fn emit_extract(&self, instruction: &Instruction, offset: u64) -> Result<String> {
        let [aggregate] = instruction.get_operands()?;
        let (member, access) = self.get_member_pointer(
            &self.format_operand(aggregate)?,
            self.get_value_type(aggregate),
            offset,
        )?;
        self.emitter.format_load(
            &self.format_result(instruction)?,
            self.get_result_type(instruction),
            &member,
            access,
        )
    }

    pub fn emit_insert(&self, instruction: &Instruction, offsets: &[u64]) -> Result<String> {
        let (result, ty) = (self.format_result(instruction)?, self.get_result_type(instruction));
        let mut text =
            format!("{result} = {};", self.format_operand_as(instruction.operands[0], ty)?);
        for (&value, &offset) in instruction.operands[1..].iter().zip(offsets) {
            let (member, access) = self.get_member_pointer(&result, ty, offset)?;
            let store = self.emitter.format_store(
                &member,
                &self.format_operand(value)?,
                self.get_value_type(value),
                access,
            )?;
            append!(text, "\n  {store}");
        }
        Ok(text)
    }

    pub fn get_member_pointer(
        &self,
        aggregate: &str,
        ty: Type,
        offset: u64,
    ) -> Result<(Pointer, MemoryAccessInfo)> {
        let Type::Aggregate(layout) = ty else {
            bail!("expected a struct or an array, found {ty}");
        };
        let align = Layout::without_padding(offset, layout.align).align;
        Ok((
            Pointer::from_aggregate(aggregate).with_offset(offset),
            MemoryAccessInfo::with_alignment(align),
        ))
    }
}
