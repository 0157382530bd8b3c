//! What Clutch needs from the code that drives a device.
//!
//! Everything is validated before it gets here. A backend executes commands on in-order queues and
//! reports their completion. It never sees a user event, a reference count or a callback.

mod discovery;

mod fault_injection;

mod timer;

mod cuda;

mod opencl;

mod dedicated_queue;

mod gl_replica;

mod platform;

mod context;

mod capabilities;
mod compiler;
mod graph;
mod polling;
mod ptx;
mod queue;
mod tuning;
mod unified;

pub use capabilities::Capabilities;
pub use compiler::{Compiler, KernelQuery, Program, ProgramCode, VariableAccess};
pub use context::{
    Allocation, Context, GlImport, Hook, MIP_SAMPLER_PROPERTIES, Property, SamplerDescriptor,
};
pub use dedicated_queue::DedicatedQueue;
pub use discovery::discover_platforms;
pub use gl_replica::allocate_gl_replica;
pub use graph::{Graph, GraphCompiler};
pub use platform::{ContextOptions, Device, ErrorListener, Platform};
pub use polling::{Throttle, compute_backoff, estimate_wake_time, poll_until_complete};
pub use queue::{
    BackendQueue, Fence, FenceList, ProfilingFences, QueueClass, QueuePriority, Submission, Timing,
};
pub use tuning::Tuning;
pub use unified::{UnifiedKind, UnifiedRequest, UsmKind};
