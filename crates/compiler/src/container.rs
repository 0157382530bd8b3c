//! The binary format of a translated program. `docs/spirv.md` specifies the layout.
//!
//! It contains SPIR-V instead of vendor code: translation is fast, the vendor caches its own
//! builds, and the binary stays valid across updates of either driver.

use std::sync::Arc;

use super::error::{Result, bail, ensure, error};
use super::{Spirv, Unit};

const MAGIC: &[u8; 8] = b"CLUTCHIL";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryType {
    Object = 1,
    Library = 2,
    Executable = 4,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub binary_type: BinaryType,
    /// Options for the vendor's code generator.
    pub options: Vec<String>,
    pub units: Vec<Unit>,
}

impl Container {
    /// Whether `bytes` start with the container's magic number, unlike a vendor binary.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut body = Writer::default();
        body.write_word(self.binary_type as u32);
        body.write_bytes(self.options.join(" ").as_bytes());
        body.write_word(self.units.len() as u32);
        for unit in &self.units {
            body.write_word(unit.specializations.len() as u32);
            for (&id, &value) in &unit.specializations {
                body.write_word(id);
                body.0.extend(value.to_le_bytes());
            }
            body.write_bytes(&unit.spirv.to_bytes());
        }
        let checksum = crc32fast::hash(&body.0).to_le_bytes();
        [&MAGIC[..], &VERSION.to_le_bytes(), &checksum, &body.0].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        ensure!(reader.read_array()? == *MAGIC, "not a Clutch binary");
        let version = reader.read_word()?;
        ensure!(
            version == VERSION,
            "the binary has version {version}; this Clutch reads version {VERSION}"
        );
        let checksum = reader.read_word()?;
        ensure!(
            checksum == crc32fast::hash(reader.0),
            "the binary is corrupt: checksum {checksum:#010x} does not match its contents"
        );
        let binary_type = match reader.read_word()? {
            1 => BinaryType::Object,
            2 => BinaryType::Library,
            4 => BinaryType::Executable,
            other => bail!("unknown binary type {other}"),
        };
        let options = String::from_utf8_lossy(reader.read_bytes()?);
        let options = super::Options::parse(&options)?.codegen;
        let units = (0..reader.read_word()?).map(|_| reader.read_unit());
        let units = units.collect::<Result<_>>()?;
        ensure!(reader.0.is_empty(), "the binary has {} trailing bytes", reader.0.len());
        Ok(Self { binary_type, options, units })
    }
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn write_word(&mut self, word: u32) {
        self.0.extend(word.to_le_bytes());
    }

    fn write_bytes(&mut self, bytes: &[u8]) {
        self.write_word(bytes.len() as u32);
        self.0.extend(bytes);
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn read_slice(&mut self, length: usize) -> Result<&'a [u8]> {
        let slice = self.0.split_off(..length);
        slice.ok_or_else(|| error!("the binary is truncated: expected {length} more bytes"))
    }

    fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.read_slice(N)?);
        Ok(array)
    }

    fn read_word(&mut self) -> Result<u32> {
        self.read_array().map(u32::from_le_bytes)
    }

    fn read_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.read_word()?;
        self.read_slice(length as usize)
    }

    fn read_unit(&mut self) -> Result<Unit> {
        let specializations = (0..self.read_word()?)
            .map(|_| Ok((self.read_word()?, u64::from_le_bytes(self.read_array()?))))
            .collect::<Result<_>>()?;
        Ok(Unit { spirv: Arc::new(Spirv::parse(self.read_bytes()?)?), specializations })
    }
}
