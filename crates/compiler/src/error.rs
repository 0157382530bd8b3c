//! Compile errors, formatted for a build log.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// The opcode and word offset of an instruction in its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SourceLocation {
    pub opcode: spirv::Op,
    pub word_offset: u32,
}

#[derive(Debug, thiserror::Error)]
pub struct Error {
    location: Option<SourceLocation>,
    message: String,
}

impl Error {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self { location: None, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(SourceLocation { opcode, word_offset }) = self.location {
            write!(f, "Op{opcode:?} at word {word_offset}: ")?;
        }
        f.write_str(&self.message)
    }
}

pub(super) trait WithLocation {
    /// Attaches `location` to an error that has none.
    fn with_location(self, location: SourceLocation) -> Self;
}

impl<T> WithLocation for Result<T> {
    fn with_location(self, location: SourceLocation) -> Self {
        self.map_err(|mut error| {
            error.location.get_or_insert(location);
            error
        })
    }
}

macro_rules! error {
    ($($message:tt)*) => { $crate::Error::new(format!($($message)*)) };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::error!($($message)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            $crate::error::bail!($($message)*);
        }
    };
}

pub(super) use {bail, ensure, error};
