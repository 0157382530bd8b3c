//! Caches released device memory for the next object with the same key.
//!
//! Keys match exactly, so the pool never makes an object larger than requested.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::backend::Capabilities;
use crate::backend::UnifiedRequest;
use crate::cl::*;
use crate::clock::Nanos;
use crate::command::{ImageLayout, Mem};
use crate::error::{Error, Result};

/// The pool holds at most the device's memory size divided by this.
const DEVICE_MEMORY_DIVISOR: usize = 8;
/// A CPU device's pool takes memory from the application, so it holds at most this multiple of the
/// most pooled memory that the application's objects have had at once.
const CPU_PEAK_USE_FACTOR: usize = 2;
/// On a CPU device, `malloc` reuses smaller allocations faster than the pool does.
const MIN_CPU_OBJECT_SIZE: usize = 64 << 10;
const MAX_ENTRIES: usize = 1024;
/// The number of entries that a lookup examines, oldest first.
const MAX_SEARCH_DEPTH: usize = 16;

static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PoolKey {
    Buffer(usize),
    Image(ImageLayout, cl_mem_flags),
    Unified(UnifiedRequest),
}

/// The in-order queue that has all the incomplete commands on a backing.
pub type OwnerQueueId = u64;

struct PoolEntry {
    memory: Mem,
    owner_queue: Option<OwnerQueueId>,
    insert_time: Instant,
}

#[derive(Default)]
struct PoolEntries {
    by_key: FxHashMap<PoolKey, VecDeque<PoolEntry>>,
    total_size: usize,
    count: usize,
    /// The size of the memory that objects have now, and its maximum so far.
    leased_size: usize,
    peak_leased_size: usize,
}

pub struct Pool {
    max_size: usize,
    is_host_memory: bool,
    retention: Duration,
    entries: Mutex<PoolEntries>,
}

impl PoolEntries {
    fn record_lease(&mut self, size: usize) {
        self.leased_size += size;
        self.peak_leased_size = self.peak_leased_size.max(self.leased_size);
    }

    fn remove_entry(&mut self, key: PoolKey, index: usize) -> Option<Mem> {
        let entries = self.by_key.get_mut(&key)?;
        let memory = entries.remove(index)?.memory;
        if entries.is_empty() {
            self.by_key.remove(&key);
        }
        self.total_size -= memory.size;
        self.count -= 1;
        Some(memory)
    }

    fn remove_all(&mut self) -> FxHashMap<PoolKey, VecDeque<PoolEntry>> {
        (self.total_size, self.count) = (0, 0);
        std::mem::take(&mut self.by_key)
    }

    fn remove_oldest_if(&mut self, should_evict: impl Fn(&Self, Instant) -> bool) -> Option<Mem> {
        let oldest_entries = self
            .by_key
            .iter()
            .filter_map(|(key, entries)| Some((*key, entries.front()?.insert_time)));
        let (key, insert_time) = oldest_entries.min_by_key(|&(_, insert_time)| insert_time)?;
        should_evict(self, insert_time).then(|| self.remove_entry(key, 0))?
    }
}

impl Pool {
    /// `None` if the context's devices are not known to gain from a pool.
    pub fn for_device(capabilities: &Capabilities, retention: Nanos) -> Option<Arc<Self>> {
        if !capabilities.is_discrete && !capabilities.is_single_cpu {
            return None;
        }
        let pool = Arc::new(Self {
            max_size: capabilities.memory_size / DEVICE_MEMORY_DIVISOR,
            is_host_memory: capabilities.is_single_cpu,
            retention: Duration::from_nanos(retention),
            entries: Mutex::default(),
        });
        POOLS.lock().push(Arc::downgrade(&pool));
        Some(pool)
    }

    pub fn accepts_size(&self, size: usize) -> bool {
        !self.is_host_memory || (MIN_CPU_OBJECT_SIZE..=self.max_size).contains(&size)
    }

    /// Accounts for new memory that an object will return with [`Self::insert`].
    pub fn record_allocation(&self, memory: &Mem) {
        self.entries.lock().record_lease(memory.size);
    }

    fn is_over_limit(&self, entries: &PoolEntries) -> bool {
        entries.total_size > self.max_size
            || entries.count > MAX_ENTRIES
            || self.is_host_memory
                && entries.total_size > CPU_PEAK_USE_FACTOR * entries.peak_leased_size
    }

    /// Memory that no command refers to.
    pub fn take_idle_memory(&self, key: PoolKey) -> Option<Mem> {
        self.take_matching(key, |entry| Arc::get_mut(&mut entry.memory).is_some())
    }

    /// Memory that only commands of `owner_queue` refer to. Its next use must be ordered after
    /// them.
    pub fn take_in_use_memory(&self, key: PoolKey, owner_queue: OwnerQueueId) -> Option<Mem> {
        self.take_matching(key, |entry| entry.owner_queue == Some(owner_queue))
    }

    fn take_matching(
        &self,
        key: PoolKey,
        is_usable: impl Fn(&mut PoolEntry) -> bool,
    ) -> Option<Mem> {
        let mut entries = self.entries.lock();
        let index =
            entries.by_key.get_mut(&key)?.iter_mut().take(MAX_SEARCH_DEPTH).position(is_usable)?;
        entries.remove_entry(key, index).inspect(|memory| entries.record_lease(memory.size))
    }

    pub fn insert(&self, key: PoolKey, memory: Mem, owner_queue: Option<OwnerQueueId>) {
        let mut entries = self.entries.lock();
        entries.leased_size -= memory.size;
        if memory.size > self.max_size
            || !self.accepts_size(memory.size)
            || !memory.is_reusable.load(Relaxed)
        {
            // The lock is released before `memory` is freed.
            return drop(entries);
        }
        entries.total_size += memory.size;
        entries.count += 1;
        entries.by_key.entry(key).or_default().push_back(PoolEntry {
            memory,
            owner_queue,
            insert_time: Instant::now(),
        });
        if self.is_over_limit(&entries) {
            drop(entries);
            self.evict_while(|entries, _| self.is_over_limit(entries));
        }
    }

    /// Frees entries older than `retention`, and returns whether any entry remains.
    pub fn free_expired_entries(&self) -> bool {
        self.evict_while(|_, insert_time| insert_time.elapsed() > self.retention);
        self.entries.lock().count > 0
    }

    fn evict_while(&self, should_evict: impl Fn(&PoolEntries, Instant) -> bool) {
        // Freeing can block on the device, so the lock is not held during it.
        std::iter::from_fn(|| self.entries.lock().remove_oldest_if(&should_evict)).for_each(drop);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        POOLS.lock().retain(|pool| !std::ptr::eq(pool.as_ptr(), self));
    }
}

/// Empties the pool of every context in the process, because contexts may share a device.
pub fn empty_all_pools() {
    let pools: Vec<_> = POOLS.lock().iter().filter_map(Weak::upgrade).collect();
    for pool in pools {
        let memories = pool.entries.lock().remove_all();
        drop(memories);
    }
}

/// Runs `operation`. If it runs out of memory, empties the pools and retries once.
pub fn retry_with_empty_pools<T>(
    is_out_of_memory: impl Fn(&Error) -> bool,
    mut operation: impl FnMut() -> Result<T>,
) -> Result<T> {
    match operation() {
        Err(error) if is_out_of_memory(&error) => {
            empty_all_pools();
            operation()
        }
        result => result,
    }
}
