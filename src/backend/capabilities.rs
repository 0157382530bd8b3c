//! What a context's devices can do, as far as the layers above the backend need to know.

#[derive(Clone, Copy)]
pub struct Capabilities {
    /// The context has one device, with memory of its own, so pooling and staging are faster.
    pub is_discrete: bool,
    /// The context has one device, a CPU, so pooling saves the page faults of large allocations.
    pub is_single_cpu: bool,
    /// Kernels do not run on the host's cores, and the vendor's wait spins on one. Waits poll and
    /// sleep instead, and a worker submits bursts.
    pub is_accelerator: bool,
    /// Mapping an `Allocation::Pinned` gives page-locked memory, which the device accesses directly.
    pub has_pinned_host_memory: bool,
    /// A small read writes each word of pinned memory once and atomically.
    pub supports_read_sentinel: bool,
    /// The handle of a buffer is its device address, which never changes.
    pub buffer_handles_are_addresses: bool,
    /// The number of work-items that a device runs concurrently.
    pub max_resident_work_items: usize,
    /// The size of a device's global memory, in bytes.
    pub memory_size: usize,
}
