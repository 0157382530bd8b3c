//! The backend context of one NVIDIA GPU.

use std::ffi::c_int;
use std::sync::Arc;

use super::device::DeviceContext;
use super::fence::DeviceClock;
use super::program::CudaCompiler;
use super::queue::Queue;
use super::stream::Stream;
use super::transfer_kernels::TransferKernels;
use super::unified::UnifiedAllocator;
use super::{graphics, image, image_format, memory, semaphore};
use crate::backend::{
    self, Allocation, BackendQueue, Capabilities, Compiler, ContextOptions, Device, GlImport,
    GraphCompiler, Hook, Platform, Property, QueueClass, SamplerDescriptor, Tuning, UnifiedRequest,
};
use crate::cl::*;
use crate::command::{Mem, Resource};
use crate::error::Result;
use crate::opengl::GlObject;

pub struct Context {
    compiler: CudaCompiler,
    transfer_kernels: Arc<TransferKernels>,
    clock: Arc<DeviceClock>,
    upload_stream: Arc<Stream>,
    unified: UnifiedAllocator,
    memory_size: usize,
    device: Arc<DeviceContext>,
}

impl Context {
    pub fn new(
        vendor_platform: Arc<dyn Platform>,
        vendor_device: Arc<dyn Device>,
        options: &ContextOptions,
    ) -> Result<Self> {
        let uuid = vendor_device.get_info(CL_DEVICE_UUID_KHR)?.to_value()?;
        let memory_size: cl_ulong =
            vendor_device.get_info(CL_DEVICE_GLOBAL_MEM_SIZE)?.to_value()?;
        let device = DeviceContext::new(uuid, options.listener)?;
        let current = device.make_current()?;
        Ok(Self {
            compiler: CudaCompiler::new(device.clone(), vendor_platform, vendor_device),
            // Loading a module can wait for running kernels, so it is not left to the first fill.
            transfer_kernels: Arc::new(TransferKernels::load(&device)?),
            clock: Arc::new(DeviceClock::new(&current, &Tuning::for_cuda())?),
            upload_stream: Arc::new(Stream::new(&current)?),
            unified: UnifiedAllocator::default(),
            memory_size: memory_size as usize,
            device: device.clone(),
        })
    }
}

impl backend::Context for Context {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_discrete: true,
            is_single_cpu: false,
            is_accelerator: true,
            has_pinned_host_memory: true,
            // CUDA does not specify how a copy writes its destination.
            supports_read_sentinel: false,
            buffer_handles_are_addresses: true,
            max_resident_work_items: self.device.max_resident_work_items,
            memory_size: self.memory_size,
        }
    }

    fn tuning(&self) -> Tuning {
        Tuning::for_cuda()
    }

    fn compiler(&self) -> &dyn Compiler {
        &self.compiler
    }

    /// The nodes of a command buffer become graphs in the queue, as other commands do.
    fn create_graph_compiler(&self) -> Option<Arc<dyn GraphCompiler>> {
        None
    }

    fn create_queue(&self, class: QueueClass) -> Result<Arc<dyn BackendQueue>> {
        let clock = class.is_profiled.then(|| self.clock.clone());
        let current = self.device.make_current()?;
        Ok(Arc::new(Queue::new(&current, self.transfer_kernels.clone(), clock, class.priority)?))
    }

    fn create_device_queue(&self, _: usize, _: &[cl_queue_properties]) -> Result<Resource> {
        bail!(CL_INVALID_QUEUE_PROPERTIES, "the cuda backend has no native device queues")
    }

    fn set_default_device_queue(&self, _: usize, _: &Resource) -> Result<()> {
        bail!(CL_INVALID_OPERATION, "the cuda backend has no native device queues")
    }

    fn allocate_memory(&self, request: &Allocation) -> Result<Mem> {
        memory::allocate_memory(&self.device.make_current()?, &self.upload_stream, request)
    }

    fn import_gl_object(&self, object: &GlObject, flags: cl_mem_flags) -> Result<Option<GlImport>> {
        graphics::import_gl_object(&self.upload_stream, object, flags)
    }

    fn get_image_formats(
        &self,
        flags: cl_mem_flags,
        _: cl_mem_object_type,
    ) -> Result<Vec<[cl_uint; 2]>> {
        // NVIDIA's compiler has no `read_write` images.
        let is_read_write = flags & CL_MEM_KERNEL_READ_AND_WRITE != 0;
        Ok(if is_read_write { Vec::new() } else { image_format::list_formats() })
    }

    fn create_sampler(&self, descriptor: SamplerDescriptor) -> Result<Resource> {
        Ok(image::create_sampler(descriptor))
    }

    fn allocate_unified(&self, request: &UnifiedRequest) -> Result<Resource> {
        self.unified.allocate(&self.device.make_current()?, request)
    }

    fn create_semaphore(&self, properties: &[Property]) -> Result<Resource> {
        semaphore::create_semaphore(&self.device.make_current()?, properties)
    }

    fn get_semaphore_payload(&self, resource: &Resource) -> Result<cl_semaphore_payload_khr> {
        semaphore::get_semaphore(resource)?.get_payload(&self.device.make_current()?)
    }

    fn export_semaphore(&self, _: &Resource, _: usize, kind: cl_uint) -> Result<c_int> {
        bail!(
            CL_INVALID_VALUE,
            "the cuda backend cannot export a semaphore as handle type {kind:#x}"
        )
    }

    fn add_memory_release_hook(&self, memory: &Mem, hook: Hook) {
        match memory::get_object(memory) {
            Ok(object) => object.release_hooks.add_hook(hook),
            Err(_) => hook(),
        }
    }

    fn add_release_hook(&self, hook: Hook) {
        self.device.release_hooks.add_hook(hook);
    }
}
