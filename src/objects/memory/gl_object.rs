//! Memory objects that share an OpenGL object, and their acquire and release commands.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::{Memory, MemoryState};
use crate::backend::{GlImport, allocate_gl_replica};
use crate::cl::*;
use crate::command::{Command, OwnershipDirection, OwnershipTransfer};
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};
use crate::objects::command_builder::{CommandBuilder, Enqueued};
use crate::objects::context::Context;
use crate::objects::event::Event;
use crate::opengl::{GlFence, GlName, GlObject};
use crate::scheduler::EnqueueWaitMode;

pub struct SharedGlObject {
    object: GlObject,
    import: GlImport,
    /// Changes when a command runs, under `transfer_lock`.
    is_acquired: AtomicBool,
    transfer_lock: Mutex<()>,
    /// The number of acquires that have been enqueued, and have neither run nor been cancelled.
    pending_acquire_count: AtomicUsize,
}

impl SharedGlObject {
    /// A second acquire has no effect, so it keeps what OpenCL has written since the first.
    fn transfer_ownership(&self, direction: OwnershipDirection) -> Result<()> {
        let _transfer_guard = self.transfer_lock.lock();
        let is_acquire = direction == OwnershipDirection::Acquire;
        if self.is_acquired.load(SeqCst) == is_acquire {
            ensure!(is_acquire, CL_INVALID_GL_OBJECT, "{} is not acquired", self.object.name);
            return Ok(());
        }
        let result = (self.import.transfer)(direction);
        self.is_acquired.store(is_acquire && result.is_ok(), SeqCst);
        result
    }

    /// Rejects a command that cannot run while the object is acquired. Behind a user event, it could
    /// follow an acquire that is enqueued later.
    pub(in crate::objects) fn check_acquired(&self, context: &Context) -> Result<()> {
        ensure!(
            self.pending_acquire_count.load(SeqCst) > 0
                || self.is_acquired.load(SeqCst)
                || context.scheduler.may_wait_for_application(),
            CL_INVALID_GL_OBJECT,
            "{} has not been acquired with clEnqueueAcquireGLObjects",
            self.object.name
        );
        Ok(())
    }
}

impl Memory {
    pub fn from_gl_object(
        context: &Context,
        flags: cl_mem_flags,
        name: GlName,
    ) -> Result<Arc<Self>> {
        let sharing = context.get_gl_sharing()?;
        let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
        ensure!(
            [CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY].contains(&flags),
            CL_INVALID_VALUE,
            "flags {flags:#x} is not CL_MEM_READ_WRITE, CL_MEM_READ_ONLY or CL_MEM_WRITE_ONLY"
        );
        let object = GlObject::new(&sharing.group, name)?;
        check_device_support(context, flags, &object)?;
        let import = context.scheduler.allocate_with_retry(|| {
            context.backend.import_gl_object(&object, flags).transpose().unwrap_or_else(|| {
                allocate_gl_replica(&object.storage, flags, |request| {
                    context.backend.allocate_memory(request)
                })
                .map(|replica| sharing.copier.create_import(&object, replica))
            })
        })?;
        let mut state = MemoryState::from_backing(context, flags, import.memory.clone());
        state.gl_object = Some(Arc::new(SharedGlObject {
            object,
            import,
            is_acquired: AtomicBool::new(false),
            transfer_lock: Mutex::default(),
            pending_acquire_count: AtomicUsize::new(0),
        }));
        Ok(Self::from_state(state))
    }

    fn get_gl_object(&self) -> Result<&Arc<SharedGlObject>> {
        self.gl_object.as_ref().ok_or_else(|| {
            error!(
                CL_INVALID_GL_OBJECT,
                "memory object {:#x} was not created from an OpenGL object",
                self.get_handle_address()
            )
        })
    }

    pub fn get_gl_name(&self) -> Result<GlName> {
        Ok(self.get_gl_object()?.object.name)
    }

    pub fn get_gl_texture_info(&self, param_name: cl_gl_texture_info) -> Result<Info> {
        match (self.get_gl_name()?, param_name) {
            (GlName::Texture { target, .. }, CL_GL_TEXTURE_TARGET) => Ok(Info::from_value(target)),
            (GlName::Texture { level, .. }, CL_GL_MIPMAP_LEVEL) => Ok(Info::from_value(level)),
            (GlName::Texture { .. }, _) => Err(create_unknown_query_error(param_name)),
            (name, _) => bail!(CL_INVALID_GL_OBJECT, "{name} is not a texture"),
        }
    }
}

fn check_device_support(context: &Context, flags: cl_mem_flags, object: &GlObject) -> Result<()> {
    let GlObject { name, storage, .. } = object;
    let Some(layout) = storage.image else {
        ensure!(
            context
                .any_device_satisfies(|limits| storage.size as u64 <= limits.max_allocation_size),
            CL_OUT_OF_RESOURCES,
            "size {} of {name} exceeds CL_DEVICE_MAX_MEM_ALLOC_SIZE on every device",
            storage.size
        );
        return Ok(());
    };
    ensure!(
        context.any_device_satisfies(|limits| limits.supports_images),
        CL_INVALID_OPERATION,
        "no device in the context supports images"
    );
    let format = [layout.channel_order, layout.channel_type];
    ensure!(
        context.get_image_formats(flags, layout.kind)?.contains(&format),
        CL_INVALID_IMAGE_FORMAT_DESCRIPTOR,
        "the context does not support image format {format:x?} of {name}"
    );
    layout.check_size_limits(context).map_err(|error| error.with_code(CL_OUT_OF_RESOURCES))
}

impl CommandBuilder<'_> {
    /// `gl_events` are the events in the wait list that are linked to OpenGL sync objects.
    pub fn enqueue_gl_transfer(
        self,
        direction: OwnershipDirection,
        mem_objects: &[&Memory],
        gl_events: &[&Event],
    ) -> Result<Enqueued> {
        let (context, is_acquire) = (&self.queue.context, direction == OwnershipDirection::Acquire);
        let sharing = context.get_gl_sharing()?;
        let mut fences = Vec::new();
        for event in gl_events {
            context.ensure_same_context(event.get_context(), "event")?;
            fences.extend(event.get_gl_fence().cloned());
        }
        if is_acquire {
            sharing.group.finish_caller_context();
        }
        let mut objects = Vec::new();
        for memory in mem_objects {
            context.ensure_same_context(&memory.context, "memory object")?;
            let shared = memory.get_gl_object()?;
            shared.object.check_unchanged()?;
            if !is_acquire {
                shared.check_acquired(context)?;
            }
            objects.push(shared.clone());
        }
        objects.sort_by_key(Arc::as_ptr);
        objects.dedup_by_key(|shared| Arc::as_ptr(shared));

        let requires_sync =
            !is_acquire && !objects.is_empty() && sharing.group.has_caller_context();
        let command = create_transfer_command(direction, objects, fences);
        // OpenGL cannot wait for a later command, so its caller waits in its place.
        let guard = self.host_queue.begin_enqueue(self.dependencies);
        if !requires_sync || !guard.may_block_indefinitely() {
            let wait_mode = EnqueueWaitMode::from_blocking(requires_sync);
            return guard.enqueue_command(command, self.is_observed, wait_mode);
        }
        let enqueued =
            guard.enqueue_command(command, self.is_observed, EnqueueWaitMode::TrySubmit)?;
        let mut deferred_releases = sharing.deferred_releases.lock();
        deferred_releases.retain(|release| !release.is_complete());
        deferred_releases.extend(enqueued.clone());
        Ok(enqueued)
    }
}

fn create_transfer_command(
    direction: OwnershipDirection,
    objects: Vec<Arc<SharedGlObject>>,
    fences: Vec<Arc<GlFence>>,
) -> Command {
    let acquired_objects = objects.iter().filter(|_| direction == OwnershipDirection::Acquire);
    let pending_guards = acquired_objects.cloned().map(|shared| {
        shared.pending_acquire_count.fetch_add(1, SeqCst);
        scopeguard::guard(shared, |shared| _ = shared.pending_acquire_count.fetch_sub(1, SeqCst))
    });
    let pending_guards = Mutex::new(pending_guards.collect::<Vec<_>>());
    let transfer = move || {
        let _pending_guards = std::mem::take(&mut *pending_guards.lock());
        fences.iter().try_for_each(|fence| GlFence::poll_with_backoff(|| fence.poll()))?;
        objects.iter().try_for_each(|shared| shared.transfer_ownership(direction))
    };
    let (memories, host_function) = (Vec::new(), Some(Arc::new(transfer) as _));
    Command::OwnershipTransfer(Box::new(OwnershipTransfer { direction, memories, host_function }))
}
