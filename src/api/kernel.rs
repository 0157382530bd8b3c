//! Kernels and their arguments.

use super::prelude::*;
use crate::backend::UsmKind;
use crate::command::ParameterKind;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateKernel(
    program: Handle<Program>,
    kernel_name: CStrPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_kernel {
    run_create_entry_point("clCreateKernel", errcode_ret, || {
        Kernel::new(program.get()?, kernel_name.get("kernel_name")?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateKernelsInProgram(
    program: Handle<Program>,
    num_kernels: cl_uint,
    kernels: *mut cl_kernel,
    num_kernels_ret: OutPointer<cl_uint>,
) -> cl_int {
    // SAFETY: `kernels` is null or writable for `num_kernels` elements.
    let output = unsafe { OutArray::new(num_kernels, kernels, num_kernels_ret) };
    run_entry_point("clCreateKernelsInProgram", || {
        let new_kernels = Kernel::create_all_kernels(program.get()?)?;
        output.check_capacity(new_kernels.len())?;
        output.write_elements(new_kernels.into_iter().map(Handle::into_raw));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCloneKernel(
    source_kernel: Handle<Kernel>,
    errcode_ret: OutPointer<cl_int>,
) -> cl_kernel {
    run_create_entry_point("clCloneKernel", errcode_ret, || Ok(source_kernel.get()?.clone_kernel()))
}

define_retain_release!(Kernel, clRetainKernel, clReleaseKernel);

/// Reads a kernel argument according to its parameter's kind. The value is never used to infer the
/// kind.
///
/// # Safety
/// `arg_value` is null or has `arg_size` bytes, which are a handle if the parameter takes one.
pub unsafe fn read_arg<'a>(
    kernel: &Kernel,
    arg_index: cl_uint,
    arg_size: usize,
    arg_value: *const c_void,
) -> Result<ArgValue<'a>> {
    /// Far above any device's `CL_DEVICE_MAX_PARAMETER_SIZE`.
    const MAX_ARG_SIZE: usize = 1 << 20;
    /// # Safety
    /// Same as `read_arg`.
    unsafe fn read_handle<'a, O>(
        arg_size: usize,
        arg_value: *const c_void,
    ) -> Result<Handle<'a, O>> {
        ensure!(
            arg_size == size_of::<cl_mem>(),
            CL_INVALID_ARG_SIZE,
            "arg_size {arg_size} is not the size of a handle"
        );
        ensure!(!arg_value.is_null(), CL_INVALID_ARG_VALUE, "arg_value is NULL");
        // SAFETY: guaranteed by the caller.
        Ok(unsafe { arg_value.cast::<Handle<O>>().read_unaligned() })
    }
    /// # Safety
    /// Same as `read_arg`.
    unsafe fn read_object<'a, T: ObjectType>(
        arg_size: usize,
        arg_value: *const c_void,
    ) -> Result<&'a Object<T>> {
        ensure!(
            !arg_value.is_null() || arg_size != size_of::<cl_mem>(),
            T::INVALID_HANDLE_ERROR,
            "arg_value is NULL, expected a {}",
            T::NAME
        );
        // SAFETY: guaranteed by the caller.
        unsafe { read_handle(arg_size, arg_value) }?.get()
    }
    // SAFETY: guaranteed by the caller.
    Ok(unsafe {
        match kernel.get_parameter_kind(arg_index)? {
            ParameterKind::Value => {
                ensure!(!arg_value.is_null(), CL_INVALID_ARG_VALUE, "arg_value is NULL");
                ensure!(
                    (1..=MAX_ARG_SIZE).contains(&arg_size),
                    CL_INVALID_ARG_SIZE,
                    "invalid arg_size {arg_size}"
                );
                ArgValue::Bytes(to_slice(arg_value.cast(), arg_size))
            }
            ParameterKind::Local => {
                ensure!(
                    arg_value.is_null(),
                    CL_INVALID_ARG_VALUE,
                    "arg_value must be NULL for a __local parameter"
                );
                ArgValue::Local(arg_size)
            }
            // NVIDIA's driver ignores `arg_size` if `arg_value` is null, so 0 is accepted too.
            ParameterKind::Buffer
                if arg_value.is_null() && [0, size_of::<cl_mem>()].contains(&arg_size) =>
            {
                ArgValue::Memory(None)
            }
            ParameterKind::Buffer | ParameterKind::Image { .. } | ParameterKind::Pipe => {
                ArgValue::Memory(read_handle(arg_size, arg_value)?.get_optional()?)
            }
            ParameterKind::Sampler => ArgValue::Sampler(read_object(arg_size, arg_value)?),
            ParameterKind::Queue => ArgValue::Queue(read_object(arg_size, arg_value).map_err(
                |error| match error.code {
                    CL_INVALID_COMMAND_QUEUE => error.with_code(CL_INVALID_DEVICE_QUEUE),
                    _ => error,
                },
            )?),
        }
    })
}

/// # Safety
/// `param_value` is null or has `param_value_size` bytes.
pub unsafe fn read_exec_info(
    kernel: &Kernel,
    param_name: cl_kernel_exec_info,
    param_value_size: usize,
    param_value: *const c_void,
) -> Result<ExecInfoValue> {
    kernel.check_svm_support()?;
    ensure!(
        !param_value.is_null() || param_value_size == 0,
        CL_INVALID_VALUE,
        "param_value is NULL"
    );
    // SAFETY: guaranteed by the caller.
    let bytes = unsafe { to_slice(param_value.cast::<u8>(), param_value_size) };
    let (address_bytes, remainder) = bytes.as_chunks();
    let read_addresses =
        || address_bytes.iter().map(|&address| Address(usize::from_ne_bytes(address))).collect();
    let (is_list, is_flag) = (remainder.is_empty(), param_value_size == size_of::<cl_bool>());
    let usm_kind = [UsmKind::Host, UsmKind::Device, UsmKind::Shared]
        .into_iter()
        .find(|kind| kind.to_exec_info() == param_name);
    match param_name {
        CL_KERNEL_EXEC_INFO_SVM_PTRS if is_list => Ok(ExecInfoValue::SvmPointers(read_addresses())),
        CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL if is_list => {
            Ok(ExecInfoValue::UsmPointers(read_addresses()))
        }
        CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT if is_list => {
            Ok(ExecInfoValue::DevicePointers(read_addresses()))
        }
        CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM if is_flag => {
            Ok(ExecInfoValue::FineGrainSystem(bytes != [0; 4]))
        }
        _ if is_flag && let Some(kind) = usm_kind => {
            Ok(ExecInfoValue::IndirectAccess(kind, bytes != [0; 4]))
        }
        _ => bail!(
            CL_INVALID_VALUE,
            "invalid param_name {param_name:#x} or param_value_size {param_value_size}"
        ),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetKernelArg(
    kernel: Handle<Kernel>,
    arg_index: cl_uint,
    arg_size: usize,
    arg_value: *const c_void,
) -> cl_int {
    run_entry_point("clSetKernelArg", || {
        let kernel = kernel.get()?;
        // SAFETY: `arg_value` is null or has `arg_size` bytes of the parameter's type.
        kernel.set_arg(arg_index, unsafe { read_arg(kernel, arg_index, arg_size, arg_value) }?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetKernelArgSVMPointer(
    kernel: Handle<Kernel>,
    arg_index: cl_uint,
    arg_value: Address,
) -> cl_int {
    run_entry_point("clSetKernelArgSVMPointer", || {
        kernel.get()?.set_arg(arg_index, ArgValue::Svm(arg_value))
    })
}

pub unsafe extern "C" fn clSetKernelArgDevicePointerEXT(
    kernel: Handle<Kernel>,
    arg_index: cl_uint,
    arg_value: cl_mem_device_address_ext,
) -> cl_int {
    run_entry_point("clSetKernelArgDevicePointerEXT", || {
        kernel.get()?.set_device_pointer_arg(arg_index, Address(arg_value as usize))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetKernelExecInfo(
    kernel: Handle<Kernel>,
    param_name: cl_kernel_exec_info,
    param_value_size: usize,
    param_value: *const c_void,
) -> cl_int {
    run_entry_point("clSetKernelExecInfo", || {
        let kernel = kernel.get()?;
        // SAFETY: `param_value` is null or has `param_value_size` bytes.
        kernel.set_exec_info(unsafe {
            read_exec_info(kernel, param_name, param_value_size, param_value)
        }?)
    })
}

define_info_query!(clGetKernelInfo(kernel: Handle<Kernel>, param_name: cl_kernel_info) => kernel.get()?.get_info(param_name));

define_info_query!(clGetKernelArgInfo(kernel: Handle<Kernel>, arg_indx: cl_uint, param_name: cl_kernel_arg_info) => {
    kernel.get()?.get_parameter_info(arg_indx, param_name)
});

define_info_query!(clGetKernelWorkGroupInfo(kernel: Handle<Kernel>, device: Handle<Device>, param_name: cl_kernel_work_group_info) => {
    kernel.get()?.get_work_group_info(device.get_optional()?, param_name)
});

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetKernelSubGroupInfo(
    kernel: Handle<Kernel>,
    device: Handle<Device>,
    param_name: cl_kernel_sub_group_info,
    input_value_size: usize,
    input_value: *const u8,
    param_value_size: usize,
    param_value: *mut c_void,
    param_value_size_ret: OutPointer<usize>,
) -> cl_int {
    // SAFETY: `input_value` is null or has `input_value_size` bytes, and `param_value` is null or
    // writable for `param_value_size` bytes.
    let (input_value, writer) = unsafe {
        (
            to_slice(input_value, input_value_size),
            InfoWriter::new(param_value_size, param_value, param_value_size_ret),
        )
    };
    // `param_value_size` determines the number of dimensions of a returned local size.
    let result_size = if param_value.is_null() && param_value_size == 0 {
        size_of::<usize>()
    } else {
        param_value_size
    };
    run_info_query("clGetKernelSubGroupInfo", writer, || {
        kernel.get()?.get_sub_group_info(
            device.get_optional()?,
            param_name,
            input_value,
            result_size,
        )
    })
}
