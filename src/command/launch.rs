//! Kernel launches.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use smallvec::SmallVec;

use super::host::Address;
use super::memory::Mem;
use super::resource::Resource;
use crate::cl::*;

/// A kernel function, built for one device.
pub struct BackendKernel {
    pub resource: Resource,
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Proven to access only its arguments' memory, and not to let their addresses escape.
    pub accesses_only_arguments: bool,
    /// The parameters that, with the range, are proven to determine its duration. `None` if the
    /// duration may depend on memory contents.
    pub duration_parameters: Option<Vec<usize>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub kind: ParameterKind,
    /// False only where the kernel is proven not to write through it.
    pub may_be_written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    Value,
    Buffer,
    Local,
    Image { access: Option<cl_kernel_arg_access_qualifier> },
    Pipe,
    Sampler,
    Queue,
}

#[derive(Clone)]
pub enum Arg {
    Value(Value),
    /// Bytes of local memory.
    Local(usize),
    Memory(Mem),
    NullBuffer,
    /// A pointer into SVM or USM.
    Svm(Address),
    Sampler(Arc<Resource>),
    Queue(Arc<Resource>),
}

/// The bytes of an argument passed by value, cheap to copy.
#[derive(Clone)]
pub enum Value {
    Small { bytes: [u8; 16], len: u8 },
    Large(Arc<[u8]>),
}

impl Value {
    pub fn new(value: &[u8]) -> Self {
        let mut bytes = [0; 16];
        let Some(prefix) = bytes.get_mut(..value.len()) else { return Self::Large(value.into()) };
        prefix.copy_from_slice(value);
        Self::Small { bytes, len: value.len() as u8 }
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Small { bytes, len } => &bytes[..usize::from(*len)],
            Self::Large(bytes) => bytes,
        }
    }
}

impl Arg {
    pub fn as_memory(&self) -> Option<&Mem> {
        if let Self::Memory(memory) = self { Some(memory) } else { None }
    }
}

pub type Args = SmallVec<Arg, 4>;

/// The values set by `clSetKernelExecInfo`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ExecInfo {
    pub svm_pointers: Vec<Address>,
    pub usm_pointers: Vec<Address>,
    pub device_pointers: Vec<Address>,
    /// The `CL_KERNEL_EXEC_INFO_INDIRECT_*_ACCESS_INTEL` flags that are set.
    pub indirect_kinds: SmallVec<cl_kernel_exec_info, 3>,
    pub uses_fine_grain_system: Option<bool>,
}

impl ExecInfo {
    pub fn iter_pointers(&self) -> impl Iterator<Item = Address> {
        self.svm_pointers.iter().chain(&self.usm_pointers).chain(&self.device_pointers).copied()
    }
}

/// Unused dimensions have offset 0 and size 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NdRange {
    pub dimensions: u32,
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

impl NdRange {
    /// A local size that divides the global size, within `max_work_items` and `max_sizes`.
    pub fn select_local_size(&self, max_work_items: usize, max_sizes: &[usize]) -> [usize; 3] {
        /// Large enough to hide latency, and small enough for any kernel's register use.
        const PREFERRED_WORK_ITEMS: usize = 256;
        let mut capacity = max_work_items.min(PREFERRED_WORK_ITEMS);
        [0, 1, 2].map(|axis| {
            let max_size = capacity.min(max_sizes.get(axis).copied().unwrap_or(1));
            let size = (1..=max_size).rfind(|&size| self.global[axis].is_multiple_of(size));
            capacity /= size.unwrap_or(1);
            size.unwrap_or(1)
        })
    }

    pub fn count_work_items(&self) -> usize {
        self.global.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn is_uniform(&self) -> bool {
        // Local sizes are nearly always powers of two, and a division is slow.
        let is_divisible = |size: usize, local: usize| {
            if local.is_power_of_two() {
                size & (local - 1) == 0
            } else {
                size.is_multiple_of(local)
            }
        };
        self.local
            .is_none_or(|local| (0..3).all(|axis| is_divisible(self.global[axis], local[axis])))
    }
}

/// How the kernel of a split launch learns its position in the whole range.
#[derive(Clone, Copy)]
pub enum RangeSplit {
    /// It reads no value that the region's global offset does not determine.
    OffsetOnly,
    /// Its last parameter is a `Region`. The fields describe a work-group of the enqueued size.
    RegionArgument { sub_group_count: u32, max_sub_group_size: u32 },
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<BackendKernel>,
    pub range: NdRange,
    pub args: Args,
    pub exec_info: Option<Arc<ExecInfo>>,
    /// Set if `range` is non-uniform, and a backend must launch [`Self::iter_regions`] instead.
    pub split: Option<RangeSplit>,
}

impl Launch {
    /// A hash of everything that determines the launch's duration, if that is known.
    pub fn hash_duration_inputs(&self) -> Option<u64> {
        let mut hasher = FxHasher::default();
        for &index in self.kernel.duration_parameters.as_ref()? {
            match self.args.get(index)? {
                Arg::Value(value) => value.as_bytes().hash(&mut hasher),
                Arg::Memory(memory) => Arc::as_ptr(memory).hash(&mut hasher),
                Arg::Local(size) | Arg::Svm(Address(size)) => size.hash(&mut hasher),
                Arg::NullBuffer => 0usize.hash(&mut hasher),
                Arg::Sampler(_) | Arg::Queue(_) => return None,
            }
        }
        self.range.hash(&mut hasher);
        Some(hasher.finish())
    }
}
