//! The profiling fence of a nested launch.

use std::sync::Arc;

use crate::backend::Fence;
use crate::cl::*;
use crate::command::NativeHandle;
use crate::error::Result;

/// Reports the root's times, except that completion is that of its last descendant.
pub struct NestedLaunchFence {
    pub root: Arc<dyn Fence>,
    pub end: Arc<dyn Fence>,
}

impl Fence for NestedLaunchFence {
    fn handle(&self) -> NativeHandle {
        self.end.handle()
    }

    fn poll(&self) -> Result<bool> {
        self.end.poll()
    }

    fn wait(&self) -> Result<()> {
        self.end.wait()
    }

    fn get_timestamp(&self, name: cl_profiling_info) -> Result<cl_ulong> {
        match name {
            CL_PROFILING_COMMAND_COMPLETE => self.end.get_timestamp(CL_PROFILING_COMMAND_END),
            _ => self.root.get_timestamp(name),
        }
    }
}
