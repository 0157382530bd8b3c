//! Lowers a function's parameters, basic blocks and control flow.

use std::collections::{HashMap, HashSet};

use spirv::{BuiltIn, LoopControl, Op as Opcode, Word};

use super::reader::{Instruction, parse_literal};
use super::{Definition, Frontend};
use crate::error::{Result, SourceLocation, WithLocation, bail, ensure, error};
use crate::ir::{
    self, Block, BlockId, Function, FunctionId, Literal, Op, Operands, Parameter, Register,
    Terminator, Type, Unroll, Value,
};

/// The id and type of each parameter.
pub type Signature = Vec<(Word, Word)>;

/// A value with its SPIR-V type and pointer attributes.
#[derive(Clone, Copy)]
pub struct TypedValue {
    pub value: Value,
    pub ty: Word,
    /// Points into a packed struct.
    pub packed: bool,
    /// Points into a volatile object.
    pub volatile: bool,
    /// Points into the private copy of a built-in variable, whatever storage class `ty` has.
    pub built_in: bool,
}

impl TypedValue {
    pub fn new(value: Value, ty: Word) -> Self {
        Self { value, ty, packed: false, volatile: false, built_in: false }
    }
}

pub struct FunctionBuilder<'f, 'm> {
    pub frontend: &'f mut Frontend<'m>,
    pub function: Function,
    /// The location of the current instruction.
    pub location: SourceLocation,
    /// The instructions of the current block.
    pub current_instructions: Vec<ir::Instruction>,
    /// Instructions to insert at the start of the entry block.
    pub prologue: Vec<ir::Instruction>,
    value_map: HashMap<Word, TypedValue>,
    /// The image and sampler of each `OpSampledImage`.
    pub sampled_images: HashMap<Word, (Value, Value)>,
    /// The loads of three-dimensional built-in variables.
    pub built_ins: HashMap<Word, BuiltIn>,
}

/// Lowers `instructions`, from `OpFunction` to `OpFunctionEnd`, into the declared function `id`.
pub fn lower_function(
    frontend: &mut Frontend,
    id: FunctionId,
    instructions: &[Instruction],
) -> Result<Signature> {
    let contents = instructions[1..instructions.len() - 1].iter().copied();
    let contents: Vec<_> =
        contents.filter(|&instruction| !frontend.is_debug_info(instruction)).collect();
    let first_label = contents.iter().position(|instruction| instruction.opcode() == Opcode::Label);
    let (parameters, blocks) = contents.split_at(first_label.unwrap_or(contents.len()));
    let mut builder = FunctionBuilder {
        function: std::mem::take(&mut frontend.module[id]),
        frontend,
        location: instructions[0].location,
        current_instructions: Vec::new(),
        prologue: Vec::new(),
        value_map: HashMap::with_capacity(contents.len()),
        sampled_images: HashMap::new(),
        built_ins: HashMap::new(),
    };
    let signature = parameters
        .iter()
        .map(|&parameter| builder.lower_parameter(parameter).with_location(parameter.location));
    let signature = signature.collect::<Result<_>>()?;
    if blocks.is_empty() {
        builder.define_imported_built_in();
    } else {
        builder.lower_blocks(blocks)?;
    }
    builder.add_assertion_message();
    builder.frontend.module[id] = builder.function;
    Ok(signature)
}

/// The instructions of a block, without its label and its terminator.
struct SpirvBlock<'a> {
    label: Word,
    instructions: &'a [Instruction<'a>],
    terminator: Instruction<'a>,
}

impl<'a> SpirvBlock<'a> {
    fn new(block: &'a [Instruction<'a>]) -> Result<Self> {
        let [label, instructions @ .., terminator] = block else {
            bail!("the block has no terminator");
        };
        Ok(Self { label: label.get_word(0)?, instructions, terminator: *terminator })
    }
}

impl FunctionBuilder<'_, '_> {
    fn lower_parameter(&mut self, instruction: Instruction) -> Result<(Word, Word)> {
        ensure!(
            instruction.opcode() == Opcode::FunctionParameter,
            "expected OpFunctionParameter or OpLabel"
        );
        self.location = instruction.location;
        let [ty, id] = instruction.get_words()?;
        let register = self.function.add_register(self.frontend.types.get_ir_type(ty)?);
        let decorations = self.frontend.annotations.get_decorations(id);
        self.function
            .parameters
            .push(Parameter { register, restrict: decorations.qualifiers.restrict });
        let mut typed = TypedValue::new(Value::Register(register), ty);
        typed.volatile = decorations.qualifiers.volatile;
        if decorations.by_value {
            typed.value = self.emit_private_copy(id, typed)?;
        }
        self.define_value(id, typed)?;
        Ok((id, ty))
    }

    /// Lowers blocks in reverse post-order, so that definitions precede their uses regardless of
    /// the producer's block order, and unreachable blocks are skipped.
    fn lower_blocks(&mut self, instructions: &[Instruction]) -> Result<()> {
        let spirv_blocks = instructions.chunk_by(|_, next| next.opcode() != Opcode::Label);
        let spirv_blocks =
            spirv_blocks.map(|block| SpirvBlock::new(block).with_location(block[0].location));
        let spirv_blocks = spirv_blocks.collect::<Result<Vec<_>>>()?;
        let spirv_blocks = self.sort_reverse_post_order(&spirv_blocks, instructions)?;
        let block_ids = spirv_blocks
            .iter()
            .zip(0..)
            .map(|(spirv_block, index)| (spirv_block.label, BlockId(index)));
        let block_ids: HashMap<Word, BlockId> = block_ids.collect();

        self.prologue.append(&mut self.current_instructions);
        let mut phis = Vec::new();
        for spirv_block in spirv_blocks {
            let mut unroll = None;
            for &instruction in spirv_block.instructions {
                self.location = instruction.location;
                match instruction.opcode() {
                    Opcode::Phi => phis.push((
                        instruction,
                        self.lower_phi(instruction).with_location(self.location)?,
                    )),
                    Opcode::LoopMerge => unroll = parse_unroll_hint(instruction),
                    _ => self.lower_instruction(instruction).with_location(self.location)?,
                }
            }
            self.location = spirv_block.terminator.location;
            let terminator = self
                .lower_terminator(spirv_block.terminator, &block_ids)
                .with_location(self.location)?;
            self.function.blocks.push(Block {
                instructions: std::mem::take(&mut self.current_instructions),
                terminator,
                terminator_location: self.location,
                unroll,
            });
        }
        for (phi, incoming) in phis {
            self.emit_phi_copies(phi, incoming, &block_ids).with_location(phi.location)?;
        }
        let prologue = std::mem::take(&mut self.prologue);
        self.function.blocks[0].instructions.splice(..0, prologue);
        Ok(())
    }

    fn sort_reverse_post_order<'spirv_block>(
        &self,
        spirv_blocks: &'spirv_block [SpirvBlock<'spirv_block>],
        instructions: &[Instruction],
    ) -> Result<Vec<&'spirv_block SpirvBlock<'spirv_block>>> {
        let mut unvisited: HashMap<Word, &SpirvBlock> =
            spirv_blocks.iter().map(|spirv_block| (spirv_block.label, spirv_block)).collect();
        ensure!(unvisited.len() == spirv_blocks.len(), "the function has a duplicate label");
        let labels: HashSet<Word> = unvisited.keys().copied().collect();
        let wide_selectors = self.find_wide_selectors(instructions);
        let visit_block = |spirv_block: &'spirv_block SpirvBlock<'spirv_block>| {
            let targets =
                get_successors(spirv_block.terminator, &wide_selectors).and_then(|targets| {
                    match targets.iter().find(|target| !labels.contains(target)) {
                        Some(target) => bail!("%{target} is not a block of this function"),
                        None => Ok(targets),
                    }
                });
            Ok((spirv_block, targets.with_location(spirv_block.terminator.location)?))
        };
        let mut order = Vec::new();
        unvisited.remove(&spirv_blocks[0].label);
        let mut stack = vec![visit_block(&spirv_blocks[0])?];
        while let Some((spirv_block, targets)) = stack.last_mut() {
            match targets.pop() {
                Some(target) => {
                    stack.extend(unvisited.remove(&target).map(visit_block).transpose()?)
                }
                None => {
                    order.push(*spirv_block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        Ok(order)
    }

    /// The 64-bit switch selectors, whose case literals take two words. Block ordering needs them
    /// before their definitions are lowered.
    fn find_wide_selectors(&self, instructions: &[Instruction]) -> HashSet<Word> {
        let switches =
            instructions.iter().filter(|instruction| instruction.opcode() == Opcode::Switch);
        let selectors: HashSet<Word> =
            switches.filter_map(|instruction| instruction.get_optional_word(0)).collect();
        let local_definitions =
            instructions.iter().filter_map(|instruction| match *instruction.operands {
                [ty, id, ..] if selectors.contains(&id) => Some((id, ty)),
                _ => None,
            });
        let outer_definitions = selectors.iter().filter_map(|id| {
            let get_constant_type = || self.frontend.get_constant(*id).ok().map(|(_, ty)| ty);
            Some((*id, self.value_map.get(id).map(|typed| typed.ty).or_else(get_constant_type)?))
        });
        let is_wide = |ty| self.frontend.types.get_info(ty).is_ok_and(|info| info.ty == Type::LONG);
        let definitions = local_definitions.chain(outer_definitions);
        definitions.filter(|&(_, ty)| is_wide(ty)).map(|(id, _)| id).collect()
    }

    fn lower_terminator(
        &mut self,
        instruction: Instruction,
        block_ids: &HashMap<Word, BlockId>,
    ) -> Result<Terminator> {
        let get_block_id = |label| {
            let get_block_id = block_ids.get(&label).copied();
            get_block_id.ok_or_else(|| error!("%{label} is not a block of this function"))
        };
        Ok(match instruction.opcode() {
            Opcode::Branch => Terminator::Jump(get_block_id(instruction.get_word(0)?)?),
            Opcode::BranchConditional => {
                let [condition, true_label, false_label] = instruction.get_words()?;
                Terminator::Branch {
                    condition: self.get_value(condition)?,
                    true_target: get_block_id(true_label)?,
                    false_target: get_block_id(false_label)?,
                }
            }
            Opcode::Switch => {
                let [selector, default] = instruction.get_words()?;
                let selector = self.get_value(selector)?;
                let scalar = self.get_value_type(selector).to_numeric()?.scalar;
                let mut seen_values = HashSet::new();
                let cases = parse_switch_cases(instruction, scalar.get_size() == 8)?.into_iter();
                let cases = cases.map(|(value, label)| {
                    let value = scalar.truncate_bits(value);
                    ensure!(seen_values.insert(value), "duplicate case value {value}");
                    Ok((value, get_block_id(label)?))
                });
                Terminator::Switch {
                    selector,
                    cases: cases.collect::<Result<_>>()?,
                    default: get_block_id(default)?,
                }
            }
            Opcode::ReturnValue => {
                Terminator::Return(Some(self.get_value(instruction.get_word(0)?)?))
            }
            // `OpUnreachable` becomes a return, which work-group compilers handle more reliably.
            _ => match self.function.result_type {
                Type::Void => Terminator::Return(None),
                ty => Terminator::Return(Some(self.create_zero(ty))),
            },
        })
    }

    /// A phi becomes a register that every predecessor assigns and the phi's block copies. The copy
    /// lets phis of one block read each other's previous values.
    fn lower_phi(&mut self, instruction: Instruction) -> Result<Register> {
        let ty = self.frontend.types.get_ir_type(instruction.get_word(0)?)?;
        let incoming = self.function.add_register(ty);
        self.emit_result(instruction, Op::Copy, &[Value::Register(incoming)])?;
        Ok(incoming)
    }

    fn emit_phi_copies(
        &mut self,
        phi: Instruction,
        incoming: Register,
        block_ids: &HashMap<Word, BlockId>,
    ) -> Result<()> {
        for &[value, label] in phi.get_words_from(2).as_chunks().0 {
            if let Some(&predecessor) = block_ids.get(&label) {
                let copy =
                    ir::Instruction::new_copy(incoming, self.get_value(value)?, phi.location);
                self.function[predecessor].instructions.push(copy);
            }
        }
        Ok(())
    }

    pub fn define_value(&mut self, id: Word, typed: TypedValue) -> Result<()> {
        let previous = self.value_map.insert(id, typed);
        ensure!(previous.is_none(), "%{id} is defined twice");
        Ok(())
    }

    pub fn get_typed_value(&mut self, id: Word) -> Result<TypedValue> {
        if let Some(typed) = self.value_map.get(&id) {
            return Ok(*typed);
        }
        match self.frontend.definitions.get(&id) {
            Some(&Definition::Constant(constant, ty)) => {
                let mut typed = TypedValue::new(Value::Constant(constant), ty);
                typed.volatile = self.frontend.annotations.get_decorations(id).qualifiers.volatile;
                Ok(typed)
            }
            Some(&Definition::BuiltIn(built_in, ty)) => {
                let mut typed = TypedValue::new(self.emit_built_in_copy(built_in, ty)?, ty);
                typed.built_in = true;
                self.define_value(id, typed)?;
                Ok(typed)
            }
            _ => bail!("%{id} is not a value in this scope"),
        }
    }

    pub fn get_value(&mut self, id: Word) -> Result<Value> {
        Ok(self.get_typed_value(id)?.value)
    }

    pub fn get_values(&mut self, ids: &[Word]) -> Result<Operands> {
        ids.iter().map(|&id| self.get_value(id)).collect()
    }

    pub fn get_value_type(&self, value: Value) -> Type {
        self.frontend.module.get_value_type(&self.function, value)
    }

    pub fn create_constant(&mut self, ty: Type, literal: Literal) -> Value {
        Value::Constant(self.frontend.module.add_constant(ty, literal))
    }

    pub fn create_zero(&mut self, ty: Type) -> Value {
        self.create_constant(ty, Literal::Zero)
    }

    /// Appends an instruction that has no result.
    pub fn emit_void(&mut self, op: Op, operands: &[Value]) {
        self.push_instruction(op, None, operands);
    }

    pub fn emit_value(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let register = self.function.add_register(ty);
        self.push_instruction(op, (ty != Type::Void).then_some(register), operands);
        Value::Register(register)
    }

    fn push_instruction(&mut self, op: Op, result: Option<Register>, operands: &[Value]) {
        self.current_instructions.push(ir::Instruction {
            op,
            result,
            operands: Operands::from(operands),
            location: self.location,
        });
    }

    pub fn get_result_type(&self, instruction: Instruction) -> Result<Type> {
        self.frontend.types.get_ir_type(instruction.get_word(0)?)
    }

    /// Appends an instruction that defines the result id of `instruction`.
    pub fn emit_result(
        &mut self,
        instruction: Instruction,
        op: Op,
        operands: &[Value],
    ) -> Result<()> {
        let value = self.emit_value(op, self.get_result_type(instruction)?, operands);
        self.set_result(instruction, value)
    }

    pub fn set_result(&mut self, instruction: Instruction, value: Value) -> Result<()> {
        self.set_typed_result(instruction, TypedValue::new(value, 0))
    }

    /// Defines the result id, and preserves the pointer attributes of `typed`.
    pub fn set_typed_result(&mut self, instruction: Instruction, typed: TypedValue) -> Result<()> {
        let [ty, id] = instruction.get_words()?;
        let (expected, actual) =
            (self.frontend.types.get_ir_type(ty)?, self.get_value_type(typed.value));
        let is_built_in_pointer = typed.built_in && matches!(expected, Type::Pointer(_));
        ensure!(expected == actual || is_built_in_pointer, "expected {expected}, found {actual}");
        self.define_value(id, TypedValue { ty, ..typed })
    }
}

fn get_successors(terminator: Instruction, wide_selectors: &HashSet<Word>) -> Result<Vec<Word>> {
    Ok(match terminator.opcode() {
        Opcode::Branch => vec![terminator.get_word(0)?],
        Opcode::BranchConditional => vec![terminator.get_word(1)?, terminator.get_word(2)?],
        Opcode::Switch => {
            let [selector, default] = terminator.get_words()?;
            let cases = parse_switch_cases(terminator, wide_selectors.contains(&selector))?;
            cases.iter().map(|case| case.1).chain([default]).collect()
        }
        Opcode::Return | Opcode::ReturnValue | Opcode::Unreachable => Vec::new(),
        _ => bail!("this instruction is not a valid block terminator"),
    })
}

fn parse_switch_cases(switch: Instruction, is_wide: bool) -> Result<Vec<(u64, Word)>> {
    let width = 1 + usize::from(is_wide);
    let cases = switch.get_words_from(2).chunks_exact(width + 1);
    ensure!(cases.remainder().is_empty(), "the last switch case is truncated");
    cases.map(|case| Ok((parse_literal(&case[..width])?, case[width]))).collect()
}

fn parse_unroll_hint(merge: Instruction) -> Option<Unroll> {
    let control = LoopControl::from_bits_truncate(merge.get_optional_word(2)?);
    if control.contains(LoopControl::DONT_UNROLL) {
        Some(Unroll::Partial(1))
    } else if control.contains(LoopControl::PARTIAL_COUNT) {
        // Each set bit from `DependencyLength` up has one parameter, in the order of the bits.
        let earlier_bits =
            LoopControl::PARTIAL_COUNT.bits() - LoopControl::DEPENDENCY_LENGTH.bits();
        let count =
            merge.get_optional_word(3 + (control.bits() & earlier_bits).count_ones() as usize)?;
        (1..=i32::MAX as u32).contains(&count).then_some(Unroll::Partial(count))
    } else {
        control.contains(LoopControl::UNROLL).then_some(Unroll::Full)
    }
}
