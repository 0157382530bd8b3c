//! Programs.

use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithSource(
    context: Handle<Context>,
    count: cl_uint,
    strings: *const *const u8,
    lengths: *const usize,
    errcode_ret: OutPointer<cl_int>,
) -> cl_program {
    run_create_entry_point("clCreateProgramWithSource", errcode_ret, || {
        let context = context.get()?;
        // SAFETY: `strings` and `lengths` are null or have `count` elements.
        let (strings, lengths) =
            unsafe { (to_slice(strings, count as usize), to_slice(lengths, count as usize)) };
        ensure!(
            !strings.is_empty() && !strings.contains(&std::ptr::null()),
            CL_INVALID_VALUE,
            "count {count} is 0, or strings or one of its elements is NULL"
        );
        let mut source = Vec::new();
        for (index, &string) in strings.iter().enumerate() {
            // SAFETY: `string` has `length` bytes, or is NUL-terminated if no length is given.
            let text = unsafe {
                match lengths.get(index) {
                    Some(&length @ 1..) => to_slice(string, length),
                    _ => std::ffi::CStr::from_ptr(string.cast()).to_bytes(),
                }
            };
            // Applications often include the NUL terminator in the length.
            source.extend_from_slice(&text[..memchr::memchr(0, text).unwrap_or(text.len())]);
        }
        Ok(Program::from_source(context, source))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithIL(
    context: Handle<Context>,
    il: *const u8,
    length: usize,
    errcode_ret: OutPointer<cl_int>,
) -> cl_program {
    // SAFETY: `il` is null or has `length` bytes.
    let il = unsafe { to_slice(il, length) };
    run_create_entry_point("clCreateProgramWithIL", errcode_ret, || {
        Program::from_il(context.get()?, il)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithBinary(
    context: Handle<Context>,
    num_devices: cl_uint,
    device_list: *const Handle<Device>,
    lengths: *const usize,
    binaries: *const *const u8,
    binary_status: *mut cl_int,
    errcode_ret: OutPointer<cl_int>,
) -> cl_program {
    run_create_entry_point("clCreateProgramWithBinary", errcode_ret, || {
        let context = context.get()?;
        // SAFETY: each array is null or has `num_devices` elements, and `binaries[i]` has
        // `lengths[i]` bytes.
        let (device_list, binaries, output) = unsafe {
            let (device_list, lengths) = (
                resolve_nonempty_handles("device_list", device_list, num_devices)?,
                to_checked_slice("lengths", lengths, num_devices, CL_INVALID_VALUE)?,
            );
            let binaries = to_checked_slice("binaries", binaries, num_devices, CL_INVALID_VALUE)?
                .iter()
                .zip(lengths)
                .map(|(&binary, &length)| to_slice(binary, length));
            (device_list, binaries, OutArray::new(num_devices, binary_status, OutPointer::NULL))
        };
        let mut status_codes = Vec::new();
        let program = Program::from_binaries(
            context,
            &device_list.into_iter().zip(binaries).collect::<Vec<_>>(),
            |status| status_codes.push(status),
        );
        output.write_elements(status_codes.into_iter());
        program
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCreateProgramWithBuiltInKernels(
    context: Handle<Context>,
    num_devices: cl_uint,
    device_list: *const Handle<Device>,
    kernel_names: CStrPointer,
    errcode_ret: OutPointer<cl_int>,
) -> cl_program {
    run_create_entry_point("clCreateProgramWithBuiltInKernels", errcode_ret, || {
        let context = context.get()?;
        // SAFETY: `device_list` is null or has `num_devices` elements.
        let device_list =
            unsafe { resolve_nonempty_handles("device_list", device_list, num_devices) }?;
        Program::from_built_in_kernels(context, &device_list, kernel_names.get("kernel_names")?)
    })
}

define_retain_release!(Program, clRetainProgram, clReleaseProgram);

/// Builds are synchronous, so `pfn_notify` is called immediately if the build was started.
///
/// # Safety
/// Same as [`bind_callback`].
unsafe fn notify_build_complete(
    program: &Program,
    pfn_notify: Option<ObjectCallback>,
    user_data: Address,
    result: Result<()>,
) -> Result<()> {
    let was_started = result.as_ref().err().is_none_or(|error| {
        matches!(
            error.code,
            CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE
        )
    });
    if was_started && let Some(callback) = pfn_notify {
        // SAFETY: guaranteed by the caller.
        let notify = unsafe { bind_callback(callback, program, user_data) };
        notify();
    }
    result
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clBuildProgram(
    program: Handle<Program>,
    num_devices: cl_uint,
    device_list: *const Handle<Device>,
    options: CStrPointer,
    pfn_notify: Option<ObjectCallback>,
    user_data: Address,
) -> cl_int {
    run_entry_point("clBuildProgram", || {
        // SAFETY: `device_list` is null or has `num_devices` elements.
        let (program, device_list) = (program.get()?.to_arc(), unsafe {
            resolve_handles("device_list", device_list, num_devices)
        }?);
        check_user_data(pfn_notify.is_some(), user_data)?;
        let result = program.build(&device_list, options.get_optional());
        // SAFETY: this call registers `pfn_notify` for `program` and `user_data`.
        unsafe { notify_build_complete(&program, pfn_notify, user_data, result) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clCompileProgram(
    program: Handle<Program>,
    num_devices: cl_uint,
    device_list: *const Handle<Device>,
    options: CStrPointer,
    num_input_headers: cl_uint,
    input_headers: *const Handle<Program>,
    header_include_names: *const CStrPointer,
    pfn_notify: Option<ObjectCallback>,
    user_data: Address,
) -> cl_int {
    run_entry_point("clCompileProgram", || {
        let program = program.get()?.to_arc();
        // SAFETY: each array is null or has as many elements as its count parameter specifies.
        let (device_list, header_include_names, input_headers) = unsafe {
            (
                resolve_handles("device_list", device_list, num_devices)?,
                to_checked_slice(
                    "header_include_names",
                    header_include_names,
                    num_input_headers,
                    CL_INVALID_VALUE,
                )?,
                resolve_handles("input_headers", input_headers, num_input_headers)?,
            )
        };
        check_user_data(pfn_notify.is_some(), user_data)?;
        let named_headers = header_include_names
            .iter()
            .zip(input_headers)
            .map(|(name, header)| Ok((name.get("an element of header_include_names")?, header)))
            .collect::<Result<Vec<_>>>()?;
        let result = program.compile(
            &device_list,
            options.get_optional().unwrap_or_default(),
            &named_headers,
        );
        // SAFETY: this call registers `pfn_notify` for `program` and `user_data`.
        unsafe { notify_build_complete(&program, pfn_notify, user_data, result) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clLinkProgram(
    context: Handle<Context>,
    num_devices: cl_uint,
    device_list: *const Handle<Device>,
    options: CStrPointer,
    num_input_programs: cl_uint,
    input_programs: *const Handle<Program>,
    pfn_notify: Option<ObjectCallback>,
    user_data: Address,
    errcode_ret: OutPointer<cl_int>,
) -> cl_program {
    // A failed link also returns its program, so that the application can read the build log.
    let mut handle = std::ptr::null_mut();
    errcode_ret.set(run_entry_point("clLinkProgram", || {
        let context = context.get()?;
        // SAFETY: each array is null or has as many elements as its count parameter specifies.
        let (device_list, input_programs) = unsafe {
            (
                resolve_handles("device_list", device_list, num_devices)?,
                resolve_nonempty_handles("input_programs", input_programs, num_input_programs)?,
            )
        };
        check_user_data(pfn_notify.is_some(), user_data)?;
        let (program, result) = Program::link(
            context,
            &device_list,
            options.get_optional().unwrap_or_default(),
            &input_programs,
        )?;
        handle = Handle::into_raw(program.clone());
        // SAFETY: this call registers `pfn_notify` for `program` and `user_data`.
        unsafe { notify_build_complete(&program, pfn_notify, user_data, result) }
    }));
    handle
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetProgramSpecializationConstant(
    program: Handle<Program>,
    spec_id: cl_uint,
    spec_size: usize,
    spec_value: *const u8,
) -> cl_int {
    // SAFETY: `spec_value` is null or has `spec_size` bytes.
    let spec_value = unsafe { to_slice(spec_value, spec_size) };
    run_entry_point("clSetProgramSpecializationConstant", || {
        program.get()?.set_specialization_constant(spec_id, spec_value)
    })
}

/// The callback runs after the destructors of program-scope variables, which only OpenCL C++ has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clSetProgramReleaseCallback(
    program: Handle<Program>,
    _pfn_notify: Option<ObjectCallback>,
    _user_data: Address,
) -> cl_int {
    run_entry_point("clSetProgramReleaseCallback", || {
        program.get().and(Err(error!(
            CL_INVALID_OPERATION,
            "no device supports destructors of program-scope variables"
        )))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetProgramInfo(
    program: Handle<Program>,
    param_name: cl_program_info,
    param_value_size: usize,
    param_value: *mut c_void,
    param_value_size_ret: OutPointer<usize>,
) -> cl_int {
    // SAFETY: `param_value` is null or writable for `param_value_size` bytes.
    let writer = unsafe { InfoWriter::new(param_value_size, param_value, param_value_size_ret) };
    if param_name != CL_PROGRAM_BINARIES {
        return run_info_query("clGetProgramInfo", writer, || program.get()?.get_info(param_name));
    }
    run_entry_point("clGetProgramInfo", || {
        let binaries = program.get()?.get_binaries()?;
        writer.report_size(binaries.len() * size_of::<*mut u8>())?;
        // SAFETY: `param_value` has one pointer per device, each null or writable for that device's
        // binary.
        unsafe {
            let destinations =
                to_slice(param_value.cast::<*mut u8>(), binaries.len()).iter().zip(&binaries);
            destinations.filter(|(destination, _)| !destination.is_null()).for_each(
                |(destination, binary)| destination.copy_from(binary.as_ptr(), binary.len()),
            );
        }
        Ok(())
    })
}

define_info_query!(clGetProgramBuildInfo(program: Handle<Program>, device: Handle<Device>, param_name: cl_program_build_info) => {
    program.get()?.get_build_info(device.get()?, param_name)
});
