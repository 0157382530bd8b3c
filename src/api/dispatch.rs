//! The ICD dispatch table, and the lookup of extension functions by name.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::cl_icd::cl_icd_dispatch;

use super::gl_sharing::*;
use super::global_variables::*;
use super::unsupported::*;
use super::usm::*;
use super::{command_buffer::*, context::*, device::*, event::*, image::*, kernel::*, launch::*};
use super::{copy::*, external_memory::*, recording::*, semaphore::*, svm::*, transfer::*};
use super::{memory::*, mutable_dispatch::*, platform::*, program::*, queue::*, sampler::*};
use crate::features::BUFFER_DEVICE_ADDRESS;
use crate::features::{COMMAND_BUFFER, MULTI_DEVICE, MUTABLE_DISPATCH, UNIFIED_SHARED_MEMORY};
use crate::features::{
    EXTERNAL_MEMORY, EXTERNAL_SEMAPHORE, NV_CREATE_BUFFER, SEMAPHORE, SEMAPHORE_SYNC_FD,
};
use crate::features::{GL_EVENT, GL_SHARING};
use crate::objects::DISPATCH_TABLE;

/// Builds the table from the entries implemented by a function of the same name, followed by those
/// that share a function. It expands to a struct literal, so no entry can be omitted.
macro_rules! build_dispatch_table {
    ({ $($implemented:ident)+ } $($function:ident { $($entry:ident)+ })+) => {
        // SAFETY: each function has its entry's C signature; pointer wrappers are transparent.
        unsafe {
            cl_icd_dispatch {
                $($implemented: std::mem::transmute($implemented as *const ()),)+
                $($($entry: std::mem::transmute($function as *const ()),)+)+
            }
        }
    };
}

#[allow(clippy::missing_transmute_annotations)]
pub fn install_dispatch_table() {
    let table = build_dispatch_table! {
        {
            clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateContext
            clCreateContextFromType clRetainContext clReleaseContext clGetContextInfo
            clCreateCommandQueue clRetainCommandQueue clReleaseCommandQueue clGetCommandQueueInfo
            clSetCommandQueueProperty clCreateBuffer clCreateImage2D clCreateImage3D
            clRetainMemObject clReleaseMemObject clGetSupportedImageFormats clGetMemObjectInfo
            clGetImageInfo clCreateSampler clRetainSampler clReleaseSampler clGetSamplerInfo
            clCreateProgramWithSource clCreateProgramWithBinary clRetainProgram clReleaseProgram
            clBuildProgram clUnloadCompiler clGetProgramInfo clGetProgramBuildInfo clCreateKernel
            clCreateKernelsInProgram clRetainKernel clReleaseKernel clSetKernelArg clGetKernelInfo
            clGetKernelWorkGroupInfo clWaitForEvents clGetEventInfo clRetainEvent clReleaseEvent
            clGetEventProfilingInfo clFlush clFinish clEnqueueReadBuffer clEnqueueWriteBuffer
            clEnqueueCopyBuffer clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage
            clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage clEnqueueMapBuffer
            clEnqueueMapImage clEnqueueUnmapMemObject clEnqueueNDRangeKernel clEnqueueTask
            clEnqueueNativeKernel clEnqueueMarker clEnqueueWaitForEvents clEnqueueBarrier
            clGetExtensionFunctionAddress clSetEventCallback clCreateSubBuffer
            clSetMemObjectDestructorCallback clCreateUserEvent clSetUserEventStatus
            clEnqueueReadBufferRect clEnqueueWriteBufferRect clEnqueueCopyBufferRect
            clCreateSubDevices clRetainDevice clReleaseDevice clCreateImage
            clCreateProgramWithBuiltInKernels clCompileProgram clLinkProgram
            clUnloadPlatformCompiler clGetKernelArgInfo clEnqueueFillBuffer clEnqueueFillImage
            clEnqueueMigrateMemObjects clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList
            clGetExtensionFunctionAddressForPlatform clCreateCommandQueueWithProperties clCreatePipe
            clGetPipeInfo clSVMAlloc clSVMFree clEnqueueSVMFree clEnqueueSVMMemcpy
            clEnqueueSVMMemFill clEnqueueSVMMap clEnqueueSVMUnmap clCreateSamplerWithProperties
            clSetKernelArgSVMPointer clSetKernelExecInfo clCloneKernel clCreateProgramWithIL
            clEnqueueSVMMigrateMem clGetDeviceAndHostTimer clGetHostTimer clGetKernelSubGroupInfo
            clSetDefaultDeviceCommandQueue clSetProgramReleaseCallback
            clSetProgramSpecializationConstant clCreateBufferWithProperties
            clCreateImageWithProperties clSetContextDestructorCallback
            clGetKernelSuggestedLocalWorkSize clCreateFromGLBuffer clCreateFromGLTexture
            clCreateFromGLTexture2D clCreateFromGLTexture3D clCreateFromGLRenderbuffer
            clGetGLObjectInfo clGetGLTextureInfo clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects
            clGetGLContextInfoKHR clCreateEventFromGLsyncKHR
        }
        clGetKernelSubGroupInfo {
            clGetKernelSubGroupInfoKHR
        }
        reject_call {
            clGetDeviceIDsFromD3D10KHR clEnqueueAcquireD3D10ObjectsKHR
            clEnqueueReleaseD3D10ObjectsKHR clCreateSubDevicesEXT clRetainDeviceEXT
            clReleaseDeviceEXT clGetDeviceIDsFromD3D11KHR clEnqueueAcquireD3D11ObjectsKHR
            clEnqueueReleaseD3D11ObjectsKHR clGetDeviceIDsFromDX9MediaAdapterKHR
            clEnqueueAcquireDX9MediaSurfacesKHR clEnqueueReleaseDX9MediaSurfacesKHR
            clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR
        }
        reject_create_with_3_args {
            clCreateFromD3D10BufferKHR clCreateFromD3D11BufferKHR clCreateEventFromEGLSyncKHR
        }
        reject_create_with_4_args {
            clCreateFromD3D10Texture2DKHR clCreateFromD3D10Texture3DKHR
            clCreateFromD3D11Texture2DKHR clCreateFromD3D11Texture3DKHR
        }
        reject_create_with_5_args {
            clCreateFromDX9MediaSurfaceKHR clCreateFromEGLImageKHR
        }
    };
    DISPATCH_TABLE.store(Box::into_raw(Box::new(table)).cast(), Relaxed);
}

/// Returns the function `name` if `is_supported` is true for its extension, and null otherwise.
pub fn find_extension_function(name: &CStr, is_supported: impl Fn(&str) -> bool) -> *mut c_void {
    macro_rules! match_function_name {
        ($($($extension:expr),+ => { $($name:ident $(= $function:ident)?)+ })+) => {
            $(let extensions = [$($extension),+];
            $(if name.to_bytes() == stringify!($name).as_bytes() && extensions.into_iter().any(&is_supported) {
                return match_function_name!(@first $($function)? $name) as *mut c_void;
            })+)+
        };
        (@first $first:ident $($rest:ident)?) => { $first };
    }
    match_function_name! {
        "cl_khr_icd" => { clIcdGetPlatformIDsKHR clGetPlatformInfo }
        "cl_khr_create_command_queue" => {
            clCreateCommandQueueWithPropertiesKHR = clCreateCommandQueueWithProperties
        }
        "cl_khr_il_program" => { clCreateProgramWithILKHR = clCreateProgramWithIL }
        "cl_khr_subgroups", "cl_intel_subgroups" => {
            clGetKernelSubGroupInfoKHR = clGetKernelSubGroupInfo
        }
        "cl_khr_suggested_local_work_size" => {
            clGetKernelSuggestedLocalWorkSizeKHR = clGetKernelSuggestedLocalWorkSize
        }
        COMMAND_BUFFER => {
            clCreateCommandBufferKHR clRetainCommandBufferKHR clReleaseCommandBufferKHR
            clFinalizeCommandBufferKHR clEnqueueCommandBufferKHR clGetCommandBufferInfoKHR
            clCommandNDRangeKernelKHR clCommandBarrierWithWaitListKHR clCommandCopyBufferKHR
            clCommandCopyBufferRectKHR clCommandCopyBufferToImageKHR clCommandCopyImageKHR
            clCommandCopyImageToBufferKHR clCommandFillBufferKHR clCommandFillImageKHR
            clCommandSVMMemcpyKHR clCommandSVMMemFillKHR
        }
        MUTABLE_DISPATCH => { clUpdateMutableCommandsKHR clGetMutableCommandInfoKHR }
        MULTI_DEVICE => { clRemapCommandBufferKHR }
        // A driver may report only the external extension and still implement the functions of both
        // (older NVIDIA drivers do).
        SEMAPHORE, EXTERNAL_SEMAPHORE => {
            clCreateSemaphoreWithPropertiesKHR clRetainSemaphoreKHR clReleaseSemaphoreKHR
            clEnqueueSignalSemaphoresKHR clEnqueueWaitSemaphoresKHR clGetSemaphoreInfoKHR
        }
        EXTERNAL_SEMAPHORE => { clGetSemaphoreHandleForTypeKHR }
        SEMAPHORE_SYNC_FD => { clReImportSemaphoreSyncFdKHR }
        EXTERNAL_MEMORY => {
            clEnqueueAcquireExternalMemObjectsKHR clEnqueueReleaseExternalMemObjectsKHR
        }
        UNIFIED_SHARED_MEMORY => {
            clHostMemAllocINTEL clDeviceMemAllocINTEL clSharedMemAllocINTEL clMemFreeINTEL
            clMemBlockingFreeINTEL clGetMemAllocInfoINTEL clSetKernelArgMemPointerINTEL
            clEnqueueMemcpyINTEL clEnqueueMemFillINTEL clEnqueueMemsetINTEL
            clEnqueueMigrateMemINTEL clEnqueueMemAdviseINTEL
            clEnqueueReadGlobalVariableINTEL clEnqueueWriteGlobalVariableINTEL
        }
        GL_SHARING => {
            clGetGLContextInfoKHR clCreateFromGLBuffer clCreateFromGLTexture clCreateFromGLTexture2D
            clCreateFromGLTexture3D clCreateFromGLRenderbuffer clGetGLObjectInfo clGetGLTextureInfo
            clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects
        }
        GL_EVENT => { clCreateEventFromGLsyncKHR }
        BUFFER_DEVICE_ADDRESS => { clSetKernelArgDevicePointerEXT }
        NV_CREATE_BUFFER => { clCreateBufferNV }
    }
    std::ptr::null_mut()
}
