//! The device memory pool, the SVM and USM allocations, and host transfers staged through pinned memory.

mod allocations;
mod gl_copy;
mod pinned;
mod pool;
mod ranges;
mod ring;
mod staging;

pub use allocations::{AllocationInfo, AllocationTable, is_device_usm};
pub use gl_copy::GlCopier;
pub use pinned::allocate_pinned;
pub use pool::{OwnerQueueId, Pool, PoolKey, empty_all_pools, retry_with_empty_pools};
pub use ranges::{RangeGuard, RangeSet};
pub use staging::Staging;
