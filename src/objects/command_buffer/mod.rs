//! Command buffers: recording and enqueueing.

mod mutable;
mod remap;

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use mutable::Dispatch;
pub use mutable::{DispatchUpdate, MutableCommand};

use super::command_builder::{CommandBuilder, Enqueued};
use super::context::Context;
use super::memory::Memory;
use super::object::{Object, ObjectType, create_handle_list_info};
use super::parse_property_pairs;
use super::queue::Queue;
use crate::cl::*;
use crate::command::{Command, CommandGraph, CommandNode, GraphTopology};
use crate::error::Result;
use crate::features::{COMMAND_BUFFER, MULTI_DEVICE, MUTABLE_DISPATCH};
use crate::info::{Info, create_unknown_query_error};
use crate::scheduler::{Dependencies, Dependency, EnqueueWaitMode};

pub type CommandBuffer = Object<CommandBufferState>;

pub struct CommandBufferState {
    recording: Mutex<Recording>,
    queues: Vec<Arc<Queue>>,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
    flags: cl_bitfield,
    asserts: cl_bitfield,
}

#[derive(Default)]
struct Recording {
    is_finalized: bool,
    graph: Arc<CommandGraph>,
    /// Indexed like `graph.nodes`.
    commands: Vec<RecordedCommand>,
    /// Indexed by queue.
    queue_orderings: Vec<QueueOrdering>,
    /// In-flight commands of the previous owners of pooled memory that the graph uses.
    predecessors: Dependencies,
    /// The number of launches with an unset argument.
    incomplete_launch_count: usize,
}

struct RecordedCommand {
    /// Index into the command buffer's queues.
    queue_index: usize,
    /// Retained so that their backings do not return to the pool.
    memories: Vec<Arc<Memory>>,
    dispatch: Option<Dispatch>,
}

/// The nodes that the next command recorded to a queue may depend on.
#[derive(Clone, Default)]
struct QueueOrdering {
    /// The last barrier, or the last node if the queue is in-order.
    last_barrier: Option<usize>,
    nodes_since_barrier: Vec<usize>,
}

impl ObjectType for CommandBufferState {
    const NAME: &str = "command buffer";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_COMMAND_BUFFER_KHR;
}

/// The queue and sync point wait list of a command to record.
pub struct RecordTarget<'a> {
    pub queue: Option<&'a Queue>,
    pub sync_points: &'a [cl_sync_point_khr],
}

impl CommandBuffer {
    pub fn new(queues: &[&Queue], properties: Vec<cl_properties>) -> Result<Arc<Self>> {
        Self::check_queues(queues, &queues[0].context)?;
        let supports_extension = |extension| queues[0].device.features().has_extension(extension);
        ensure!(
            supports_extension(COMMAND_BUFFER),
            CL_INVALID_OPERATION,
            "{COMMAND_BUFFER} is disabled"
        );
        ensure!(
            queues.len() == 1 || supports_extension(MULTI_DEVICE),
            CL_INVALID_VALUE,
            "num_queues {} requires {MULTI_DEVICE}",
            queues.len()
        );
        let (mut flags, mut asserts) = (0, 0);
        for (name, value) in parse_property_pairs(&properties, CL_INVALID_VALUE)? {
            match name {
                CL_COMMAND_BUFFER_FLAGS_KHR => flags = value,
                CL_COMMAND_BUFFER_MUTABLE_DISPATCH_ASSERTS_KHR
                    if supports_extension(MUTABLE_DISPATCH) =>
                {
                    asserts = mutable::check_asserts(value)?
                }
                _ => bail!(CL_INVALID_VALUE, "invalid command buffer property {name:#x}"),
            }
        }
        let mutable_dispatch_flags =
            CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR | CL_COMMAND_BUFFER_MUTABLE_KHR;
        ensure!(
            flags & !(mutable_dispatch_flags | CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR) == 0,
            CL_INVALID_VALUE,
            "CL_COMMAND_BUFFER_FLAGS_KHR {flags:#x} has unknown bits"
        );
        ensure!(
            flags & mutable_dispatch_flags == 0 || supports_extension(MUTABLE_DISPATCH),
            CL_INVALID_PROPERTY,
            "CL_COMMAND_BUFFER_FLAGS_KHR {flags:#x} requires {MUTABLE_DISPATCH}"
        );
        if flags & CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR != 0 {
            ensure!(
                supports_extension(MULTI_DEVICE),
                CL_INVALID_PROPERTY,
                "CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR requires {MULTI_DEVICE}"
            );
            let is_single_device =
                queues.iter().all(|queue| queue.device_index == queues[0].device_index);
            ensure!(
                is_single_device,
                CL_INCOMPATIBLE_COMMAND_QUEUE_KHR,
                "CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR requires all queues to have the same device"
            );
        }
        let recording = Recording {
            queue_orderings: vec![QueueOrdering::default(); queues.len()],
            ..Recording::default()
        };
        let queues = queues.iter().map(|queue| queue.to_arc()).collect();
        Ok(Self::from_state(CommandBufferState {
            recording: Mutex::new(recording),
            queues,
            properties,
            flags,
            asserts,
        }))
    }

    fn check_queues(queues: &[&Queue], context: &Context) -> Result<()> {
        queues.iter().try_for_each(|queue| {
            queue.get_host_queue().and(context.ensure_same_context(&queue.context, "queue"))
        })
    }

    fn get_context(&self) -> &Context {
        &self.queues[0].context
    }

    fn find_queue_index(&self, queue: Option<&Queue>) -> Result<usize> {
        let Some(queue) = queue else {
            ensure!(
                self.queues.len() == 1,
                CL_INVALID_COMMAND_QUEUE,
                "command_queue is NULL, but the command buffer has {} queues",
                self.queues.len()
            );
            return Ok(0);
        };
        ensure!(
            queue.device.features().has_extension(MULTI_DEVICE),
            CL_INVALID_COMMAND_QUEUE,
            "a non-NULL command_queue requires {MULTI_DEVICE}"
        );
        self.get_context().ensure_same_context(&queue.context, "queue")?;
        let index = self.queues.iter().position(|candidate| candidate.is_same_object(queue));
        index.ok_or_else(|| {
            error!(
                CL_INVALID_COMMAND_QUEUE,
                "command_queue is not one of the command buffer's queues"
            )
        })
    }

    /// Records the command that `build` returns, as a barrier if `is_barrier` is set.
    pub fn record_command(
        &self,
        target: &RecordTarget,
        is_barrier: bool,
        build: impl FnOnce(&mut CommandBuilder) -> Result<Command>,
    ) -> Result<cl_sync_point_khr> {
        self.record_node(target, is_barrier, |builder, _| Ok((build(builder)?, None)))
    }

    /// Like `record_command`, but `build` also receives the node index and may return a dispatch.
    fn record_node(
        &self,
        target: &RecordTarget,
        is_barrier: bool,
        build: impl FnOnce(&mut CommandBuilder, usize) -> Result<(Command, Option<Dispatch>)>,
    ) -> Result<cl_sync_point_khr> {
        let queue_index = self.find_queue_index(target.queue)?;
        let (queue, recording) = (&self.queues[queue_index], &mut *self.recording.lock());
        ensure!(
            !recording.is_finalized,
            CL_INVALID_OPERATION,
            "the command buffer is already finalized"
        );
        let node_index = recording.commands.len();
        let mut dependencies = SmallVec::<usize, 2>::new();
        for &sync_point in target.sync_points {
            ensure!(
                (1..=node_index).contains(&(sync_point as usize)),
                CL_INVALID_SYNC_POINT_WAIT_LIST_KHR,
                "invalid sync point {sync_point} in sync_point_wait_list"
            );
            dependencies.push(sync_point as usize - 1);
        }
        let mut builder = CommandBuilder::new_recording(queue)?;
        let (command, dispatch) = build(&mut builder, node_index)?;

        let ordering = &mut recording.queue_orderings[queue_index];
        dependencies.extend(ordering.last_barrier);
        if is_barrier && target.sync_points.is_empty() {
            dependencies.extend(ordering.nodes_since_barrier.drain(..));
        }
        match is_barrier || queue.is_in_order() {
            true => ordering.last_barrier = Some(node_index),
            false => ordering.nodes_since_barrier.push(node_index),
        }
        dependencies.sort_unstable();
        dependencies.dedup();
        recording.push_node(
            CommandNode { command, device: queue.device_index, dependencies },
            queue_index,
            builder,
            dispatch,
        );
        Ok(node_index as cl_sync_point_khr + 1)
    }

    pub fn finalize(&self) -> Result<()> {
        let mut recording = self.recording.lock();
        ensure!(
            !recording.is_finalized,
            CL_INVALID_OPERATION,
            "the command buffer is already finalized"
        );
        recording.finalize();
        Ok(())
    }

    /// Returns the queues to enqueue on: `substitutes`, or the recorded queues if it is empty.
    pub fn resolve_queues<'a>(
        &'a self,
        substitutes: &[&'a Queue],
    ) -> Result<SmallVec<&'a Queue, 1>> {
        if substitutes.is_empty() {
            return Ok(self.queues.iter().map(|queue| &**queue).collect());
        }
        ensure!(
            substitutes.len() == self.queues.len(),
            CL_INVALID_VALUE,
            "num_queues {} does not match the command buffer's queue count {}",
            substitutes.len(),
            self.queues.len()
        );
        Self::check_queues(substitutes, self.get_context())?;
        let has_same_devices = substitutes
            .iter()
            .zip(&self.queues)
            .all(|(substitute, original)| substitute.device_index == original.device_index);
        ensure!(
            has_same_devices,
            CL_INVALID_DEVICE,
            "a queue in queues has a different device than the queue that it replaces"
        );
        Ok(substitutes.into())
    }

    /// Enqueues the command buffer through `builder`, synchronized with `other_queues`.
    pub fn enqueue_graph(
        &self,
        mut builder: CommandBuilder,
        other_queues: &[&Queue],
    ) -> Result<Enqueued> {
        let mut recording = self.recording.lock();
        ensure!(
            recording.get_state() == CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR,
            CL_INVALID_OPERATION,
            "the command buffer is not finalized, or has an unset kernel argument"
        );
        recording.predecessors.retain(|dependency| !dependency.completion.is_complete());
        builder.dependencies.extend(recording.predecessors.iter().cloned());
        let command = Command::Graph(recording.graph.clone());
        drop(recording);

        for other_queue in other_queues.iter().filter(|other_queue| other_queue.is_in_order()) {
            builder.dependencies.extend(
                CommandBuilder::new(other_queue, true)?
                    .enqueue_marker(true, false)?
                    .map(Dependency::order_after),
            );
        }
        builder.is_observed |= !other_queues.is_empty();
        let enqueued = builder.enqueue_with_wait_mode(command, EnqueueWaitMode::Queued)?;
        for other_queue in other_queues {
            let mut marker_builder = CommandBuilder::new(other_queue, false)?;
            marker_builder.dependencies.extend(enqueued.clone().map(Dependency::order_after));
            marker_builder.enqueue_marker(false, false)?;
        }
        Ok(enqueued)
    }

    pub fn get_info(&self, param_name: cl_command_buffer_info_khr) -> Result<Info> {
        Ok(match param_name {
            CL_COMMAND_BUFFER_QUEUES_KHR => create_handle_list_info(&self.queues),
            CL_COMMAND_BUFFER_NUM_QUEUES_KHR => Info::from_count(self.queues.len()),
            CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR => self.get_reference_count_info(),
            CL_COMMAND_BUFFER_STATE_KHR => Info::from_value(self.recording.lock().get_state()),
            CL_COMMAND_BUFFER_PROPERTIES_ARRAY_KHR => Info::from_slice(&self.properties),
            CL_COMMAND_BUFFER_CONTEXT_KHR => self.get_context().get_handle_info(),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}

impl Recording {
    fn get_state(&self) -> cl_command_buffer_state_khr {
        match (self.is_finalized, self.incomplete_launch_count) {
            (false, _) => CL_COMMAND_BUFFER_STATE_RECORDING_KHR,
            (true, 0) => CL_COMMAND_BUFFER_STATE_EXECUTABLE_KHR,
            (true, _) => CL_COMMAND_BUFFER_STATE_FINALIZED_KHR,
        }
    }

    fn finalize(&mut self) {
        let graph = Arc::make_mut(&mut self.graph);
        graph.topology = Arc::new(GraphTopology::new(&graph.nodes));
        self.is_finalized = true;
    }

    fn push_node(
        &mut self,
        node: CommandNode,
        queue_index: usize,
        builder: CommandBuilder,
        dispatch: Option<Dispatch>,
    ) {
        Arc::make_mut(&mut self.graph).nodes.push(Arc::new(node));
        self.incomplete_launch_count +=
            usize::from(dispatch.as_ref().is_some_and(Dispatch::is_incomplete));
        self.predecessors.extend(builder.dependencies);
        self.commands.push(RecordedCommand {
            queue_index,
            memories: builder.recorded_memories.unwrap_or_default(),
            dispatch,
        });
    }
}
