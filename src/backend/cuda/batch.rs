//! Collects the consecutive kernel nodes of one submission, and launches them together.

use super::device::CurrentContext;
use super::graph_cache::GraphCache;
use super::node::KernelNode;
use super::stream::Stream;
use super::timeline::Timeline;
use crate::error::Result;
use crate::settings::GraphMode;

/// A longer graph gains little, recurs less often, and delays the first kernel while it is patched.
const MAX_NODE_COUNT: usize = 32;

pub struct Batcher {
    nodes: Vec<KernelNode>,
    /// For each node, the index of its command in the submission's list of fences.
    command_indices: Vec<usize>,
    /// After an error of `flush`, the first command that was not launched.
    failed_command_index: Option<usize>,
    /// The stream's last operation is a kernel launch outside a graph.
    follows_kernel: bool,
    graphs: GraphCache,
    /// Set during a traced submission.
    pub timeline: Option<Timeline>,
}

impl Batcher {
    pub fn new(mode: GraphMode) -> Self {
        Self {
            nodes: Vec::new(),
            command_indices: Vec::new(),
            failed_command_index: None,
            follows_kernel: false,
            graphs: GraphCache::new(mode),
            timeline: None,
        }
    }

    /// # Safety
    /// `node` must meet the contract of [`KernelNode::launch`], for a launch at the next flush.
    pub unsafe fn push_node(
        &mut self,
        current: &CurrentContext,
        stream: &Stream,
        node: KernelNode,
        command_index: usize,
    ) -> Result<()> {
        self.nodes.push(node);
        self.command_indices.push(command_index);
        if self.nodes.len() < MAX_NODE_COUNT { Ok(()) } else { self.flush(current, stream) }
    }

    /// Launches the collected nodes. After an error, the remaining ones are discarded.
    pub fn flush(&mut self, current: &CurrentContext, stream: &Stream) -> Result<()> {
        if self.nodes.is_empty() {
            return Ok(());
        }
        let result = self.launch_nodes(current, stream);
        self.nodes.clear();
        self.command_indices.clear();
        result
    }

    /// Precedes each operation on the stream that is not a kernel launch.
    pub fn end_batch(&mut self, current: &CurrentContext, stream: &Stream) -> Result<()> {
        let result = self.flush(current, stream);
        self.follows_kernel = false;
        result
    }

    pub fn take_failed_command_index(&mut self) -> Option<usize> {
        self.failed_command_index.take()
    }

    fn launch_nodes(&mut self, current: &CurrentContext, stream: &Stream) -> Result<()> {
        let record_start =
            |timeline: &Option<Timeline>| timeline.as_ref()?.record_start(current, stream);
        let mut start = None;
        let before_launch = || start = record_start(&self.timeline);
        // SAFETY: the contract of `push_node`.
        if unsafe { self.graphs.try_launch(current, stream, &self.nodes, before_launch) } {
            self.follows_kernel = false;
            if let Some((timeline, start)) = self.timeline.as_mut().zip(start) {
                let indices = &self.command_indices;
                let commands = indices[0]..indices[indices.len() - 1] + 1;
                timeline.record_end(current, stream, start, commands, true);
            }
            return Ok(());
        }
        for (node, &command_index) in self.nodes.iter().zip(&self.command_indices) {
            let start = record_start(&self.timeline);
            // SAFETY: the contract of `push_node`.
            unsafe { node.launch(current, stream, self.follows_kernel) }
                .inspect_err(|_| self.failed_command_index = Some(command_index))?;
            self.follows_kernel = self.timeline.is_none();
            if let Some((timeline, start)) = self.timeline.as_mut().zip(start) {
                timeline.record_end(
                    current,
                    stream,
                    start,
                    command_index..command_index + 1,
                    false,
                );
            }
        }
        Ok(())
    }
}
