//! Recorded kernel launches and their updates.

use std::sync::{Arc, Weak};

use super::{CommandBuffer, RecordTarget};
use crate::cl::*;
use crate::command::Command;
use crate::error::Result;
use crate::features::{MUTABLE_DISPATCH, MUTABLE_FIELDS};
use crate::info::{Info, create_unknown_query_error};
use crate::objects::command_builder::CommandBuilder;
use crate::objects::kernel::{ArgValue, Binding, Bindings, ExecInfoValue, Kernel};
use crate::objects::launch::WorkSizes;
use crate::objects::object::{Object, ObjectType};
use crate::objects::parse_property_pairs;

/// A handle to a recorded launch, valid for the lifetime of its command buffer.
pub type MutableCommand = Object<MutableCommandState>;

#[derive(Clone)]
pub struct MutableCommandState {
    pub(super) command_buffer: Weak<CommandBuffer>,
    pub(super) node_index: usize,
    pub kernel: Arc<Kernel>,
    pub dimensions: cl_uint,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
    updatable_fields: cl_bitfield,
}

impl ObjectType for MutableCommandState {
    const NAME: &str = "mutable command";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_MUTABLE_COMMAND_KHR;
}

/// The kernel arguments and work sizes of a recorded launch.
#[derive(Clone)]
pub struct Dispatch {
    pub handle: Arc<MutableCommand>,
    bindings: Bindings,
    sizes: WorkSizes,
}

pub struct DispatchUpdate<'a> {
    pub command: &'a MutableCommand,
    pub args: Vec<(cl_uint, ArgValue<'a>)>,
    pub exec_infos: Vec<ExecInfoValue>,
    /// Fields that are `None` keep their current values.
    pub sizes: WorkSizes,
}

pub fn check_asserts(asserts: cl_bitfield) -> Result<cl_bitfield> {
    ensure!(
        asserts & !CL_MUTABLE_DISPATCH_ASSERT_NO_ADDITIONAL_WORK_GROUPS_KHR == 0,
        CL_INVALID_VALUE,
        "mutable dispatch asserts {asserts:#x} has unknown bits"
    );
    Ok(asserts)
}

impl Dispatch {
    pub fn is_incomplete(&self) -> bool {
        self.bindings.args.iter().any(|binding| matches!(binding, Binding::Unset))
    }

    /// Builds the launch command, or a placeholder marker while an argument is unset.
    pub fn build_command(&self, builder: &mut CommandBuilder) -> Result<Command> {
        if self.is_incomplete() {
            builder.check_launch(&self.handle.kernel, &self.bindings, &self.sizes)?;
            let bound_memories = self.bindings.args.iter().filter_map(|binding| {
                if let Binding::Memory(memory) = binding { memory.upgrade() } else { None }
            });
            builder
                .recorded_memories
                .iter_mut()
                .for_each(|memories| memories.extend(bound_memories.clone()));
            return Ok(Command::MARKER);
        }
        builder.build_recorded_launch(&self.handle.kernel, &self.bindings, &self.sizes)
    }

    fn apply_update(
        &mut self,
        DispatchUpdate { command, args, exec_infos, sizes }: DispatchUpdate,
    ) -> Result<()> {
        for (is_changed, field, field_name) in [
            (sizes.offset.is_some(), CL_MUTABLE_DISPATCH_GLOBAL_OFFSET_KHR, "global offset"),
            (sizes.global.is_some(), CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR, "global size"),
            (sizes.local.is_some(), CL_MUTABLE_DISPATCH_LOCAL_SIZE_KHR, "local size"),
            (!args.is_empty(), CL_MUTABLE_DISPATCH_ARGUMENTS_KHR, "arguments"),
            (!exec_infos.is_empty(), CL_MUTABLE_DISPATCH_EXEC_INFO_KHR, "execution info"),
        ] {
            ensure!(
                !is_changed || command.updatable_fields & field != 0,
                CL_INVALID_OPERATION,
                "the command was not recorded with updatable {field_name}"
            );
        }
        for (arg_index, value) in args {
            let binding = command.kernel.create_binding(arg_index, value)?;
            self.bindings.args[arg_index as usize] = binding;
        }
        exec_infos
            .into_iter()
            .try_for_each(|value| command.kernel.bind_exec_info(&mut self.bindings, value))?;
        let old_sizes = self.sizes;
        self.sizes = WorkSizes {
            offset: sizes.offset.or(old_sizes.offset),
            global: sizes.global.or(old_sizes.global),
            local: sizes.local.or(old_sizes.local),
            ..old_sizes
        };
        Ok(())
    }
}

impl CommandBuffer {
    pub fn record_launch(
        &self,
        target: &RecordTarget,
        properties: Vec<cl_properties>,
        kernel: &Kernel,
        sizes: WorkSizes,
        is_handle_requested: bool,
    ) -> Result<(cl_sync_point_khr, usize)> {
        let is_supported = self.queues[0].device.features().has_extension(MUTABLE_DISPATCH);
        ensure!(
            is_supported || !is_handle_requested,
            CL_INVALID_VALUE,
            "a non-NULL mutable_handle requires {MUTABLE_DISPATCH}"
        );
        let (mut updatable_fields, mut asserts) =
            (if is_supported { MUTABLE_FIELDS } else { 0 }, self.asserts);
        for (name, value) in parse_property_pairs(&properties, CL_INVALID_VALUE)? {
            match name {
                CL_MUTABLE_DISPATCH_UPDATABLE_FIELDS_KHR
                    if is_supported && value & !MUTABLE_FIELDS == 0 =>
                {
                    updatable_fields = value
                }
                CL_MUTABLE_DISPATCH_ASSERTS_KHR if is_supported => asserts |= check_asserts(value)?,
                _ => {
                    bail!(CL_INVALID_VALUE, "unsupported property {name:#x} with value {value:#x}")
                }
            }
        }
        ensure!(
            asserts == 0 || sizes.local.is_some(),
            CL_INVALID_VALUE,
            "mutable dispatch asserts {asserts:#x} requires a non-NULL local_work_size"
        );
        let may_be_incomplete = self.flags & CL_COMMAND_BUFFER_MUTABLE_KHR != 0
            && updatable_fields & CL_MUTABLE_DISPATCH_ARGUMENTS_KHR != 0;
        let mut handle_address = 0;
        let sync_point = self.record_node(target, false, |builder, node_index| {
            let state = MutableCommandState {
                command_buffer: self.as_weak().clone(),
                node_index,
                kernel: kernel.to_arc(),
                dimensions: sizes.dimensions,
                properties,
                updatable_fields,
            };
            let dispatch = Dispatch {
                handle: MutableCommand::from_state(state),
                bindings: kernel.bindings.lock().clone(),
                sizes,
            };
            let command = dispatch.build_command(builder)?;
            ensure!(
                may_be_incomplete || !dispatch.is_incomplete(),
                CL_INVALID_KERNEL_ARGS,
                "a kernel argument is not set, and the command's arguments are not updatable"
            );
            handle_address = dispatch.handle.get_handle_address();
            Ok((command, Some(dispatch)))
        })?;
        Ok((sync_point, handle_address))
    }

    pub fn check_updatable(&self) -> Result<()> {
        ensure!(
            self.recording.lock().is_finalized,
            CL_INVALID_OPERATION,
            "the command buffer is not finalized"
        );
        ensure!(
            self.flags & CL_COMMAND_BUFFER_MUTABLE_KHR != 0,
            CL_INVALID_OPERATION,
            "the command buffer was not created with CL_COMMAND_BUFFER_MUTABLE_KHR"
        );
        Ok(())
    }

    pub(super) fn owns_command(&self, command: &MutableCommand) -> bool {
        command.command_buffer.ptr_eq(self.as_weak())
    }

    /// Applies `updates` atomically. Executions that are already enqueued keep their nodes.
    pub fn update_commands(&self, updates: Vec<DispatchUpdate>) -> Result<()> {
        let recording = &mut *self.recording.lock();
        let mut updated_dispatches = std::collections::BTreeMap::new();
        for update in updates {
            let node_index = update.command.node_index;
            let recorded_dispatch = self
                .owns_command(update.command)
                .then(|| recording.commands[node_index].dispatch.as_ref())
                .flatten();
            let recorded_dispatch = recorded_dispatch.ok_or_else(|| {
                error!(
                    CL_INVALID_MUTABLE_COMMAND_KHR,
                    "the mutable command belongs to a different command buffer"
                )
            })?;
            updated_dispatches
                .entry(node_index)
                .or_insert_with(|| (recorded_dispatch.clone(), recorded_dispatch.sizes))
                .0
                .apply_update(update)?;
        }
        let mut validated_updates = Vec::with_capacity(updated_dispatches.len());
        for (node_index, (dispatch, previous)) in updated_dispatches {
            let mut builder = CommandBuilder::new_recording(
                &self.queues[recording.commands[node_index].queue_index],
            )?;
            let command = dispatch.build_command(&mut builder)?;
            ensure!(
                dispatch.sizes.to_nd_range().is_uniform() == previous.to_nd_range().is_uniform(),
                CL_INVALID_OPERATION,
                "an update cannot switch between uniform and non-uniform work-groups"
            );
            validated_updates.push((node_index, dispatch, command, builder));
        }
        for (node_index, dispatch, command, builder) in validated_updates {
            let record = &mut recording.commands[node_index];
            recording.incomplete_launch_count += usize::from(dispatch.is_incomplete());
            recording.incomplete_launch_count -= usize::from(
                record.dispatch.replace(dispatch).is_some_and(|previous| previous.is_incomplete()),
            );
            record.memories = builder.recorded_memories.unwrap_or_default();
            recording.predecessors.extend(builder.dependencies);
            Arc::make_mut(&mut Arc::make_mut(&mut recording.graph).nodes[node_index]).command =
                command;
        }
        Ok(())
    }
}

impl MutableCommand {
    pub fn get_info(&self, param_name: cl_mutable_command_info_khr) -> Result<Info> {
        let create_released_error = || {
            error!(
                CL_INVALID_MUTABLE_COMMAND_KHR,
                "the mutable command's command buffer has been released"
            )
        };
        let command_buffer = self.command_buffer.upgrade().ok_or_else(create_released_error)?;
        let recording = command_buffer.recording.lock();
        let record = &recording.commands[self.node_index];
        let sizes = record.dispatch.as_ref().ok_or_else(create_released_error)?.sizes;
        let create_size_info = |sizes: Option<[usize; 3]>| {
            Info::from_slice(&sizes.unwrap_or_default()[..self.dimensions as usize])
        };
        Ok(match param_name {
            CL_MUTABLE_COMMAND_COMMAND_QUEUE_KHR => {
                command_buffer.queues[record.queue_index].get_handle_info()
            }
            CL_MUTABLE_COMMAND_COMMAND_BUFFER_KHR => command_buffer.get_handle_info(),
            CL_MUTABLE_COMMAND_COMMAND_TYPE_KHR => Info::from_value(CL_COMMAND_NDRANGE_KERNEL),
            CL_MUTABLE_COMMAND_PROPERTIES_ARRAY_KHR => Info::from_slice(&self.properties),
            CL_MUTABLE_DISPATCH_KERNEL_KHR => self.kernel.get_handle_info(),
            CL_MUTABLE_DISPATCH_DIMENSIONS_KHR => Info::from_value(self.dimensions),
            CL_MUTABLE_DISPATCH_GLOBAL_WORK_OFFSET_KHR => create_size_info(sizes.offset),
            CL_MUTABLE_DISPATCH_GLOBAL_WORK_SIZE_KHR => create_size_info(sizes.global),
            CL_MUTABLE_DISPATCH_LOCAL_WORK_SIZE_KHR => create_size_info(sizes.local),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}
