//! Page-locked host memory, which a discrete device accesses directly.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend::{Allocation, Context, DedicatedQueue, QueueClass};
use crate::cl::*;
use crate::command::{Address, Command, HostSpan, MapCommand, Mem, MemoryLocation};
use crate::error::Result;
use crate::process;

/// The per-process limit on memory that Clutch pins for internal use.
const MAX_PINNED_SIZE: usize = 128 << 20;

static PINNED_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Bytes that count towards [`MAX_PINNED_SIZE`].
struct PinnedReservation(usize);

impl Drop for PinnedReservation {
    fn drop(&mut self) {
        PINNED_SIZE.fetch_sub(self.0, Relaxed);
    }
}

struct PinnedMapping {
    memory: Mem,
    address: Address,
    context: Arc<dyn Context>,
    _reservation: PinnedReservation,
}

impl Drop for PinnedMapping {
    fn drop(&mut self) {
        if !process::is_exiting() {
            let unmap = Command::Unmap { memory: Some(self.memory.clone()), address: self.address };
            // Releasing the memory also ends the mapping, so an error here loses nothing.
            let _ = run_command(&*self.context, unmap);
        }
    }
}

fn run_command(context: &dyn Context, command: Command) -> Result<()> {
    let mut queue = DedicatedQueue::new(context, QueueClass::unprofiled(0))?;
    queue.submit(command)?;
    queue.finish()
}

pub fn allocate_pinned(context: &Arc<dyn Context>, size: usize) -> Result<HostSpan> {
    let is_supported = context.capabilities().has_pinned_host_memory;
    ensure!(is_supported, CL_OUT_OF_HOST_MEMORY, "the vendor has no pinned host memory");
    let (used_size, reservation) = (PINNED_SIZE.fetch_add(size, Relaxed), PinnedReservation(size));
    ensure!(
        used_size + size <= MAX_PINNED_SIZE,
        CL_OUT_OF_HOST_MEMORY,
        "pinning {size} bytes, with {used_size} in use, exceeds the limit of {MAX_PINNED_SIZE}"
    );
    let memory = context.allocate_memory(&Allocation::Pinned { size })?;
    let map = MapCommand::new(
        MemoryLocation::from_buffer_offset(memory.clone(), 0),
        [size, 1, 1],
        CL_MAP_READ | CL_MAP_WRITE,
    );
    run_command(&**context, Command::Map(map.clone()))?;
    let mapped = map
        .result
        .get()
        .ok_or_else(|| error!(CL_MAP_FAILURE, "mapping {size} pinned bytes returned no address"))?;
    let (address, context) = (mapped.address, context.clone());
    // SAFETY: the mapping lasts as long as the span's owner, and has one user at a time.
    let span = unsafe { HostSpan::new(address, size) };
    Ok(span.with_guard(PinnedMapping { memory, address, context, _reservation: reservation }))
}
