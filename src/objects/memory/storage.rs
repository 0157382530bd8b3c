//! Binds a memory object to its backing.
//!
//! A pooled buffer or image is bound at its first use. The queue is known by then, so the
//! object can reuse memory that earlier commands of that queue still access.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::flags::ACCESS_FLAGS;
use super::{Memory, MemoryKind};
use crate::backend::Allocation;
use crate::cl::CL_INVALID_OPERATION;
use crate::command::{CopyCommand, HostRegion, Mem, MemoryLocation};
use crate::error::Result;
use crate::memory::{OwnerQueueId, PoolKey, RangeGuard};
use crate::objects::context::Context;
use crate::objects::queue::Queue;
use crate::scheduler::{Completion, Dependencies, Dependency};

const NO_QUEUE: OwnerQueueId = 0;
const MULTIPLE_QUEUES: OwnerQueueId = OwnerQueueId::MAX;

#[derive(Default)]
pub struct Storage {
    binding: OnceLock<StorageBinding>,
    bind_lock: Mutex<()>,
}

struct StorageBinding {
    backing: Mem,
    lease: Option<PoolLease>,
    _host_range_guard: Option<RangeGuard>,
}

/// The state of a backing that returns to the pool on release.
struct PoolLease {
    pool_key: PoolKey,
    /// The only in-order queue that has used the backing, or `NO_QUEUE` or `MULTIPLE_QUEUES`.
    owner_queue_id: AtomicU64,
    /// The previous owner's queue, and a completion that follows that owner's commands.
    predecessor: Option<(OwnerQueueId, Arc<Completion>)>,
}

impl Storage {
    /// Whether an object of `size` bytes may use the pool. Only staging can upload host data to it.
    pub fn is_poolable(context: &Context, size: usize, has_host_data: bool) -> bool {
        context.scheduler.pool.as_ref().is_some_and(|pool| pool.accepts_size(size))
            && (!has_host_data || context.scheduler.staging.is_some())
    }

    /// Allocates directly from the backend, bypassing the pool.
    pub fn allocate_direct(
        context: &Context,
        allocation: &Allocation,
        host_range_guard: Option<RangeGuard>,
    ) -> Result<Self> {
        let backing = context
            .scheduler
            .allocate_with_retry(|| context.backend.allocate_memory(allocation))?;
        Ok(Self::from_unpooled_backing(backing, host_range_guard))
    }

    pub fn from_unpooled_backing(backing: Mem, host_range_guard: Option<RangeGuard>) -> Self {
        Self::from_binding(StorageBinding {
            backing,
            lease: None,
            _host_range_guard: host_range_guard,
        })
    }

    /// Allocates pooled memory that no command is using.
    pub fn allocate_pooled(context: &Context, pool_key: PoolKey) -> Result<Self> {
        StorageBinding::from_pool(context, pool_key, None).map(Self::from_binding)
    }

    pub fn from_backing(backing: Mem) -> Self {
        Self::from_binding(StorageBinding { backing, lease: None, _host_range_guard: None })
    }

    fn from_binding(binding: StorageBinding) -> Self {
        Self { binding: binding.into(), bind_lock: Mutex::default() }
    }

    pub fn get_backing(&self) -> Option<&Mem> {
        self.binding.get().map(|binding| &binding.backing)
    }

    pub fn recycle_backing(&mut self, context: &Context) {
        if let Some(StorageBinding {
            backing,
            lease: Some(PoolLease { pool_key, owner_queue_id, .. }),
            ..
        }) = self.binding.take()
        {
            let owner_queue_id = Some(owner_queue_id.into_inner())
                .filter(|owner_queue_id| ![NO_QUEUE, MULTIPLE_QUEUES].contains(owner_queue_id));
            context.scheduler.recycle_memory(pool_key, backing, owner_queue_id);
        }
    }
}

impl StorageBinding {
    fn from_pool(context: &Context, pool_key: PoolKey, queue: Option<&Queue>) -> Result<Self> {
        let pool = context.scheduler.pool.as_deref();
        let reuse_in_flight = || {
            let (pool, queue, owner_queue_id) =
                (pool?, queue?.get_host_queue().ok()?, queue?.get_owner_queue_id()?);
            let backing = pool.take_in_use_memory(pool_key, owner_queue_id)?;
            let Some(checkpoint) = queue.enqueue_checkpoint() else {
                context.scheduler.recycle_memory(pool_key, backing, Some(owner_queue_id));
                return None;
            };
            Some((backing, Some((owner_queue_id, checkpoint))))
        };
        let allocation = match pool_key {
            PoolKey::Buffer(size) => Allocation::Buffer { flags: 0, size, host: None },
            PoolKey::Image(layout, flags) => {
                Allocation::Image { flags, layout, pitch: None, host: None, parent: None }
            }
            PoolKey::Unified(_) => bail!(CL_INVALID_OPERATION, "a memory object has an SVM key"),
        };
        let (backing, predecessor) = match pool
            .and_then(|pool| Some((pool.take_idle_memory(pool_key)?, None)))
            .or_else(reuse_in_flight)
        {
            Some(reused) => reused,
            None => {
                let backing = context
                    .scheduler
                    .allocate_with_retry(|| context.backend.allocate_memory(&allocation))?;
                pool.inspect(|pool| pool.record_allocation(&backing));
                (backing, None)
            }
        };
        let owner_queue_id = AtomicU64::new(
            predecessor.as_ref().map_or(NO_QUEUE, |&(owner_queue_id, _)| owner_queue_id),
        );
        Ok(Self {
            backing,
            lease: Some(PoolLease { pool_key, owner_queue_id, predecessor }),
            _host_range_guard: None,
        })
    }
}

impl Memory {
    /// Whether the storage is device memory, with the application's host pointer as a mirror that
    /// map and unmap synchronize.
    pub fn is_host_mirrored(&self) -> bool {
        let root = self.get_root();
        root.host_span.is_some()
            && root.storage.get_backing().is_none_or(|backing| !backing.is_externally_accessible)
    }

    pub fn is_bound(&self) -> bool {
        self.get_root().storage.get_backing().is_some()
    }

    /// Returns the backing for a command on `queue`, or for a command buffer if `queue` is `None`.
    /// Appends the command's ordering requirements to `dependencies`.
    pub fn acquire_backing(
        &self,
        queue: Option<&Queue>,
        dependencies: &mut Dependencies,
    ) -> Result<Mem> {
        let backing = self.bind_backing(queue, true)?.clone();
        if let Some(lease) =
            self.get_root().storage.binding.get().and_then(|binding| binding.lease.as_ref())
        {
            let owner_queue_id =
                queue.and_then(Queue::get_owner_queue_id).unwrap_or(MULTIPLE_QUEUES);
            if lease.owner_queue_id.load(Relaxed) != owner_queue_id
                && lease
                    .owner_queue_id
                    .compare_exchange(NO_QUEUE, owner_queue_id, Relaxed, Relaxed)
                    .is_err()
            {
                lease.owner_queue_id.store(MULTIPLE_QUEUES, Relaxed);
            }
            let predecessor =
                lease.predecessor.as_ref().filter(|(previous_queue_id, completion)| {
                    *previous_queue_id != owner_queue_id && !completion.is_complete()
                });
            if let Some((_, completion)) = predecessor {
                dependencies.push(Dependency::order_after(completion.clone()));
            }
        }
        Ok(backing)
    }

    /// `keep_contents` may be false only if a mirrored buffer is about to be fully overwritten.
    pub fn bind_backing(&self, queue: Option<&Queue>, keep_contents: bool) -> Result<&Mem> {
        if let Some(backing) = self.storage.get_backing() {
            return Ok(backing);
        }
        let _bind_guard = self.storage.bind_lock.lock();
        if let Some(backing) = self.storage.get_backing() {
            return Ok(backing);
        }
        let binding = match (&self.parent, self.host_span.clone().filter(|_| keep_contents)) {
            (Some(parent), _) => {
                let (flags, offset, size) =
                    (self.flags & ACCESS_FLAGS, self.get_root_offset(), self.size);
                let backing = self.context.backend.allocate_memory(&Allocation::SubBuffer {
                    flags,
                    parent: parent.bind_backing(queue, true)?,
                    offset,
                    size,
                })?;
                StorageBinding { backing, lease: None, _host_range_guard: None }
            }
            (None, None) => StorageBinding::from_pool(&self.context, self.get_pool_key(), queue)?,
            (None, Some(host_span)) => {
                let binding = StorageBinding::from_pool(&self.context, self.get_pool_key(), None)?;
                self.upload_contents(
                    &binding.backing,
                    HostRegion::new_packed(host_span, self.size, 1, true),
                )?;
                binding
            }
        };
        Ok(&self.storage.binding.get_or_init(|| binding).backing)
    }

    fn get_pool_key(&self) -> PoolKey {
        match self.kind {
            MemoryKind::Image { layout, .. } => PoolKey::Image(layout, self.flags & ACCESS_FLAGS),
            _ => PoolKey::Buffer(self.size),
        }
    }

    /// Copies `source` to `backing`, which no command may be using.
    pub(super) fn upload_contents(&self, backing: &Mem, source: HostRegion) -> Result<()> {
        let (destination, extent) = match self.kind {
            MemoryKind::Image { layout, .. } => {
                (MemoryLocation::Image { memory: backing.clone(), origin: [0; 3] }, layout.extent)
            }
            _ => (MemoryLocation::from_buffer_offset(backing.clone(), 0), [self.size, 1, 1]),
        };
        let is_pageable = !self.context.backend_host_ranges.overlaps(&source.span.to_range());
        let copy = CopyCommand {
            source: MemoryLocation::Host(HostRegion { is_pageable, ..source }),
            destination,
            extent,
        };
        self.context
            .scheduler
            .staging
            .as_ref()
            .map_or(Ok(()), |staging| staging.run_transfer(&copy))
    }
}
