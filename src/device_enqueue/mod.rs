//! Runs a kernel that enqueues kernels, and all its descendants, as one host task.
//!
//! The device logs what is enqueued, and the host launches it one nesting level at a time. A level
//! costs one launch per batch of compatible children, and one read. It costs a write only if a
//! batch is not strided, and another read only if it uses events or logs more than it did before.
//! The levels of a correctly predicted chain cost only their launches.

mod batches;
mod events;
mod executor;
mod fence;
mod host_buffer;
mod log_entry;
mod pool;
mod speculation;
mod storage;

pub use pool::DeviceQueuePool;
