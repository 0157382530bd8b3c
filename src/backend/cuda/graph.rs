//! An executable graph of kernel nodes in a chain.

use std::sync::{Arc, Weak};

use cudarc::driver::sys::*;

use super::device::{CurrentContext, Handle, Owned};
use super::kernel::Kernel;
use super::module::Module;
use super::node::{KernelNode, LaunchParameters};
use super::stream::Stream;
use crate::error::Result;

struct GraphNode {
    handle: Handle<CUgraphNode>,
    /// What the executable graph currently has.
    parameters: LaunchParameters,
    kernel: Weak<Kernel>,
    /// Keeps the node's function loaded.
    _module: Arc<Module>,
}

pub struct Graph {
    executable: Owned<CUgraphExec>,
    /// Owns the node handles, which identify the executable's nodes.
    _template: Owned<CUgraph>,
    nodes: Vec<GraphNode>,
}

impl Graph {
    pub fn new(current: &CurrentContext, batch: &[KernelNode]) -> Result<Self> {
        // SAFETY: only a value is passed.
        let template = unsafe { create_owned!(current, cuGraphCreate(0) => cuGraphDestroy) }?;
        let (graph, mut nodes) = (template.handle(), Vec::<GraphNode>::with_capacity(batch.len()));
        for node in batch {
            // SAFETY: the graph is live, and CUDA copies the description and the arguments.
            let handle = node.with_description(|description| unsafe {
                cuda!(current, cuGraphAddKernelNode_v2(graph, std::ptr::null(), 0, description) -> _)
            })?;
            if let Some(previous) = nodes.last() {
                let edge = describe_edge(&node.kernel);
                // SAFETY: both nodes are of this graph, and each list has one entry.
                unsafe {
                    cuda!(
                        current,
                        cuGraphAddDependencies_v2(graph, &previous.handle.0, &handle, &edge, 1)
                    )
                }?;
            }
            nodes.push(GraphNode {
                handle: Handle(handle),
                parameters: node.parameters.clone(),
                kernel: Arc::downgrade(&node.kernel),
                _module: node.kernel.module.clone(),
            });
        }
        // SAFETY: the graph is live.
        let executable = unsafe {
            create_owned!(current, cuGraphInstantiateWithFlags(graph, 0) => cuGraphExecDestroy)
        }?;
        Ok(Self { executable, _template: template, nodes })
    }

    pub fn has_same_kernels(&self, batch: &[KernelNode]) -> bool {
        let own_kernels = self.nodes.iter().map(|node| node.kernel.as_ptr());
        own_kernels.eq(batch.iter().map(|node| Arc::as_ptr(&node.kernel)))
    }

    pub fn has_released_kernel(&self) -> bool {
        self.nodes.iter().any(|node| node.kernel.strong_count() == 0)
    }

    /// Patches the nodes that differ from `batch`, which does not affect earlier launches,
    /// calls `before_launch`, and launches the graph. After an error, nothing has been launched.
    ///
    /// # Safety
    /// `batch` must have the graph's kernels, and meet the contract of [`KernelNode::launch`].
    pub unsafe fn launch(
        &mut self,
        current: &CurrentContext,
        stream: &Stream,
        batch: &[KernelNode],
        before_launch: impl FnOnce(),
    ) -> Result<()> {
        let executable = self.executable.handle();
        for (own, node) in self.nodes.iter_mut().zip(batch) {
            if own.parameters != node.parameters {
                // SAFETY: the node is of the template, and CUDA copies the description.
                node.with_description(|description| unsafe {
                    cuda!(
                        current,
                        cuGraphExecKernelNodeSetParams_v2(executable, own.handle.0, description)
                    )
                })?;
                own.parameters.clone_from(&node.parameters);
            }
        }
        before_launch();
        // SAFETY: every node now has the arguments of `batch`.
        unsafe { cuda!(current, cuGraphLaunch(executable, stream.handle())) }
    }
}

/// The edge that leads to a node of `kernel`.
fn describe_edge(kernel: &Kernel) -> CUgraphEdgeData {
    let mut edge = CUgraphEdgeData { from_port: 0, to_port: 0, type_: 0, reserved: [0; _] };
    if kernel.allows_dependent_launch {
        edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC as u8;
        edge.type_ = CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8;
    }
    edge
}
