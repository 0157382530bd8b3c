//! The executing side of a backend: queues, memory, samplers and semaphores.

use std::ffi::c_int;
use std::sync::Arc;

use super::capabilities::Capabilities;
use super::compiler::Compiler;
use super::graph::GraphCompiler;
use super::queue::{BackendQueue, QueueClass};
use super::tuning::Tuning;
use super::unified::UnifiedRequest;
use crate::cl::*;
use crate::command::{HostSpan, ImageLayout, Mem, OwnershipDirection, Pitch, Resource};
use crate::error::Result;
use crate::opengl::GlObject;

pub type Hook = Box<dyn FnOnce() + Send>;

/// `device` is an index into the list that the context was created with. Every resource that is
/// passed to a method was created by the same context.
pub trait Context: Send + Sync {
    fn capabilities(&self) -> Capabilities;
    fn tuning(&self) -> Tuning;
    fn compiler(&self) -> &dyn Compiler;
    /// `None` if command buffers always run node by node.
    fn create_graph_compiler(&self) -> Option<Arc<dyn GraphCompiler>>;

    fn create_queue(&self, class: QueueClass) -> Result<Arc<dyn BackendQueue>>;
    fn create_device_queue(
        &self,
        device: usize,
        properties: &[cl_queue_properties],
    ) -> Result<Resource>;
    fn set_default_device_queue(&self, device: usize, queue: &Resource) -> Result<()>;

    fn allocate_memory(&self, request: &Allocation) -> Result<Mem>;
    /// `None` if the backend cannot access `object` directly.
    fn import_gl_object(&self, object: &GlObject, flags: cl_mem_flags) -> Result<Option<GlImport>>;
    /// Each format is a channel order and a channel type.
    fn get_image_formats(
        &self,
        flags: cl_mem_flags,
        kind: cl_mem_object_type,
    ) -> Result<Vec<[cl_uint; 2]>>;
    fn create_sampler(&self, descriptor: SamplerDescriptor) -> Result<Resource>;
    /// The result's handle is the address. It is dropped only after its commands have completed.
    fn allocate_unified(&self, request: &UnifiedRequest) -> Result<Resource>;

    /// Takes ownership of an imported file descriptor only if it succeeds.
    fn create_semaphore(&self, properties: &[Property]) -> Result<Resource>;
    fn get_semaphore_payload(&self, semaphore: &Resource) -> Result<cl_semaphore_payload_khr>;
    /// Returns a new file descriptor, which the application owns.
    fn export_semaphore(&self, semaphore: &Resource, device: usize, kind: cl_uint)
    -> Result<c_int>;

    /// Calls `hook`, on any thread, once `memory` is freed and its host pointer is no longer used.
    fn add_memory_release_hook(&self, memory: &Mem, hook: Hook);
    /// Calls `hook` once the context and all of its objects have been destroyed.
    fn add_release_hook(&self, hook: Hook);
}

pub enum Allocation<'a> {
    /// Without flags and host memory, a discrete device commits the memory at once.
    Buffer {
        flags: cl_mem_flags,
        size: usize,
        host: Option<&'a HostSpan>,
    },
    /// Page-locked host memory, to be mapped.
    Pinned {
        size: usize,
    },
    SubBuffer {
        flags: cl_mem_flags,
        parent: &'a Mem,
        offset: usize,
        size: usize,
    },
    Image {
        flags: cl_mem_flags,
        layout: ImageLayout,
        pitch: Option<Pitch>,
        host: Option<&'a HostSpan>,
        parent: Option<&'a Mem>,
    },
    MipmappedImage {
        flags: cl_mem_flags,
        layout: ImageLayout,
        level_count: cl_uint,
    },
    Pipe {
        flags: cl_mem_flags,
        packet_size: cl_uint,
        packets: cl_uint,
    },
    /// `cl_nv_create_buffer`, where `placement` selects the kind of memory.
    PlacedBuffer {
        flags: cl_mem_flags,
        placement: cl_bitfield,
        size: usize,
        host: Option<&'a HostSpan>,
    },
    /// An import takes ownership of its file descriptor only if it succeeds.
    ImportedBuffer {
        flags: cl_mem_flags,
        size: usize,
        properties: &'a [Property],
    },
    ImportedImage {
        flags: cl_mem_flags,
        layout: ImageLayout,
        pitch: Pitch,
        properties: &'a [Property],
    },
}

impl Allocation<'_> {
    pub fn is_import(&self) -> bool {
        matches!(self, Self::ImportedBuffer { .. } | Self::ImportedImage { .. })
    }
}

/// The memory that has an OpenGL object's contents between an acquire and a release.
pub struct GlImport {
    pub memory: Mem,
    /// Performs an acquire or a release, and returns when it has completed.
    pub transfer: Box<dyn Fn(OwnershipDirection) -> Result<()> + Send + Sync>,
}

/// The name and the value of a property of a semaphore or an import.
#[derive(Clone)]
pub enum Property {
    Value(cl_properties, cl_properties),
    List(cl_properties, Vec<cl_properties>),
    Devices(cl_properties, Vec<usize>),
}

pub const MIP_SAMPLER_PROPERTIES: [cl_sampler_properties; 3] =
    [CL_SAMPLER_MIP_FILTER_MODE_KHR, CL_SAMPLER_LOD_MIN_KHR, CL_SAMPLER_LOD_MAX_KHR];

#[derive(Clone, Copy)]
pub struct SamplerDescriptor {
    pub is_normalized: bool,
    pub addressing: cl_addressing_mode,
    pub filter: cl_filter_mode,
    /// The values of [`MIP_SAMPLER_PROPERTIES`] that the application has set.
    pub mip_values: [Option<cl_sampler_properties>; 3],
}
