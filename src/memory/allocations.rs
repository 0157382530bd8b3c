//! The SVM and USM allocations of a context, by address.
//!
//! A freed allocation stays in the table while the pool or an incomplete command retains its
//! memory. Nothing else can have that address meanwhile, so a use of it is certainly an error.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use super::ranges::RangeGuard;
use crate::backend::{UnifiedKind, UnifiedRequest};
use crate::command::{Address, Mem, Memory, Resource};

type Entries = RwLock<BTreeMap<Address, Entry>>;

static TABLES: RwLock<Vec<Arc<Entries>>> = RwLock::new(Vec::new());

pub struct AllocationTable(Arc<Entries>);

#[derive(Clone, Copy)]
pub struct AllocationInfo {
    pub start: Address,
    pub request: UnifiedRequest,
    pub is_freed: bool,
}

struct Entry {
    request: UnifiedRequest,
    /// `None` once the application has freed the allocation.
    ownership: Option<Ownership>,
}

struct Ownership {
    memory: Mem,
    mapping_count: isize,
    _host_range_guard: RangeGuard,
}

impl AllocationInfo {
    pub fn to_range(self) -> Range<usize> {
        self.start.to_range(self.request.size)
    }

    /// The byte count from `address`, which is in the allocation, to its end.
    pub fn get_remaining_size(&self, address: Address) -> usize {
        self.to_range().end - address.0
    }
}

fn find_allocation(entries: &Entries, address: Address) -> Option<AllocationInfo> {
    let entries = entries.read();
    let (&start, entry) = entries.range(..=address).next_back()?;
    let is_freed = entry.ownership.is_none();
    Some(AllocationInfo { start, request: entry.request, is_freed })
        .filter(|allocation| allocation.to_range().contains(&address.0))
}

/// Whether `address` is in a device USM allocation of any context, so the host cannot access it.
pub fn is_device_usm(address: Address) -> bool {
    let tables = TABLES.read();
    let mut allocations = tables.iter().filter_map(|entries| find_allocation(entries, address));
    allocations.any(|allocation| allocation.request.kind == UnifiedKind::DEVICE)
}

impl Default for AllocationTable {
    fn default() -> Self {
        Self(TABLES.write().push_mut(Arc::default()).clone())
    }
}

impl Drop for AllocationTable {
    fn drop(&mut self) {
        TABLES.write().retain(|entries| !Arc::ptr_eq(entries, &self.0));
    }
}

impl AllocationTable {
    /// Wraps a backend's allocation, which has an entry until the result is dropped.
    pub fn register_memory(&self, request: UnifiedRequest, allocation: Resource) -> Mem {
        let (handle, start) = (allocation.handle(), Address(allocation.handle().0));
        self.0.write().insert(start, Entry { request, ownership: None });
        let registration = scopeguard::guard(Arc::downgrade(&self.0), move |entries| {
            entries.upgrade().inspect(|entries| drop(entries.write().remove(&start)));
        });
        Arc::new(Memory {
            // The entry is removed first, because the backend may reuse the address at once.
            resource: Resource::new(handle, (registration, allocation)),
            size: request.size,
            image: None,
            is_externally_accessible: request.is_host_accessible(),
            is_reusable: AtomicBool::new(true),
            is_address_retained: AtomicBool::new(true),
            view: None,
        })
    }

    /// Makes `memory`, a result of [`Self::register_memory`], the application's.
    pub fn insert(&self, memory: Mem, host_range_guard: RangeGuard) {
        if let Some(entry) = self.0.write().get_mut(&Address(memory.resource.handle().0)) {
            entry.ownership =
                Some(Ownership { memory, mapping_count: 0, _host_range_guard: host_range_guard });
        }
    }

    /// Marks the allocation at `start` as freed, and returns its memory unless it was already.
    pub fn remove(&self, start: Address) -> Option<Mem> {
        let ownership = self.0.write().get_mut(&start)?.ownership.take()?;
        // The backend would consider the next user's allocation mapped.
        ownership.memory.is_reusable.store(ownership.mapping_count == 0, Relaxed);
        Some(ownership.memory)
    }

    /// The allocation that contains `address`.
    pub fn find_allocation(&self, address: Address) -> Option<AllocationInfo> {
        find_allocation(&self.0, address)
    }

    /// The range of the allocation that contains `address`, if only commands can access it.
    pub fn find_device_range(&self, address: Address) -> Option<Range<usize>> {
        let allocation = self.find_allocation(address)?;
        (!allocation.request.is_host_accessible()).then(|| allocation.to_range())
    }

    /// `delta` is 1 for a map and -1 for an unmap of the allocation at `start`.
    pub fn update_mapping_count(&self, start: Address, delta: isize) {
        if let Some(Entry { ownership: Some(ownership), .. }) = self.0.write().get_mut(&start) {
            ownership.mapping_count += delta;
        }
    }
}
