//! The parameters of fills, migrations, maps and native kernels.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use super::copy::MemoryLocation;
use super::extent::{Extent, Pitch};
use super::host::Address;
use super::memory::Mem;
use crate::cl::*;

/// Repeats a pattern over a buffer or SVM range, or a colour over an image region.
#[derive(Clone)]
pub struct FillCommand {
    pub location: MemoryLocation,
    pub extent: Extent,
    pub pattern: Vec<u8>,
}

#[derive(Clone)]
pub enum MigrateCommand {
    Objects { memories: Vec<Mem>, flags: cl_mem_migration_flags },
    Svm { addresses: Vec<Address>, sizes: Option<Vec<usize>>, flags: cl_mem_migration_flags },
}

pub struct MapCommand {
    pub location: MemoryLocation,
    pub extent: Extent,
    pub flags: cl_map_flags,
    /// Set when the command is submitted.
    pub result: OnceLock<MappedRegion>,
}

impl MapCommand {
    pub fn new(location: MemoryLocation, extent: Extent, flags: cl_map_flags) -> Arc<Self> {
        Arc::new(Self { location, extent, flags, result: OnceLock::new() })
    }
}

#[derive(Clone, Copy)]
pub struct MappedRegion {
    pub address: Address,
    pub pitch: Pitch,
}

/// The arguments of `clEnqueueNativeKernel`.
#[derive(Clone)]
pub struct NativeKernelCommand {
    pub function: unsafe extern "C" fn(*mut c_void),
    pub argument_block: Vec<u8>,
    /// Each buffer's address is stored at its offset in `argument_block`.
    pub buffers: Vec<(usize, Mem)>,
}
