//! The functions of the CUDA driver API, loaded at run time.
//!
//! `cudarc` supplies the types and constants. Its functions are not called: they panic on a missing
//! library or symbol, and return a Rust enum, which a newer driver's error code would not fit.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::{self, *};
use libloading::Library;

use crate::cl::*;
use crate::error::{Error, Result};

const LIBRARY_NAME: &str = "libcuda.so.1";

/// A `CUresult` of any value.
pub type Status = c_int;

macro_rules! define_driver {
    ($($name:ident($($type:ty),*);)+ @unchecked $($extra:ident($($extra_type:ty),*);)+) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($type),*) -> Status,)+
            $(pub $extra: unsafe extern "C" fn($($extra_type),*) -> Status,)+
            /// Declared by hand, because its `CUresult` parameter can have any value.
            get_error_name: unsafe extern "C" fn(Status, *mut *const c_char) -> Status,
            _library: Library,
        }

        // Each signature must be the one that `cudarc` generated from `cuda.h`.
        $(const _: unsafe fn($($type),*) -> CUresult = sys::$name;)+

        fn load_driver() -> Result<Driver, libloading::Error> {
            // SAFETY: NVIDIA's OpenCL driver loads the same library, and the signatures are checked.
            unsafe {
                let library = Library::new(LIBRARY_NAME)?;
                Ok(Driver {
                    $($name: *library.get(stringify!($name))?,)+
                    $($extra: *library.get(stringify!($extra))?,)+
                    get_error_name: *library.get("cuGetErrorName")?,
                    _library: library,
                })
            }
        }
    };
}

define_driver! {
    cuInit(c_uint);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetUuid_v2(*mut CUuuid, CUdevice);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);

    cuCtxCreate_v2(*mut CUcontext, c_uint, CUdevice);
    cuCtxDestroy_v2(CUcontext);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuCtxSynchronize();

    cuModuleLoadDataEx(*mut CUmodule, *const c_void, c_uint, *mut CUjit_option, *mut *mut c_void);
    cuModuleUnload(CUmodule);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction);
    cuLaunchKernelEx(*const CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void);
    cuLaunchHostFunc(CUstream, CUhostFn, *mut c_void);

    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemAllocManaged(*mut CUdeviceptr, usize, c_uint);
    cuMemFree_v2(CUdeviceptr);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemFreeHost(*mut c_void);
    cuPointerGetAttribute(*mut c_void, CUpointer_attribute, CUdeviceptr);
    cuMemPrefetchAsync(CUdeviceptr, usize, CUdevice, CUstream);
    cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuMemcpy3DAsync_v2(*const CUDA_MEMCPY3D, CUstream);

    cuArray3DCreate_v2(*mut CUarray, *const CUDA_ARRAY3D_DESCRIPTOR);
    cuArrayDestroy(CUarray);
    cuTexObjectCreate(
        *mut CUtexObject,
        *const CUDA_RESOURCE_DESC,
        *const CUDA_TEXTURE_DESC,
        *const CUDA_RESOURCE_VIEW_DESC
    );
    cuTexObjectDestroy(CUtexObject);
    cuSurfObjectCreate(*mut CUsurfObject, *const CUDA_RESOURCE_DESC);
    cuSurfObjectDestroy(CUsurfObject);

    cuStreamCreate(*mut CUstream, c_uint);
    cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int);
    cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int);
    cuStreamDestroy_v2(CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuEventQuery(CUevent);
    cuEventSynchronize(CUevent);
    cuEventElapsedTime(*mut f32, CUevent, CUevent);

    cuGraphCreate(*mut CUgraph, c_uint);
    cuGraphDestroy(CUgraph);
    cuGraphAddKernelNode_v2(
        *mut CUgraphNode,
        CUgraph,
        *const CUgraphNode,
        usize,
        *const CUDA_KERNEL_NODE_PARAMS
    );
    cuGraphAddDependencies_v2(
        CUgraph,
        *const CUgraphNode,
        *const CUgraphNode,
        *const CUgraphEdgeData,
        usize
    );
    cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64);
    cuGraphExecKernelNodeSetParams_v2(CUgraphExec, CUgraphNode, *const CUDA_KERNEL_NODE_PARAMS);
    cuGraphExecDestroy(CUgraphExec);
    cuGraphLaunch(CUgraphExec, CUstream);

    cuImportExternalMemory(*mut CUexternalMemory, *const CUDA_EXTERNAL_MEMORY_HANDLE_DESC);
    cuExternalMemoryGetMappedBuffer(
        *mut CUdeviceptr,
        CUexternalMemory,
        *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC
    );
    cuDestroyExternalMemory(CUexternalMemory);
    cuImportExternalSemaphore(*mut CUexternalSemaphore, *const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC);
    cuSignalExternalSemaphoresAsync(
        *const CUexternalSemaphore,
        *const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS,
        c_uint,
        CUstream
    );
    cuWaitExternalSemaphoresAsync(
        *const CUexternalSemaphore,
        *const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS,
        c_uint,
        CUstream
    );
    cuDestroyExternalSemaphore(CUexternalSemaphore);

    cuGraphicsUnregisterResource(CUgraphicsResource);
    cuGraphicsMapResources(c_uint, *mut CUgraphicsResource, CUstream);
    cuGraphicsUnmapResources(c_uint, *mut CUgraphicsResource, CUstream);
    cuGraphicsResourceGetMappedPointer_v2(*mut CUdeviceptr, *mut usize, CUgraphicsResource);
    cuGraphicsSubResourceGetMappedArray(*mut CUarray, CUgraphicsResource, c_uint, c_uint);

    // `cudarc` omits `cudaGL.h`.
    @unchecked
    cuGraphicsGLRegisterBuffer(*mut CUgraphicsResource, c_uint, c_uint);
    cuGraphicsGLRegisterImage(*mut CUgraphicsResource, c_uint, c_uint, c_uint);
}

/// The library is never unloaded.
pub fn get_driver() -> Result<&'static Driver> {
    static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(|| {
        load_driver().map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            error!(
                CL_DEVICE_NOT_AVAILABLE,
                "cannot load {LIBRARY_NAME} of CUDA 12.3 or later: {cause}"
            )
        })
    });
    DRIVER.as_ref().map_err(Clone::clone)
}

impl Driver {
    pub fn functions(&self) -> &Self {
        self
    }

    pub fn check_status(&self, status: Status, function: &str) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.create_error(status, function)) }
    }

    #[cold]
    fn create_error(&self, status: Status, function: &str) -> Error {
        let mut name = std::ptr::null();
        // SAFETY: the result is null or a static string.
        let name = unsafe {
            (self.get_error_name)(status, &mut name);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        let code = match status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status {
            true => CL_MEM_OBJECT_ALLOCATION_FAILURE,
            false => CL_OUT_OF_RESOURCES,
        };
        error!(code, "{function} failed with {} ({status})", name.to_string_lossy())
    }
}

/// Whether `status` reports a kernel's fault, after which every call in the context fails.
pub fn is_fatal(status: Status) -> bool {
    use CUresult::*;
    [
        CUDA_ERROR_ECC_UNCORRECTABLE,
        CUDA_ERROR_ILLEGAL_ADDRESS,
        CUDA_ERROR_LAUNCH_TIMEOUT,
        CUDA_ERROR_ASSERT,
        CUDA_ERROR_HARDWARE_STACK_ERROR,
        CUDA_ERROR_ILLEGAL_INSTRUCTION,
        CUDA_ERROR_MISALIGNED_ADDRESS,
        CUDA_ERROR_INVALID_ADDRESS_SPACE,
        CUDA_ERROR_INVALID_PC,
        CUDA_ERROR_LAUNCH_FAILED,
    ]
    .iter()
    .any(|&fatal| fatal as Status == status)
}

/// Calls a function through a `Driver` or a `CurrentContext`, and checks its status. With `-> _`,
/// the function's first parameter receives the result.
macro_rules! cuda {
    ($caller:expr, $name:ident($($arg:expr),*)) => {
        $caller.check_status(($caller.functions().$name)($($arg),*), stringify!($name))
    };
    ($caller:expr, $name:ident($($arg:expr),*) -> _) => {{
        let mut result = Default::default();
        cuda!($caller, $name(&mut result $(, $arg)*)).map(|()| result)
    }};
}
