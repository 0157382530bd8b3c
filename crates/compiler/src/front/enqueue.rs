//! Lowers device-side enqueue instructions, and generates a wrapper function for each block.

use std::collections::HashMap;

use spirv::{Op as Opcode, Word};

use super::body::FunctionBuilder;
use super::reader::Instruction;
use super::{Frontend, FunctionId};
use crate::error::{Result, WithLocation, bail, ensure, error};
use crate::ir::{
    self, AddressSpace, Block, DeviceOp, EnqueuedBlock, Function, Layout, Literal,
    MemoryAccessInfo, Op, Operands, SubGroupQuery, Terminator, Type, Value,
};
use crate::limits;

/// The index of each block, by its invoke function and literal size.
pub type BlockIndices = HashMap<(FunctionId, u64), u32>;

/// The alignment of OpenCL C's largest type.
const MAX_TYPE_ALIGNMENT: u64 = 128;

impl FunctionBuilder<'_, '_> {
    pub fn lower_device_op(&mut self, instruction: Instruction) -> Result<()> {
        let op = match instruction.opcode() {
            Opcode::EnqueueKernel => return self.lower_enqueue_kernel(instruction),
            Opcode::BuildNDRange => return self.lower_build_nd_range(instruction),
            Opcode::GetKernelWorkGroupSize => {
                let op = DeviceOp::MaxGroupSize {
                    block_index: self.register_block(instruction.get_words_from(2))?,
                };
                return self.emit_result(instruction, Op::Device(op), &[]);
            }
            Opcode::GetKernelPreferredWorkGroupSizeMultiple => {
                let op = DeviceOp::PreferredMultiple {
                    block_index: self.register_block(instruction.get_words_from(2))?,
                };
                return self.emit_result(instruction, Op::Device(op), &[]);
            }
            Opcode::GetKernelNDrangeSubGroupCount => {
                return self.lower_sub_group_query(instruction, SubGroupQuery::Count);
            }
            Opcode::GetKernelNDrangeMaxSubGroupSize => {
                return self.lower_sub_group_query(instruction, SubGroupQuery::MaxSize);
            }
            Opcode::GetKernelMaxNumSubgroups => {
                return self.lower_sub_group_query(instruction, SubGroupQuery::MaxCount);
            }
            Opcode::GetKernelLocalSizeForSubgroupCount => {
                return self.lower_sub_group_query(instruction, SubGroupQuery::GroupSize);
            }
            Opcode::EnqueueMarker => DeviceOp::Marker,
            Opcode::GetDefaultQueue => DeviceOp::DefaultQueue,
            Opcode::CreateUserEvent => DeviceOp::CreateEvent,
            Opcode::IsValidEvent => DeviceOp::IsValidEvent,
            void_opcode => {
                let op = match void_opcode {
                    Opcode::RetainEvent => DeviceOp::RetainEvent,
                    Opcode::ReleaseEvent => DeviceOp::ReleaseEvent,
                    Opcode::SetUserEventStatus => DeviceOp::SetEventStatus,
                    _ => DeviceOp::CaptureProfilingInfo,
                };
                let operands = self.get_values(instruction.operands)?;
                self.emit_void(Op::Device(op), &operands);
                return Ok(());
            }
        };
        self.lower_with_operands(instruction, Op::Device(op), 2)
    }

    /// The flags are ignored: a child always starts after its parent has finished executing.
    fn lower_enqueue_kernel(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, queue, _flags, range, wait_count, wait_list, event, _, literal] =
            instruction.get_words()?;
        let block_index = self.register_block(instruction.get_words_from(8))?;
        let mut operands = Operands::from(&[self.get_value(queue)?, self.load_if_pointer(range)?]);
        operands.extend(self.get_values(&[wait_count, wait_list, event, literal])?);
        for &size in instruction.get_words_from(12) {
            operands.push(self.load_if_pointer(size)?);
        }
        self.emit_result(instruction, Op::Device(DeviceOp::Enqueue { block_index }), &operands)
    }

    fn lower_sub_group_query(
        &mut self,
        instruction: Instruction,
        query: SubGroupQuery,
    ) -> Result<()> {
        let mut operands = Operands::new();
        if !matches!(query, SubGroupQuery::MaxCount) {
            operands.push(self.load_if_pointer(instruction.get_word(2)?)?);
        }
        let block_index = self.register_block(instruction.get_words_from(2 + operands.len()))?;
        self.emit_result(
            instruction,
            Op::Device(DeviceOp::SubGroups { block_index, query }),
            &operands,
        )
    }

    /// Loads the value if `id` is a pointer: llvm-spirv passes pointers where the specification has
    /// values.
    fn load_if_pointer(&mut self, id: Word) -> Result<Value> {
        let typed = self.get_typed_value(id)?;
        let Ok(pointee) = self.frontend.types.get_pointee(typed.ty) else {
            return Ok(typed.value);
        };
        let ty = self.frontend.types.get_ir_type(pointee)?;
        Ok(self.emit_value(
            Op::Load(MemoryAccessInfo::with_alignment(ty.get_layout().align)),
            ty,
            &[typed.value],
        ))
    }

    fn register_block(&mut self, operands: &[Word]) -> Result<u32> {
        let [invoke, _, size, align, ..] = *operands else {
            bail!("expected the Invoke, Param, Param Size and Param Align operands");
        };
        let frontend = &mut *self.frontend;
        let (function, size) = (frontend.get_function(invoke)?, frontend.get_integer(size)?);
        ensure!(
            size <= limits::MAX_VARIABLE_BYTES,
            "the block literal size {size} exceeds the maximum variable size"
        );
        let literal =
            Layout { size, align: Layout::without_padding(frontend.get_integer(align)?, 8).align };
        Ok(*frontend.block_indices.entry((function, size)).or_insert_with(|| {
            frontend.module.enqueued_blocks.push(EnqueuedBlock {
                function,
                literal_layout: literal,
                local_argument_count: 0,
                location: self.location,
            });
            frontend.module.enqueued_blocks.len() as u32 - 1
        }))
    }

    fn lower_build_nd_range(&mut self, instruction: Instruction) -> Result<()> {
        let [_, _, global, local, offset] = instruction.get_words()?;
        let ty = self.get_result_type(instruction)?;
        ensure!(ty == Type::Aggregate(Layout::ND_RANGE), "expected an ND-range, found {ty}");
        let size_arrays = self.get_values(&[offset, global, local])?;
        let array_type = self.get_value_type(size_arrays[0]);
        let bytes = array_type.get_layout().size;
        ensure!(
            matches!(bytes, 8 | 16 | 24)
                && size_arrays.iter().all(|&other| self.get_value_type(other) == array_type),
            "the ND-range operands must each be one, two or three 64-bit integers"
        );
        let dimensions = self.create_constant(Type::INT, Literal::Bits(bytes / 8));
        let operands: Operands =
            [self.create_zero(ty), dimensions].into_iter().chain(size_arrays).collect();
        self.emit_result(instruction, Op::Insert(vec![0, 8, 32, 56]), &operands)
    }

    /// LLVM represents queues and events as pointers, so llvm-spirv applies pointer conversions to
    /// them.
    pub fn lower_pointer_conversion(&mut self, instruction: Instruction) -> Result<()> {
        let operand = self.get_value(instruction.get_word(2)?)?;
        let types = [self.get_value_type(operand), self.get_result_type(instruction)?];
        let has_pointer = types.iter().any(|ty| ty.to_address_space().is_ok());
        let opcode = if has_pointer { instruction.opcode() } else { Opcode::UConvert };
        self.lower_with_operands(instruction, Op::Compute(opcode, Default::default()), 2)
    }
}

impl Frontend<'_> {
    /// Whether an entry point is a block's invoke function instead of an application kernel.
    pub fn is_block(&self, id: FunctionId) -> bool {
        let function = &self.module[id];
        let first_type = function.parameters.first().map(|parameter| function[parameter.register]);
        !self.block_indices.is_empty() && first_type == Some(Type::GENERIC)
    }

    /// Requires the parameters of all functions to be lowered.
    pub fn add_block_wrappers(&mut self) -> Result<()> {
        for block_index in self.module.enqueued_blocks.len() - self.block_indices.len()
            ..self.module.enqueued_blocks.len()
        {
            let wrapper = self
                .build_block_wrapper(block_index)
                .with_location(self.module.enqueued_blocks[block_index].location)?;
            let block = &mut self.module.enqueued_blocks[block_index];
            block.local_argument_count = wrapper.parameters.len() - 1;
            block.function = FunctionId(self.module.functions.len() as u32);
            self.module.functions.push(wrapper);
        }
        Ok(())
    }

    /// The wrapper copies the literal to private memory, which aligns it and allows captured
    /// variables to be promoted to registers.
    fn build_block_wrapper(&mut self, block_index: usize) -> Result<Function> {
        let EnqueuedBlock { function: invoke, literal_layout: literal, location, .. } =
            self.module.enqueued_blocks[block_index];
        let size =
            Value::Constant(self.module.add_constant(Type::LONG, Literal::Bits(literal.size)));
        let callee = &self.module[invoke];
        let local_parameters = callee.parameters.get(1..);
        let local_parameters =
            local_parameters.ok_or_else(|| error!("the block has no block literal parameter"))?;
        self.module.budget.consume_bytes(size_of_val(local_parameters) as u64)?;
        let mut wrapper = Function { name: callee.name.clone(), ..Function::default() };
        let record = wrapper.add_parameter(Type::Pointer(AddressSpace::Global));
        let copy = wrapper.add_register(Type::Pointer(AddressSpace::Private));
        let mut arguments = Operands::from(&[Value::Register(copy)]);
        for parameter in local_parameters {
            let ty = callee[parameter.register];
            ensure!(
                ty == Type::Pointer(AddressSpace::Local),
                "a block parameter must be a local pointer, found {ty}"
            );
            arguments.push(wrapper.add_parameter(ty));
        }
        // The declared alignment is always 8, regardless of the captured types.
        let align = literal.size.next_power_of_two().min(MAX_TYPE_ALIGNMENT).max(literal.align);
        let copy_operands = Operands::from(&[arguments[0], record, size]);
        let instructions = [
            (Op::Allocate(Layout { align, ..literal }), Some(copy), Operands::new()),
            (Op::CopyMemory(MemoryAccessInfo::with_alignment(literal.align)), None, copy_operands),
            (Op::Call(invoke), None, arguments),
        ];
        let instructions = instructions.map(|(op, result, operands)| ir::Instruction {
            op,
            result,
            operands,
            location,
        });
        wrapper.blocks.push(Block::new(instructions.into(), Terminator::Return(None), location));
        Ok(wrapper)
    }
}
