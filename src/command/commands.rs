//! `Command` and `CommandGraph`, which contain each other.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::copy::{CopyCommand, MemoryLocation};
use super::extent::Extent;
use super::host::{Address, HostSpan};
use super::interop::{OwnershipTransfer, SemaphoreCommand};
use super::launch::Launch;
use super::memory::Mem;
use super::nested_launch::NestedLaunch;
use super::operations::{FillCommand, MapCommand, MigrateCommand, NativeKernelCommand};
use super::resource::Resource;

/// Three words in size, because a command is moved between several lists before submission.
#[derive(Clone)]
pub enum Command {
    /// Only orders other commands, and can keep host memory alive until it completes.
    Marker {
        _retained_span: Option<Box<HostSpan>>,
    },
    /// Every read, write and copy.
    Copy(Box<CopyCommand>),
    Fill(Box<FillCommand>),
    Launch(Box<Launch>),
    NativeKernel(Box<NativeKernelCommand>),
    Map(Arc<MapCommand>),
    /// Ends a mapping of `memory`, or of SVM.
    Unmap {
        memory: Option<Mem>,
        address: Address,
    },
    Migrate(Box<MigrateCommand>),
    Semaphore(Box<SemaphoreCommand>),
    OwnershipTransfer(Box<OwnershipTransfer>),
    /// Runs on the host once everything before it has completed.
    HostFunction(Arc<dyn Fn() + Send + Sync>),
    Graph(Arc<CommandGraph>),
    NestedLaunch(Box<NestedLaunch>),
}

impl Command {
    pub const MARKER: Self = Self::Marker { _retained_span: None };

    pub fn from_copy(copy: CopyCommand) -> Self {
        Self::Copy(Box::new(copy))
    }

    /// Whether it occupies compute units, as kernels, fills and device-to-device copies do.
    pub fn uses_compute_units(&self) -> bool {
        match self {
            Self::Launch(_) | Self::Fill(_) => true,
            Self::Copy(copy) => !copy.is_host_transfer(),
            _ => false,
        }
    }

    /// 0 unless it is a launch.
    pub fn get_work_item_count(&self) -> usize {
        if let Self::Launch(launch) = self { launch.range.count_work_items() } else { 0 }
    }

    /// Whether it completes without `clFinish`. A vendor may defer `printf` output and copies of
    /// pageable memory until the host waits.
    pub fn completes_without_finish(&self) -> bool {
        match self {
            Self::Launch(launch) => launch.kernel.accesses_only_arguments,
            Self::Copy(copy) => !copy.source.is_pageable() && !copy.destination.is_pageable(),
            Self::Fill(_) | Self::Marker { .. } => true,
            _ => false,
        }
    }

    pub fn new_fill(location: MemoryLocation, extent: Extent, pattern: &[u8]) -> Self {
        Self::Fill(Box::new(FillCommand { location, extent, pattern: pattern.to_vec() }))
    }
}

/// The commands of a command buffer. An update creates a new graph that shares unchanged nodes.
#[derive(Clone, Default)]
pub struct CommandGraph {
    /// In recording order, so each node follows its dependencies.
    pub nodes: Vec<Arc<CommandNode>>,
    pub topology: Arc<GraphTopology>,
}

#[derive(Clone)]
pub struct CommandNode {
    pub command: Command,
    /// The device's index in its context.
    pub device: usize,
    /// Indices into [`CommandGraph::nodes`].
    pub dependencies: SmallVec<usize, 2>,
}

/// Properties that are computed once and are invariant under updates.
#[derive(Default)]
pub struct GraphTopology {
    /// Node indices sorted by depth, so that every branch starts early.
    pub submission_order: Vec<usize>,
    /// For each node, whether it has several dependents. No other node needs an event.
    pub is_fork: Vec<bool>,
    /// Each node depends on the previous one, and all are on one device.
    pub is_chain: bool,
    /// The scheduler's state from earlier replays.
    pub graph_cache: OnceLock<Resource>,
}

impl GraphTopology {
    pub fn new(nodes: &[Arc<CommandNode>]) -> Self {
        let (mut depths, mut dependent_counts) =
            (Vec::with_capacity(nodes.len()), vec![0usize; nodes.len()]);
        for node in nodes {
            depths.push(
                node.dependencies
                    .iter()
                    .map(|&dependency| depths[dependency] + 1)
                    .max()
                    .unwrap_or(0usize),
            );
            node.dependencies.iter().for_each(|&dependency| dependent_counts[dependency] += 1);
        }
        let mut submission_order: Vec<_> = (0..nodes.len()).collect();
        submission_order.sort_by_key(|&index| depths[index]);
        let is_chain = depths.last().is_some_and(|depth| depth + 1 == nodes.len())
            && nodes.iter().all(|node| node.device == nodes[0].device);
        Self {
            submission_order,
            is_chain,
            is_fork: dependent_counts.into_iter().map(|count| count > 1).collect(),
            graph_cache: OnceLock::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_interleave_and_only_forks_are_marked() {
        // A root, two branches of two nodes, and a join.
        let dependency_lists: [&[usize]; 6] = [&[], &[0], &[1], &[0], &[3], &[2, 4]];
        let create_node = |dependencies: &[usize]| {
            Arc::new(CommandNode {
                command: Command::MARKER,
                device: 0,
                dependencies: dependencies.into(),
            })
        };
        let topology = GraphTopology::new(&dependency_lists.map(create_node));
        assert_eq!(topology.submission_order, [0, 1, 3, 2, 4, 5]);
        assert!(
            !topology.is_chain
                && GraphTopology::new(&[create_node(&[]), create_node(&[0])]).is_chain
        );
        assert_eq!(topology.is_fork, [true, false, false, false, false, false]);
    }
}
