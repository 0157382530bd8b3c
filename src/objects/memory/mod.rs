//! Memory objects: buffers, sub-buffers, images and pipes.

mod buffer;
mod device_address;
mod flags;
mod gl_object;
mod image;
mod import;
mod mipmap;
mod pipe;
mod storage;

use std::sync::Arc;

use parking_lot::Mutex;

use gl_object::SharedGlObject;
pub use image::ImageRequest;
use storage::Storage;

use super::context::Context;
use super::mapping::Mapping;
use super::object::{Object, ObjectType, create_optional_handle_info};
use crate::backend::Hook;
use crate::cl::*;
use crate::command::{Address, HostSpan, ImageLayout, Mem, Pitch};
use crate::error::Result;
use crate::info::{Info, create_unknown_query_error};

pub type Memory = Object<MemoryState>;

/// A nullable host pointer. The consumer derives its length from the call's other arguments.
pub struct HostData(pub Option<HostSpan>);

impl HostData {
    pub(super) fn get_span(&self, len: usize) -> Option<HostSpan> {
        self.0.as_ref().map(|span| span.subspan(0, len.min(span.len())))
    }
}

pub struct MemoryState {
    storage: Storage,
    pub(super) mappings: Mutex<Vec<Mapping>>,
    destructors: Mutex<Vec<Hook>>,
    pub(super) kind: MemoryKind,
    pub(super) size: usize,
    /// Includes the flags inherited from `parent`.
    pub(super) flags: cl_mem_flags,
    /// The application's memory, if `CL_MEM_USE_HOST_PTR` is set.
    pub(super) host_span: Option<HostSpan>,
    /// The application's property list, including its terminator.
    properties: Vec<cl_properties>,
    /// Indices of the context's devices that the object was imported for. Empty if not imported.
    import_device_indices: Vec<usize>,
    pub(super) gl_object: Option<Arc<SharedGlObject>>,
    /// Set for a buffer with `CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT`, but not for its sub-buffers.
    device_address: Option<Address>,
    /// The levels of a mipmapped image, from level 1.
    mip_levels: Vec<Arc<Memory>>,
    /// The object whose storage this one aliases.
    pub(super) parent: Option<Arc<Memory>>,
    pub(super) context: Arc<Context>,
}

#[derive(Clone, Copy)]
pub(super) enum MemoryKind {
    Buffer {
        offset: usize,
    },
    /// The pitches are those of the source host memory or buffer, or tightly packed if there is
    /// none.
    Image {
        layout: ImageLayout,
        row_pitch: usize,
        pitch: Pitch,
    },
    Pipe {
        packet_size: cl_uint,
        max_packets: cl_uint,
    },
}

impl ObjectType for MemoryState {
    const NAME: &str = "memory object";
    const INVALID_HANDLE_ERROR: cl_int = CL_INVALID_MEM_OBJECT;
}

impl MemoryState {
    /// Describes a packed image, or a buffer, that already has its storage.
    fn from_backing(context: &Context, flags: cl_mem_flags, backing: Mem) -> Self {
        let kind = backing.image.map_or(MemoryKind::Buffer { offset: 0 }, |layout| {
            let row_pitch = layout.extent[0] * layout.pixel_size;
            MemoryKind::Image {
                layout,
                row_pitch,
                pitch: [row_pitch, row_pitch * layout.extent[1]],
            }
        });
        Self::new(context, kind, backing.size, flags, Storage::from_backing(backing))
    }

    fn new(
        context: &Context,
        kind: MemoryKind,
        size: usize,
        flags: cl_mem_flags,
        storage: Storage,
    ) -> Self {
        Self {
            storage,
            mappings: Mutex::default(),
            destructors: Mutex::default(),
            kind,
            size,
            flags,
            host_span: None,
            properties: Vec::new(),
            import_device_indices: Vec::new(),
            gl_object: None,
            device_address: None,
            mip_levels: Vec::new(),
            parent: None,
            context: context.to_arc(),
        }
    }
}

impl Memory {
    pub fn add_destructor(&self, destructor: Hook) {
        self.destructors.lock().push(destructor);
    }

    pub(super) fn get_root(&self) -> &Self {
        self.parent.as_ref().map_or(self, |parent| parent.get_root())
    }

    /// Returns the byte offset of this object in its root object.
    pub(super) fn get_root_offset(&self) -> usize {
        match self.kind {
            MemoryKind::Buffer { offset } => offset,
            _ => self.parent.as_ref().map_or(0, |parent| parent.get_root_offset()),
        }
    }

    pub fn get_info(&self, param_name: cl_mem_info) -> Result<Info> {
        let host_address = self.host_span.as_ref().map_or(Address(0), HostSpan::start);
        Ok(match (param_name, self.kind) {
            (CL_MEM_TYPE, MemoryKind::Buffer { .. }) => Info::from_value(CL_MEM_OBJECT_BUFFER),
            (CL_MEM_TYPE, MemoryKind::Image { layout, .. }) => Info::from_value(layout.kind),
            (CL_MEM_TYPE, MemoryKind::Pipe { .. }) => Info::from_value(CL_MEM_OBJECT_PIPE),
            (CL_MEM_FLAGS, _) => Info::from_value(self.flags),
            (CL_MEM_SIZE, _) => Info::from_value(self.size),
            (CL_MEM_HOST_PTR, _) => Info::from_value(host_address.0),
            (CL_MEM_MAP_COUNT, _) => {
                let levels = self.mip_levels.iter().map(Arc::as_ref).chain([self]);
                Info::from_count(levels.map(|level| level.mappings.lock().len()).sum())
            }
            (CL_MEM_REFERENCE_COUNT, _) => self.get_reference_count_info(),
            (CL_MEM_CONTEXT, _) => self.context.get_handle_info(),
            (CL_MEM_ASSOCIATED_MEMOBJECT, _) => create_optional_handle_info(self.parent.as_ref()),
            (CL_MEM_OFFSET, MemoryKind::Buffer { offset }) => Info::from_value(offset),
            (CL_MEM_OFFSET, _) => Info::from_value(0usize),
            (CL_MEM_USES_SVM_POINTER, kind) => Info::from_bool(
                matches!(kind, MemoryKind::Buffer { .. }) && self.context.is_svm(host_address),
            ),
            (CL_MEM_DEVICE_ADDRESS_EXT, kind) => match (kind, self.get_root().device_address) {
                (MemoryKind::Buffer { offset }, Some(address)) => Info::from_values(
                    self.context.devices.iter().map(|_| (address.0 + offset) as cl_ulong),
                ),
                _ => bail!(
                    CL_INVALID_OPERATION,
                    "memobj is not a buffer with CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT"
                ),
            },
            (CL_MEM_PROPERTIES, _) => Info::from_slice(&self.properties),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }

    pub fn get_pipe_info(&self, param_name: cl_pipe_info) -> Result<Info> {
        let MemoryKind::Pipe { packet_size, max_packets } = self.kind else {
            bail!(CL_INVALID_MEM_OBJECT, "the memory object is not a pipe")
        };
        Ok(match param_name {
            CL_PIPE_PACKET_SIZE => Info::from_value(packet_size),
            CL_PIPE_MAX_PACKETS => Info::from_value(max_packets),
            CL_PIPE_PROPERTIES => Info::from_slice(&self.properties),
            _ => return Err(create_unknown_query_error(param_name)),
        })
    }
}

impl Drop for MemoryState {
    fn drop(&mut self) {
        // A launch that accesses the buffer by its address does not retain it.
        if let Some(backing) = self.device_address.and(self.storage.get_backing()) {
            self.context.scheduler.retain_for_enqueued_commands(backing);
        }
        let destructors = std::mem::take(self.destructors.get_mut());
        if destructors.is_empty() {
            if self.mappings.get_mut().is_empty() {
                self.storage.recycle_backing(&self.context);
            }
            return;
        }
        // Applications expect the destructors to run synchronously if this release frees the
        // backing. Otherwise the hook runs later on a vendor or background thread, which must not
        // run application code, so it posts them to the callback thread.
        let releasing_thread = std::thread::current().id();
        let run_destructors =
            move || destructors.into_iter().rev().for_each(|destructor| destructor());
        let callbacks = self.context.scheduler.callbacks.clone();
        let hook = move || {
            if std::thread::current().id() == releasing_thread {
                run_destructors()
            } else {
                callbacks.post(run_destructors)
            }
        };
        match self.storage.get_backing() {
            Some(backing) => self.context.backend.add_memory_release_hook(backing, Box::new(hook)),
            None => hook(),
        }
    }
}
