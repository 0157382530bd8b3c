//! Host memory that the driver may access at any time.

use std::ffi::c_void;

/// A leaked array of words, so a transfer that is in flight after a failure cannot outlive it.
/// Like the `cl!` macros, it leaves synchronization with commands to the test.
#[derive(Clone, Copy, Debug)]
pub struct HostMemory {
    address: usize,
    word_count: usize,
}

impl HostMemory {
    pub fn new(contents: &[u32]) -> Self {
        let (memory, allocation) = Self::allocate(contents);
        allocation.leak();
        memory
    }

    /// Returns a page-aligned copy of `contents`, and the allocation that must outlive its use.
    /// Intel's CPU runtime rejects fills of a sub-buffer whose `host_ptr` is not aligned.
    pub fn allocate(contents: &[u32]) -> (Self, Vec<u32>) {
        const PAGE_SIZE: usize = 4096;
        let mut allocation = vec![0u32; contents.len() + PAGE_SIZE / 4];
        let address = allocation.as_mut_ptr().expose_provenance().next_multiple_of(PAGE_SIZE);
        let memory = Self { address, word_count: contents.len() };
        memory.write_words(0, contents);
        (memory, allocation)
    }

    /// # Safety
    /// `address` is valid for `word_count` words whenever the result is read or written.
    pub unsafe fn from_raw(address: *mut c_void, word_count: usize) -> Self {
        Self { address: address.expose_provenance(), word_count }
    }

    pub fn as_ptr(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    pub fn word_count(self) -> usize {
        self.word_count
    }

    pub fn to_vec(self) -> Vec<u32> {
        // SAFETY: the constructors require `word_count` valid words.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.word_count) }.to_vec()
    }

    pub fn read_word(self, index: usize) -> u32 {
        assert!(index < self.word_count);
        // SAFETY: `index` is in bounds.
        unsafe { self.as_ptr().cast::<u32>().add(index).read() }
    }

    pub fn write_words(self, offset: usize, words: &[u32]) {
        assert!(offset + words.len() <= self.word_count);
        // SAFETY: the range is in bounds, and no reference to the memory exists.
        unsafe { self.as_ptr().cast::<u32>().add(offset).copy_from(words.as_ptr(), words.len()) };
    }
}

impl super::Fixture {
    /// Creates a `CL_MEM_USE_HOST_PTR` buffer over all of `host`.
    pub fn create_host_buffer(&self, host: HostMemory) -> super::Result<super::Buffer> {
        let (flags, size) = (super::CL_MEM_USE_HOST_PTR, 4 * host.word_count);
        // SAFETY: `host` has `size` bytes and is not freed.
        unsafe { super::Buffer::with_host_ptr(&self.context, flags, size, host.as_ptr()) }
    }
}
