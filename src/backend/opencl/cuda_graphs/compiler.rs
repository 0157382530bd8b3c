//! Checks that a command buffer is eligible, and creates its graph.

use std::sync::{Arc, OnceLock};

use super::device::Device;
use super::{graph, node};
use crate::backend::opencl::vendor_context::VendorContext;
use crate::backend::{Graph, GraphCompiler};
use crate::command::CommandGraph;
use crate::error::Result;

pub struct CudaGraphCompiler {
    vendor_context: Arc<VendorContext>,
    /// Opened for the first command buffer that is eligible.
    device: OnceLock<Result<Arc<Device>>>,
}

impl CudaGraphCompiler {
    pub fn new(vendor_context: Arc<VendorContext>) -> Self {
        Self { vendor_context, device: OnceLock::new() }
    }
}

impl GraphCompiler for CudaGraphCompiler {
    fn compile(&self, command_graph: &CommandGraph) -> Result<Box<dyn Graph>> {
        command_graph
            .nodes
            .iter()
            .try_for_each(|command_node| node::check_command(&command_node.command))?;
        let device =
            self.device.get_or_init(|| Device::open(&self.vendor_context).map(Arc::new)).clone()?;
        Ok(Box::new(graph::Graph::new(device, command_graph)?))
    }
}
