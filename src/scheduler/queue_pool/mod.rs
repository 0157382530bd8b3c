//! A context's backend queues. No OpenCL queue owns one.
//!
//! Each file adds methods to [`BackendQueuePool`], and uses only the files declared after it.

mod placement;

mod progress;

mod recovery;

mod pool;

mod semaphore_waits;

pub use placement::{BatchEntry, Placement};
pub use pool::BackendQueuePool;
pub use progress::{WaitMethod, WaitTarget};
