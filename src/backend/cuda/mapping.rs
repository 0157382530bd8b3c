//! The pinned host copies through which device memory is mapped.

use std::ops::Range;
use std::sync::Arc;

use super::allocation::PinnedMemory;
use super::copy::BoxCopy;
use super::device::CurrentContext;
use crate::cl::*;
use crate::command::Address;
use crate::error::Result;

/// An allocation up to this size gets one shadow for all of its mappings.
const MAX_WHOLE_SHADOW_SIZE: usize = 64 << 20;
const MAX_UNUSED_SHADOWS: usize = 16;
/// A mapped address is congruent to its offset modulo this, so it suits every OpenCL type.
const SHADOW_ALIGNMENT: usize = 512;

/// Pinning is slow, so a shadow is kept for later mappings.
pub struct Shadow {
    memory: PinnedMemory,
    range: Range<usize>,
}

impl Shadow {
    pub fn get_address(&self, offset: usize) -> Address {
        self.memory.address().add_offset(offset - self.range.start)
    }
}

pub struct Mapping {
    /// The ID of the mapped object's resource.
    pub resource_id: u64,
    pub address: Address,
    pub write_back: Option<BoxCopy>,
    pub shadow: Arc<Shadow>,
}

/// The mappings of one allocation and of its views.
#[derive(Default)]
pub struct MappingTable {
    shadows: Vec<Arc<Shadow>>,
    mappings: Vec<Mapping>,
}

impl MappingTable {
    /// A shadow that contains `range` of an allocation of `total_size` bytes.
    pub fn get_shadow(
        &mut self,
        current: &CurrentContext,
        range: Range<usize>,
        total_size: usize,
    ) -> Result<Arc<Shadow>> {
        let contains_range = |shadow: &&Arc<Shadow>| {
            shadow.range.start <= range.start && range.end <= shadow.range.end
        };
        if let Some(shadow) = self.shadows.iter().rfind(contains_range) {
            return Ok(shadow.clone());
        }
        let range = match total_size <= MAX_WHOLE_SHADOW_SIZE {
            true => 0..total_size,
            false => range.start / SHADOW_ALIGNMENT * SHADOW_ALIGNMENT..range.end,
        };
        let is_mapped = |shadow: &Arc<Shadow>| {
            self.mappings.iter().any(|mapping| Arc::ptr_eq(&mapping.shadow, shadow))
        };
        let unused_count = self.shadows.len().saturating_sub(self.mappings.len());
        let pinned_size: usize = self.shadows.iter().map(|shadow| shadow.range.len()).sum();
        if unused_count >= MAX_UNUSED_SHADOWS || pinned_size > total_size {
            // An unmap on any stream may still read an unused shadow.
            current.synchronize()?;
            self.shadows.retain(is_mapped);
        }
        let memory = PinnedMemory::allocate(current, range.len()).map_err(|error| {
            error!(CL_MAP_FAILURE, "cannot pin {} bytes: {}", range.len(), error.reason)
        })?;
        Ok(self.shadows.push_mut(Arc::new(Shadow { memory, range })).clone())
    }

    pub fn add_mapping(&mut self, mapping: Mapping) {
        self.mappings.push(mapping);
    }

    /// Removes the latest mapping of the resource at `address`.
    pub fn remove_mapping(&mut self, resource_id: u64, address: Address) -> Result<Mapping> {
        let is_match =
            |mapping: &Mapping| mapping.resource_id == resource_id && mapping.address == address;
        let Some(index) = self.mappings.iter().rposition(is_match) else {
            bail!(
                CL_INVALID_VALUE,
                "address {:#x} is not a mapping of the memory object",
                address.0
            )
        };
        Ok(self.mappings.remove(index))
    }
}
