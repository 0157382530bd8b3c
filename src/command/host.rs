//! Access to host memory that Clutch does not own.

use std::alloc::Layout;
use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::resource::Resource;
use crate::cl::*;
use crate::error::Result;

/// A pointer that Clutch forwards and never dereferences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    pub fn from_pointer(pointer: *const c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn as_pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn add_offset(self, offset: usize) -> Self {
        Self(self.0 + offset)
    }

    pub fn to_range(self, len: usize) -> Range<usize> {
        self.0..self.0.saturating_add(len)
    }
}

/// Host memory that stays valid while commands use it. Clones, other threads and devices can alias
/// it, so every access is `unsafe`.
#[derive(Clone)]
pub struct HostSpan {
    start: Address,
    len: usize,
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl HostSpan {
    /// # Safety
    /// The memory must stay valid while a command or an access uses the span. OpenCL requires this
    /// of an application until the command that uses the memory completes.
    pub unsafe fn new(start: Address, len: usize) -> Self {
        Self { start, len, owner: None }
    }

    /// Allocates zeroed memory, aligned for any OpenCL type.
    pub fn allocate(len: usize) -> Result<Self> {
        struct Allocation(Address, Layout);
        impl Drop for Allocation {
            fn drop(&mut self) {
                // SAFETY: allocated below with this layout, and its last span has been dropped.
                unsafe { std::alloc::dealloc(self.0.as_pointer().cast(), self.1) }
            }
        }
        let create_error =
            || error!(CL_OUT_OF_HOST_MEMORY, "cannot allocate {len} bytes of host memory");
        let layout = Layout::from_size_align(len.max(1), 128).map_err(|_| create_error())?;
        // SAFETY: the layout's size is not zero.
        let start = Address::from_pointer(unsafe { std::alloc::alloc_zeroed(layout) }.cast());
        if start.is_null() {
            return Err(create_error());
        }
        Ok(Self { start, len, owner: Some(Arc::new(Allocation(start, layout))) })
    }

    /// Takes ownership of `bytes`, which have no particular alignment.
    pub fn from_vec(mut bytes: Vec<u8>) -> Self {
        let start = Address::from_pointer(bytes.as_mut_ptr().cast());
        Self { start, len: bytes.len(), owner: Some(Arc::new(bytes)) }
    }

    /// The `len` bytes of a backend's allocation at `start`, which `owner` keeps valid.
    pub fn from_allocation(start: Address, len: usize, owner: Resource) -> Self {
        Self { start, len, owner: Some(Arc::new(owner)) }
    }

    /// Keeps `guard` alive until this span and its clones are dropped.
    pub fn with_guard(mut self, guard: impl Any + Send + Sync) -> Self {
        self.owner = Some(Arc::new((guard, self.owner.take())));
        self
    }

    pub fn start(&self) -> Address {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn to_range(&self) -> Range<usize> {
        self.start.to_range(self.len)
    }

    /// The bytes from `offset` to the end.
    pub fn subspan_from(&self, offset: usize) -> Self {
        self.subspan(offset, self.len.saturating_sub(offset))
    }

    pub fn subspan(&self, offset: usize, len: usize) -> Self {
        Self { start: self.get_checked_address(offset, len), len, owner: self.owner.clone() }
    }

    /// # Safety
    /// No thread and no device may write the span while the result is borrowed.
    pub unsafe fn as_bytes(&self) -> &[u8] {
        // SAFETY: the span is valid by construction, and the caller excludes writes.
        unsafe { std::slice::from_raw_parts(self.start.as_pointer().cast(), self.len) }
    }

    /// # Safety
    /// During the call, no other thread and no device may access the written range, and no
    /// reference to it may exist.
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        let destination = self.get_checked_address(offset, bytes.len()).as_pointer();
        // SAFETY: the range lies in the span, and the caller has exclusive access to it.
        unsafe { std::ptr::copy(bytes.as_ptr(), destination.cast(), bytes.len()) }
    }

    /// # Safety
    /// During the call, no other thread and no device may access the destination range or write
    /// the source range, and no reference to the destination range may exist.
    pub unsafe fn copy_from(&self, offset: usize, source: &Self, source_offset: usize, len: usize) {
        let destination = self.get_checked_address(offset, len).as_pointer();
        let source = source.get_checked_address(source_offset, len).as_pointer();
        // SAFETY: both ranges lie in spans, and the caller excludes conflicting accesses.
        unsafe { std::ptr::copy(source.cast::<u8>(), destination.cast(), len) }
    }

    /// Like [`Self::copy_from`], but with non-temporal stores: a device reads from the CPU's caches
    /// at a fifth of the speed.
    ///
    /// # Safety
    /// As for [`Self::copy_from`]. In addition, the ranges must not overlap.
    pub unsafe fn stream_from(
        &self,
        offset: usize,
        source: &Self,
        source_offset: usize,
        len: usize,
    ) {
        const CACHE_LINE_SIZE: usize = 64;
        let (destination_address, source_address) =
            (self.get_checked_address(offset, len), source.get_checked_address(source_offset, len));
        let head_size = (destination_address.0.next_multiple_of(CACHE_LINE_SIZE)
            - destination_address.0)
            .min(len);
        let streamed_size = if cfg!(target_arch = "x86_64") {
            (len - head_size) / CACHE_LINE_SIZE * CACHE_LINE_SIZE
        } else {
            0
        };
        // SAFETY: the head is part of the ranges that the caller guarantees.
        unsafe { self.copy_from(offset, source, source_offset, head_size) };
        #[cfg(target_arch = "x86_64")]
        // SAFETY: both ranges lie in spans, the destination is aligned, and every x86-64 CPU has
        // SSE2. The fence orders the stores before any later access.
        unsafe {
            use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
            let (destination_address, source_address) = (
                destination_address.add_offset(head_size).as_pointer().cast::<__m128i>(),
                source_address.add_offset(head_size).as_pointer().cast::<__m128i>(),
            );
            (0..streamed_size / size_of::<__m128i>()).for_each(|index| {
                _mm_stream_si128(
                    destination_address.add(index),
                    _mm_loadu_si128(source_address.add(index)),
                )
            });
            _mm_sfence();
        }
        let tail_start = head_size + streamed_size;
        // SAFETY: the tail is part of the ranges that the caller guarantees.
        unsafe {
            self.copy_from(
                offset + tail_start,
                source,
                source_offset + tail_start,
                len - tail_start,
            )
        };
    }

    fn get_checked_address(&self, offset: usize, len: usize) -> Address {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "offset {offset} + len {len} exceeds the span's length {}",
            self.len
        );
        self.start.add_offset(offset)
    }
}

/// The pinned destination of a small read, filled with a random value so that the host can detect
/// the read's completion two microseconds before the vendor's wait would return.
pub struct ReadSentinel {
    span: HostSpan,
    fill_value: u32,
}

impl ReadSentinel {
    /// `None` unless `pinned` is word-aligned and `len` is a multiple of 4, up to 256.
    ///
    /// # Safety
    /// While the result exists, only one read by the device may write `pinned`.
    pub unsafe fn try_new(pinned: &HostSpan, len: usize) -> Option<Self> {
        const MAX_SIZE: usize = 256;
        if len > MAX_SIZE
            || !len.is_multiple_of(size_of::<u32>())
            || !pinned.start.0.is_multiple_of(align_of::<u32>())
        {
            return None;
        }
        // A result word that equals `fill_value` only causes a false negative.
        let sentinel = Self { span: pinned.subspan(0, len), fill_value: fastrand::u32(..) };
        sentinel
            .as_words()
            .iter()
            .for_each(|word| word.store(sentinel.fill_value, Ordering::Release));
        Some(sentinel)
    }

    /// Whether every word has been overwritten.
    pub fn is_overwritten(&self) -> bool {
        self.as_words().iter().all(|word| word.load(Ordering::Acquire) != self.fill_value)
    }

    fn as_words(&self) -> &[AtomicU32] {
        // SAFETY: the span is valid and aligned, and the device writes aligned words whole.
        unsafe {
            std::slice::from_raw_parts(
                self.span.start.as_pointer().cast(),
                self.span.len / size_of::<u32>(),
            )
        }
    }
}
