//! The test backend: it wraps another one, and adds errors, delays and a memory limit. It can also
//! simulate a discrete GPU, so that every code path runs on a CPU device.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{
    Allocation, BackendQueue, Capabilities, Compiler, Context, ContextOptions, DedicatedQueue,
    Device, Fence, FenceList, GlImport, Graph, GraphCompiler, Hook, KernelQuery, Platform, Program,
    ProgramCode, Property, QueueClass, SamplerDescriptor, Submission, Tuning, UnifiedRequest,
    VariableAccess,
};
use crate::cl::*;
use crate::clock::{self, MICRO, Nanos};
use crate::command::{
    Arg, BackendKernel, Command, CommandGraph, Mem, NativeHandle, ParameterKind, Resource,
};
use crate::error::Result;
use crate::info::Info;
use crate::opengl::GlObject;
use crate::settings::TestBackend;

const SIMULATED_RESIDENT_WORK_ITEMS: usize = 1 << 18;

pub fn wrap_platform(inner: Box<dyn Platform>, options: TestBackend) -> Box<dyn Platform> {
    Box::new(Wrapper { inner, options, state: () })
}

struct Wrapper<T, State = ()> {
    inner: T,
    options: TestBackend,
    state: State,
}

impl<T, State> Wrapper<T, State> {
    fn wrap<U, S>(&self, inner: U, state: S) -> Arc<Wrapper<U, S>> {
        Arc::new(Wrapper { inner, options: self.options, state })
    }

    /// Precedes each call that can fail.
    fn inject_fault(&self, call: &str) -> Result<()> {
        static CALL_COUNT: AtomicU64 = AtomicU64::new(0);
        let call_number = CALL_COUNT.fetch_add(1, Relaxed) + 1;
        if let Some(seed) = self.options.delay_seed {
            let mut random = fastrand::Rng::with_seed(seed ^ call_number.rotate_left(32));
            if random.u8(..8) == 0 {
                clock::sleep(random.u64(..400) * MICRO);
            }
        }
        if self.options.failing_call == Some(call_number) {
            log::warn!("injected fault at backend call {call_number}: {call}");
            bail!(CL_OUT_OF_RESOURCES, "the test backend failed {call}");
        }
        Ok(())
    }
}

/// Implements methods that call the inner backend.
macro_rules! forward {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty;)+) => {$(
        fn $name(&self, $($arg: $type),*) -> $output {
            self.inner.$name($($arg),*)
        }
    )+};
}

/// Implements methods that may fail or be delayed before they call the inner backend.
macro_rules! forward_with_faults {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty;)+) => {$(
        fn $name(&self, $($arg: $type),*) -> Result<$output> {
            self.inject_fault(stringify!($name))?;
            self.inner.$name($($arg),*)
        }
    )+};
}

impl Platform for Wrapper<Box<dyn Platform>> {
    forward! {
        fn get_info(name: cl_platform_info) -> Result<Info>;
        fn list_devices() -> Vec<Arc<dyn Device>>;
    }

    fn create_context(
        &self,
        devices: &[Arc<dyn Device>],
        options: &ContextOptions,
    ) -> Result<Arc<dyn Context>> {
        self.inject_fault("create_context")?;
        let context = self.inner.create_context(devices, options)?;
        let mut capabilities = context.capabilities();
        if self.options.discrete {
            capabilities.is_discrete = devices.len() == 1;
            capabilities.is_single_cpu = false;
            capabilities.is_accelerator = true;
            capabilities.has_pinned_host_memory = true;
            capabilities.max_resident_work_items = SIMULATED_RESIDENT_WORK_ITEMS;
        }
        capabilities.memory_size = self.options.memory.unwrap_or(capabilities.memory_size);
        Ok(self.wrap(context, capabilities))
    }
}

type ContextWrapper = Wrapper<Arc<dyn Context>, Capabilities>;

impl Context for ContextWrapper {
    fn capabilities(&self) -> Capabilities {
        self.state
    }

    fn tuning(&self) -> Tuning {
        let is_simulated = self.options.discrete && !self.inner.capabilities().is_accelerator;
        let tuning = if is_simulated { Tuning::for_accelerator() } else { self.inner.tuning() };
        match self.options.short {
            true => Tuning { short_command: Nanos::MAX, long_command: Nanos::MAX, ..tuning },
            false => tuning,
        }
    }

    fn compiler(&self) -> &dyn Compiler {
        self
    }

    /// A discrete device always has graphs here, so that the scheduler's side of them is tested.
    fn create_graph_compiler(&self) -> Option<Arc<dyn GraphCompiler>> {
        self.state.is_discrete.then(|| self.wrap(self.inner.clone(), ()) as _)
    }

    fn create_queue(&self, class: QueueClass) -> Result<Arc<dyn BackendQueue>> {
        self.inject_fault("create_queue")?;
        Ok(self.wrap(self.inner.create_queue(class)?, AtomicUsize::new(0)))
    }

    fn allocate_memory(&self, request: &Allocation) -> Result<Mem> {
        static USED_SIZE: AtomicUsize = AtomicUsize::new(0);
        self.inject_fault("allocate_memory")?;
        let memory = self.inner.allocate_memory(request)?;
        let is_on_device = memory.view.is_none()
            && !request.is_import()
            && !matches!(request, Allocation::Pinned { .. });
        if let Some(limit) = self.options.memory.filter(|_| is_on_device) {
            let size = memory.size;
            let reserve = |used: usize| (used + size <= limit).then_some(used + size);
            if let Err(used) = USED_SIZE.try_update(Relaxed, Relaxed, reserve) {
                bail!(
                    CL_MEM_OBJECT_ALLOCATION_FAILURE,
                    "{used} of the device's {limit} bytes are in use"
                );
            }
            let release = move || _ = USED_SIZE.fetch_sub(size, Relaxed);
            self.inner.add_memory_release_hook(&memory, Box::new(release));
        }
        Ok(memory)
    }

    forward! {
        fn add_memory_release_hook(memory: &Mem, hook: Hook) -> ();
        fn add_release_hook(hook: Hook) -> ();
    }

    forward_with_faults! {
        fn create_device_queue(device: usize, properties: &[cl_queue_properties]) -> Resource;
        fn set_default_device_queue(device: usize, queue: &Resource) -> ();
        fn get_image_formats(flags: cl_mem_flags, kind: cl_mem_object_type) -> Vec<[cl_uint; 2]>;
        fn import_gl_object(object: &GlObject, flags: cl_mem_flags) -> Option<GlImport>;
        fn create_sampler(descriptor: SamplerDescriptor) -> Resource;
        fn allocate_unified(request: &UnifiedRequest) -> Resource;
        fn create_semaphore(properties: &[Property]) -> Resource;
        fn get_semaphore_payload(semaphore: &Resource) -> cl_semaphore_payload_khr;
        fn export_semaphore(semaphore: &Resource, device: usize, kind: cl_uint) -> c_int;
    }
}

/// What a simulated GPU assumes of a source in place of analysing its PTX.
#[derive(Default)]
struct AssumedProperties {
    accesses_only_arguments: bool,
    has_data_independent_duration: bool,
}

impl Compiler for ContextWrapper {
    fn load_program(&self, device: usize, code: ProgramCode) -> Result<Arc<dyn Program>> {
        self.inject_fault("load_program")?;
        let mut properties = AssumedProperties::default();
        if let ProgramCode::Source { text, .. } = code
            && self.options.discrete
            && !self.inner.capabilities().is_accelerator
        {
            let contains = |word: &str| memchr::memmem::find(text, word.as_bytes()).is_some();
            properties.accesses_only_arguments = !contains("printf");
            properties.has_data_independent_duration = !contains("while");
        }
        Ok(self.wrap(self.inner.compiler().load_program(device, code)?, properties))
    }

    fn link_programs(
        &self,
        device: usize,
        inputs: &[Arc<dyn Program>],
        options: &CStr,
    ) -> (Option<Arc<dyn Program>>, Result<()>) {
        match self.inject_fault("link_programs") {
            Ok(()) => self.inner.compiler().link_programs(device, inputs, options),
            Err(error) => (None, Err(error)),
        }
    }
}

impl Program for Wrapper<Arc<dyn Program>, AssumedProperties> {
    fn create_kernel(&self, name: &CStr) -> Result<BackendKernel> {
        self.inject_fault("create_kernel")?;
        let mut kernel = self.inner.create_kernel(name)?;
        let variable_size = self.inner.get_build_info(CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE);
        let has_variables =
            variable_size.and_then(|size| size.to_value::<usize>()).is_ok_and(|size| size > 0);
        kernel.accesses_only_arguments |= self.state.accesses_only_arguments && !has_variables;
        if self.state.has_data_independent_duration {
            let is_value = |&index: &usize| kernel.parameters[index].kind == ParameterKind::Value;
            kernel.duration_parameters =
                Some((0..kernel.parameters.len()).filter(is_value).collect());
        }
        Ok(kernel)
    }

    forward! {
        fn handle() -> NativeHandle;
        fn needs_half_workaround() -> bool;
    }

    forward_with_faults! {
        fn build(options: &CStr) -> ();
        fn compile(options: &CStr, headers: &[(&CStr, &[u8])]) -> ();
        fn get_info(name: cl_program_info) -> Info;
        fn get_build_info(name: cl_program_build_info) -> Info;
        fn get_binary() -> Vec<u8>;
        fn access_variable(access: &VariableAccess) -> ();
        fn get_kernel_info(kernel: &BackendKernel, query: KernelQuery) -> Info;
        fn check_arg(kernel: &BackendKernel, index: usize, arg: &Arg) -> ();
    }
}

/// The state counts the threads in `finish`; see `Tuning::finish_exclusion`.
impl BackendQueue for Wrapper<Arc<dyn BackendQueue>, AtomicUsize> {
    unsafe fn submit(&self, batch: &[Submission], fences: &mut FenceList) -> Result<()> {
        if self.state.load(Relaxed) > 0 {
            log::info!("a submission overlapped a finish");
        }
        // The commands before a fault stay one batch.
        let mut faults = batch.iter().map(|_| self.inject_fault("submit")).enumerate();
        let fault = faults.find(|(_, result)| result.is_err());
        let (count, injected) = fault.unwrap_or((batch.len(), Ok(())));
        let mut inner_fences = FenceList::new();
        // SAFETY: the caller's contract is the same.
        let result = unsafe { self.inner.submit(&batch[..count], &mut inner_fences) };
        fences.extend(inner_fences.into_iter().map(|fence| Some(self.wrap(fence?, ()) as _)));
        result.and(injected)
    }

    fn finish(&self) -> Result<()> {
        self.inject_fault("finish")?;
        self.state.fetch_add(1, Relaxed);
        scopeguard::defer!(self.state.fetch_sub(1, Relaxed););
        self.inner.finish()
    }

    forward_with_faults! {
        fn flush() -> ();
    }
}

impl Fence for Wrapper<Arc<dyn Fence>> {
    fn poll(&self) -> Result<bool> {
        // The number of polls of an incomplete fence is not deterministic, so they are not counted.
        Ok(self.inner.poll()? && self.inject_fault("poll").map(|()| true)?)
    }

    forward! {
        fn handle() -> NativeHandle;
    }

    forward_with_faults! {
        fn wait() -> ();
        fn get_timestamp(name: cl_profiling_info) -> cl_ulong;
    }
}

impl GraphCompiler for Wrapper<Arc<dyn Context>> {
    fn compile(&self, _: &CommandGraph) -> Result<Box<dyn Graph>> {
        let inner = DedicatedQueue::new(&*self.inner, QueueClass::unprofiled(0))?;
        Ok(Box::new(Wrapper { inner, options: self.options, state: Cell::new(false) }))
    }
}

/// A graph that runs on a queue of its own. The state is whether its memory has been relocated.
impl Graph for Wrapper<DedicatedQueue, Cell<bool>> {
    fn needs_relocation(&self, _: &CommandGraph) -> bool {
        !self.state.get()
    }

    fn relocate_memory(&self, _: &CommandGraph) -> Result<()> {
        self.state.set(true);
        Ok(())
    }

    unsafe fn launch(&mut self, commands: &CommandGraph) -> Result<Arc<dyn Fence>> {
        for &index in &commands.topology.submission_order {
            self.inner.submit(commands.nodes[index].command.clone())?;
        }
        let fence = self.inner.submit_with_fence(Command::MARKER)?;
        // The queue must not keep the nodes' memory alive after the launch.
        self.inner.finish()?;
        Ok(self.wrap(fence, ()))
    }
}
