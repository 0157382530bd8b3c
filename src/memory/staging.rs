//! Transfers between pageable host memory and a discrete device.
//!
//! The vendor copies such memory through a pinned buffer on one thread, so one core's `memcpy` is
//! the limit. Here worker threads copy chunks in parallel through a pinned ring buffer. Only the
//! transfer's own thread calls the vendor, which is ten times slower with several threads.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::pinned::allocate_pinned;
use super::ring::StagingRing;
use crate::backend::{Context, DedicatedQueue, QueueClass};
use crate::command::{Command, CopyCommand, HostSpan, MemoryLocation};
use crate::error::Result;
use crate::process;

/// Smaller transfers are not split into chunks.
const MIN_STAGED_SIZE: usize = 256 << 10;
/// Smaller transfers complete before worker threads wake.
const MIN_PARALLEL_SIZE: usize = 512 << 10;
const BYTES_PER_WORKER: usize = 256 << 10;
/// This many workers saturate a PCIe 5 link.
const MAX_WORKERS: usize = 12;
/// With the bounce buffers, this makes 1 MiB of pinned memory until a larger transfer occurs.
const MIN_RING_SIZE: usize = 512 << 10;
const MAX_RING_SIZE: usize = 32 << 20;
const BOUNCE_BUFFER_COUNT: usize = 2;
const CHUNK_SIZE_RANGE: std::ops::RangeInclusive<usize> = 128 << 10..=1 << 20;

pub struct Staging {
    context: Arc<dyn Context>,
    has_pinned_memory: bool,
    thread_pool: OnceLock<Option<rayon_core::ThreadPool>>,
    /// Indexed by `is_parallel`: a single thread writes slowly to a ring that other cores have
    /// cached.
    idle_resources: [Mutex<Vec<TransferResources>>; 2],
    bounce_buffers: OnceLock<Mutex<Vec<HostSpan>>>,
}

/// The queue and the ring memory of one transfer.
struct TransferResources {
    queue: DedicatedQueue,
    pinned: Option<HostSpan>,
}

/// Pinned memory that replaces the host side of one small transfer.
pub struct BounceBuffer<'a> {
    pub span: HostSpan,
    free_list: &'a Mutex<Vec<HostSpan>>,
}

impl Drop for BounceBuffer<'_> {
    fn drop(&mut self) {
        self.free_list.lock().push(self.span.clone());
    }
}

impl Staging {
    pub fn new(context: Arc<dyn Context>) -> Self {
        Self {
            has_pinned_memory: context.capabilities().has_pinned_host_memory,
            context,
            thread_pool: OnceLock::new(),
            idle_resources: Default::default(),
            bounce_buffers: OnceLock::new(),
        }
    }

    /// Whether staging `copy` is faster than submitting it directly.
    pub fn is_beneficial(&self, copy: &CopyCommand) -> bool {
        match (&copy.source, &copy.destination) {
            (MemoryLocation::Host(_), MemoryLocation::Host(_)) => false,
            (MemoryLocation::Host(host), _) | (_, MemoryLocation::Host(host)) => {
                self.has_pinned_memory
                    && host.is_pageable
                    && copy.get_byte_count() >= MIN_STAGED_SIZE
            }
            _ => false,
        }
    }

    /// `None` if `size` is large enough for staging, or no bounce buffer is free.
    pub fn take_bounce_buffer(&self, size: usize) -> Option<BounceBuffer<'_>> {
        if size >= MIN_STAGED_SIZE {
            return None;
        }
        let free_list = self.bounce_buffers.get_or_init(|| {
            let pinned = allocate_pinned(&self.context, BOUNCE_BUFFER_COUNT * MIN_STAGED_SIZE);
            let split_into_slots = |pinned: HostSpan| {
                (0..BOUNCE_BUFFER_COUNT)
                    .map(move |slot| pinned.subspan(slot * MIN_STAGED_SIZE, MIN_STAGED_SIZE))
            };
            Mutex::new(pinned.into_iter().flat_map(split_into_slots).collect())
        });
        let span = free_list.lock().pop()?;
        Some(BounceBuffer { span, free_list })
    }

    /// Executes a transfer whose dependencies have completed.
    pub fn run_transfer(&self, copy: &CopyCommand) -> Result<()> {
        let is_parallel = copy.get_byte_count() >= MIN_PARALLEL_SIZE;
        let idle_resources = self.idle_resources[usize::from(is_parallel)].lock().pop();
        let mut resources = match idle_resources {
            Some(resources) => resources,
            None => {
                let queue = DedicatedQueue::new(&*self.context, QueueClass::unprofiled(0))?;
                TransferResources { queue, pinned: None }
            }
        };
        let result = self.execute_transfer(&mut resources, copy, is_parallel);
        if result.is_err() {
            // The application may reuse its memory on return, so no chunk may remain in flight.
            let _ = resources.queue.finish();
        }
        self.idle_resources[usize::from(is_parallel)].lock().push(resources);
        result
    }

    fn execute_transfer(
        &self,
        resources: &mut TransferResources,
        copy: &CopyCommand,
        is_parallel: bool,
    ) -> Result<()> {
        let size = copy.get_byte_count();
        // If the ring holds the whole transfer, a write needs no fence.
        let ring_size = (size + size / 8).next_power_of_two().clamp(MIN_RING_SIZE, MAX_RING_SIZE);
        let Some(pinned) = self
            .is_beneficial(copy)
            .then(|| resources.reserve_pinned(&self.context, ring_size))
            .flatten()
        else {
            resources.queue.submit(Command::from_copy(copy.clone()))?;
            return resources.queue.finish();
        };
        let pool = is_parallel.then(|| self.get_thread_pool()).flatten();
        let worker_count =
            pool.map_or(0, |pool| pool.current_num_threads().min(size / BYTES_PER_WORKER));
        let chunk_size = (size / (3 * worker_count + 4))
            .clamp(*CHUNK_SIZE_RANGE.start(), *CHUNK_SIZE_RANGE.end());
        let ring = Arc::new(StagingRing::new(
            copy.clone(),
            pinned.subspan(0, ring_size),
            chunk_size,
            is_parallel,
        ));
        for _ in 0..worker_count {
            let ring = Arc::downgrade(&ring);
            pool.inspect(|pool| {
                pool.spawn(move || ring.upgrade().iter().for_each(|ring| ring.run_worker()))
            });
        }
        let result = run_transfer_pipeline(&ring, &mut resources.queue);
        ring.close();
        result
    }

    fn get_thread_pool(&self) -> Option<&rayon_core::ThreadPool> {
        let thread_count = (process::get_core_count() - 1).min(MAX_WORKERS);
        let build_pool = || {
            let builder = rayon_core::ThreadPoolBuilder::new().num_threads(thread_count);
            let builder = builder.spawn_handler(|thread| {
                process::spawn_thread("clutch-staging", || thread.run())
                    .map_err(std::io::Error::other)
            });
            builder
                .build()
                .inspect_err(|error| {
                    log::warn!("cannot start {thread_count} staging threads; using one: {error}")
                })
                .ok()
        };
        self.thread_pool.get_or_init(|| (thread_count > 0).then(build_pool).flatten()).as_ref()
    }
}

impl TransferResources {
    fn reserve_pinned(&mut self, context: &Arc<dyn Context>, size: usize) -> Option<HostSpan> {
        if self.pinned.as_ref().is_none_or(|pinned| pinned.len() < size) {
            self.pinned = None;
            let pinned = allocate_pinned(context, size);
            self.pinned = pinned
                .inspect_err(|error| {
                    log::info!("cannot allocate a staging ring of {size} bytes: {error}")
                })
                .ok();
        }
        self.pinned.clone()
    }
}

/// Submits each chunk's DMA transfer in order, pipelined with the host copies that precede it (for
/// a write) or follow it (for a read).
fn run_transfer_pipeline(ring: &StagingRing, queue: &mut DedicatedQueue) -> Result<()> {
    /// With fewer workers, this thread copies too; with more, that would delay submissions.
    const MIN_INDEPENDENT_WORKERS: usize = 4;
    let (chunk_count, slot_count, is_read) =
        (ring.get_chunk_count(), ring.get_slot_count(), ring.is_read());
    let (mut submitted_count, mut transferred_count, mut copied_count) = (0, 0, 0);
    while copied_count < chunk_count || submitted_count < chunk_count {
        while copied_count < chunk_count && ring.is_chunk_copied(copied_count) {
            copied_count += 1;
        }
        let may_submit = submitted_count
            < chunk_count.min(if is_read { copied_count + slot_count } else { copied_count });
        if may_submit {
            // A written chunk's completion matters only if its slot is reused.
            let needs_fence = is_read || submitted_count + slot_count < chunk_count;
            let command = Command::from_copy(ring.create_device_copy(submitted_count));
            if needs_fence {
                queue.submit_with_fence(command).map(drop)
            } else {
                queue.submit(command)
            }?;
            submitted_count += 1;
            if needs_fence || submitted_count < chunk_count {
                queue.flush()?;
            }
        }
        transferred_count += queue.retire_completed()?;
        ring.set_copy_limit(if is_read {
            transferred_count
        } else {
            transferred_count + slot_count
        });
        if !may_submit && (ring.worker_count() >= MIN_INDEPENDENT_WORKERS || !ring.try_copy_chunk())
        {
            std::thread::yield_now();
        }
    }
    queue.finish()
}
