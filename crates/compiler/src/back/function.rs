//! Emits a function's registers and basic blocks, and dispatches each instruction.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{Emitter, append, syntax};
use crate::error::{Result, WithLocation, bail, ensure};
use crate::ir::{
    AddressSpace, BlockId, Capture, ConstantData, ConstantId, Function, FunctionId, Instruction,
    Layout, Numeric, Op, Register, Scalar, Terminator, Type, Unroll, Value,
    depends_on_enqueued_group, depends_on_range,
};

pub struct FunctionWriter<'a> {
    pub emitter: &'a Emitter<'a>,
    pub function: &'a Function,
    aggregate_constants: RefCell<BTreeSet<ConstantId>>,
}

/// A function that is `called_once` is always inlined, which does not increase the code size.
pub fn emit_function(emitter: &Emitter, id: FunctionId, called_once: bool) -> Result<String> {
    let function = &emitter.module[id];
    let writer = FunctionWriter { emitter, function, aggregate_constants: RefCell::default() };
    let (mut declarations, mut code) = (String::new(), String::new());
    if function.contraction_off {
        declarations.push_str("#pragma OPENCL FP_CONTRACT OFF\n");
    }
    let mut is_declared = vec![false; function.registers.len()];
    for (block, id) in function.blocks.iter().zip((0..).map(BlockId)) {
        writer.emit_label(id, &mut code);
        let mut append_line = |text: String| {
            code.extend(["  ", &text, "\n"]);
            emitter.module.budget.consume_bytes(text.len() as u64)
        };
        for instruction in &block.instructions {
            if let Some(result) = instruction.result
                && !std::mem::replace(&mut is_declared[result.index()], true)
            {
                writer
                    .declare_register(result, &instruction.op, &mut declarations)
                    .with_location(instruction.location)?;
            }
            writer
                .emit_statement(instruction)
                .and_then(&mut append_line)
                .with_location(instruction.location)?;
        }
        writer
            .emit_terminator(id)
            .and_then(append_line)
            .with_location(block.terminator_location)?;
    }
    for &constant in &*writer.aggregate_constants.borrow() {
        writer.define_aggregate(constant, &mut declarations)?;
    }
    let signature =
        writer.format_signature(id).with_location(function.blocks[0].terminator_location)?;
    let inline =
        if called_once || function.inline { " __attribute__((always_inline))" } else { "" };
    Ok(format!("\nstatic{inline} {signature} {{\n{declarations}{code}}}\n"))
}

impl FunctionWriter<'_> {
    fn format_signature(&self, id: FunctionId) -> Result<String> {
        let mut parameters = Vec::new();
        for parameter in &self.function.parameters {
            let ty = self.function[parameter.register];
            ensure!(ty != Type::Void, "a parameter has type void");
            let mut name = self.emitter.format_type(ty)?;
            if parameter.restrict && name.ends_with('*') {
                name.push_str("restrict");
            }
            parameters
                .push(syntax::format_declaration(&name, format_args!("v{}", parameter.register.0)));
        }
        parameters
            .extend(self.function.captures.iter().copied().map(syntax::format_capture_parameter));
        let result = self.function.result_type;
        ensure!(!result.is_handle(), "a function cannot return {result}");
        let name = syntax::format_declaration(
            &self.emitter.format_type(result)?,
            self.emitter.format_function_name(id),
        );
        Ok(format!("{name}({})", syntax::format_parameter_list(&parameters)))
    }

    fn declare_register(&self, register: Register, op: &Op, text: &mut String) -> Result<()> {
        let ty = self.function[register];
        ensure!(!ty.is_handle(), "{ty} cannot be stored in memory or computed");
        if let &Op::Allocate(layout @ Layout { align, .. }) = op {
            let (index, (word, word_count)) = (register.0, syntax::split_into_words(layout, 8));
            append!(text, "  {word} m{index}[{word_count}] __attribute__((aligned({align})));\n");
        }
        let name = self.emitter.format_type(ty)?;
        append!(
            text,
            "  {};\n",
            syntax::format_declaration(&name, format_args!("v{}", register.0))
        );
        Ok(())
    }

    fn define_aggregate(&self, id: ConstantId, text: &mut String) -> Result<()> {
        let module = self.emitter.module;
        let constant_data = ConstantData::from_constant(module, Some(id))?;
        let (ty, bytes) =
            (self.emitter.format_type(module[id].ty)?, constant_data.to_dense_bytes(module)?);
        append!(
            text,
            "  {ty} a{} = {{{{{}}}}};\n",
            id.0,
            syntax::format_initializer_list(&bytes, Scalar::I8)
        );
        let base = format!("a{}.bytes", id.0);
        for (offset, address) in constant_data.addresses {
            append!(
                text,
                "  {}\n",
                self.emitter.format_address_store(AddressSpace::Private, &base, offset, address)?
            );
        }
        Ok(())
    }

    /// An unroll pragma must precede a loop statement, so the back edge goes through an empty loop.
    fn emit_label(&self, block: BlockId, code: &mut String) {
        let index = block.0;
        append!(code, "b{index}:\n");
        if let Some(unroll) = self.function[block].unroll {
            match unroll {
                Unroll::Full => code.push_str("  ;\n#pragma unroll\n"),
                Unroll::Partial(count) => append!(code, "  ;\n#pragma unroll {count}\n"),
            }
            append!(
                code,
                "  for (;;) {{ goto b{index}_body; b{index}_continue:; }}\nb{index}_body:\n"
            );
        }
    }

    fn emit_terminator(&self, block: BlockId) -> Result<String> {
        let format_goto = |target: BlockId| {
            let is_unrolled_back_edge = target <= block && self.function[target].unroll.is_some();
            format!("goto b{}{};", target.0, if is_unrolled_back_edge { "_continue" } else { "" })
        };
        Ok(match &self.function[block].terminator {
            &Terminator::Jump(target) => format_goto(target),
            &Terminator::Branch { condition, true_target, false_target } => {
                let condition = self.format_operand_as(condition, Type::BOOL)?;
                format!(
                    "if ({condition}) {} else {}",
                    format_goto(true_target),
                    format_goto(false_target)
                )
            }
            Terminator::Switch { selector, cases, default } => {
                let (selector, ty) = self.format_scalar_integer(*selector)?;
                let mut text = format!("switch ({selector}) {{\n");
                for &(value, target) in cases {
                    append!(
                        text,
                        "    case {}: {}\n",
                        syntax::format_scalar(ty, value),
                        format_goto(target)
                    );
                }
                text + &format!("    default: {}\n  }}", format_goto(*default))
            }
            Terminator::Return(None) => "return;".to_owned(),
            &Terminator::Return(Some(value)) => {
                format!("return {};", self.format_operand_as(value, self.function.result_type)?)
            }
        })
    }

    fn emit_statement(&self, instruction: &Instruction) -> Result<String> {
        let ty = self.get_result_type(instruction);
        let expression = match &instruction.op {
            Op::Copy => self.format_operand_as(instruction.get_operands::<1>()?[0], ty)?,
            Op::Select => self.format_select(instruction.get_operands()?, ty)?,
            Op::Call(callee) => self.format_call(*callee, instruction)?,
            &Op::Compute(opcode, modifiers) => {
                return self.emit_compute(instruction, opcode, modifiers);
            }
            &Op::ExtInst(function, rounding) => {
                return self.emit_ext_inst(instruction, function, rounding);
            }
            Op::SelectedPrintf(formats) => return self.emit_selected_printf(instruction, formats),
            Op::Allocate(_) => {
                self.format_result(instruction)?.replacen('v', "(__private uchar *)m", 1)
            }
            Op::Load(access) => return self.emit_load(instruction, *access),
            Op::Store(access) => return self.emit_store(instruction, *access),
            Op::CopyMemory(access) => return self.emit_copy_memory(instruction, *access),
            Op::Offset { strides, bytes, in_bounds } => {
                self.format_offset(instruction, strides, *bytes, *in_bounds)?
            }
            Op::AddressSpaceCast => self.format_address_space_cast(instruction)?,
            Op::PointerSemantics => self.format_pointer_semantics(instruction)?,
            Op::Extract(offset) => return self.emit_extract(instruction, *offset),
            Op::Insert(offsets) => return self.emit_insert(instruction, offsets),
            Op::Swizzle(lanes) => self.format_swizzle(instruction, lanes)?,
            Op::Atomic(atomic) => return self.emit_atomic(instruction, *atomic),
            Op::Fence(fence) => return self.emit_fence(*fence),
            &Op::Barrier { fence, sub_group } => return self.emit_barrier(fence, sub_group),
            &Op::WorkItem(built_in)
                if depends_on_range(built_in)
                    && self.function.captures.contains(&Capture::Range) =>
            {
                self.format_child_range_query(instruction, built_in)?
            }
            &Op::WorkItem(built_in)
                if depends_on_enqueued_group(built_in)
                    && self.function.captures.contains(&Capture::SubGroups) =>
            {
                self.format_child_sub_group_query(instruction, built_in)?
            }
            Op::WorkItem(built_in) => self.format_work_item_query(instruction, *built_in)?,
            &Op::Collective { opcode, operation, sub_group } => {
                self.format_collective(instruction, opcode, operation, sub_group)?
            }
            &Op::EmulatedCollective { opcode, operation } => {
                return self.emit_emulated_collective(instruction, opcode, operation);
            }
            Op::Clock(scope) => self.format_clock_read(instruction, *scope)?,
            Op::GroupCopy(element) => return self.emit_group_copy(instruction, *element),
            Op::ImageRead(signedness) => self.format_image_read(instruction, *signedness)?,
            Op::ImageWrite(signedness) => self.format_image_write(instruction, *signedness)?,
            Op::ImageQuery(opcode) => self.format_image_query(instruction, *opcode)?,
            Op::Pipe(op) => return self.emit_pipe_op(instruction, *op),
            Op::Device(op) => return self.emit_device_op(instruction, *op),
        };
        Ok(format_assignment(instruction, &expression))
    }

    fn format_call(&self, id: FunctionId, instruction: &Instruction) -> Result<String> {
        let callee = &self.emitter.module[id];
        let (expected, actual) = (callee.parameters.len(), instruction.operands.len());
        ensure!(expected == actual, "expected {expected} arguments, found {actual}");
        let explicit_arguments = instruction.operands.iter().zip(&callee.parameters);
        let explicit_arguments = explicit_arguments
            .map(|(&value, parameter)| self.format_operand_as(value, callee[parameter.register]));
        let hidden_arguments =
            callee.captures.iter().map(|&capture| Ok(syntax::format_capture(capture)));
        let arguments =
            explicit_arguments.chain(hidden_arguments).collect::<Result<Vec<_>>>()?.join(", ");
        let call = format!("{}({arguments})", self.emitter.format_function_name(id));
        self.coerce_expression(call, callee.result_type, self.get_result_type(instruction))
    }

    pub fn get_value_type(&self, value: Value) -> Type {
        self.emitter.module.get_value_type(self.function, value)
    }

    pub fn get_result_type(&self, instruction: &Instruction) -> Type {
        instruction.result.map_or(Type::Void, |register| self.function[register])
    }

    pub fn format_result(&self, instruction: &Instruction) -> Result<String> {
        match instruction.result {
            Some(register) => self.format_operand(Value::Register(register)),
            None => bail!("the result has type void"),
        }
    }

    /// An expression with at least the precedence of a cast. For an aggregate, it is a variable
    /// name.
    pub fn format_operand(&self, value: Value) -> Result<String> {
        match (value, self.get_value_type(value)) {
            (_, Type::Void) => bail!("an operand has type void"),
            (Value::Register(register), _) => Ok(format!("v{}", register.0)),
            (Value::Constant(id), Type::Aggregate(_)) => {
                self.aggregate_constants.borrow_mut().insert(id);
                Ok(format!("a{}", id.0))
            }
            (Value::Constant(id), _) => self.emitter.format_constant(id),
        }
    }

    pub fn format_operand_as(&self, value: Value, ty: Type) -> Result<String> {
        match value {
            // A null pointer needs no tag conversion.
            Value::Constant(id) if self.is_null(id) && ty.to_address_space().is_ok() => {
                Ok(format!("({})0", self.emitter.format_type(ty)?))
            }
            _ => {
                self.coerce_expression(self.format_operand(value)?, self.get_value_type(value), ty)
            }
        }
    }

    fn is_null(&self, id: ConstantId) -> bool {
        let constant = &self.emitter.module[id];
        matches!(constant.ty, Type::Pointer(_)) && constant.to_bits() == Some(0)
    }

    pub fn coerce_expression(
        &self,
        expression: String,
        source: Type,
        target: Type,
    ) -> Result<String> {
        match (source, target) {
            _ if source == target => Ok(expression),
            (Type::Pointer(source), Type::Pointer(target)) => {
                Ok(self.emitter.format_pointer_cast(expression, source, target))
            }
            _ => bail!("expected {target}, found {source}"),
        }
    }

    pub fn format_numeric(&self, value: Value) -> Result<(String, Numeric)> {
        Ok((self.format_operand(value)?, self.get_value_type(value).to_numeric()?))
    }

    /// Casts an integer to its signed type. Other values are unchanged.
    pub fn format_signed(&self, value: Value) -> Result<String> {
        let (text, ty) = self.format_numeric(value)?;
        Ok(match (ty.scalar.is_integer(), ty.is_vector()) {
            (false, _) => text,
            (true, false) => format!("({}){text}", syntax::format_signed_type(ty)),
            (true, true) => format!("as_{}({text})", syntax::format_signed_type(ty)),
        })
    }

    pub fn format_scalar_integer(&self, value: Value) -> Result<(String, Scalar)> {
        let (text, ty) = self.format_numeric(value)?;
        ensure!(ty.scalar.is_integer() && !ty.is_vector(), "expected an integer, found {ty}");
        Ok((text, ty.scalar))
    }
}

pub fn format_assignment(instruction: &Instruction, expression: &str) -> String {
    match instruction.result {
        Some(register) => format!("v{} = {expression};", register.0),
        None => format!("{expression};"),
    }
}
