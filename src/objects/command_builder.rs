//! Builds a command for a queue or a command buffer.
//!
//! The methods that validate and build each command type are in `copy.rs`, `mapping.rs`, `svm.rs`
//! and `launch.rs`. Queues and command buffers share them.

use std::sync::Arc;

use super::event::Event;
use super::memory::Memory;
use super::queue::Queue;
use crate::cl::*;
use crate::command::{Command, Mem, MigrateCommand, NativeKernelCommand};
use crate::error::Result;
use crate::scheduler::{self, Completion, Dependencies, Dependency, EnqueueWaitMode, Transfer};

/// The completion of an enqueued command, if the application requested an event.
pub type Enqueued = Option<Arc<Completion>>;

pub struct CommandBuilder<'a> {
    pub(super) queue: &'a Queue,
    pub(super) host_queue: &'a scheduler::Queue,
    pub(super) dependencies: Dependencies,
    /// Whether the application requested an event.
    pub(super) is_observed: bool,
    /// `Some` when recording into a command buffer: the memory objects that it must keep alive.
    pub(super) recorded_memories: Option<Vec<Arc<Memory>>>,
}

impl<'a> CommandBuilder<'a> {
    pub fn new(queue: &'a Queue, is_observed: bool) -> Result<Self> {
        Ok(Self {
            queue,
            host_queue: queue.get_host_queue()?,
            dependencies: Dependencies::new(),
            is_observed,
            recorded_memories: None,
        })
    }

    pub(super) fn new_recording(queue: &'a Queue) -> Result<Self> {
        Ok(Self { recorded_memories: Some(Vec::new()), ..Self::new(queue, false)? })
    }

    pub fn add_event_dependency(&mut self, event: &Event) -> Result<()> {
        self.queue.context.ensure_same_context(event.get_context(), "event")?;
        ensure!(
            event.get_gl_fence().is_none(),
            CL_INVALID_EVENT,
            "only clEnqueueAcquireGLObjects can wait for an event of an OpenGL sync object"
        );
        if event.completion.status() != CL_COMPLETE {
            self.dependencies.push(Dependency {
                completion: event.completion.clone(),
                propagates_failure: true,
            });
        }
        Ok(())
    }

    /// Checks that the queue can use `memory`, without binding its storage.
    pub(super) fn check_memory_usable(&self, memory: &Memory) -> Result<()> {
        self.queue.context.ensure_same_context(&memory.context, "memory object")?;
        if let Some(shared) = &memory.get_root().gl_object
            && self.recorded_memories.is_none()
        {
            shared.check_acquired(&memory.context)?;
        }
        let offset = memory.get_root_offset();
        let is_aligned =
            offset == 0 || offset.is_multiple_of(self.queue.device.limits().sub_buffer_alignment);
        ensure!(
            is_aligned,
            CL_MISALIGNED_SUB_BUFFER_OFFSET,
            "sub-buffer origin {offset} is not a multiple of the device's alignment {}",
            self.queue.device.limits().sub_buffer_alignment
        );
        Ok(())
    }

    pub(super) fn acquire_backing(&mut self, memory: &Memory) -> Result<Mem> {
        self.check_memory_usable(memory)?;
        self.recorded_memories.iter_mut().for_each(|memories| memories.push(memory.to_arc()));
        memory.acquire_backing(
            self.recorded_memories.is_none().then_some(self.queue),
            &mut self.dependencies,
        )
    }

    pub fn migrate_memory(
        &mut self,
        memories: &[&Memory],
        flags: cl_mem_migration_flags,
    ) -> Result<Command> {
        check_migration_flags(flags)?;
        let memories =
            memories.iter().map(|memory| self.acquire_backing(memory)).collect::<Result<_>>()?;
        Ok(Command::Migrate(Box::new(MigrateCommand::Objects { memories, flags })))
    }

    /// `buffers` pairs each buffer with the offset of its handle in the argument block.
    pub fn build_native_kernel(
        &mut self,
        mut native_kernel: NativeKernelCommand,
        buffers: &[(usize, &Memory)],
    ) -> Result<Command> {
        ensure!(
            self.queue.device.limits().supports_native_kernels,
            CL_INVALID_OPERATION,
            "the device does not support CL_EXEC_NATIVE_KERNEL"
        );
        for &(offset, buffer) in buffers {
            let is_in_bounds = offset
                .checked_add(size_of::<cl_mem>())
                .is_some_and(|end| end <= native_kernel.argument_block.len());
            ensure!(
                is_in_bounds,
                CL_INVALID_VALUE,
                "args_mem_loc offset {offset} is outside cb_args {}",
                native_kernel.argument_block.len()
            );
            native_kernel.buffers.push((offset, self.acquire_backing(buffer)?));
        }
        Ok(Command::NativeKernel(Box::new(native_kernel)))
    }

    /// `waits_for_all` is true if the application passed an empty wait list.
    pub fn enqueue_marker(self, waits_for_all: bool, is_barrier: bool) -> Result<Enqueued> {
        self.host_queue.enqueue_marker(
            self.dependencies,
            waits_for_all,
            is_barrier,
            self.is_observed,
        )
    }

    pub fn enqueue_command(self, command: Command, is_blocking: bool) -> Result<Enqueued> {
        match command {
            Command::Copy(copy) if self.queue.context.scheduler.capabilities.is_discrete => {
                let has_system_svm = self.queue.device.limits().svm_capabilities
                    & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM
                    != 0;
                let Self { host_queue: queue, dependencies, is_observed, .. } = self;
                Transfer { queue, copy, dependencies, is_observed, is_blocking, has_system_svm }
                    .enqueue()
            }
            command => {
                self.enqueue_with_wait_mode(command, EnqueueWaitMode::from_blocking(is_blocking))
            }
        }
    }

    pub(super) fn enqueue_with_wait_mode(
        self,
        command: Command,
        wait_mode: EnqueueWaitMode,
    ) -> Result<Enqueued> {
        self.host_queue.begin_enqueue(self.dependencies).enqueue_command(
            command,
            self.is_observed,
            wait_mode,
        )
    }
}

pub(super) fn check_migration_flags(flags: cl_mem_migration_flags) -> Result<()> {
    let valid_flags = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    ensure!(
        flags & !valid_flags == 0,
        CL_INVALID_VALUE,
        "migration flags {flags:#x} has unknown bits"
    );
    Ok(())
}
