//! Which commands may access memory that is addressed by pointer.

use std::ops::Range;

use super::commands::Command;
use super::copy::MemoryLocation;
use super::launch::{Arg, Launch};
use super::operations::MigrateCommand;

impl Command {
    /// Whether the command may access the SVM or USM allocation with the addresses `range`.
    pub fn may_access_allocation(&self, range: &Range<usize>) -> bool {
        let is_inside = |location: &MemoryLocation| match location {
            MemoryLocation::Svm(address) => range.contains(&address.0),
            MemoryLocation::Host(host) => range.contains(&host.span.start().0),
            // Its host pointer may be in the allocation.
            MemoryLocation::Buffer { memory, .. } | MemoryLocation::Image { memory, .. } => {
                memory.get_root().is_externally_accessible
            }
        };
        match self {
            Self::Copy(copy) => is_inside(&copy.source) || is_inside(&copy.destination),
            Self::Fill(fill) => is_inside(&fill.location),
            Self::Map(map) => is_inside(&map.location),
            Self::Unmap { address, .. } => range.contains(&address.0),
            Self::Migrate(migrate) => matches!(&**migrate, MigrateCommand::Svm { addresses, .. }
                if addresses.iter().any(|address| range.contains(&address.0))),
            Self::Launch(launch) => launch.may_access_allocation(range),
            Self::NestedLaunch(launch) => launch.root.may_access_allocation(range),
            Self::Graph(graph) => {
                graph.nodes.iter().any(|node| node.command.may_access_allocation(range))
            }
            _ => false,
        }
    }
}

impl Launch {
    fn may_access_allocation(&self, range: &Range<usize>) -> bool {
        let is_inside = |arg: &Arg| match arg {
            // A kernel may index backwards from the end.
            Arg::Svm(address) => (range.start..=range.end).contains(&address.0),
            Arg::Memory(memory) => memory.get_root().is_externally_accessible,
            _ => false,
        };
        self.exec_info.as_ref().is_some_and(|exec_info| {
            !exec_info.indirect_kinds.is_empty()
                || exec_info.iter_pointers().any(|address| range.contains(&address.0))
        }) || self.args.iter().any(is_inside)
    }
}
