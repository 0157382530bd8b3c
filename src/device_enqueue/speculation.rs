//! Predicts the length of a chain: consecutive nesting levels that have one child each, all with
//! the same block and launch size.
//!
//! The host then submits several launches without reading the log between them. Each verifies on
//! the device that the log matches the prediction, and otherwise does nothing.

use std::sync::atomic::Ordering::Relaxed;

use super::batches::{CoalescedLaunch, LaunchKey};
use crate::command::BlockKernel;

/// A misprediction wastes at most this many launches.
const MAX_SPECULATIVE_LAUNCHES: u32 = 32;

pub struct ChainPredictor<'a> {
    block: &'a BlockKernel,
    key: LaunchKey,
    group_count: u32,
    /// The number of launches that have run or are certain to run.
    length: u32,
    /// The length of the block's previous chain.
    expected_length: u32,
    speculative_count: u32,
}

impl<'a> ChainPredictor<'a> {
    /// Extends `previous` with `launch` if they match, and otherwise starts a new chain.
    pub fn extend_or_start(
        previous: Option<Self>,
        block: &'a BlockKernel,
        launch: &CoalescedLaunch,
    ) -> Self {
        let continued = previous
            .filter(|chain| chain.key == launch.key && chain.group_count == launch.group_count);
        let mut chain = continued.unwrap_or_else(|| Self {
            block,
            key: launch.key.clone(),
            group_count: launch.group_count,
            length: 0,
            expected_length: block.statistics.chain_length.load(Relaxed),
            speculative_count: 0,
        });
        chain.length = chain.length.saturating_add(1);
        // A chain that exceeds `expected_length` is predicted to double.
        let remaining_count =
            chain.expected_length.checked_sub(chain.length).unwrap_or(chain.length - 1);
        chain.speculative_count = remaining_count.min(MAX_SPECULATIVE_LAUNCHES);
        chain
    }

    /// The number of speculative launches to submit after the known one.
    pub fn speculative_count(&self) -> u32 {
        self.speculative_count
    }

    /// Records how many speculative launches ran. Returns `None`, ending the chain, unless all did.
    pub fn record_executed(mut self, executed_count: u32) -> Option<Self> {
        self.length = self.length.saturating_add(executed_count);
        self.block.statistics.chain_length.store(self.length, Relaxed);
        (executed_count == self.speculative_count).then_some(self)
    }
}
