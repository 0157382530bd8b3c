//! The memory that a command reads and writes, for hazard detection.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::commands::Command;
use super::copy::MemoryLocation;
use super::host::Address;
use super::launch::Arg;
use super::memory::Mem;

/// All the memory that a command can access.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessSet(SmallVec<Access, 4>);

#[derive(Clone, Debug, PartialEq)]
struct Access {
    /// Host addresses. Device memory is represented by the address of its root `Memory`, which no
    /// application memory overlaps.
    range: Range<usize>,
    is_write: bool,
}

impl AccessSet {
    /// `None` if the command may access any memory. `find_range` returns the addresses of the SVM
    /// or USM allocation that contains an address, if only commands can access it.
    pub fn from_command(
        command: &Command,
        find_range: impl Fn(Address) -> Option<Range<usize>>,
    ) -> Option<Self> {
        let mut access_set = Self::default();
        match command {
            Command::Marker { .. } => {}
            Command::Copy(copy) => {
                access_set.add_location(&copy.source, false, &find_range)?;
                access_set.add_location(&copy.destination, true, &find_range)?;
            }
            Command::Fill(fill) => access_set.add_location(&fill.location, true, &find_range)?,
            Command::Launch(launch)
                if launch.kernel.accesses_only_arguments && launch.exec_info.is_none() =>
            {
                for (arg, parameter) in launch.args.iter().zip(&launch.kernel.parameters) {
                    match arg {
                        Arg::Memory(memory) => {
                            access_set.add_memory(memory, parameter.may_be_written)?
                        }
                        Arg::Svm(address) if address.is_null() => {}
                        // A pointer to the end of one allocation may be the start of the next.
                        &Arg::Svm(address) => {
                            let preceding = find_range(Address(address.0 - 1));
                            let is_write = parameter.may_be_written;
                            let ranges = preceding.into_iter().chain([find_range(address)?]);
                            access_set.0.extend(ranges.map(|range| Access { range, is_write }));
                        }
                        Arg::Queue(_) => return None,
                        Arg::Value(_) | Arg::Local(_) | Arg::NullBuffer | Arg::Sampler(_) => {}
                    }
                }
            }
            _ => return None,
        }
        Some(access_set)
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.0.iter().any(|access| {
            other.0.iter().any(|other_access| {
                let is_overlapping = access.range.start < other_access.range.end
                    && other_access.range.start < access.range.end;
                is_overlapping && (access.is_write || other_access.is_write)
            })
        })
    }

    fn add_location(
        &mut self,
        location: &MemoryLocation,
        is_write: bool,
        find_range: impl Fn(Address) -> Option<Range<usize>>,
    ) -> Option<()> {
        match location {
            MemoryLocation::Buffer { memory, .. } | MemoryLocation::Image { memory, .. } => {
                self.add_memory(memory, is_write)
            }
            MemoryLocation::Host(host) => {
                self.0.push(Access { range: host.span.to_range(), is_write });
                Some(())
            }
            MemoryLocation::Svm(address) => {
                self.0.push(Access { range: find_range(*address)?, is_write });
                Some(())
            }
        }
    }

    fn add_memory(&mut self, memory: &Mem, is_write: bool) -> Option<()> {
        let root = memory.get_root();
        let root_address = Arc::as_ptr(root).addr();
        self.0.push(Access { range: root_address..root_address + 1, is_write });
        (!root.is_externally_accessible).then_some(())
    }
}
