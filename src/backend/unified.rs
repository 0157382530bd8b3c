//! Memory that the application addresses by pointer: SVM and USM.

use crate::cl::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnifiedKind {
    /// An allocation of `clSVMAlloc`.
    Svm,
    Usm(UsmKind),
}

impl UnifiedKind {
    pub const HOST: Self = Self::Usm(UsmKind::Host);
    pub const DEVICE: Self = Self::Usm(UsmKind::Device);
    pub const SHARED: Self = Self::Usm(UsmKind::Shared);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UsmKind {
    Host,
    Device,
    Shared,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UnifiedRequest {
    pub kind: UnifiedKind,
    /// `cl_svm_mem_flags` or `cl_mem_alloc_flags_intel`, according to `kind`.
    pub flags: cl_bitfield,
    /// The index of the associated device in the context.
    pub device: Option<usize>,
    pub size: usize,
    pub alignment: cl_uint,
}

impl UnifiedRequest {
    /// Whether the host may access the memory without a command.
    pub fn is_host_accessible(&self) -> bool {
        match self.kind {
            UnifiedKind::Svm => self.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0,
            UnifiedKind::Usm(kind) => kind != UsmKind::Device,
        }
    }
}

impl UsmKind {
    /// The `cl_kernel_exec_info` that allows indirect access to this kind.
    pub fn to_exec_info(self) -> cl_kernel_exec_info {
        match self {
            Self::Host => CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
            Self::Device => CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
            Self::Shared => CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
        }
    }
}
