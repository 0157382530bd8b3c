//! One staged transfer, split into chunks that cycle through the slots of a pinned ring buffer.

use std::sync::atomic::{AtomicUsize, Ordering::*};

use parking_lot::RwLock;

use crate::command::{CopyCommand, Extent, HostRegion, HostSpan, MemoryLocation};

pub struct StagingRing {
    /// Read-locked during a copy. `None` after the transfer ends, so a late worker copies nothing.
    transfer: RwLock<Option<(CopyCommand, HostSpan)>>,
    is_read: bool,
    /// Selects non-temporal stores, which speed up DMA. A single thread is faster with cached
    /// stores.
    is_parallel: bool,
    chunk_extent: Extent,
    /// The number of chunks along each axis.
    chunk_counts: [usize; 3],
    slot_size: usize,
    /// For each slot, 1 + the index of the last chunk copied to or from the application's memory.
    copy_progress: Vec<AtomicUsize>,
    /// Chunks with a lower index may be copied.
    copy_limit: AtomicUsize,
    next_chunk: AtomicUsize,
    worker_count: AtomicUsize,
}

impl StagingRing {
    pub fn new(copy: CopyCommand, pinned: HostSpan, chunk_size: usize, is_parallel: bool) -> Self {
        /// Prevents false sharing between slots.
        const SLOT_ALIGNMENT: usize = 4096;
        let slot_size = chunk_size.next_multiple_of(SLOT_ALIGNMENT);
        let mut capacity = slot_size / copy.get_element_size();
        let chunk_extent = copy.extent.map(|size| {
            let chunk_len = size.min(capacity).max(1);
            capacity /= size;
            chunk_len
        });
        Self {
            is_read: matches!(copy.destination, MemoryLocation::Host(_)),
            is_parallel,
            chunk_extent,
            chunk_counts: [0, 1, 2].map(|axis| copy.extent[axis].div_ceil(chunk_extent[axis])),
            slot_size,
            copy_progress: (0..pinned.len() / slot_size).map(|_| AtomicUsize::new(0)).collect(),
            transfer: RwLock::new(Some((copy, pinned))),
            copy_limit: AtomicUsize::new(0),
            next_chunk: AtomicUsize::new(0),
            worker_count: AtomicUsize::new(0),
        }
    }

    pub fn is_read(&self) -> bool {
        self.is_read
    }

    pub fn get_chunk_count(&self) -> usize {
        self.chunk_counts.iter().product()
    }

    pub fn get_slot_count(&self) -> usize {
        self.copy_progress.len()
    }

    /// The number of workers that have started.
    pub fn worker_count(&self) -> usize {
        self.worker_count.load(Relaxed)
    }

    pub fn set_copy_limit(&self, chunk_count: usize) {
        let chunk_count = chunk_count.min(self.get_chunk_count());
        // Workers spin on this value, so it is written only when it changes.
        if self.copy_limit.load(Relaxed) != chunk_count {
            self.copy_limit.store(chunk_count, Release);
        }
    }

    pub fn is_chunk_copied(&self, index: usize) -> bool {
        self.copy_progress[index % self.get_slot_count()].load(Acquire) > index
    }

    /// The copy of chunk `index`, and its slot in the ring.
    fn get_chunk(
        &self,
        copy: &CopyCommand,
        pinned: &HostSpan,
        index: usize,
    ) -> (CopyCommand, HostRegion) {
        let mut quotient = index;
        let start = [0, 1, 2].map(|axis| {
            let start = quotient % self.chunk_counts[axis] * self.chunk_extent[axis];
            quotient /= self.chunk_counts[axis];
            start
        });
        let chunk = CopyCommand {
            source: copy.source.add_offset(start, copy.get_element_size()),
            destination: copy.destination.add_offset(start, copy.get_element_size()),
            extent: [0, 1, 2]
                .map(|axis| self.chunk_extent[axis].min(copy.extent[axis] - start[axis])),
        };
        let slot = pinned.subspan(index % self.get_slot_count() * self.slot_size, self.slot_size);
        let slot_region =
            HostRegion::new_packed(slot, chunk.get_row_size(), chunk.extent[1], false);
        (chunk, slot_region)
    }

    /// The copy of chunk `index` between its slot and the device.
    pub fn create_device_copy(&self, index: usize) -> CopyCommand {
        let transfer = self.transfer.read();
        let (copy, pinned) =
            transfer.as_ref().expect("create_device_copy is not called after close");
        let (mut chunk, slot_region) = self.get_chunk(copy, pinned, index);
        *(if self.is_read { &mut chunk.destination } else { &mut chunk.source }) =
            MemoryLocation::Host(slot_region);
        chunk
    }

    /// Copies the next chunk between its slot and the application's memory. Returns false if
    /// `copy_limit` has been reached.
    pub fn try_copy_chunk(&self) -> bool {
        let claim_chunk =
            |next_chunk| (next_chunk < self.copy_limit.load(Acquire)).then_some(next_chunk + 1);
        let Ok(index) = self.next_chunk.try_update(Relaxed, Relaxed, claim_chunk) else {
            return false;
        };
        if let Some((copy, pinned)) = &*self.transfer.read() {
            let (chunk, slot_region) = self.get_chunk(copy, pinned, index);
            // SAFETY: this thread has claimed the chunk, and `copy_limit` proves that its slot is
            // free.
            unsafe {
                match (&chunk.source, &chunk.destination) {
                    (_, MemoryLocation::Host(destination)) => {
                        destination.copy_from(&slot_region, chunk.get_row_size(), chunk.extent)
                    }
                    (MemoryLocation::Host(source), _) if self.is_parallel => {
                        slot_region.stream_from(source, chunk.get_row_size(), chunk.extent)
                    }
                    (MemoryLocation::Host(source), _) => {
                        slot_region.copy_from(source, chunk.get_row_size(), chunk.extent)
                    }
                    _ => {}
                }
            }
        }
        self.copy_progress[index % self.get_slot_count()].store(index + 1, Release);
        true
    }

    /// Copies chunks until all have been claimed.
    pub fn run_worker(&self) {
        self.worker_count.fetch_add(1, Relaxed);
        while self.next_chunk.load(Relaxed) < self.get_chunk_count() {
            if !self.try_copy_chunk() {
                std::thread::yield_now();
            }
        }
    }

    /// Returns once no thread accesses the application's memory.
    pub fn close(&self) {
        self.next_chunk.store(self.get_chunk_count(), Relaxed);
        *self.transfer.write() = None;
    }
}
