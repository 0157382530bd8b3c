//! Launches the nesting levels of one nested launch in order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use smallvec::SmallVec;

use super::batches::{CoalescedLaunch, LaunchCoalescer, get_block};
use super::events::EventTracker;
use super::fence::NestedLaunchFence;
use super::log_entry::LogEntry;
use super::speculation::ChainPredictor;
use super::storage::DeviceQueueStorage;
use crate::backend::{ProfilingFences, Throttle};
use crate::clock;
use crate::command::{
    Arg, Args, BackendKernel, BlockKernel, Command, Launch, LaunchStatistics, NdRange,
    NestedLaunch, Value,
};
use crate::error::Result;
use clutch_device_abi::{LOG_UNIT_BYTES, LogCounters, MAX_EVENT_COUNT, NestingLevel, Speculation};

/// A read of this size takes no longer than a smaller one.
const MIN_READ_SIZE: usize = 1 << 10;

fn create_value_arg(value: &impl Pod) -> Arg {
    Arg::Value(Value::new(bytemuck::bytes_of(value)))
}

/// The kernels of one nesting level.
#[derive(Default)]
struct LaunchedLevel<'a> {
    statistics: SmallVec<&'a LaunchStatistics, 2>,
    may_enqueue: bool,
}

pub struct NestedLaunchExecutor<'a> {
    nested_launch: &'a NestedLaunch,
    storage: &'a mut DeviceQueueStorage,
    /// How to poll during a long nesting level. `None` blocks in the vendor.
    polling: Option<Throttle>,
    events: EventTracker,
    chain: Option<ChainPredictor<'a>>,
}

impl<'a> NestedLaunchExecutor<'a> {
    pub fn new(
        nested_launch: &'a NestedLaunch,
        storage: &'a mut DeviceQueueStorage,
        polling: Option<Throttle>,
    ) -> Self {
        Self { nested_launch, storage, polling, events: EventTracker::default(), chain: None }
    }

    /// Fails if a child was cancelled or is still blocked after [`Self::run_all_levels`].
    pub fn check_status(&self) -> Result<()> {
        self.events.check_status()
    }

    pub fn run_all_levels(&mut self, is_profiled: bool) -> Result<Option<ProfilingFences>> {
        let mut start_time = clock::now();
        let mut root = Box::new(self.nested_launch.root.clone());
        root.args.extend(self.create_level_args());
        let root_fence = match is_profiled {
            true => Some(self.storage.queue.submit_with_fence(Command::Launch(root))?),
            false => self.storage.queue.submit(Command::Launch(root)).map(|()| None)?,
        };
        let statistics = [&self.nested_launch.kernels.root_statistics].into_iter().collect();
        let mut level = LaunchedLevel { statistics, may_enqueue: true };
        let mut coalescer = LaunchCoalescer::default();
        loop {
            let log_end = self.wait_for_level(&level, start_time)?;
            self.collect_ready_children(log_end, start_time, &mut coalescer)?;
            self.publish_events(coalescer.is_empty())?;
            if coalescer.is_empty() {
                break;
            }
            start_time = clock::now();
            level = self.launch_level(&mut coalescer)?;
        }
        let Some(root) = root_fence else {
            return self.storage.wait_until_idle(None).map(|()| None);
        };
        let end = self.storage.queue.submit_with_fence(Command::MARKER)?;
        self.storage.wait_until_idle(None)?;
        Ok(Some(ProfilingFences {
            first: root.clone(),
            last: Arc::new(NestedLaunchFence { root, end }),
        }))
    }

    /// The trailing arguments of every kernel that may enqueue.
    fn create_level_args(&self) -> [Arg; 5] {
        let log = self.storage.get_current_log();
        let level_info = NestingLevel {
            first_unit: log.counters.unit_count,
            first_slot: log.counters.slot_count,
            capacity: self.get_log_capacity(),
            initialized_slot_count: self.events.slots().len() as u32,
        };
        [
            Arg::Memory(log.memory.clone()),
            Arg::Memory(self.storage.event_table()),
            Arg::Memory(self.nested_launch.kernels.block_limits.clone()),
            create_value_arg(&level_info),
            create_value_arg(&self.nested_launch.default_queue),
        ]
    }

    fn get_log_capacity(&self) -> u32 {
        self.nested_launch.queue_size as u32 / LOG_UNIT_BYTES
    }

    /// Waits for the level's launches, fetches the log, and returns the log's end offset.
    fn wait_for_level(&mut self, level: &LaunchedLevel, start_time: clock::Nanos) -> Result<usize> {
        let iter_statistics = || level.statistics.iter();
        let expected_sizes = iter_statistics().map(|statistics| statistics.log_size.load(Relaxed));
        let mut fetched_size = 0;
        if level.may_enqueue {
            fetched_size =
                self.storage.fetch_log(expected_sizes.fold(MIN_READ_SIZE, usize::max))?;
        }
        let is_short = iter_statistics().all(|statistics| statistics.was_short.load(Relaxed));
        self.storage.wait_until_idle(self.polling.filter(|_| !is_short))?;
        let executed_count = self.storage.resolve_speculation();
        self.chain = self.chain.take().and_then(|chain| chain.record_executed(executed_count));
        let was_short = clock::now() - start_time < self.storage.tuning.short_wait;
        iter_statistics().for_each(|statistics| statistics.was_short.store(was_short, Relaxed));
        if !level.may_enqueue {
            return Ok(0);
        }

        let increase = self.storage.advance_counters();
        let end = size_of::<LogCounters>()
            + (increase.unit_count.min(self.get_log_capacity()) * LOG_UNIT_BYTES) as usize;
        iter_statistics().for_each(|statistics| statistics.log_size.store(end, Relaxed));
        if end > fetched_size {
            self.storage.fetch_log(end)?;
        }
        let slot_count =
            self.events.slots().len().max(increase.slot_count.min(MAX_EVENT_COUNT) as usize);
        self.storage.fetch_events(slot_count)?;
        self.storage.wait_until_idle(None)?;
        self.events.update_slots(self.storage.iter_fetched_events(slot_count));
        Ok(end)
    }

    /// Parses the log up to `end`, and batches the children that are not blocked.
    fn collect_ready_children(
        &mut self,
        end: usize,
        start_time: clock::Nanos,
        coalescer: &mut LaunchCoalescer,
    ) -> Result<()> {
        let (log, kernels) = (self.storage.get_fetched_log(), &*self.nested_launch.kernels);
        let mut offset = size_of::<LogCounters>();
        while let Some(entry) = LogEntry::parse(log, offset, end)? {
            if self.events.register_command(&entry)? {
                coalescer.add_child(&entry, kernels, false)?;
            }
            offset += entry.size();
        }
        for blocked in self.events.complete_level(start_time) {
            coalescer.add_child(&blocked.as_log_entry(), kernels, true)?;
        }
        Ok(())
    }

    /// Writes event statuses to the device, and stores the requested profiling times.
    fn publish_events(&mut self, is_last_level: bool) -> Result<()> {
        let has_captures = self.events.has_captures();
        if self.events.take_dirty_flag() && (has_captures || !is_last_level) {
            self.storage.store_events(self.events.slots())?;
        }
        if has_captures {
            let mut args = self.nested_launch.buffers.clone();
            args.push(Arg::Memory(self.storage.event_table()));
            let slot_count = self.events.slots().len();
            self.submit_kernel(
                &self.nested_launch.kernels.profiling_kernel,
                slot_count,
                [1; 3],
                args,
            )?;
            self.events.clear_captures();
        }
        Ok(())
    }

    fn launch_level(&mut self, coalescer: &mut LaunchCoalescer) -> Result<LaunchedLevel<'a>> {
        let (nested_launch, mut level) = (self.nested_launch, LaunchedLevel::default());
        let single_child_units =
            coalescer.get_single_child_units().filter(|_| self.events.slots().is_empty());
        let (launches, upload) = coalescer.take_launches();
        let link = self.storage.start_level();
        let upload_arg = self.storage.upload_bytes(&upload)?;
        let mut chain = self.chain.take();
        for mut launch in launches {
            let block = get_block(&nested_launch.kernels, launch.key.block)?;
            log::debug!(
                "{} children of {} are coalesced into one launch",
                launch.batch.member_count,
                block.kernel.name
            );
            self.launch_block(block, &launch, upload_arg.clone(), link)?;
            level.statistics.push(&block.statistics);
            level.may_enqueue |= block.may_enqueue;

            let Some(units) = single_child_units.filter(|_| block.supports_speculation) else {
                continue;
            };
            let speculative_count = self
                .chain
                .insert(ChainPredictor::extend_or_start(chain.take(), block, &launch))
                .speculative_count();
            log::debug!("submitting {speculative_count} speculative launches");
            launch.batch.start_offset = size_of::<LogCounters>() as u32;
            for _ in 0..speculative_count {
                let link = self.storage.start_speculative_level(units);
                self.launch_block(block, &launch, Arg::NullBuffer, link)?;
            }
        }
        Ok(level)
    }

    fn launch_block(
        &mut self,
        block: &BlockKernel,
        launch: &CoalescedLaunch,
        upload: Arg,
        link: Speculation,
    ) -> Result<()> {
        let NestedLaunch { captured_handles, buffers, .. } = self.nested_launch;
        let local_args = launch.key.local_sizes.iter().map(|&size| Arg::Local(size as usize));
        let mut args = Args::with_capacity(block.kernel.parameters.len());
        args.extend(local_args.chain(captured_handles.iter().chain(buffers).cloned()));
        args.extend(self.create_level_args());
        let previous_log = Arg::Memory(self.storage.get_previous_log());
        args.extend([
            previous_log,
            upload,
            create_value_arg(&launch.batch),
            create_value_arg(&link),
        ]);
        let local = launch.key.group_size.map(|size| size as usize);
        self.submit_kernel(&block.kernel, launch.group_count as usize, local, args)
    }

    /// Submits `group_count` work-groups along the first axis.
    fn submit_kernel(
        &mut self,
        kernel: &Arc<BackendKernel>,
        group_count: usize,
        local: [usize; 3],
        args: Args,
    ) -> Result<()> {
        let global = [group_count * local[0], local[1], local[2]];
        let range = NdRange { dimensions: 3, offset: [0; 3], global, local: Some(local) };
        let exec_info = self.nested_launch.root.exec_info.clone();
        let launch = Launch { kernel: kernel.clone(), range, args, exec_info, split: None };
        self.storage.queue.submit(Command::Launch(Box::new(launch)))
    }
}
