//! `CLUTCH_TRACE`: a timeline of API calls and commands, in the Trace Event Format.
//!
//! Callers check [`is_enabled`] before any other call, so disabled tracing costs a load and a
//! branch. Tracing does not change scheduling: device times come from a wrapper around each backend
//! queue (`traced_queue.rs`), and the scheduler does not treat those queues as profiled.

mod api_call;
mod commands;
mod deferred;
mod event_writer;
mod file;
mod traced_queue;

pub use api_call::ApiCallSpan;
pub use commands::{
    CommandKey, TracedDependency, record_completion, record_enqueue, record_graph_launch,
    record_host_task_end, record_host_task_start,
};
pub use file::{is_enabled, start_tracing};
pub use traced_queue::create_traced_queue;
