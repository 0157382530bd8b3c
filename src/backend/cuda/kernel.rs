//! The kernel functions of a loaded module.

use std::ffi::{CString, c_int};
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use clutch_ptx::abi::{KernelAbi, SlotContent};
use cudarc::driver::sys::CUfunction;
use cudarc::driver::sys::CUfunction_attribute::*;

use super::device::Handle;
use super::module::Module;
use crate::cl::*;
use crate::command::{BackendKernel, NativeHandle, NdRange, Registry, Resource};
use crate::error::Result;

/// The same for every compute capability.
const MAX_BLOCK_SIZE: [usize; 3] = [1024, 1024, 64];

static KERNELS: Registry<Kernel> = Registry::new();

pub struct Kernel {
    pub function: Handle<CUfunction>,
    pub abi: KernelAbi,
    pub max_work_group_size: usize,
    /// In bytes, without `local` arguments.
    pub static_local_size: usize,
    pub private_size: usize,
    pub has_printf: bool,
    /// It may start before the previous kernel's writes are visible, because it waits for them.
    pub allows_dependent_launch: bool,
    pub module: Arc<Module>,
}

pub fn get_kernel(kernel: &BackendKernel) -> Result<Arc<Kernel>> {
    KERNELS.get(&kernel.resource)
}

impl Kernel {
    pub fn new(module: &Arc<Module>, abi: KernelAbi) -> Result<Self> {
        let current = module.owned.context.make_current()?;
        let name = CString::new(&*abi.name)
            .map_err(|error| error!(CL_INVALID_KERNEL_NAME, "name {:?}: {error}", abi.name))?;
        // SAFETY: the module is loaded, and the name is terminated.
        let function = unsafe {
            cuda!(current, cuModuleGetFunction(module.owned.handle(), name.as_ptr()) -> _)
        }?;
        let get_attribute = |attribute| {
            // SAFETY: the function lives as long as its module.
            unsafe { cuda!(current, cuFuncGetAttribute(attribute, function) -> _) }
                .map(|value: c_int| value as usize)
        };
        let has_slot = |is_match: fn(&SlotContent) -> bool| {
            abi.slots.iter().any(|slot| is_match(&slot.content))
        };
        // The texture cache is coherent only across an ordinary kernel boundary.
        let uses_images = has_slot(|content| {
            matches!(content, SlotContent::Texture { .. } | SlotContent::Surface { .. })
        });
        Ok(Self {
            function: Handle(function),
            max_work_group_size: get_attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            static_local_size: get_attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            private_size: get_attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            has_printf: has_slot(|content| *content == SlotContent::PrintfBuffer),
            allows_dependent_launch: abi.waits_for_prior_grids
                && current.context.supports_dependent_launch()
                && !uses_images,
            module: module.clone(),
            abi,
        })
    }

    pub fn into_resource(self) -> Resource {
        KERNELS.register(NativeHandle::from_pointer(self.function.0.cast()), self)
    }

    /// The local size of a launch that gives none.
    pub fn select_local_size(&self, range: &NdRange) -> [usize; 3] {
        range.select_local_size(self.max_work_group_size, &MAX_BLOCK_SIZE)
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.module.owned.context.released_kernel_count.fetch_add(1, Release);
    }
}
