//! Decides which batches become graphs, and keeps a bounded number of them.
//!
//! Each queue has its own cache, because CUDA serialises the launches of one executable graph.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Acquire;

use rustc_hash::{FxHashMap, FxHasher};

use super::device::CurrentContext;
use super::graph::Graph;
use super::node::KernelNode;
use super::stream::Stream;
use crate::error::Result;
use crate::settings::GraphMode;

const MAX_GRAPH_COUNT: usize = 256;
const MAX_CANDIDATE_COUNT: usize = 4096;
/// Under `GraphMode::Auto`. Launching a graph costs about as much as one stream launch.
const MIN_NODE_COUNT: usize = 3;
/// Building a node costs about what this many graph launches save on it.
const BREAK_EVEN_COUNT: u32 = 3;
const MAX_BUILD_THRESHOLD: u32 = 1 << 10;

struct CachedGraph {
    graph: Graph,
    launch_count: u32,
    last_use: u64,
}

pub struct GraphCache {
    mode: GraphMode,
    /// By the hash of their sequence of kernels.
    graphs: FxHashMap<u64, CachedGraph>,
    /// How often each sequence without a graph has occurred.
    occurrence_counts: FxHashMap<u64, u32>,
    /// The occurrence at which a graph is built. It grows while graphs fail or are evicted early.
    build_threshold: u32,
    use_count: u64,
    released_kernel_count: u64,
}

impl GraphCache {
    pub fn new(mode: GraphMode) -> Self {
        Self {
            mode,
            graphs: FxHashMap::default(),
            occurrence_counts: FxHashMap::default(),
            build_threshold: BREAK_EVEN_COUNT,
            use_count: 0,
            released_kernel_count: 0,
        }
    }

    /// Returns whether it launched `batch` as a graph. If not, nothing has been launched.
    ///
    /// # Safety
    /// Each node must meet the contract of [`KernelNode::launch`].
    pub unsafe fn try_launch(
        &mut self,
        current: &CurrentContext,
        stream: &Stream,
        batch: &[KernelNode],
        before_launch: impl FnOnce(),
    ) -> bool {
        self.remove_unusable_graphs(current);
        let min_node_count = match self.mode {
            GraphMode::Auto => MIN_NODE_COUNT,
            GraphMode::Always => 1,
            GraphMode::Never => return false,
        };
        if batch.len() < min_node_count {
            return false;
        }
        let mut hasher = FxHasher::default();
        batch.iter().for_each(|node| node.kernel.function.hash(&mut hasher));
        let key = hasher.finish();
        let result = self.get_graph(current, key, batch).and_then(|graph| match graph {
            Some(graph) => {
                // SAFETY: the graph has the batch's kernels; the rest is this function's contract.
                unsafe { graph.launch(current, stream, batch, before_launch) }.map(|()| true)
            }
            None => Ok(false),
        });
        result.unwrap_or_else(|error| {
            log::info!("launching {} kernels without a graph: {error}", batch.len());
            self.graphs.remove(&key);
            self.adjust_threshold(false);
            false
        })
    }

    fn get_graph(
        &mut self,
        current: &CurrentContext,
        key: u64,
        batch: &[KernelNode],
    ) -> Result<Option<&mut Graph>> {
        if !self.graphs.get(&key).is_some_and(|cached| cached.graph.has_same_kernels(batch)) {
            if self.mode == GraphMode::Auto && !self.record_occurrence(key) {
                return Ok(None);
            }
            self.evict_if_full();
            let graph = Graph::new(current, batch)?;
            log::debug!("built a graph of {} kernels", batch.len());
            self.graphs.insert(key, CachedGraph { graph, launch_count: 0, last_use: 0 });
        }
        self.use_count += 1;
        Ok(self.graphs.get_mut(&key).map(|cached| {
            cached.launch_count = cached.launch_count.saturating_add(1);
            cached.last_use = self.use_count;
            &mut cached.graph
        }))
    }

    /// Returns whether the sequence has reached the threshold, and then resets its count.
    fn record_occurrence(&mut self, key: u64) -> bool {
        if self.occurrence_counts.len() >= MAX_CANDIDATE_COUNT {
            self.occurrence_counts.clear();
        }
        let count = self.occurrence_counts.entry(key).or_default();
        *count += 1;
        *count >= self.build_threshold && self.occurrence_counts.remove(&key).is_some()
    }

    fn evict_if_full(&mut self) {
        if self.graphs.len() >= MAX_GRAPH_COUNT
            && let Some((&key, oldest)) = self.graphs.iter().min_by_key(|(_, each)| each.last_use)
        {
            self.adjust_threshold(oldest.launch_count > BREAK_EVEN_COUNT);
            self.graphs.remove(&key);
        }
    }

    fn adjust_threshold(&mut self, was_profitable: bool) {
        let threshold = self.build_threshold;
        self.build_threshold = if was_profitable { threshold / 2 } else { threshold * 2 }
            .clamp(BREAK_EVEN_COUNT, MAX_BUILD_THRESHOLD);
    }

    /// A graph keeps its modules loaded, and with them the variables of released programs.
    fn remove_unusable_graphs(&mut self, current: &CurrentContext) {
        let count = current.context.released_kernel_count.load(Acquire);
        if std::mem::replace(&mut self.released_kernel_count, count) != count {
            self.graphs.retain(|_, cached| !cached.graph.has_released_kernel());
        }
    }
}
