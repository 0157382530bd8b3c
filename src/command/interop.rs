//! Commands on objects that are shared with other queues, APIs and processes.

use std::sync::Arc;

use super::memory::Mem;
use super::resource::Resource;
use crate::error::Result;

/// Signals or waits for one or more binary semaphores.
#[derive(Clone)]
pub struct SemaphoreCommand {
    pub action: SemaphoreAction,
    pub semaphores: Vec<Arc<Resource>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SemaphoreAction {
    Signal,
    Wait,
}

/// Acquires or releases one or more memory objects that another API owns.
#[derive(Clone)]
pub struct OwnershipTransfer {
    pub direction: OwnershipDirection,
    pub memories: Vec<Mem>,
    /// If set, this performs the transfer as a host task, and no backend queue sees the command.
    pub host_function: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OwnershipDirection {
    Acquire,
    Release,
}
