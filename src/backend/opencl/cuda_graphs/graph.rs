//! The CUDA graph of one command buffer, kept consistent with its updates.

use std::sync::{Arc, Weak};

use super::device::{Device, OwnedHandle, get_device_address};
use super::driver::{self, Handle, NOT_READY};
use super::node;
use crate::backend::{self, Fence};
use crate::cl::*;
use crate::command::{Command, CommandGraph, CommandNode, Mem, NativeHandle};
use crate::error::Result;

/// The limit on the padding that relocation may add to one command buffer's buffers.
const MAX_PADDING: usize = 256 << 20;

pub struct Graph {
    instance: Option<GraphInstance>,
    stream: Arc<Stream>,
}

struct GraphInstance {
    executable: OwnedHandle,
    /// Its node handles identify the nodes of `executable`.
    _template: OwnedHandle,
    nodes: Vec<Node>,
}

struct Node {
    handle: Handle,
    /// A weak reference, so that replaced arguments are released.
    command_node: Weak<CommandNode>,
    is_kernel: bool,
}

struct Stream(OwnedHandle);

impl Graph {
    pub fn new(device: Arc<Device>, command_graph: &CommandGraph) -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        for command_node in &command_graph.nodes {
            if let Command::Launch(launch) = &command_node.command {
                device.get_function(&launch.kernel)?;
            }
        }
        // SAFETY: only a value and a result pointer are passed; the stream is destroyed once.
        let stream = device.with_context(|driver| unsafe {
            Ok(device.create_owned(
                cuda!(driver, cuStreamCreate(NON_BLOCKING) -> _)?,
                |driver, stream| (driver.cuStreamDestroy_v2)(stream),
            ))
        })?;
        Ok(Self { instance: None, stream: Arc::new(Stream(stream)) })
    }

    fn device(&self) -> &Arc<Device> {
        &self.stream.0.device
    }

    /// The nodes that have changed since the graph was instantiated or updated, with their indices.
    fn find_changed_nodes<'a>(
        &self,
        command_graph: &'a CommandGraph,
    ) -> Vec<(usize, &'a Arc<CommandNode>)> {
        let is_current = |index: usize, command_node| {
            self.instance.as_ref().is_some_and(|instance| {
                instance.nodes[index].command_node.as_ptr() == Arc::as_ptr(command_node)
            })
        };
        command_graph
            .nodes
            .iter()
            .enumerate()
            .filter(|&(index, command_node)| !is_current(index, command_node))
            .collect()
    }

    fn find_unrelocated_buffers<'a>(&self, command_graph: &'a CommandGraph) -> Vec<&'a Mem> {
        let buffers = self
            .find_changed_nodes(command_graph)
            .into_iter()
            .flat_map(|(_, command_node)| node::list_buffers(&command_node.command));
        let mut roots: Vec<_> = buffers
            .filter(|memory| get_device_address(memory).is_none())
            .map(|memory| memory.get_root())
            .collect();
        roots.sort_by_key(|root| Arc::as_ptr(root));
        roots.dedup_by_key(|root| Arc::as_ptr(root));
        roots
    }

    fn instantiate_graph(&self, command_graph: &CommandGraph) -> Result<GraphInstance> {
        let (device, driver) = (self.device(), self.device().driver);
        // SAFETY: only a value and a result pointer are passed; the graph is destroyed once.
        let template = unsafe {
            device.create_owned(cuda!(driver, cuGraphCreate(0) -> _)?, |driver, graph| {
                (driver.cuGraphDestroy)(graph)
            })
        };
        let mut nodes: Vec<Node> = Vec::with_capacity(command_graph.nodes.len());
        for command_node in &command_graph.nodes {
            let dependencies: Vec<_> =
                command_node.dependencies.iter().map(|&index| nodes[index].handle).collect();
            let handle =
                node::add_node(device, template.handle, &dependencies, &command_node.command)?;
            nodes.push(Node {
                handle,
                command_node: Arc::downgrade(command_node),
                is_kernel: matches!(command_node.command, Command::Launch(_)),
            });
        }
        // SAFETY: the template is live; the executable is destroyed once.
        let executable = unsafe {
            device.create_owned(
                cuda!(driver, cuGraphInstantiateWithFlags(template.handle, 0) -> _)?,
                |driver, graph| (driver.cuGraphExecDestroy)(graph),
            )
        };
        Ok(GraphInstance { executable, _template: template, nodes })
    }

    /// Updates the changed launches in place. Only a launch that became empty or non-empty requires
    /// a new instantiation.
    fn update_graph(&mut self, command_graph: &CommandGraph) -> Result<Handle> {
        let (changed_nodes, device) =
            (self.find_changed_nodes(command_graph), self.device().clone());
        changed_nodes
            .iter()
            .try_for_each(|(_, command_node)| node::check_command(&command_node.command))?;
        let can_patch = |instance: &GraphInstance| {
            changed_nodes.iter().all(|(index, command_node)| {
                instance.nodes[*index].is_kernel
                    && matches!(command_node.command, Command::Launch(_))
            })
        };
        let Some(instance) = self.instance.as_mut().filter(|instance| can_patch(instance)) else {
            let instance = self.instantiate_graph(command_graph)?;
            return Ok(self.instance.insert(instance).executable.handle);
        };
        for (index, command_node) in changed_nodes {
            let (node, executable) = (&mut instance.nodes[index], instance.executable.handle);
            if let Command::Launch(launch) = &command_node.command {
                // SAFETY: the node is a kernel node of this executable's template.
                node::with_kernel_params(&device, launch, |parameters| unsafe {
                    cuda!(
                        device.driver,
                        cuGraphExecKernelNodeSetParams(executable, node.handle, parameters)
                    )
                })?;
            }
            node.command_node = Arc::downgrade(command_node);
        }
        Ok(instance.executable.handle)
    }
}

impl backend::Graph for Graph {
    fn needs_relocation(&self, command_graph: &CommandGraph) -> bool {
        !self.find_unrelocated_buffers(command_graph).is_empty()
    }

    fn relocate_memory(&self, command_graph: &CommandGraph) -> Result<()> {
        let (buffers, granularity) =
            (self.find_unrelocated_buffers(command_graph), self.device().granularity);
        let padding: usize = buffers
            .iter()
            .map(|buffer| buffer.size.next_multiple_of(granularity) - buffer.size)
            .sum();
        ensure!(
            padding <= MAX_PADDING,
            CL_INVALID_OPERATION,
            "relocating {} buffers needs {padding} bytes of padding; the limit is {MAX_PADDING}",
            buffers.len()
        );
        buffers.into_iter().try_for_each(|buffer| self.device().relocate_buffer(buffer))
    }

    unsafe fn launch(&mut self, command_graph: &CommandGraph) -> Result<Arc<dyn Fence>> {
        let stream = self.stream.clone();
        stream.0.device.with_context(|driver| {
            let executable = self.update_graph(command_graph)?;
            // SAFETY: both are live, and the caller keeps the graph's memory alive until the fence
            // completes.
            unsafe { cuda!(driver, cuGraphLaunch(executable, stream.0.handle)) }
        })?;
        Ok(stream)
    }
}

impl Fence for Stream {
    fn handle(&self) -> NativeHandle {
        NativeHandle(self.0.handle.0)
    }

    fn poll(&self) -> Result<bool> {
        self.0.device.with_context(|driver| {
            // SAFETY: the stream is live.
            match unsafe { (driver.cuStreamQuery)(self.0.handle) } {
                NOT_READY => Ok(false),
                code => driver::check_result(code, "cuStreamQuery").map(|()| true),
            }
        })
    }

    fn wait(&self) -> Result<()> {
        let OwnedHandle { device, handle, .. } = &self.0;
        // SAFETY: the stream is live.
        device.with_context(|driver| unsafe { cuda!(driver, cuStreamSynchronize(*handle)) })
    }

    fn get_timestamp(&self, _: cl_profiling_info) -> Result<cl_ulong> {
        bail!(
            CL_PROFILING_INFO_NOT_AVAILABLE,
            "a CUDA stream has no timestamps; the markers around a graph provide them"
        )
    }
}
