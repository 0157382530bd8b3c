//! The subset of the CUDA driver API that graphs need. The library ships with NVIDIA's driver, so
//! no toolkit is required.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::cl::*;
use crate::error::Result;

/// A context, module, function, stream, graph or node.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Handle(pub usize);

pub type DevicePointer = u64;

pub const NOT_READY: c_int = 600;

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub struct KernelNodeParams {
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub parameters: *const *const u8,
    pub extra: usize,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub struct MemsetNodeParams {
    pub destination: DevicePointer,
    pub pitch: usize,
    pub value: c_uint,
    pub element_size: c_uint,
    pub width: usize,
    pub height: usize,
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub struct MemcpyNodeParams {
    pub source: MemcpyEndpoint,
    pub destination: MemcpyEndpoint,
    pub extent: [usize; 3],
}

#[derive(Default)]
#[repr(C)]
pub struct MemcpyEndpoint {
    pub origin: [usize; 3],
    pub level: usize,
    pub memory_type: c_uint,
    pub host: usize,
    pub device: DevicePointer,
    pub array: Handle,
    pub reserved: usize,
    pub pitch: usize,
    pub height: usize,
}

pub const MEMORY_TYPE_DEVICE: c_uint = 2;

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct AllocationProperties {
    kind: c_uint,
    handle_types: c_uint,
    location: [c_int; 2],
    windows_metadata: usize,
    flags: u64,
}

pub const HANDLE_FILE_DESCRIPTOR: c_uint = 1;
const LOCATION_DEVICE: c_int = 1;

impl AllocationProperties {
    /// Device memory that can be exported as a file descriptor.
    pub fn new_exportable(device: c_int) -> Self {
        const PINNED: c_uint = 1;
        Self {
            kind: PINNED,
            handle_types: HANDLE_FILE_DESCRIPTOR,
            location: [LOCATION_DEVICE, device],
            windows_metadata: 0,
            flags: 0,
        }
    }
}

/// A `CUmemAccessDesc` for reading and writing.
pub fn create_read_write_access(device: c_int) -> [c_int; 3] {
    [LOCATION_DEVICE, device, 3]
}

macro_rules! define_driver {
    ($($name:ident($($type:ty),*);)+) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($type),*) -> c_int,)+
            _library: Library,
        }

        fn load_driver() -> Result<Driver, libloading::Error> {
            // SAFETY: NVIDIA's OpenCL driver has loaded this library already, and the signatures
            // are those of its header.
            unsafe {
                let library = Library::new("libcuda.so.1")?;
                Ok(Driver { $($name: *library.get(stringify!($name))?,)+ _library: library })
            }
        }
    };
}

define_driver! {
    cuInit(c_uint);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetUuid_v2(*mut [u8; 16], c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuModuleLoadData(*mut Handle, *const c_char);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleUnload(Handle);
    cuMemGetAllocationGranularity(*mut usize, *const AllocationProperties, c_uint);
    cuMemCreate(*mut u64, usize, *const AllocationProperties, u64);
    cuMemRelease(u64);
    cuMemExportToShareableHandle(*mut c_void, u64, c_uint, u64);
    cuMemAddressReserve(*mut DevicePointer, usize, usize, DevicePointer, u64);
    cuMemAddressFree(DevicePointer, usize);
    cuMemMap(DevicePointer, usize, usize, u64, u64);
    cuMemUnmap(DevicePointer, usize);
    cuMemSetAccess(DevicePointer, usize, *const [c_int; 3], usize);
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuStreamDestroy_v2(Handle);
    cuGraphCreate(*mut Handle, c_uint);
    cuGraphDestroy(Handle);
    cuGraphAddEmptyNode(*mut Handle, Handle, *const Handle, usize);
    cuGraphAddKernelNode(*mut Handle, Handle, *const Handle, usize, *const KernelNodeParams);
    cuGraphAddMemcpyNode(*mut Handle, Handle, *const Handle, usize, *const MemcpyNodeParams, Handle);
    cuGraphAddMemsetNode(*mut Handle, Handle, *const Handle, usize, *const MemsetNodeParams, Handle);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphExecKernelNodeSetParams(Handle, Handle, *const KernelNodeParams);
    cuGraphExecDestroy(Handle);
    cuGraphLaunch(Handle, Handle);
}

pub fn get_driver() -> Result<&'static Driver> {
    static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(|| {
        load_driver()
            .map_err(|error| error!(CL_INVALID_OPERATION, "cannot load libcuda.so.1: {error}"))
    });
    DRIVER.as_ref().map_err(Clone::clone)
}

pub fn check_result(code: c_int, name: &str) -> Result<()> {
    ensure!(code == 0, CL_OUT_OF_RESOURCES, "{name} failed with CUDA error {code}");
    Ok(())
}

/// Calls the driver. With `-> _`, its first parameter receives the result.
macro_rules! cuda {
    ($driver:expr, $name:ident($($arg:expr),*)) => {
        $crate::backend::opencl::cuda_graphs::driver::check_result(($driver.$name)($($arg),*), stringify!($name))
    };
    ($driver:expr, $name:ident($($arg:expr),*) -> _) => {{
        let mut result = Default::default();
        cuda!($driver, $name(&mut result $(, $arg)*)).map(|()| result)
    }};
}
