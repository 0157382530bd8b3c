//! Decides when a command buffer is replayed as one graph, and launches that graph.
//!
//! A graph saves a few microseconds on each launch. But it needs a second context, and the device
//! is slow to switch between that context's kernels and ordinary ones.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::queue_pool::BackendQueuePool;
use super::shared::SchedulerShared;
use super::timeline::VectorClock;
use crate::backend::{Graph, GraphCompiler, Throttle, estimate_wake_time, poll_until_complete};
use crate::clock::{self, Nanos};
use crate::command::{Command, CommandGraph, NativeHandle, Registry};
use crate::error::{Error, Result};
use crate::process;
use crate::settings::{GraphMode, settings};

/// The saving is estimated again after this many replays.
const ESTIMATE_INTERVAL: u64 = 16;
const MAX_BACKOFF_EXPONENT: u32 = 12;

/// The graph of one command buffer.
#[derive(Default)]
struct GraphCache {
    /// `None` if the backend has rejected the command buffer.
    graph: OnceLock<Mutex<Option<Box<dyn Graph>>>>,
    statistics: Mutex<ReplayStatistics>,
    expected_duration: AtomicU64,
}

#[derive(Default)]
struct ReplayStatistics {
    replay_count: u64,
    saving_per_replay: Nanos,
    /// What a graph would have saved so far.
    missed_saving: Nanos,
    is_compiling: bool,
    is_rejected: bool,
    /// The context's count of ordinary compute commands at the last replay.
    compute_command_count: u64,
    /// The replays since that count changed, and the graph launches among them.
    consecutive_replays: u64,
    consecutive_graph_launches: u64,
    /// Grows whenever a context switch has cost more than the graphs before it saved.
    backoff_exponent: u32,
}

impl ReplayStatistics {
    /// Returns whether a graph would be faster for this replay.
    fn record_replay(&mut self, compute_command_count: u64, context_switch: Nanos) -> bool {
        if self.compute_command_count != compute_command_count {
            let saving = self.consecutive_graph_launches * self.saving_per_replay;
            if self.consecutive_graph_launches > 0 && saving < context_switch {
                self.backoff_exponent = (self.backoff_exponent + 1).min(MAX_BACKOFF_EXPONENT);
            }
            self.compute_command_count = compute_command_count;
            (self.consecutive_replays, self.consecutive_graph_launches) = (0, 0);
        }
        self.consecutive_replays += 1;
        self.saving_per_replay >= context_switch
            || (self.saving_per_replay > 0 && self.consecutive_replays > 2 << self.backoff_exponent)
    }
}

impl GraphCache {
    fn get(commands: &CommandGraph) -> Option<Arc<Self>> {
        static CACHES: Registry<GraphCache> = Registry::new();
        let create = || CACHES.register(NativeHandle::default(), Self::default());
        CACHES.get(commands.topology.graph_cache.get_or_init(create)).ok()
    }

    /// After an error, the command buffer is never replayed as a graph again.
    fn reject_on_error<T>(&self, result: Result<T>) -> Option<T> {
        let reject = |error: &Error| {
            log::info!("a command buffer replays through the vendor: {}", error.reason);
            self.statistics.lock().is_rejected = true;
        };
        result.inspect_err(reject).ok()
    }

    fn get_or_compile(
        &self,
        graphs: &dyn GraphCompiler,
        commands: &CommandGraph,
    ) -> &Mutex<Option<Box<dyn Graph>>> {
        self.graph.get_or_init(|| Mutex::new(self.reject_on_error(graphs.compile(commands))))
    }
}

/// Called once for each replay, which is ordered after `dependencies`.
pub fn should_replay_as_graph(
    shared: &SchedulerShared,
    pool: &mut BackendQueuePool,
    commands: &Arc<CommandGraph>,
    dependencies: &VectorClock,
) -> bool {
    let Some((graphs, cache)) = shared.graphs.as_ref().zip(GraphCache::get(commands)) else {
        return false;
    };
    // As a host task it would block later commands until the semaphore is signalled.
    if pool.is_behind_semaphore_wait(dependencies) {
        pool.compute_command_count += 1;
        return false;
    }
    let (tuning, mut statistics) = (&shared.tuning, cache.statistics.lock());
    if settings().graphs == GraphMode::Always {
        return !statistics.is_rejected && !commands.nodes.is_empty();
    }
    let replay_count = statistics.replay_count;
    if replay_count < ESTIMATE_INTERVAL || replay_count.is_multiple_of(ESTIMATE_INTERVAL) {
        let is_short = |command: &Command| {
            !matches!(command, Command::Marker { .. })
                && pool.history.estimate_duration(command).is_short
        };
        let short_count = commands.nodes.iter().filter(|node| is_short(&node.command)).count();
        statistics.saving_per_replay = (short_count as Nanos * tuning.graph_saving_per_node)
            .saturating_sub(tuning.graph_overhead);
    }
    statistics.replay_count += 1;
    if statistics.is_rejected || statistics.saving_per_replay == 0 {
        // For other command buffers, these are ordinary compute commands.
        pool.compute_command_count += 1;
        return false;
    }
    if !statistics.record_replay(pool.compute_command_count, tuning.graph_context_switch) {
        return false;
    }
    if cache.graph.get().is_some() {
        statistics.consecutive_graph_launches += 1;
        return true;
    }
    statistics.missed_saving += statistics.saving_per_replay;
    if statistics.missed_saving >= tuning.graph_compile_threshold && !statistics.is_compiling {
        let (graphs, commands) = (graphs.clone(), commands.clone());
        let compile = move || {
            GraphCache::get(&commands).map(|cache| _ = cache.get_or_compile(&*graphs, &commands))
        };
        let body = || _ = process::run_background_step(|| false, compile);
        statistics.is_compiling = process::spawn_thread("clutch-graph", body).is_ok();
    }
    false
}

/// Runs `commands` as a graph and waits for it. `None` means that nothing has run.
///
/// `relocate_memory` calls its argument while no other command runs, or else returns false.
pub fn run_graph(
    shared: &SchedulerShared,
    commands: &CommandGraph,
    throttle: Throttle,
    relocate_memory: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<bool>,
) -> Option<Result<()>> {
    let (tuning, cache) = (&shared.tuning, GraphCache::get(commands)?);
    let mut graph = cache.get_or_compile(shared.graphs.as_deref()?, commands).lock();
    let (graph, start) = (graph.as_mut()?, clock::now());
    if graph.needs_relocation(commands) {
        cache
            .reject_on_error(relocate_memory(&|| graph.relocate_memory(commands)))?
            .then_some(())?;
    }
    // SAFETY: this function holds `commands` and the lock of the graph until the fence has completed.
    let fence = cache.reject_on_error(unsafe { graph.launch(commands) })?;
    log::debug!("a command buffer of {} commands replays as a graph", commands.nodes.len());
    let expected = cache.expected_duration.load(Relaxed);
    let wake_time = estimate_wake_time(tuning, start, expected);
    let (last_incomplete_time, result) = poll_until_complete(tuning, &*fence, wake_time, throttle);
    // The first launch includes the set-up, so the estimate grows only gradually.
    let duration = last_incomplete_time.saturating_sub(start);
    cache.expected_duration.store(duration.min(2 * expected + tuning.graph_estimate_step), Relaxed);
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::MICRO;

    const CONTEXT_SWITCH: Nanos = 400 * MICRO;

    /// How many of 400 replays run as graphs if an ordinary kernel follows every `period` replays.
    fn count_graph_launches(saving_per_replay: Nanos, period: u64) -> u64 {
        let mut statistics = ReplayStatistics { saving_per_replay, ..ReplayStatistics::default() };
        let replay = |index: u64| {
            let launch_count = u64::from(statistics.record_replay(index / period, CONTEXT_SWITCH));
            statistics.consecutive_graph_launches += launch_count;
            launch_count
        };
        (0..400).map(replay).sum()
    }

    #[test]
    fn graphs_are_avoided_when_context_switches_cost_more_than_they_save() {
        assert_eq!(count_graph_launches(40 * MICRO, 1), 0);
        assert!(count_graph_launches(40 * MICRO, 5) < 8);
        assert!(count_graph_launches(40 * MICRO, 100) > 380);
        assert_eq!(count_graph_launches(2 * CONTEXT_SWITCH, 1), 400);
    }
}
