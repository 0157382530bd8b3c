//! Type-erased handles to objects that a backend owns.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use parking_lot::RwLock;
use rustc_hash::FxBuildHasher;

use crate::cl::*;
use crate::error::Result;

/// An object's handle in the backend's native API.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct NativeHandle(pub usize);

impl NativeHandle {
    pub fn from_pointer(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn as_pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A native handle, and the owner that keeps it valid.
pub struct Resource {
    /// Never reused, unlike a handle.
    pub id: u64,
    handle: AtomicUsize,
    _owner: Box<dyn Send + Sync>,
}

impl Resource {
    pub fn new(handle: NativeHandle, owner: impl Send + Sync + 'static) -> Self {
        Self { id: allocate_id(), handle: AtomicUsize::new(handle.0), _owner: Box::new(owner) }
    }

    pub fn handle(&self) -> NativeHandle {
        NativeHandle(self.handle.load(Acquire))
    }

    /// For a backend that has replaced the object inside the owner.
    pub fn set_handle(&self, handle: NativeHandle) {
        self.handle.store(handle.0, Release);
    }
}

fn allocate_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    NEXT_ID.fetch_add(1, Relaxed)
}

/// The owners of one kind of resource, for a backend that needs more than their handles.
pub struct Registry<T>(RwLock<HashMap<u64, Arc<T>, FxBuildHasher>>);

impl<T: Send + Sync> Registry<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(HashMap::with_hasher(FxBuildHasher)))
    }

    /// `owner` is registered until the resource is dropped.
    pub fn register(&'static self, handle: NativeHandle, owner: T) -> Resource {
        let id = allocate_id();
        self.0.write().insert(id, Arc::new(owner));
        let registration = scopeguard::guard((), move |()| {
            // Its destructor can block, so it runs without the lock.
            let owner = self.0.write().remove(&id);
            drop(owner);
        });
        Resource { id, handle: AtomicUsize::new(handle.0), _owner: Box::new(registration) }
    }

    pub fn get(&self, resource: &Resource) -> Result<Arc<T>> {
        let owner = self.0.read().get(&resource.id).cloned();
        owner.ok_or_else(|| {
            error!(CL_INVALID_OPERATION, "resource {} belongs to another backend", resource.id)
        })
    }
}
