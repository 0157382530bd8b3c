//! Runs a whole command buffer as one unit, outside the backend queues.

use std::sync::Arc;

use super::queue::Fence;
use crate::command::CommandGraph;
use crate::error::Result;

pub trait GraphCompiler: Send + Sync {
    /// May take long. An error gives the reason why `commands` is not eligible.
    fn compile(&self, commands: &CommandGraph) -> Result<Box<dyn Graph>>;
}

/// `commands` is the compiled command buffer with its updates. After an error nothing has run.
pub trait Graph: Send {
    fn needs_relocation(&self, commands: &CommandGraph) -> bool;
    /// Moves the buffers into memory that the graph can access. No other command may be running.
    fn relocate_memory(&self, commands: &CommandGraph) -> Result<()>;
    /// # Safety
    /// `commands` must stay alive, and the graph must not be launched again, until the returned
    /// fence has completed.
    unsafe fn launch(&mut self, commands: &CommandGraph) -> Result<Arc<dyn Fence>>;
}
