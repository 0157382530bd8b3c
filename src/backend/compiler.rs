//! The compiling side of a backend: programs, and the kernels that are created from them.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use crate::cl::*;
use crate::command::{Arg, BackendKernel, HostSpan, NativeHandle, NdRange};
use crate::error::Result;
use crate::info::Info;

/// `device` is an index into the context's devices.
pub trait Compiler: Send + Sync {
    fn load_program(&self, device: usize, code: ProgramCode) -> Result<Arc<dyn Program>>;
    /// `inputs` come from this compiler. A failed link may still return a program, for its log.
    fn link_programs(
        &self,
        device: usize,
        inputs: &[Arc<dyn Program>],
        options: &CStr,
    ) -> (Option<Arc<dyn Program>>, Result<()>);
}

#[derive(Clone, Copy)]
pub enum ProgramCode<'a> {
    /// The line numbers in the build log are those of `text`, without `prelude`.
    Source {
        prelude: &'a str,
        text: &'a [u8],
    },
    Binary(&'a [u8]),
    /// With the values of its specialisation constants.
    Il(&'a [u8], &'a [(cl_uint, Vec<u8>)]),
    BuiltIn(&'a CStr),
}

/// A program for one device. It is built or compiled at most once.
pub trait Program: Send + Sync {
    fn handle(&self) -> NativeHandle;
    /// Whether a link must check that `half` values survive function calls.
    fn needs_half_workaround(&self) -> bool;
    fn build(&self, options: &CStr) -> Result<()>;
    /// `headers` pairs each include name with its source.
    fn compile(&self, options: &CStr, headers: &[(&CStr, &[u8])]) -> Result<()>;
    fn get_info(&self, name: cl_program_info) -> Result<Info>;
    fn get_build_info(&self, name: cl_program_build_info) -> Result<Info>;
    fn get_binary(&self) -> Result<Vec<u8>>;
    fn create_kernel(&self, name: &CStr) -> Result<BackendKernel>;
    fn get_kernel_info(&self, kernel: &BackendKernel, query: KernelQuery) -> Result<Info>;
    /// The checks of `arg` that only the backend can make.
    fn check_arg(&self, kernel: &BackendKernel, index: usize, arg: &Arg) -> Result<()>;
    /// Reads or writes a program-scope variable before it returns.
    fn access_variable(&self, access: &VariableAccess) -> Result<()> {
        bail!(CL_INVALID_OPERATION, "variable {:?} is not in a SPIR-V program", access.name)
    }
}

pub struct VariableAccess {
    pub name: CString,
    /// In bytes, from the start of the variable.
    pub offset: usize,
    pub host: HostSpan,
    pub is_write: bool,
}

pub enum KernelQuery<'a> {
    Kernel(cl_kernel_info),
    Parameter(usize, cl_kernel_arg_info),
    /// The result excludes `local` arguments.
    WorkGroup(cl_kernel_work_group_info),
    SubGroup {
        name: cl_kernel_sub_group_info,
        input: &'a [u8],
        result_size: usize,
    },
    SuggestedLocalSize(&'a NdRange, &'a [Arg]),
}
