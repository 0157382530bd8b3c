//! Debug names and decorations, indexed by id.

use std::collections::HashMap;
use std::rc::Rc;

use spirv::{
    BuiltIn, Decoration, FPRoundingMode, FunctionParameterAttribute, LinkageType, Op as Opcode,
    Word,
};

use super::reader::Instruction;
use crate::error::{Result, ensure};
use crate::interface::Qualifiers;
use crate::ir::{Linkage, Modifiers};
use crate::limits;

/// The decorations that affect semantics. All others are hints and are ignored.
#[derive(Clone, Default)]
pub struct Decorations {
    pub modifiers: Modifiers,
    pub qualifiers: Qualifiers,
    pub alignment: Option<u64>,
    pub built_in: Option<BuiltIn>,
    pub linkage: Option<Linkage>,
    pub specialization_id: Option<u32>,
    pub packed: bool,
    pub by_value: bool,
    pub is_read_only: bool,
    pub host_name: Option<Rc<str>>,
}

/// The value of `HostAccessINTEL` in the draft that DPC++ implements.
const DRAFT_HOST_ACCESS: Word = 6147;

impl Decorations {
    fn add_decoration(&mut self, instruction: Instruction) -> Result<()> {
        // An unknown decoration belongs to one of the accepted extensions of hints.
        let decoration = match instruction.get_word(1)? {
            DRAFT_HOST_ACCESS => Decoration::HostAccessINTEL,
            value if let Some(decoration) = Decoration::from_u32(value) => decoration,
            _ => return Ok(()),
        };
        match decoration {
            Decoration::HostAccessINTEL => {
                self.host_name = Some(instruction.get_string(3)?.0.into());
            }
            Decoration::Constant => self.is_read_only = true,
            Decoration::NoSignedWrap => self.modifiers.no_signed_wrap = true,
            Decoration::SaturatedConversion => self.modifiers.saturate = true,
            Decoration::FPRoundingMode => {
                self.modifiers.rounding =
                    Some(instruction.get_enumerant(2, FPRoundingMode::from_u32)?);
            }
            Decoration::Restrict => self.qualifiers.restrict = true,
            Decoration::Volatile => self.qualifiers.volatile = true,
            Decoration::Alignment => {
                self.alignment = Some(parse_alignment(instruction.get_word(2)?)?)
            }
            Decoration::BuiltIn => {
                self.built_in = Some(instruction.get_enumerant(2, BuiltIn::from_u32)?);
            }
            Decoration::LinkageAttributes => {
                let (name, next) = instruction.get_string(2)?;
                self.linkage = Some(Linkage {
                    name: name.into(),
                    kind: instruction.get_enumerant(next, LinkageType::from_u32)?,
                });
            }
            Decoration::SpecId => self.specialization_id = Some(instruction.get_word(2)?),
            Decoration::CPacked => self.packed = true,
            Decoration::FuncParamAttr => {
                match instruction.get_enumerant(2, FunctionParameterAttribute::from_u32)? {
                    FunctionParameterAttribute::ByVal => self.by_value = true,
                    FunctionParameterAttribute::NoAlias => self.qualifiers.restrict = true,
                    FunctionParameterAttribute::NoWrite => self.qualifiers.constant = true,
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Linkage is not inherited, because a linkage name identifies a single id.
    fn inherit_group(&mut self, group: Self) {
        self.modifiers.no_signed_wrap |= group.modifiers.no_signed_wrap;
        self.modifiers.saturate |= group.modifiers.saturate;
        self.modifiers.rounding = self.modifiers.rounding.or(group.modifiers.rounding);
        self.qualifiers.constant |= group.qualifiers.constant;
        self.qualifiers.restrict |= group.qualifiers.restrict;
        self.qualifiers.volatile |= group.qualifiers.volatile;
        self.alignment = self.alignment.or(group.alignment);
        self.built_in = self.built_in.or(group.built_in);
        self.specialization_id = self.specialization_id.or(group.specialization_id);
        self.packed |= group.packed;
        self.by_value |= group.by_value;
        self.is_read_only |= group.is_read_only;
    }
}

/// Producers write 0 for an unknown alignment.
pub fn parse_alignment(word: Word) -> Result<u64> {
    let alignment = u64::from(word.max(1));
    ensure!(alignment.is_power_of_two(), "the alignment {alignment} is not a power of two");
    Ok(alignment.min(limits::MAX_ALIGNMENT))
}

#[derive(Default)]
pub struct Annotations {
    names: HashMap<Word, Rc<str>>,
    decorations: HashMap<Word, Decorations>,
    default_decorations: Decorations,
}

impl Annotations {
    /// Returns whether `instruction` was an annotation.
    pub fn parse_annotation(&mut self, instruction: Instruction) -> Result<bool> {
        match instruction.opcode() {
            Opcode::Name => {
                let name = instruction.get_string(1)?.0;
                self.names.insert(instruction.get_word(0)?, name.into());
            }
            Opcode::Decorate => {
                self.get_decorations_mut(instruction.get_word(0)?).add_decoration(instruction)?
            }
            Opcode::GroupDecorate => {
                let group = self.get_decorations(instruction.get_word(0)?).clone();
                for &target in instruction.get_words_from(1) {
                    self.get_decorations_mut(target).inherit_group(group.clone());
                }
            }
            Opcode::MemberName
            | Opcode::DecorateId
            | Opcode::DecorateString
            | Opcode::DecorationGroup
            | Opcode::MemberDecorate
            | Opcode::MemberDecorateString
            | Opcode::GroupMemberDecorate => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn get_decorations_mut(&mut self, id: Word) -> &mut Decorations {
        self.decorations.entry(id).or_default()
    }

    pub fn get_decorations(&self, id: Word) -> &Decorations {
        self.decorations.get(&id).unwrap_or(&self.default_decorations)
    }

    pub fn get_name(&self, id: Word) -> &str {
        self.names.get(&id).map_or("", |name| name)
    }
}
