//! Parses constants, and substitutes the application's values for specialisation constants.

use std::collections::{BTreeMap, HashMap};

use spirv::{Op as Opcode, SamplerAddressingMode, SamplerFilterMode, Word};

use super::annotations::Annotations;
use super::reader::{Instruction, Spirv, parse_literal};
use super::{Definition, Frontend};
use crate::error::{Result, WithLocation, bail, ensure, error};
use crate::ir::{ConstantId, Literal, Type};

impl Spirv {
    /// The size in bytes of each specialisation constant, by its id. A Boolean has one byte.
    pub fn get_specialization_sizes(&self) -> Result<BTreeMap<u32, usize>> {
        let mut annotations = Annotations::default();
        let mut widths = HashMap::new();
        let mut sizes = BTreeMap::new();
        let declarations = self
            .iter_instructions()
            .take_while(|instruction| instruction.opcode() != Opcode::Function);
        for instruction in declarations {
            annotations.parse_annotation(instruction).with_location(instruction.location)?;
            match (instruction.opcode(), instruction.operands) {
                (Opcode::TypeInt | Opcode::TypeFloat, &[id, bits, ..]) => {
                    widths.insert(id, bits as usize / 8);
                }
                (
                    Opcode::SpecConstant | Opcode::SpecConstantTrue | Opcode::SpecConstantFalse,
                    &[ty, id, ..],
                ) => {
                    let size = widths.get(&ty).copied().unwrap_or(1);
                    sizes.extend(
                        annotations.get_decorations(id).specialization_id.map(|id| (id, size)),
                    );
                }
                _ => {}
            }
        }
        Ok(sizes)
    }
}

impl Frontend<'_> {
    /// Returns whether `instruction` declared a constant.
    pub fn parse_constant(&mut self, instruction: Instruction) -> Result<bool> {
        let literal = match instruction.opcode() {
            Opcode::ConstantNull | Opcode::Undef => Literal::Zero,
            Opcode::ConstantTrue | Opcode::SpecConstantTrue => self.parse_scalar(instruction, 1)?,
            Opcode::ConstantFalse | Opcode::SpecConstantFalse => {
                self.parse_scalar(instruction, 0)?
            }
            Opcode::Constant | Opcode::SpecConstant => {
                self.parse_scalar(instruction, parse_literal(instruction.get_words_from(2))?)?
            }
            Opcode::ConstantComposite | Opcode::SpecConstantComposite => {
                self.parse_composite(instruction.get_word(0)?, instruction.get_words_from(2))?
            }
            Opcode::ConstantSampler => {
                let ty = self.types.get_ir_type(instruction.get_word(0)?)?;
                ensure!(ty == Type::Sampler, "expected a sampler, found {ty}");
                parse_sampler(instruction)?
            }
            Opcode::SpecConstantOp => self.fold_spec_constant(instruction)?,
            _ => return Ok(false),
        };
        let [ty, id] = instruction.get_words()?;
        let constant = self.module.add_constant(self.types.get_ir_type(ty)?, literal);
        self.define_id(id, Definition::Constant(constant, ty))?;
        Ok(true)
    }

    fn parse_scalar(&self, instruction: Instruction, default: u64) -> Result<Literal> {
        let [ty, id] = instruction.get_words()?;
        let numeric = self.types.get_ir_type(ty)?.to_numeric()?;
        ensure!(!numeric.is_vector(), "expected a scalar, found {numeric}");
        let specialization = self.annotations.get_decorations(id).specialization_id;
        let specialized_value = specialization.and_then(|id| self.specializations.get(&id));
        let bits = numeric.scalar.truncate_bits(*specialized_value.unwrap_or(&default));
        let is_boolean = Type::Numeric(numeric) == Type::BOOL;
        Ok(Literal::Bits(if is_boolean { bits.min(1) } else { bits }))
    }

    fn parse_composite(&self, ty: Word, members: &[Word]) -> Result<Literal> {
        let count = self.types.get_member_count(ty)?;
        ensure!(count == members.len() as u64, "expected {count} members, found {}", members.len());
        let members = (0..).zip(members).map(|(index, &id)| {
            let (offset, member) = self.types.get_member(ty, index)?;
            // clang's own target gives a null pointer the type of an integer.
            let constant = self.get_constant(id)?.0;
            let is_null = self.module[constant].literal == Literal::Zero
                && self.module[constant].ty == Type::LONG
                && matches!(self.types.get_ir_type(member)?, Type::Pointer(_));
            Ok((offset, if is_null { constant } else { self.get_constant_of_type(id, member)? }))
        });
        let members = members.collect::<Result<Vec<_>>>()?;
        let is_zero = members.iter().all(|member| self.module[member.1].literal == Literal::Zero);
        Ok(if is_zero { Literal::Zero } else { Literal::Composite(members) })
    }

    /// The constant `id` and its SPIR-V type id.
    pub fn get_constant(&self, id: Word) -> Result<(ConstantId, Word)> {
        match self.definitions.get(&id) {
            Some(&Definition::Constant(constant, ty)) => Ok((constant, ty)),
            _ => bail!("%{id} is not a constant"),
        }
    }

    pub fn get_constant_of_type(&self, id: Word, ty: Word) -> Result<ConstantId> {
        let constant = self.get_constant(id)?.0;
        let (expected, actual) = (self.types.get_ir_type(ty)?, self.module[constant].ty);
        ensure!(expected == actual, "%{id} is {actual}, not {expected}");
        Ok(constant)
    }

    pub fn get_integer(&self, id: Word) -> Result<u64> {
        let bits = self.module[self.get_constant(id)?.0].to_bits();
        bits.ok_or_else(|| error!("%{id} is not an integer constant"))
    }
}

fn parse_sampler(instruction: Instruction) -> Result<Literal> {
    let addressing = match instruction.get_enumerant(2, SamplerAddressingMode::from_u32)? {
        SamplerAddressingMode::None => "NONE",
        SamplerAddressingMode::ClampToEdge => "CLAMP_TO_EDGE",
        SamplerAddressingMode::Clamp => "CLAMP",
        SamplerAddressingMode::Repeat => "REPEAT",
        SamplerAddressingMode::RepeatMirrored => "MIRRORED_REPEAT",
    };
    let normalized = if instruction.get_word(3)? == 0 { "FALSE" } else { "TRUE" };
    let filter = match instruction.get_enumerant(4, SamplerFilterMode::from_u32)? {
        SamplerFilterMode::Nearest => "NEAREST",
        SamplerFilterMode::Linear => "LINEAR",
    };
    Ok(Literal::Sampler(format!(
        "CLK_ADDRESS_{addressing} | CLK_NORMALIZED_COORDS_{normalized} | CLK_FILTER_{filter}"
    )))
}
