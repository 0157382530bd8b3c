//! Creates the vendor's objects.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::Arc;

use super::cuda_graphs::CudaGraphCompiler;
use super::dispatch_table::{DispatchTable, OwnedHandle, RawHandle};
use super::queue::Queue;
use super::vendor_context::{VendorContext, VendorObject};
use super::{gl_sharing, memory, program, semaphore, unified};
use crate::backend::{
    self, Allocation, Capabilities, ContextOptions, GlImport, Hook, MIP_SAMPLER_PROPERTIES,
    ProgramCode, Property, QueueClass, QueuePriority, SamplerDescriptor, Tuning, UnifiedRequest,
};
use crate::cl::*;
use crate::command::{Mem, Resource};
use crate::error::Result;
use crate::features::PRIORITY_HINTS;
use crate::opengl::GlObject;

pub struct Context(Arc<VendorContext>);

impl Context {
    pub fn new(
        table: &'static DispatchTable,
        platform: RawHandle,
        devices: Vec<Arc<dyn backend::Device>>,
        options: &ContextOptions,
    ) -> Result<Self> {
        Ok(Self(Arc::new(VendorContext::new(table, platform, devices, options)?)))
    }

    fn create_queue_with_properties(
        &self,
        device: usize,
        properties: &[cl_queue_properties],
    ) -> Result<OwnedHandle> {
        // SAFETY: the properties are zero-terminated.
        unsafe {
            create!(self.0.table, clCreateCommandQueueWithProperties(self.raw(), self.0.get_device_handle(device), properties.as_ptr()) => clReleaseCommandQueue)
        }
    }

    fn raw(&self) -> cl_context {
        self.0.handle.raw()
    }
}

impl backend::Context for Context {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities
    }

    fn tuning(&self) -> Tuning {
        self.0.tuning
    }

    fn compiler(&self) -> &dyn backend::Compiler {
        self
    }

    fn create_graph_compiler(&self) -> Option<Arc<dyn backend::GraphCompiler>> {
        let is_supported =
            self.0.device_quirks[0].supports_cuda_graphs() && self.0.capabilities.is_discrete;
        is_supported.then(|| Arc::new(CudaGraphCompiler::new(self.0.clone())) as _)
    }

    fn create_queue(&self, class: QueueClass) -> Result<Arc<dyn backend::BackendQueue>> {
        let properties = if class.is_profiled { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        let priority = match class.priority {
            QueuePriority::High => Some(CL_QUEUE_PRIORITY_HIGH_KHR),
            QueuePriority::Medium => None,
            QueuePriority::Low => Some(CL_QUEUE_PRIORITY_LOW_KHR),
        };
        // A context that falls back from the CUDA backend reports priority hints without the vendor.
        let queue =
            match priority.filter(|_| self.0.devices[class.device].has_extension(PRIORITY_HINTS)) {
                None => self.0.create_queue(class.device, properties),
                Some(priority) => self.create_queue_with_properties(
                    class.device,
                    &[
                        CL_QUEUE_PROPERTIES.into(),
                        properties,
                        CL_QUEUE_PRIORITY_KHR,
                        priority.into(),
                        0,
                    ],
                ),
            };
        Ok(Arc::new(Queue::new(VendorObject::new(&self.0, queue?))))
    }

    fn create_device_queue(
        &self,
        device: usize,
        properties: &[cl_queue_properties],
    ) -> Result<Resource> {
        let queue = self.create_queue_with_properties(device, properties)?;
        Ok(VendorObject::new(&self.0, queue).into_resource())
    }

    fn set_default_device_queue(&self, device: usize, queue: &Resource) -> Result<()> {
        let queue = queue.handle().as_pointer();
        // SAFETY: only live handles are passed.
        unsafe {
            call!(
                self.0.table,
                clSetDefaultDeviceCommandQueue(self.raw(), self.0.get_device_handle(device), queue)
            )
        }
    }

    fn allocate_memory(&self, request: &Allocation) -> Result<Mem> {
        memory::allocate_memory(&self.0, request)
    }

    fn import_gl_object(&self, object: &GlObject, flags: cl_mem_flags) -> Result<Option<GlImport>> {
        let import = |_| gl_sharing::import_gl_object(&self.0, object, flags);
        self.0.share_group.as_ref().map(import).transpose()
    }

    fn get_image_formats(
        &self,
        flags: cl_mem_flags,
        image_type: cl_mem_object_type,
    ) -> Result<Vec<[cl_uint; 2]>> {
        let mut count = 0;
        // SAFETY: only the count is queried.
        unsafe {
            call!(
                self.0.table,
                clGetSupportedImageFormats(
                    self.raw(),
                    flags,
                    image_type,
                    0,
                    null_mut(),
                    &mut count
                )
            )
        }?;
        let mut formats = vec![[0; 2]; count as usize];
        if count > 0 {
            let formats_ptr = formats.as_mut_ptr().cast();
            // SAFETY: a format is two `cl_uint`s, and `formats` has `count` elements.
            unsafe {
                call!(
                    self.0.table,
                    clGetSupportedImageFormats(
                        self.raw(),
                        flags,
                        image_type,
                        count,
                        formats_ptr,
                        null_mut()
                    )
                )
            }?;
        }
        Ok(formats)
    }

    fn create_sampler(
        &self,
        SamplerDescriptor { is_normalized, addressing, filter, mip_values }: SamplerDescriptor,
    ) -> Result<Resource> {
        let names =
            [CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE];
        let values = [is_normalized.into(), addressing, filter].map(|value| Some(value.into()));
        let pairs = (names.map(u64::from).into_iter().zip(values))
            .chain(MIP_SAMPLER_PROPERTIES.into_iter().zip(mip_values))
            .filter_map(|(name, value)| Some([name, value?]));
        let properties: Vec<_> = pairs.flatten().chain([0]).collect();
        // SAFETY: the properties are zero-terminated.
        let sampler = unsafe {
            match mip_values {
                [None, None, None] => {
                    create!(self.0.table, clCreateSampler(self.raw(), is_normalized.into(), addressing, filter) => clReleaseSampler)
                }
                _ => {
                    create!(self.0.table, clCreateSamplerWithProperties(self.raw(), properties.as_ptr()) => clReleaseSampler)
                }
            }
        }?;
        Ok(VendorObject::new(&self.0, sampler).into_resource())
    }

    fn allocate_unified(&self, request: &UnifiedRequest) -> Result<Resource> {
        unified::allocate_unified(&self.0, request)
    }

    fn create_semaphore(&self, properties: &[Property]) -> Result<Resource> {
        semaphore::create_semaphore(&self.0, properties)
    }

    fn get_semaphore_payload(&self, semaphore: &Resource) -> Result<cl_semaphore_payload_khr> {
        semaphore::get_semaphore_payload(&self.0, semaphore)
    }

    fn export_semaphore(
        &self,
        semaphore: &Resource,
        device: usize,
        handle_type: cl_uint,
    ) -> Result<c_int> {
        semaphore::export_semaphore(&self.0, semaphore, device, handle_type)
    }

    fn add_memory_release_hook(&self, memory: &Mem, hook: Hook) {
        memory::add_release_hook(memory, hook);
    }

    fn add_release_hook(&self, hook: Hook) {
        self.0.release_hooks.lock().0.push(hook);
    }
}

impl backend::Compiler for Context {
    fn load_program(&self, device: usize, code: ProgramCode) -> Result<Arc<dyn backend::Program>> {
        Ok(Arc::new(program::Program::load(&self.0, device, code)?))
    }

    fn link_programs(
        &self,
        device: usize,
        inputs: &[Arc<dyn backend::Program>],
        options: &CStr,
    ) -> (Option<Arc<dyn backend::Program>>, Result<()>) {
        let (program, result) = program::Program::link(&self.0, device, inputs, options);
        (program.map(|program| Arc::new(program) as _), result)
    }
}
