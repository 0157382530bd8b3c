//! The host side of a nested launch's transfers, with safe access to its bytes.

use std::sync::Arc;

use crate::backend::{Context, DedicatedQueue};
use crate::command::{Command, CopyCommand, HostRegion, HostSpan, Mem, MemoryLocation};
use crate::error::Result;
use crate::memory;

/// Buffers start at this size and double, because pinning is slow.
const MIN_CAPACITY: usize = 64 << 10;

pub fn compute_capacity(size: usize) -> usize {
    size.next_power_of_two().max(MIN_CAPACITY)
}

/// Growable host memory. Only the transfers that it submits itself alias it.
pub struct HostBuffer {
    region: HostRegion,
    /// A transfer may be accessing `region`.
    is_in_flight: bool,
}

impl Default for HostBuffer {
    fn default() -> Self {
        let region = HostRegion::new_packed(HostSpan::from_vec(Vec::new()), 0, 1, true);
        Self { region, is_in_flight: false }
    }
}

impl HostBuffer {
    /// # Panics
    /// If a transfer is in flight.
    pub fn as_bytes(&self) -> &[u8] {
        assert!(!self.is_in_flight, "as_bytes was called with a transfer in flight");
        // SAFETY: no transfer is in flight, and submitting one requires `&mut self`.
        unsafe { self.region.span.as_bytes() }
    }

    /// # Safety
    /// Every transfer that this buffer has submitted must have completed.
    pub unsafe fn mark_idle(&mut self) {
        self.is_in_flight = false;
    }

    /// Submits a read of the first `size` bytes of `memory` into this buffer.
    pub fn submit_read(
        &mut self,
        context: &Arc<dyn Context>,
        queue: &mut DedicatedQueue,
        memory: &Mem,
        size: usize,
    ) -> Result<()> {
        self.reserve_capacity(context, size)?;
        let source = MemoryLocation::from_buffer_offset(memory.clone(), 0);
        let destination = MemoryLocation::Host(self.region.clone());
        self.submit_copy(queue, CopyCommand { source, destination, extent: [size, 1, 1] })
    }

    /// Submits a write of `bytes` to the start of `memory`, through this buffer.
    ///
    /// # Panics
    /// If a transfer is in flight.
    pub fn submit_write(
        &mut self,
        context: &Arc<dyn Context>,
        queue: &mut DedicatedQueue,
        memory: &Mem,
        bytes: &[u8],
    ) -> Result<()> {
        assert!(!self.is_in_flight, "submit_write was called with a transfer in flight");
        self.reserve_capacity(context, bytes.len())?;
        // SAFETY: no transfer is in flight, and `&mut self` excludes a borrow from `as_bytes`.
        unsafe { self.region.span.write(0, bytes) };
        let source = MemoryLocation::Host(self.region.clone());
        let destination = MemoryLocation::from_buffer_offset(memory.clone(), 0);
        self.submit_copy(queue, CopyCommand { source, destination, extent: [bytes.len(), 1, 1] })
    }

    fn submit_copy(&mut self, queue: &mut DedicatedQueue, copy: CopyCommand) -> Result<()> {
        self.is_in_flight = true;
        queue.submit(Command::from_copy(copy))
    }

    /// Grows to at least `size` bytes, in pinned memory if the device is discrete. Growing discards
    /// the contents.
    fn reserve_capacity(&mut self, context: &Arc<dyn Context>, size: usize) -> Result<()> {
        if self.region.span.len() < size {
            let (size, is_discrete) = (compute_capacity(size), context.capabilities().is_discrete);
            let pinned = is_discrete.then(|| memory::allocate_pinned(context, size).ok()).flatten();
            let is_pageable = pinned.is_none();
            let span = pinned.map_or_else(|| HostSpan::allocate(size), Ok)?;
            self.region = HostRegion::new_packed(span, size, 1, is_pageable);
        }
        Ok(())
    }
}
