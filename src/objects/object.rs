//! The reference-counted object that an OpenCL handle points to.

use std::ffi::c_void;
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::*};
use std::sync::{Arc, Weak};

use crate::cl::*;
use crate::info::Info;

/// The ICD dispatch table. `api` sets it before the first object is created.
pub static DISPATCH_TABLE: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

pub trait ObjectType: Sized + Send + Sync + 'static {
    const NAME: &str;
    /// The error code for an invalid handle of this type. It is also the type tag.
    const INVALID_HANDLE_ERROR: cl_int;

    /// Whether retain and release change this object's reference count.
    fn is_reference_counted(&self) -> bool {
        true
    }

    /// Called when the application releases its last reference. Other objects may still hold one.
    fn handle_last_release(&self) {}
}

#[repr(C)]
pub struct Object<T> {
    /// The ICD loader requires the dispatch table pointer to be the first field.
    dispatch: AtomicPtr<c_void>,
    tag: AtomicUsize,
    /// The number of application references. Each also owns one strong count of the `Arc`.
    reference_count: AtomicU32,
    weak_self: Weak<Self>,
    state: T,
}

impl<T: ObjectType> Object<T> {
    /// Returns the first two words of every live object of this type: `dispatch` and `tag`.
    pub fn get_header_words() -> [usize; 2] {
        [DISPATCH_TABLE.load(Relaxed).addr(), T::INVALID_HANDLE_ERROR as usize]
    }

    pub(super) fn from_state(state: T) -> Arc<Self> {
        Self::from_state_cyclic(|_| state)
    }

    pub(super) fn from_state_cyclic(create_state: impl FnOnce(&Weak<Self>) -> T) -> Arc<Self> {
        Arc::new_cyclic(|weak_self| Self {
            dispatch: AtomicPtr::new(DISPATCH_TABLE.load(Relaxed)),
            tag: AtomicUsize::new(Self::get_header_words()[1]),
            reference_count: AtomicU32::new(0),
            weak_self: weak_self.clone(),
            state: create_state(weak_self),
        })
    }

    pub fn to_arc(&self) -> Arc<Self> {
        self.weak_self.upgrade().expect("a borrowed object is alive")
    }

    pub(super) fn as_weak(&self) -> &Weak<Self> {
        &self.weak_self
    }

    /// Returns the OpenCL handle as an integer.
    pub fn get_handle_address(&self) -> usize {
        self.weak_self.as_ptr().expose_provenance()
    }

    pub fn is_same_object(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub fn increment_reference_count(&self) {
        self.reference_count.fetch_add(1, Relaxed);
    }

    /// Returns the new reference count, or `None` if it was already zero.
    pub fn decrement_reference_count(&self) -> Option<u32> {
        self.reference_count
            .try_update(AcqRel, Acquire, |count| count.checked_sub(1))
            .ok()
            .map(|count| count - 1)
    }

    pub(super) fn get_handle_info(&self) -> Info {
        Info::from_value(self.get_handle_address())
    }

    pub(super) fn get_reference_count_info(&self) -> Info {
        Info::from_value(self.reference_count.load(Relaxed).max(1))
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.state
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // Makes validation reject a stale handle until its memory is reused.
        self.tag.store(0, SeqCst);
    }
}

pub(super) fn create_handle_list_info<'a, T: ObjectType>(
    objects: impl IntoIterator<Item = &'a Arc<Object<T>>>,
) -> Info {
    Info::from_values(objects.into_iter().map(|object| object.get_handle_address()))
}

pub(super) fn create_optional_handle_info<T: ObjectType>(object: Option<&Arc<Object<T>>>) -> Info {
    Info::from_value(object.map_or(0, |object| object.get_handle_address()))
}
