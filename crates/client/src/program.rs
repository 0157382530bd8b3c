//! Programs, kernels and kernel arguments.

use std::ffi::c_void;
use std::ptr;

use bytemuck::Pod;

use crate::ffi::{define_handle, impl_info, impl_sync, to_c_string};
use crate::sys::*;
use crate::{Buffer, Context, Device, Error, Image, Info, Result, Svm, call, create};

define_handle!(Program, clGetProgramInfo, clRetainProgram, clReleaseProgram);
define_handle!(Kernel, clGetKernelInfo, clRetainKernel, clReleaseKernel);
impl_sync!(Program);

struct BuildInfo<'a>(&'a Program, cl_device_id);
impl_info!(BuildInfo<'_>, |this| clGetProgramBuildInfo(this.0.0, this.1));

struct WorkGroupInfo<'a>(&'a Kernel, cl_device_id);
impl_info!(WorkGroupInfo<'_>, |this| clGetKernelWorkGroupInfo(this.0.0, this.1));

impl Program {
    /// Creates a program from source and builds it.
    pub fn build_from_source(context: &Context, source: &str, options: &str) -> Result<Self> {
        let program = Self::from_source(context, source)?;
        program.build(options)?;
        Ok(program)
    }

    pub fn from_source(context: &Context, source: &str) -> Result<Self> {
        let source = to_c_string(source)?;
        let mut sources = [source.as_ptr()];
        let sources = sources.as_mut_ptr();
        // SAFETY: a list of one NUL-terminated string.
        unsafe { create!(clCreateProgramWithSource(context.raw(), 1, sources, ptr::null())) }
            .map(Self)
    }

    pub fn from_il(context: &Context, il: &[u8]) -> Result<Self> {
        // SAFETY: the pointer and length are a slice's.
        unsafe { create!(clCreateProgramWithIL(context.raw(), il.as_ptr().cast(), il.len())) }
            .map(Self)
    }

    pub fn from_binary(context: &Context, device: Device, binary: &[u8]) -> Result<Self> {
        let mut binaries = [binary.as_ptr()];
        // SAFETY: lists of one device, one length and one binary.
        unsafe {
            create!(clCreateProgramWithBinary(
                context.raw(),
                1,
                &device.raw(),
                &binary.len(),
                binaries.as_mut_ptr(),
                ptr::null_mut(),
            ))
        }
        .map(Self)
    }

    /// Builds for every device. A compiler error carries the build logs.
    pub fn build(&self, options: &str) -> Result<()> {
        let options = to_c_string(options)?;
        let (devices, data) = (ptr::null(), ptr::null_mut());
        // SAFETY: the options are NUL-terminated.
        match unsafe { call!(clBuildProgram(self.0, 0, devices, options.as_ptr(), None, data)) } {
            Err(error) if error.code() == Some(CL_BUILD_PROGRAM_FAILURE) => {
                Err(Error::Build { log: self.get_build_log()? })
            }
            other => other,
        }
    }

    /// The build logs of every device, one after the other.
    pub fn get_build_log(&self) -> Result<String> {
        let devices = self.get_info_vec::<usize>(CL_PROGRAM_DEVICES)?;
        let log = |device| BuildInfo(self, device as _).get_info_string(CL_PROGRAM_BUILD_LOG);
        devices.into_iter().map(log).collect()
    }

    /// The `CL_PROGRAM_BUILD_*` queries.
    pub fn build_info(&self, device: Device) -> impl Info {
        BuildInfo(self, device.raw())
    }

    /// One binary per device.
    pub fn get_binaries(&self) -> Result<Vec<Vec<u8>>> {
        let sizes = self.get_info_vec::<usize>(CL_PROGRAM_BINARY_SIZES)?;
        let mut binaries: Vec<_> = sizes.into_iter().map(|size| vec![0u8; size]).collect();
        let mut pointers: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        let (size, destination) = (size_of_val(&pointers[..]), pointers.as_mut_ptr().cast());
        // SAFETY: each pointer is valid for writing the size that the driver reported.
        unsafe { self.query(CL_PROGRAM_BINARIES, size, destination, ptr::null_mut()) }?;
        Ok(binaries)
    }

    pub fn create_kernel(&self, name: &str) -> Result<Kernel> {
        let name = to_c_string(name)?;
        // SAFETY: the name is NUL-terminated.
        unsafe { create!(clCreateKernel(self.0, name.as_ptr())) }.map(Kernel)
    }
}

/// A value for `clSetKernelArg`: a number, an array of numbers, a memory object or [`Local`].
///
/// # Safety
/// The pointer is null or points at the stated number of bytes, for as long as `self` is borrowed.
pub unsafe trait Argument {
    fn as_raw_parts(&self) -> (usize, *const c_void);
}

/// That many bytes of local memory.
#[derive(Clone, Copy, Debug)]
pub struct LocalMemory(pub usize);

// SAFETY: the pointer is null.
unsafe impl Argument for LocalMemory {
    fn as_raw_parts(&self) -> (usize, *const c_void) {
        (self.0, ptr::null())
    }
}

// SAFETY: the pointer and size are those of `self`.
unsafe impl<T: Pod, const N: usize> Argument for [T; N] {
    fn as_raw_parts(&self) -> (usize, *const c_void) {
        (size_of::<Self>(), self.as_ptr().cast())
    }
}

macro_rules! impl_value_argument {
    ($($type:ty),+) => {$(
        // SAFETY: the pointer and size are those of `self`; a memory object is just its handle.
        unsafe impl Argument for $type {
            #[inline]
            fn as_raw_parts(&self) -> (usize, *const c_void) {
                (size_of::<Self>(), ptr::from_ref(self).cast())
            }
        }
    )+};
}
impl_value_argument!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, Buffer, Image);

impl Kernel {
    #[inline]
    pub fn set_arg(&self, index: cl_uint, value: &(impl Argument + ?Sized)) -> Result<()> {
        let (size, value) = value.as_raw_parts();
        // SAFETY: guaranteed by the safety contract of `Argument`.
        unsafe { call!(clSetKernelArg(self.0, index, size, value)) }
    }

    /// Sets the arguments from the first on: `kernel.set_args(&[&buffer, &3u32])`.
    pub fn set_args(&self, values: &[&dyn Argument]) -> Result<()> {
        (0..).zip(values).try_for_each(|(index, value)| self.set_arg(index, *value))
    }

    pub fn set_svm_arg(&self, index: cl_uint, memory: &Svm) -> Result<()> {
        // SAFETY: the pointer is a live allocation's.
        unsafe { call!(clSetKernelArgSVMPointer(self.0, index, memory.raw())) }
    }

    /// The `clGetKernelWorkGroupInfo` queries.
    pub fn work_group_info(&self, device: Device) -> impl Info {
        WorkGroupInfo(self, device.raw())
    }
}
