//! Remaps a command buffer to other queues.

use std::sync::Arc;

use super::mutable::{MutableCommand, MutableCommandState};
use super::{CommandBuffer, Recording};
use crate::cl::*;
use crate::command::CommandNode;
use crate::error::Result;
use crate::features::MULTI_DEVICE;
use crate::objects::command_builder::CommandBuilder;
use crate::objects::queue::Queue;

impl CommandBuffer {
    /// Returns the new command buffer and its handles that correspond to `commands`.
    pub fn remap_queues(
        &self,
        is_automatic: bool,
        queues: &[&Queue],
        commands: &[&MutableCommand],
    ) -> Result<(Arc<Self>, Vec<usize>)> {
        ensure!(
            self.queues[0].device.features().has_extension(MULTI_DEVICE),
            CL_INVALID_OPERATION,
            "{MULTI_DEVICE} is disabled"
        );
        ensure!(
            !is_automatic,
            CL_INVALID_OPERATION,
            "automatic is CL_TRUE, but automatic remapping is not supported"
        );
        ensure!(
            queues.len() == self.queues.len(),
            CL_INVALID_VALUE,
            "num_queues {} does not match the command buffer's queue count {}",
            queues.len(),
            self.queues.len()
        );
        ensure!(
            commands.iter().all(|command| self.owns_command(command)),
            CL_INVALID_VALUE,
            "a command in handles belongs to a different command buffer"
        );
        Self::check_queues(queues, self.get_context())?;
        let remapped = Self::new(queues, self.properties.clone())?;

        let original = self.recording.lock();
        let mut recording =
            Recording { queue_orderings: original.queue_orderings.clone(), ..Recording::default() };
        for (node, record) in original.graph.nodes.iter().zip(&original.commands) {
            let (queue, mut dispatch) = (queues[record.queue_index], record.dispatch.clone());
            let mut builder = CommandBuilder::new_recording(queue)?;
            let command = match &mut dispatch {
                Some(dispatch) => {
                    let mut state = MutableCommandState::clone(&dispatch.handle);
                    state.command_buffer = Arc::downgrade(&remapped);
                    dispatch.handle = MutableCommand::from_state(state);
                    dispatch.build_command(&mut builder)?
                }
                None => {
                    record
                        .memories
                        .iter()
                        .try_for_each(|memory| builder.acquire_backing(memory).map(drop))?;
                    node.command.clone()
                }
            };
            recording.push_node(
                CommandNode {
                    command,
                    device: queue.device_index,
                    dependencies: node.dependencies.clone(),
                },
                record.queue_index,
                builder,
                dispatch,
            );
        }
        if original.is_finalized {
            recording.finalize();
        }
        let dispatches = commands
            .iter()
            .filter_map(|command| recording.commands[command.node_index].dispatch.as_ref());
        let handles = dispatches.map(|dispatch| dispatch.handle.get_handle_address()).collect();
        *remapped.recording.lock() = recording;
        Ok((remapped, handles))
    }
}
