//! The memory of a random graph, the operations on it, and their sequential semantics.

use std::ops::Range;

use super::launch::Launch;
use crate::harness::{MIB, generate_random_data};

const LARGE_WORD_COUNT: usize = 5 * MIB / 4 + 3;
/// The first [`BUFFER_COUNT`] areas are buffers, and the rest are host memory.
pub const AREA_WORD_COUNTS: [usize; 9] =
    [2048, 2048, 2051, 4096, LARGE_WORD_COUNT, LARGE_WORD_COUNT, 1024, 2048, LARGE_WORD_COUNT];
pub const BUFFER_COUNT: usize = 6;
/// The buffers that fit in `constant` memory.
pub const SMALL_BUFFER_COUNT: usize = 4;
/// Each buffer is accessed directly and through three overlapping sub-buffers.
pub const PART_COUNT: usize = 4;
pub const READ_ONLY_PART: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct View {
    pub area: usize,
    pub part: usize,
}

impl View {
    pub fn is_host(self) -> bool {
        self.area >= BUFFER_COUNT
    }

    /// The range within the area. It starts at a multiple of 1 KiB, which is aligned for every
    /// device.
    pub fn get_word_range(self) -> Range<usize> {
        let (word_count, quarter) =
            (AREA_WORD_COUNTS[self.area], AREA_WORD_COUNTS[self.area] / 1024 * 256);
        match self.part {
            0 => 0..word_count,
            1 => 0..3 * quarter,
            2 => quarter..word_count,
            _ => quarter..3 * quarter,
        }
    }
}

/// A range of words in a view.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub view: View,
    pub offset: usize,
    pub length: usize,
}

impl Span {
    /// The range within the area.
    pub fn get_word_range(self) -> Range<usize> {
        let start = self.view.get_word_range().start + self.offset;
        start..start + self.length
    }
}

#[derive(Clone, Debug)]
pub enum Operation {
    Launch(Launch),
    Fill(Span, u32),
    /// A copy, a read or a write, depending on which span is host memory.
    Transfer {
        source: Span,
        destination: Span,
        blocking: bool,
    },
    /// Maps the span, or waits for the commands that use host memory; checks it; and overwrites it
    /// if there is a seed.
    HostAccess {
        span: Span,
        seed: Option<u64>,
        blocking: bool,
    },
    /// A read into `host` and then a write from it, which two threads enqueue on one queue.
    Relay {
        source: Span,
        host: Span,
        destination: Span,
    },
    /// Releases a buffer, even if commands use it, and creates another with contents from a seed.
    Recreate {
        area: usize,
        seed: u64,
        uses_host_pointer: bool,
    },
    Barrier,
    /// Replays a recording, after changing the launch at index `updated`.
    Replay {
        recording: usize,
        updated: Option<usize>,
        operations: Vec<Operation>,
    },
}

impl Operation {
    /// The areas that it uses, and whether it writes each.
    pub fn list_accesses(&self) -> Vec<(usize, bool)> {
        match self {
            Self::Launch(launch) => {
                vec![(launch.source.area, false), (launch.destination.area, true)]
            }
            Self::Fill(destination, _) => vec![(destination.view.area, true)],
            Self::Transfer { source, destination, .. } => {
                vec![(source.view.area, false), (destination.view.area, true)]
            }
            Self::HostAccess { span, seed, .. } => vec![(span.view.area, seed.is_some())],
            // The executor temporarily changes a word of the source.
            Self::Relay { source, host, destination } => {
                [source, host, destination].map(|span| (span.view.area, true)).into()
            }
            Self::Recreate { .. } | Self::Barrier => Vec::new(),
            Self::Replay { operations, .. } => {
                operations.iter().flat_map(Self::list_accesses).collect()
            }
        }
    }

    /// Whether executing it waits for the device.
    pub fn is_blocking(&self) -> bool {
        self.has_blocking_flag() || matches!(self, Self::HostAccess { .. } | Self::Relay { .. })
    }

    /// Whether its enqueue call has the blocking flag set.
    pub fn has_blocking_flag(&self) -> bool {
        matches!(
            self,
            Self::Transfer { blocking: true, .. } | Self::HostAccess { blocking: true, .. }
        )
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Self::HostAccess { span, .. } if !span.view.is_host())
    }
}

pub struct Model(pub [Vec<u32>; AREA_WORD_COUNTS.len()]);

impl Model {
    pub fn new(seed: u64) -> Self {
        Self(std::array::from_fn(|area| {
            generate_random_data(seed << 8 | area as u64, AREA_WORD_COUNTS[area])
        }))
    }

    pub fn get_span_mut(&mut self, span: Span) -> &mut [u32] {
        &mut self.0[span.view.area][span.get_word_range()]
    }

    pub fn apply(&mut self, operation: &Operation) {
        match *operation {
            Operation::Launch(launch) => {
                let areas = self.0.get_disjoint_mut([launch.destination.area, launch.source.area]);
                let [destination, source] = areas.unwrap();
                launch.apply(
                    &mut destination[launch.destination.get_word_range()],
                    &source[launch.source.get_word_range()],
                );
            }
            Operation::Fill(destination, pattern) => self.get_span_mut(destination).fill(pattern),
            Operation::Transfer { source, destination, .. } => {
                let [source_area, destination_area] =
                    self.0.get_disjoint_mut([source.view.area, destination.view.area]).unwrap();
                destination_area[destination.get_word_range()]
                    .copy_from_slice(&source_area[source.get_word_range()]);
            }
            Operation::Relay { source, host, destination } => {
                self.apply(&Operation::Transfer { source, destination: host, blocking: false });
                self.apply(&Operation::Transfer { source: host, destination, blocking: false });
            }
            Operation::HostAccess { span, seed: Some(seed), .. } => {
                self.get_span_mut(span).copy_from_slice(&generate_random_data(seed, span.length));
            }
            Operation::Recreate { area, seed, .. } => {
                self.0[area] = generate_random_data(seed, AREA_WORD_COUNTS[area])
            }
            Operation::Replay { ref operations, .. } => {
                operations.iter().for_each(|operation| self.apply(operation));
            }
            Operation::HostAccess { seed: None, .. } | Operation::Barrier => {}
        }
    }
}
