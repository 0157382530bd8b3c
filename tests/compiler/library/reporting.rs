//! The reported version, extension list and macros are consistent with the compiler.

use std::ffi::c_void;

use opencl_sys::cl_function_types::clGetKernelSuggestedLocalWorkSize_t as SuggestLocalSizeFn;

use super::{DOT_PRODUCT, is_native_extension, select_dot_product_options};
use crate::harness::*;
use crate::tools::{require_opencl_3, run_kernel};

#[test]
fn hiding_extension_removes_macros_functions_and_version() {
    const MACRO_SOURCE: &str = "kernel void test(global int *out) {
        #ifdef cl_khr_integer_dot_product
            out[0] = 1;
        #endif
        #ifdef __opencl_c_integer_dot_product_input_4x8bit_packed
            out[1] = dot_4x8packed_ss_int(1, 1);
        #endif
        }";
    const CALL_SOURCE: &str =
        "kernel void test(global int *out) { *out = dot_4x8packed_ss_int(1, 1); }";
    let hidden_setup = Setup::with_vendor_platforms()
        .with_variable("CLUTCH_EXTENSIONS", format!("-{DOT_PRODUCT}"));
    run_with_setups(
        [Setup::with_vendor_platforms(), hidden_setup],
        require_opencl_3(|fixture| {
            let is_reported = std::env::var_os("CLUTCH_EXTENSIONS").is_none();
            assert_eq!(fixture.device.has_extension(DOT_PRODUCT)?, is_reported);
            let options = select_dot_product_options(fixture)?;
            let program = Program::build_from_source(&fixture.context, MACRO_SOURCE, options)?;
            assert_eq!(run_kernel(fixture, &program, "test", 2)?, [i32::from(is_reported); 2]);
            // A vendor's compiler declares its native functions even if the extension is hidden.
            assert_eq!(
                Program::build_from_source(&fixture.context, CALL_SOURCE, options).is_ok(),
                is_reported || is_native_extension(fixture, DOT_PRODUCT)?
            );

            let is_3_1 =
                fixture.device.get_info::<cl_uint>(CL_DEVICE_NUMERIC_VERSION)? >> 12 == 3 << 10 | 1;
            assert_eq!(
                is_3_1,
                is_reported && fixture.device.has_extension("cl_khr_subgroup_rotate")?
            );
            assert_eq!(
                fixture.device.get_info_string(CL_DEVICE_VERSION)?.starts_with("OpenCL 3.1 "),
                is_3_1
            );
            if is_3_1 {
                let source = "kernel void test(global int *out) {
                out[0] = __OPENCL_C_VERSION__; out[1] = __OPENCL_VERSION__; out[2] = CL_VERSION_3_1; }";
                let program =
                    Program::build_from_source(&fixture.context, source, "-cl-std=CL3.1")?;
                let reloaded = Program::from_binary(
                    &fixture.context,
                    fixture.device,
                    &program.get_binaries()?[0],
                )?;
                reloaded.build("-cl-std=CL3.1")?;
                assert_eq!(run_kernel(fixture, &reloaded, "test", 3)?, [310; 3]);
            }
            Ok(())
        }),
    );
}

#[test]
fn launch_uses_suggested_local_size() {
    const SOURCE: &str = "kernel void test(global ulong *out) {
        if (get_global_id(0) + get_global_id(1) < 1) vstore2((ulong2)(get_local_size(0), get_local_size(1)), 0, out);
    }";
    run_plain(|fixture| {
        let kernel =
            Program::build_from_source(&fixture.context, SOURCE, "")?.create_kernel("test")?;
        let out = fixture.create_buffer(&[0usize; 2])?;
        kernel.set_arg(0, &out)?;
        let platform = fixture.device.platform()?;
        let function = platform.get_extension_function("clGetKernelSuggestedLocalWorkSizeKHR")?;
        for global_size in [[4096, 1], [113, 12], [1, 1000], [1031, 1]] {
            // Two launches, so that the kernel caches the validated launch.
            for _ in 0..2 {
                fixture.queue.launch(&kernel, global_size)?;
            }
            let mut suggested = [0; 2];
            let (queue, sizes, suggested_pointer) =
                (fixture.queue.raw(), global_size.as_ptr(), suggested.as_mut_ptr());
            // SAFETY: the extension specifies this signature, and each array has two elements.
            let code = unsafe {
                let suggest_local_size =
                    std::mem::transmute::<*mut c_void, SuggestLocalSizeFn>(function).unwrap();
                suggest_local_size(queue, kernel.raw(), 2, null(), sizes, suggested_pointer)
            };
            assert_eq!(code, CL_SUCCESS);
            fixture.queue.launch(&kernel, global_size)?;
            assert_eq!(fixture.read_buffer::<usize>(&out)?, suggested);
        }
        Ok(())
    });
}
