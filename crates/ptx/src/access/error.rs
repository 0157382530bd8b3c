//! The reasons for which a kernel may access any memory.

use super::value::MAX_PARAMETER_ORIGINS;
use crate::scope::AmbiguousName;

/// Each message completes the sentence "the kernel …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UnboundedAccess {
    #[error("is not defined in the module")]
    UndefinedKernel,
    #[error("is in a module without `.address_size 64`")]
    AddressSize,
    #[error("has more than {MAX_PARAMETER_ORIGINS} buffer and image parameters")]
    TooManyParameters,
    #[error("has the unrecognised instruction `{0}`")]
    UnrecognisedInstruction(String),
    #[error("calls {0}, which has no definition with a matching signature")]
    UndefinedFunction(String),
    #[error("uses an address of unknown origin in `{0}`")]
    UnknownAddress(String),
    #[error("stores a pointer in `{0}`")]
    StoredPointer(String),
    #[error("writes a program-scope variable in `{0}`")]
    WrittenVariable(String),
    #[error("is recursive, or has too many or too deeply nested calls to analyse")]
    TooComplex,
    #[error(transparent)]
    AmbiguousName(#[from] AmbiguousName),
}
