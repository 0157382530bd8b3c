//! The vendor's kernels. All of the application's kernel objects with the same name share one,
//! because every launch sets every argument.

use std::ffi::{CStr, CString, c_void};
use std::sync::{Arc, OnceLock};

use opencl_sys::cl_function_types::clGetKernelSuggestedLocalWorkSize_t;
use parking_lot::Mutex;

use super::argument_kind::{ArgumentInfo, Classifier, Probe};
use super::bound_arguments::KernelInstance;
use super::exec_info::set_exec_info;
use super::launch_order::LaunchSerializer;
use crate::backend::opencl::dispatch_table::{as_list_pointer, check_error_code, require_function};
use crate::backend::opencl::enqueue::Enqueuer;
use crate::backend::opencl::memory;
use crate::backend::opencl::vendor_context::VendorObject;
use crate::backend::{KernelQuery, ptx};
use crate::cl::*;
use crate::command::{
    Arg, BackendKernel, ExecInfo, Launch, NativeHandle, NdRange, Parameter, Registry, Resource,
};
use crate::error::Result;
use crate::info::Info;

const HANDLE_SIZE: usize = size_of::<cl_mem>();

static KERNELS: Registry<Kernel> = Registry::new();

pub struct Kernel {
    /// Locked from setting the arguments until the launch is enqueued.
    instance: Mutex<KernelInstance>,
    /// The instance of the last launch with pointer arguments or execution info.
    pointer_instance: Mutex<Option<PointerInstance>>,
    /// Set if the vendor cannot run this kernel on two queues concurrently.
    serializer: Option<LaunchSerializer>,
    /// `CL_KERNEL_LOCAL_MEM_SIZE` before any `local` argument was set.
    local_memory_size: OnceLock<Info>,
    name: CString,
    device: usize,
    pub ptx: Option<Arc<ptx::Module>>,
    /// The result of loading this kernel into CUDA, once that has been attempted.
    pub cuda_function: OnceLock<Result<Resource>>,
    program: Arc<VendorObject>,
}

/// Launches with pointers have a separate instance. Execution info cannot be unset, and NVIDIA
/// permanently rejects a kernel once a buffer has replaced an SVM argument that was freed.
struct PointerInstance {
    instance: KernelInstance,
    exec_info: Option<Arc<ExecInfo>>,
    /// The version of the context's pointer table, if the instance depends on it.
    table_version: Option<u64>,
}

pub fn create_kernel(
    program: &Arc<VendorObject>,
    device: usize,
    name: &CStr,
    ptx: Option<&Arc<ptx::Module>>,
) -> Result<BackendKernel> {
    let quirks = program.context.device_quirks[device];
    let kernel = Kernel {
        serializer: (!quirks.is_concurrent_launch_safe()).then(LaunchSerializer::default),
        instance: Mutex::new(KernelInstance::new(program, name)?),
        pointer_instance: Mutex::default(),
        local_memory_size: OnceLock::new(),
        name: name.to_owned(),
        device,
        ptx: ptx.cloned(),
        cuda_function: OnceLock::new(),
        program: program.clone(),
    };
    let name = name.to_string_lossy().into_owned();
    let parameter_count =
        kernel.get_info(KernelQuery::Kernel(CL_KERNEL_NUM_ARGS))?.to_value::<cl_uint>()? as usize;
    let local_memory_size = kernel.get_info(KernelQuery::WorkGroup(CL_KERNEL_LOCAL_MEM_SIZE))?;
    kernel.local_memory_size.get_or_init(|| local_memory_size);
    let classify_parameter = |index| {
        let run_probe = |probe| kernel.run_probe(index, probe);
        let classifier =
            Classifier { vendor: quirks.vendor, has_pipes: quirks.has_pipes, run_probe };
        let kind = classifier.classify_parameter(kernel.get_argument_info(index).ok().as_ref());
        Parameter { kind, may_be_written: true }
    };
    let mut parameters: Vec<_> = (0..parameter_count).map(classify_parameter).collect();
    let access = ptx.and_then(|module| module.analyse_kernel_access(&name));
    let accesses_only_arguments =
        access.is_some_and(|access| access.update_parameters(&mut parameters));
    let duration_parameters = ptx.and_then(|module| module.find_duration_parameters(&name));
    Ok(BackendKernel {
        resource: KERNELS.register(NativeHandle::default(), kernel),
        name,
        parameters,
        accesses_only_arguments,
        duration_parameters,
    })
}

/// Enqueues the launches of one batch, and caches the lookup of their kernel.
#[derive(Default)]
pub struct Launcher(Option<(u64, Arc<Kernel>)>);

impl Launcher {
    pub fn enqueue_launch(&mut self, launch: &Launch, enqueuer: &Enqueuer) -> Result<()> {
        let resource = &launch.kernel.resource;
        let cached = self.0.take().filter(|(id, _)| *id == resource.id);
        let (_, kernel) = self.0.insert(match cached {
            Some(cached) => cached,
            None => (resource.id, KERNELS.get(resource)?),
        });
        if !launch.kernel.accesses_only_arguments {
            launch.args.iter().filter_map(Arg::as_memory).for_each(memory::prevent_relocation);
        }
        let enqueue_instance = |instance: &mut KernelInstance| {
            instance.set_args(&launch.args)?;
            match &kernel.serializer {
                Some(serializer) => {
                    serializer.enqueue_launch(enqueuer, instance.raw(), &launch.range)
                }
                None => enqueuer.enqueue_kernel(instance.raw(), &launch.range),
            }
        };
        if launch.exec_info.is_some() || launch.args.iter().any(|arg| matches!(arg, Arg::Svm(_))) {
            kernel.with_pointer_instance(launch, enqueue_instance)
        } else {
            enqueue_instance(&mut kernel.instance.lock())
        }
    }
}

pub fn get_kernel(kernel: &BackendKernel) -> Result<Arc<Kernel>> {
    KERNELS.get(&kernel.resource)
}

pub fn check_arg(kernel: &BackendKernel, index: usize, arg: &Arg) -> Result<()> {
    get_kernel(kernel)?.instance.lock().set_arg(index, arg)
}

pub fn get_kernel_info(kernel: &BackendKernel, query: KernelQuery) -> Result<Info> {
    get_kernel(kernel)?.get_info(query)
}

impl Kernel {
    fn get_argument_info(&self, index: usize) -> Result<ArgumentInfo> {
        let query = |name| self.get_info(KernelQuery::Parameter(index, name));
        Ok(ArgumentInfo {
            address_qualifier: query(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.to_value()?,
            access_qualifier: query(CL_KERNEL_ARG_ACCESS_QUALIFIER)?.to_value()?,
            type_qualifier: query(CL_KERNEL_ARG_TYPE_QUALIFIER)?.to_value()?,
            type_name: query(CL_KERNEL_ARG_TYPE_NAME).ok().map(|name| name.to_text()),
        })
    }

    fn run_probe(&self, index: usize, probe: Probe) -> cl_int {
        let arg = match probe {
            Probe::NullHandle => Arg::NullBuffer,
            Probe::LocalSize => Arg::Local(HANDLE_SIZE + 1),
            Probe::NullPointer => Arg::Local(HANDLE_SIZE),
        };
        let result = self.instance.lock().set_arg(index, &arg);
        result.map_or_else(|error| error.code, |()| CL_SUCCESS)
    }

    /// Calls `enqueue` with an instance that has the execution info of `launch`. The cost depends
    /// on the number of allocations only for the first launch after one is created or freed.
    #[inline(never)]
    fn with_pointer_instance(
        &self,
        launch: &Launch,
        enqueue: impl FnOnce(&mut KernelInstance) -> Result<()>,
    ) -> Result<()> {
        let (context, mut cached) = (&self.program.context, self.pointer_instance.lock());
        let quirks = context.device_quirks[self.device];
        // No allocation in a list may be freed before the vendor has taken the launch.
        let pointers =
            (quirks.needs_pointer_list() && !context.has_usm()).then(|| context.pointers.read());
        let table_version = pointers.as_ref().map(|pointers| pointers.version);
        cached
            .take_if(|old| old.exec_info != launch.exec_info || old.table_version != table_version);
        if let Some(cached) = &mut *cached {
            return enqueue(&mut cached.instance);
        }
        let instance = KernelInstance::new(&self.program, &self.name)?;
        if let Some(exec_info) = &launch.exec_info {
            let apply =
                |pointers: &_| set_exec_info(context, quirks, pointers, &instance, exec_info);
            pointers.as_deref().map_or_else(|| apply(&context.pointers.read()), apply)?;
        }
        let exec_info = launch.exec_info.clone();
        enqueue(&mut cached.insert(PointerInstance { instance, exec_info, table_version }).instance)
    }

    fn get_info(&self, query: KernelQuery) -> Result<Info> {
        if let (KernelQuery::WorkGroup(CL_KERNEL_LOCAL_MEM_SIZE), Some(size)) =
            (&query, self.local_memory_size.get())
        {
            return Ok(size.clone());
        }
        let (table, kernel) = (self.program.table(), self.instance.lock().raw());
        let device = self.program.context.get_device_handle(self.device);
        // SAFETY: `query!` sizes the results; the sub-group query is given the lengths of its
        // slices.
        unsafe {
            match query {
                KernelQuery::Kernel(name) => query!(table, clGetKernelInfo(kernel, name)),
                KernelQuery::Parameter(index, name) => {
                    query!(table, clGetKernelArgInfo(kernel, index as cl_uint, name))
                }
                KernelQuery::WorkGroup(name) => {
                    query!(table, clGetKernelWorkGroupInfo(kernel, device, name))
                }
                KernelQuery::SubGroup { name, input, result_size } => {
                    let (mut result, mut size) = ([0usize; 3], 0);
                    let (capacity, result_ptr) =
                        (result_size.min(size_of_val(&result)), result.as_mut_ptr().cast());
                    call!(
                        table,
                        clGetKernelSubGroupInfo(
                            kernel,
                            device,
                            name,
                            input.len(),
                            as_list_pointer(input).cast(),
                            capacity,
                            result_ptr,
                            &mut size
                        )
                    )?;
                    Ok(Info::from_slice(&result[..(size / size_of::<usize>()).min(3)]))
                }
                KernelQuery::SuggestedLocalSize(range, args) => {
                    self.suggest_local_size(range, args)
                }
            }
        }
    }

    fn suggest_local_size(&self, range: &NdRange, args: &[Arg]) -> Result<Info> {
        const FUNCTION_NAME: &CStr = c"clGetKernelSuggestedLocalWorkSizeKHR";
        let context = &self.program.context;
        let (queue, mut instance) = (context.create_queue(self.device, 0)?, self.instance.lock());
        instance.set_args(args)?;
        let mut local = [1usize; 3];
        // SAFETY: the extension gives the function this signature, and the sizes have three entries.
        let code = unsafe {
            let function = std::mem::transmute::<*mut c_void, clGetKernelSuggestedLocalWorkSize_t>(
                context.get_extension_function(FUNCTION_NAME),
            );
            let function = require_function(function, &FUNCTION_NAME.to_string_lossy())?;
            function(
                queue.raw(),
                instance.raw(),
                range.dimensions,
                range.offset.as_ptr(),
                range.global.as_ptr(),
                local.as_mut_ptr(),
            )
        };
        check_error_code(code, &FUNCTION_NAME.to_string_lossy())?;
        Ok(Info::from_slice(&local))
    }
}
