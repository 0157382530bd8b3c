//! Moves commands from queued through submitted and running to complete.
//!
//! A command takes four steps, each in the file of its name: `enqueue`, `submit`, `retire` and,
//! if the application blocks, `wait`. Enqueueing only appends to the queue's pending list. The
//! other steps run under the context's one lock, on a caller or on one of the `workers`.
//!
//! Locks are taken in this order: semaphore, scheduler, pending list, completion, notifier.
//! Under the last four, nothing calls the application or releases a memory object.
//!
//! Each file imports only those that are declared after it.

mod context;

mod semaphore;

mod transfer;

mod reclaim;

mod enqueue;

mod wait;

mod workers;

mod host_task;

mod lock;

mod submit;

mod batch;

mod retire;

mod graph;

mod replay;

mod state;

mod submission_queue;

mod shared;

mod pending;

mod hazards;

mod queue_pool;

mod completion;

mod callbacks;

mod handover;

mod notifier;

mod timeline;

mod timing;

// `handover` and `notifier` import these from their parent, so that the model checker can
// substitute its own.
use parking_lot as sync;
use std::sync::atomic;

pub use completion::{Completion, Dependencies, Dependency};
pub use context::Scheduler;
pub use enqueue::{EnqueueWaitMode, Queue};
pub use pending::QueueMode;
pub use semaphore::{Semaphore, enqueue_semaphore_command};
pub use transfer::Transfer;
