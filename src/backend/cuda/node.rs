//! One grid with its parameters: the unit of a stream launch, and of a graph.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::*;
use smallvec::SmallVec;

use super::device::CurrentContext;
use super::kernel::Kernel;
use super::stream::Stream;
use crate::error::Result;

/// What can differ between two launches of a kernel.
#[derive(Clone, PartialEq)]
pub struct LaunchParameters {
    pub grid_size: [u32; 3],
    pub block_size: [u32; 3],
    pub dynamic_shared_size: u32,
    /// Laid out as the kernel's ABI describes.
    pub arguments: SmallVec<u8, 160>,
}

pub struct KernelNode {
    pub kernel: Arc<Kernel>,
    pub parameters: LaunchParameters,
}

impl KernelNode {
    /// Calls `submit` with a description that is valid during the call.
    pub fn with_description<T>(&self, submit: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let LaunchParameters { grid_size, block_size, dynamic_shared_size, ref arguments } =
            self.parameters;
        // CUDA only reads through these pointers.
        let mut pointers: SmallVec<*mut c_void, 32> = (self.kernel.abi.slots.iter())
            .map(|slot| arguments[slot.offset..][..slot.size].as_ptr().cast_mut().cast())
            .collect();
        submit(&CUDA_KERNEL_NODE_PARAMS {
            func: self.kernel.function.0,
            gridDimX: grid_size[0],
            gridDimY: grid_size[1],
            gridDimZ: grid_size[2],
            blockDimX: block_size[0],
            blockDimY: block_size[1],
            blockDimZ: block_size[2],
            sharedMemBytes: dynamic_shared_size,
            kernelParams: if pointers.is_empty() { null_mut() } else { pointers.as_mut_ptr() },
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        })
    }

    /// `follows_kernel` says that the stream's last operation is a kernel launch.
    ///
    /// # Safety
    /// What the arguments refer to must be valid until the stream has executed the launch.
    pub unsafe fn launch(
        &self,
        current: &CurrentContext,
        stream: &Stream,
        follows_kernel: bool,
    ) -> Result<()> {
        let mut attribute = CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; _],
            value: CUlaunchAttributeValue { pad: [0; _] },
        };
        attribute.value.programmaticStreamSerializationAllowed = 1;
        let is_dependent = follows_kernel && self.kernel.allows_dependent_launch;
        self.with_description(|node| {
            let configuration = CUlaunchConfig {
                gridDimX: node.gridDimX,
                gridDimY: node.gridDimY,
                gridDimZ: node.gridDimZ,
                blockDimX: node.blockDimX,
                blockDimY: node.blockDimY,
                blockDimZ: node.blockDimZ,
                sharedMemBytes: node.sharedMemBytes,
                hStream: stream.handle(),
                attrs: if is_dependent { &raw mut attribute } else { null_mut() },
                numAttrs: is_dependent.into(),
            };
            // SAFETY: there is a pointer for each parameter of the kernel, and CUDA copies the
            // values. This function's contract covers what they refer to.
            unsafe {
                cuda!(
                    current,
                    cuLaunchKernelEx(&configuration, node.func, node.kernelParams, null_mut())
                )
            }
        })
    }
}
