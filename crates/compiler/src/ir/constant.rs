use super::{ConstantId, Module, Type, VariableId};
use crate::error::{Result, bail};

#[derive(Clone, Debug)]
pub struct Constant {
    pub ty: Type,
    pub literal: Literal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    /// All bits zero, in any type. Also represents undefined values.
    Zero,
    Bits(u64),
    /// Every member or lane, with its offset.
    Composite(Vec<(u64, ConstantId)>),
    Address {
        variable: VariableId,
        offset: i64,
    },
    /// Sampler flags in OpenCL C syntax.
    Sampler(String),
    /// A string that `printf` requires as a literal.
    String(Vec<u8>),
}

impl Constant {
    pub fn to_bits(&self) -> Option<u64> {
        match (&self.literal, self.ty) {
            (Literal::Bits(bits), _) => Some(*bits),
            (Literal::Zero, Type::Numeric(numeric)) if !numeric.is_vector() => Some(0),
            (Literal::Zero, Type::Pointer(_)) => Some(0),
            _ => None,
        }
    }
}

/// The memory image of constants. Bytes that neither list covers are zero.
#[derive(Debug, Default)]
pub struct ConstantData {
    /// Byte ranges by ascending offset.
    pub ranges: Vec<(u64, Vec<u8>)>,
    /// The [`Literal::Address`] constants, whose values are known only on the device.
    pub addresses: Vec<(u64, ConstantId)>,
}

impl ConstantData {
    pub fn from_constant(module: &Module, constant: Option<ConstantId>) -> Result<Self> {
        let mut data = Self::default();
        if let Some(constant) = constant {
            data.append_constant(module, 0, constant)?;
        }
        Ok(data)
    }

    /// Serialises `constant` at `offset`, which must be past all previous data.
    pub fn append_constant(
        &mut self,
        module: &Module,
        offset: u64,
        constant: ConstantId,
    ) -> Result<()> {
        let mut worklist = vec![(offset, constant)];
        while let Some((offset, id)) = worklist.pop() {
            let Constant { ty, literal } = &module[id];
            match literal {
                Literal::Zero => {}
                Literal::Bits(bits) => {
                    self.write_bytes(offset, &bits.to_le_bytes()[..ty.get_layout().size as usize]);
                }
                Literal::Composite(members) => {
                    module.budget.consume_bytes(members.len() as u64)?;
                    worklist.extend(
                        members
                            .iter()
                            .rev()
                            .map(|&(member_offset, id)| (offset + member_offset, id)),
                    );
                }
                Literal::Address { .. } => self.addresses.push((offset, id)),
                Literal::Sampler(_) | Literal::String(_) => {
                    bail!("{ty} cannot be stored in memory")
                }
            }
        }
        Ok(())
    }

    fn write_bytes(&mut self, offset: u64, bytes: &[u8]) {
        match self.ranges.last_mut() {
            Some((start, range)) if *start + range.len() as u64 == offset => range.extend(bytes),
            _ => self.ranges.push((offset, bytes.to_vec())),
        }
    }

    /// The bytes up to the end of the last range, with gaps filled with zeros.
    pub fn to_dense_bytes(&self, module: &Module) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (offset, range) in &self.ranges {
            module.budget.consume_bytes(offset - bytes.len() as u64)?;
            bytes.resize(*offset as usize, 0);
            bytes.extend(range);
        }
        Ok(bytes)
    }
}
