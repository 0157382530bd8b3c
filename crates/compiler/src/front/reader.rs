//! Splits a module into instructions.

use spirv::{MAGIC_NUMBER, Op as Opcode, Word};

use super::requirements::check_requirements;
use crate::error::{Result, SourceLocation, WithLocation, bail, ensure, error};
use crate::limits;

const HEADER_WORD_COUNT: usize = 5;
const MAX_VERSION: Word = 0x0001_0600;

/// A module with a valid header, known opcodes and complete instructions.
#[derive(Debug, PartialEq, Eq)]
pub struct Spirv {
    words: Vec<Word>,
}

impl Spirv {
    /// The numeric values of the capabilities that the module declares.
    pub fn iter_capabilities(&self) -> impl Iterator<Item = Word> {
        let declared = self
            .iter_instructions()
            .take_while(|instruction| instruction.opcode() == Opcode::Capability);
        declared.filter_map(|instruction| instruction.get_optional_word(0))
    }

    /// Accepts either byte order.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.len() <= limits::MAX_MODULE_BYTES,
            "the module exceeds {} bytes",
            limits::MAX_MODULE_BYTES
        );
        let (chunks, rest) = bytes.as_chunks();
        let decode = match chunks.first().map(|first| Word::from_le_bytes(*first)) {
            Some(MAGIC_NUMBER) => Word::from_le_bytes,
            Some(magic) if magic.swap_bytes() == MAGIC_NUMBER => Word::from_be_bytes,
            _ => bail!("not SPIR-V: the magic number is missing"),
        };
        ensure!(
            rest.is_empty() && chunks.len() >= HEADER_WORD_COUNT,
            "the module is truncated at byte {}",
            bytes.len()
        );
        let words: Vec<Word> = chunks.iter().copied().map(decode).collect();
        let [_, major, minor, _] = words[1].to_be_bytes();
        ensure!(major == 1 && words[1] <= MAX_VERSION, "SPIR-V {major}.{minor} is not supported");
        let (mut word_offset, mut has_memory_model) = (HEADER_WORD_COUNT, false);
        while word_offset < words.len() {
            // An unknown opcode usually belongs to an extension, which is the more useful error.
            let instruction = Instruction::parse(&words, word_offset)
                .or_else(|error| check_requirements(iter_instructions(&words)).and(Err(error)))?;
            has_memory_model |= instruction.opcode() == Opcode::MemoryModel;
            word_offset += 1 + instruction.operands.len();
        }
        ensure!(has_memory_model, "the module has no OpMemoryModel");
        Ok(Self { words })
    }

    /// The module's size in bytes.
    pub fn get_size(&self) -> usize {
        size_of_val(self.words.as_slice())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    pub(super) fn iter_instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        iter_instructions(&self.words)
    }
}

/// Ends at the first invalid instruction.
fn iter_instructions(words: &[Word]) -> impl Iterator<Item = Instruction<'_>> {
    let mut word_offset = HEADER_WORD_COUNT;
    std::iter::from_fn(move || {
        words.get(word_offset)?;
        let instruction = Instruction::parse(words, word_offset).ok()?;
        word_offset += 1 + instruction.operands.len();
        Some(instruction)
    })
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub location: SourceLocation,
    pub operands: &'a [Word],
}

impl<'a> Instruction<'a> {
    fn parse(words: &'a [Word], word_offset: usize) -> Result<Self> {
        let (length, raw_opcode) = (words[word_offset] as usize >> 16, words[word_offset] & 0xffff);
        let location = SourceLocation {
            opcode: Opcode::from_u32(raw_opcode)
                .ok_or_else(|| error!("unknown opcode {raw_opcode} at word {word_offset}"))?,
            word_offset: word_offset as u32,
        };
        let operands = words.get(word_offset + 1..word_offset + length);
        let operands = operands
            .ok_or_else(|| error!("a length of {length} words is invalid or exceeds the module"));
        Ok(Self { location, operands: operands.with_location(location)? })
    }

    pub fn opcode(self) -> Opcode {
        self.location.opcode
    }

    pub fn get_optional_word(self, index: usize) -> Option<Word> {
        self.operands.get(index).copied()
    }

    pub fn get_word(self, index: usize) -> Result<Word> {
        self.get_optional_word(index).ok_or_else(|| error!("operand {} is missing", index + 1))
    }

    pub fn get_words<const N: usize>(self) -> Result<[Word; N]> {
        let words = self.operands.first_chunk().copied();
        words.ok_or_else(|| error!("operand {} is missing", self.operands.len() + 1))
    }

    pub fn get_words_from(self, index: usize) -> &'a [Word] {
        self.operands.get(index..).unwrap_or_default()
    }

    pub fn get_enumerant<T>(self, index: usize, decode: fn(Word) -> Option<T>) -> Result<T> {
        let word = self.get_word(index)?;
        decode(word).ok_or_else(|| error!("operand {} has the unknown value {word}", index + 1))
    }

    /// The string at `index`, and the index of the operand after it.
    pub fn get_string(self, index: usize) -> Result<(String, usize)> {
        let bytes = self.get_words_from(index).iter().flat_map(|word| word.to_le_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        let next_index = index + bytes.len() / 4 + 1;
        ensure!(
            next_index <= self.operands.len(),
            "the string at operand {} is not null-terminated",
            index + 1
        );
        Ok((String::from_utf8_lossy(&bytes).into_owned(), next_index))
    }
}

/// A literal of one or two words.
pub(super) fn parse_literal(words: &[Word]) -> Result<u64> {
    match *words {
        [low] => Ok(low.into()),
        [low, high] => Ok(u64::from(high) << 32 | u64::from(low)),
        _ => bail!("expected a literal of 1 or 2 words, found {}", words.len()),
    }
}
