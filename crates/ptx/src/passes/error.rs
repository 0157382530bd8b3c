//! The reasons for which a pass rejects a module.

use crate::scope::AmbiguousName;
use crate::syntax::{Instruction, Variable};

/// Each message completes the sentence "the kernel …" or "the program …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PassError {
    #[error("is not defined in the program's PTX")]
    UndefinedKernel,
    #[error("uses the function {0}, which is not defined in the program's PTX")]
    UndefinedFunction(String),
    #[error("has the image or sampler parameter {0}")]
    OpaqueParameter(String),
    #[error("uses the program-scope variable {0}")]
    GlobalVariable(String),
    #[error("has the instruction `{0}`, which cannot be rewritten for CUDA")]
    UnsupportedInstruction(String),
    #[error("has the declaration `{0}`, which cannot be rewritten for CUDA")]
    UnsupportedDeclaration(String),
    #[error("calls the kernel {0} without inlining it")]
    KernelCall(String),
    #[error(transparent)]
    AmbiguousName(#[from] AmbiguousName),
}

impl From<&Instruction> for PassError {
    fn from(instruction: &Instruction) -> Self {
        Self::UnsupportedInstruction(instruction.to_string())
    }
}

impl From<&Variable> for PassError {
    fn from(variable: &Variable) -> Self {
        Self::UnsupportedDeclaration(variable.to_string())
    }
}
