//! The error type of every call.

use cl3::error_codes::error_text;

use crate::sys::{CL_BUILD_PROGRAM_FAILURE, cl_int};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot open the OpenCL loader (install ocl-icd-libopencl1): {0}")]
    NoLoader(String),
    #[error("{0} is not available")]
    Unavailable(&'static str),
    #[error("no OpenCL device was found")]
    NoDevice,
    #[error("{call}: {} ({code})", error_text(*code))]
    Call { call: &'static str, code: cl_int },
    #[error("the program build failed:\n{log}")]
    Build { log: String },
    #[error("{0:?} contains a NUL character")]
    Nul(String),
}

impl Error {
    /// The code that the driver returned, if the call reached it.
    pub fn code(&self) -> Option<cl_int> {
        match self {
            Self::Call { code, .. } => Some(*code),
            Self::Build { .. } => Some(CL_BUILD_PROGRAM_FAILURE),
            _ => None,
        }
    }
}
