//! Dispatches each instruction in a basic block to its lowering.

use spirv::{
    FPRoundingMode, ImageOperands, Op as Opcode, OpenclStd100Op as Std, PackedVectorFormat, Word,
};

use super::Definition;
use super::body::FunctionBuilder;
use super::reader::Instruction;
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Modifiers, Op, Signedness, Type, Value};

impl FunctionBuilder<'_, '_> {
    pub fn lower_instruction(&mut self, instruction: Instruction) -> Result<()> {
        use Opcode::*;
        match instruction.opcode() {
            SelectionMerge | LifetimeStart | LifetimeStop | AssumeTrueKHR | LoopControlINTEL => {
                Ok(())
            }
            Undef => {
                let zero = self.create_zero(self.get_result_type(instruction)?);
                self.set_result(instruction, zero)
            }
            CopyObject | CopyLogical | ExpectKHR => {
                let typed = self.get_typed_value(instruction.get_word(2)?)?;
                self.set_typed_result(instruction, typed)
            }
            // Contraction is the only rewrite of floating-point arithmetic that is on by default.
            ArithmeticFenceEXT => {
                self.function.contraction_off = true;
                self.lower_with_operands(instruction, Op::Copy, 2)
            }
            Select => self.lower_with_operands(instruction, Op::Select, 2),
            FunctionCall => {
                let callee = self.frontend.get_function(instruction.get_word(2)?)?;
                self.lower_with_operands(instruction, Op::Call(callee), 3)
            }
            ExtInst => self.lower_ext_inst(instruction),

            Variable => self.lower_variable(instruction),
            Load => self.lower_load(instruction),
            Store => self.lower_store(instruction),
            CopyMemory | CopyMemorySized => self.lower_copy_memory(instruction),
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => {
                self.lower_access_chain(instruction)
            }
            Bitcast | PtrCastToGeneric | GenericCastToPtr => self.lower_cast(instruction),
            GenericCastToPtrExplicit => {
                let pointer = self.get_value(instruction.get_word(2)?)?;
                self.emit_result(instruction, Op::AddressSpaceCast, &[pointer])
            }
            GenericPtrMemSemantics => {
                self.lower_with_operands(instruction, Op::PointerSemantics, 2)
            }
            PtrEqual | PtrNotEqual | PtrDiff => self.lower_pointer_comparison(instruction),
            SizeOf => self.lower_size_of(instruction),

            CompositeConstruct => self.lower_construct(instruction),
            CompositeExtract | VectorExtractDynamic => self.lower_extract(instruction),
            CompositeInsert => self.lower_insert(instruction),
            VectorShuffle => self.lower_shuffle(instruction),

            ControlBarrier | MemoryBarrier => self.lower_barrier(instruction),
            ReadClockKHR => self.lower_clock(instruction),
            AtomicLoad
            | AtomicStore
            | AtomicExchange
            | AtomicCompareExchange
            | AtomicCompareExchangeWeak
            | AtomicIIncrement
            | AtomicIDecrement
            | AtomicIAdd
            | AtomicISub
            | AtomicSMin
            | AtomicUMin
            | AtomicSMax
            | AtomicUMax
            | AtomicAnd
            | AtomicOr
            | AtomicXor
            | AtomicFAddEXT
            | AtomicFMinEXT
            | AtomicFMaxEXT
            | AtomicFlagTestAndSet
            | AtomicFlagClear => self.lower_atomic(instruction),
            GroupAsyncCopy | GroupWaitEvents => self.lower_group_copy(instruction),
            opcode if is_collective(opcode) => self.lower_collective(instruction),
            SubgroupShuffleINTEL | SubgroupShuffleXorINTEL => self.lower_intel_shuffle(instruction),
            SubgroupShuffleDownINTEL | SubgroupShuffleUpINTEL => {
                self.lower_intel_shift(instruction)
            }
            SubgroupBlockReadINTEL | SubgroupBlockWriteINTEL => {
                self.lower_block_access(instruction)
            }

            SampledImage
            | Image
            | ImageRead
            | ImageSampleExplicitLod
            | ImageWrite
            | ImageQuerySize
            | ImageQuerySizeLod
            | ImageQueryFormat
            | ImageQueryOrder => self.lower_image_op(instruction),

            EnqueueKernel
            | EnqueueMarker
            | BuildNDRange
            | GetDefaultQueue
            | GetKernelWorkGroupSize
            | GetKernelPreferredWorkGroupSizeMultiple
            | GetKernelNDrangeSubGroupCount
            | GetKernelNDrangeMaxSubGroupSize
            | GetKernelMaxNumSubgroups
            | GetKernelLocalSizeForSubgroupCount
            | CreateUserEvent
            | IsValidEvent
            | RetainEvent
            | ReleaseEvent
            | SetUserEventStatus
            | CaptureEventProfilingInfo => self.lower_device_op(instruction),
            opcode if super::pipe::is_pipe_instruction(opcode) => self.lower_pipe_op(instruction),
            ConvertPtrToU | ConvertUToPtr => self.lower_pointer_conversion(instruction),

            SDot | UDot | SUDot => self.lower_dot_product(instruction, 2),
            SDotAccSat | UDotAccSat | SUDotAccSat => self.lower_dot_product(instruction, 3),
            opcode if is_pure_computation(opcode) => {
                let modifiers =
                    self.frontend.annotations.get_decorations(instruction.get_word(1)?).modifiers;
                self.lower_with_operands(instruction, Op::Compute(opcode, modifiers), 2)
            }
            _ => bail!("this instruction is not supported"),
        }
    }

    /// Lowers an instruction whose operands from `first_index` on are all value ids.
    pub fn lower_with_operands(
        &mut self,
        instruction: Instruction,
        op: Op,
        first_index: usize,
    ) -> Result<()> {
        let operands = self.get_values(instruction.get_words_from(first_index))?;
        self.emit_result(instruction, op, &operands)
    }

    pub fn emit_compute(&mut self, opcode: Opcode, ty: Type, operands: &[Value]) -> Value {
        self.emit_value(Op::Compute(opcode, Modifiers::default()), ty, operands)
    }

    /// The operands are `count` values and an optional packed vector format, which has one valid
    /// value.
    fn lower_dot_product(&mut self, instruction: Instruction, count: usize) -> Result<()> {
        if instruction.get_optional_word(2 + count).is_some() {
            instruction.get_enumerant(2 + count, PackedVectorFormat::from_u32)?;
        }
        let ids = instruction.get_words_from(2);
        let operands = self.get_values(ids.get(..count).unwrap_or(ids))?;
        let op = Op::Compute(instruction.opcode(), Modifiers::default());
        self.emit_result(instruction, op, &operands)
    }

    fn lower_ext_inst(&mut self, instruction: Instruction) -> Result<()> {
        let set = instruction.get_word(2)?;
        ensure!(
            matches!(self.frontend.definitions.get(&set), Some(Definition::OpenclStdSet)),
            "%{set} is not an instruction set"
        );
        let function = instruction.get_enumerant(3, Std::from_u32)?;
        let (mut ids, mut rounding) = (instruction.get_words_from(4), None);
        match function {
            Std::prefetch => return Ok(()),
            // The literal lane count is redundant with the result type.
            Std::vloadn | Std::vload_halfn | Std::vloada_halfn => _ = ids.split_off_last(),
            Std::vstore_half_r | Std::vstore_halfn_r | Std::vstorea_halfn_r => {
                rounding = Some(instruction.get_enumerant(7, FPRoundingMode::from_u32)?);
                ids.split_off_last();
            }
            _ => {}
        }
        let operands = self.get_values(ids)?;
        self.emit_result(instruction, Op::ExtInst(function, rounding), &operands)
    }

    fn lower_image_op(&mut self, instruction: Instruction) -> Result<()> {
        let opcode = instruction.opcode();
        if opcode == Opcode::ImageWrite {
            let operands = self.get_values(&instruction.get_words::<3>()?)?;
            let signedness = self.parse_image_operands(instruction.get_words_from(3))?;
            self.emit_void(Op::ImageWrite(signedness), &operands);
            return Ok(());
        }
        let [_, id, source] = instruction.get_words()?;
        match opcode {
            Opcode::SampledImage => {
                let pair = (self.get_value(source)?, self.get_value(instruction.get_word(3)?)?);
                self.sampled_images.insert(id, pair);
                Ok(())
            }
            Opcode::Image => self.set_result(instruction, self.get_sampled_image(source)?.0),
            Opcode::ImageRead | Opcode::ImageSampleExplicitLod => {
                let op = Op::ImageRead(self.parse_image_operands(instruction.get_words_from(4))?);
                let coordinate = self.get_value(instruction.get_word(3)?)?;
                if opcode == Opcode::ImageRead {
                    let image = self.get_value(source)?;
                    return self.emit_result(instruction, op, &[image, coordinate]);
                }
                let (image, sampler) = self.get_sampled_image(source)?;
                self.emit_result(instruction, op, &[image, coordinate, sampler])
            }
            _ => {
                let image = self.get_value(source)?;
                self.emit_result(instruction, Op::ImageQuery(opcode), &[image])
            }
        }
    }

    fn get_sampled_image(&self, id: Word) -> Result<(Value, Value)> {
        let pair = self.sampled_images.get(&id).copied();
        pair.ok_or_else(|| error!("%{id} is not the result of an OpSampledImage"))
    }

    fn parse_image_operands(&self, words: &[Word]) -> Result<Signedness> {
        let mask = ImageOperands::from_bits_retain(words.first().copied().unwrap_or(0));
        let supported = ImageOperands::LOD
            | ImageOperands::SIGN_EXTEND
            | ImageOperands::ZERO_EXTEND
            | ImageOperands::NONTEMPORAL;
        ensure!(supported.contains(mask), "image operands {mask:?} are not supported");
        if mask.contains(ImageOperands::LOD) {
            let level = words.get(1).and_then(|&id| self.frontend.get_integer(id).ok());
            ensure!(level == Some(0), "mipmaps are not supported");
        }
        Ok(if mask.contains(ImageOperands::SIGN_EXTEND) {
            Signedness::Signed
        } else if mask.contains(ImageOperands::ZERO_EXTEND) {
            Signedness::Unsigned
        } else {
            Signedness::ByFormat
        })
    }
}

fn is_collective(opcode: Opcode) -> bool {
    use Opcode::*;
    (GroupAll..=GroupSMax).contains(&opcode)
        || (GroupNonUniformElect..=GroupNonUniformLogicalXor).contains(&opcode)
        || (GroupIMulKHR..=GroupLogicalXorKHR).contains(&opcode)
        || opcode == GroupNonUniformRotateKHR
}

/// Whether `opcode` is a pure function of its operands. SPIR-V numbers these in contiguous ranges.
fn is_pure_computation(opcode: Opcode) -> bool {
    use Opcode::*;
    let ranges = [
        (ConvertFToU, ConvertUToPtr),
        (SNegate, FUnordGreaterThanEqual),
        (ShiftRightLogical, BitCount),
        (VectorInsertDynamic, VectorInsertDynamic),
    ];
    let contains_opcode = |&(first, last): &(Opcode, Opcode)| (first..=last).contains(&opcode);
    ranges.iter().any(contains_opcode)
}
