//! `cl_ext_float_atomics` and `cl_khr_kernel_clock`, from source on both build routes.

use super::is_native_extension;
use crate::harness::*;
use crate::tools::{require_extension, run_kernel};

/// Runs `body` with the vendor's compiler, and with clang and the translator.
fn run_on_each_route(extension: &str, body: impl FnOnce(&Fixture) -> TestResult) {
    let create_setup = || {
        Setup::with_vendor_platforms().with_variable("CLUTCH_EXTENSIONS", format!("+{extension}"))
    };
    let translating_setup = create_setup().with_variable("CLUTCH_SPIRV", "translate-all");
    run_with_setups([create_setup(), translating_setup], |fixture| {
        require_extension(fixture, extension)?;
        let is_native = is_native_extension(fixture, extension)?;
        skip_unless(!is_native, "the extension is the vendor's, with its own optional features");
        body(fixture)
    });
}

const ATOMICS_SOURCE: &str = "
    #if !defined(cl_ext_float_atomics) || !defined(__opencl_c_ext_fp64_local_atomic_min_max)
    #error a feature macro is missing
    #endif
    kernel void test(global atomic_$T *out, global atomic_int *counter) {
        local atomic_$T group_sum;
        $T id = get_global_id(0);
        if (get_local_id(0) == 0) atomic_init(&group_sum, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add_explicit(&group_sum, id, memory_order_relaxed, memory_scope_work_group);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) atomic_fetch_add(out, atomic_load(&group_sum));
        $T old = atomic_fetch_sub_explicit(out + 1, 1, memory_order_acq_rel);
        atomic_fetch_min(out + 2, old);
        atomic_fetch_max(out + 3, id);
        atomic_fetch_add(out + 4, ($T)0x1p-149f);
        atomic_fetch_add(counter, 1);
    }";

#[test]
fn float_atomics_return_old_value_and_keep_subnormals() {
    fn launch_atomics<T: clutch_client::Pod + Into<f64>>(fixture: &Fixture) -> Result<Vec<f64>> {
        let source =
            ATOMICS_SOURCE.replace("$T", if size_of::<T>() == 4 { "float" } else { "double" });
        let program = Program::build_from_source(&fixture.context, &source, "-cl-std=CL3.0")?;
        let (out, counter) =
            (fixture.create_buffer(&[T::zeroed(); 5])?, fixture.create_buffer(&[0])?);
        let kernel = program.create_kernel("test")?;
        kernel.set_args(&[&out, &counter])?;
        fixture.queue.launch(&kernel, NdRange::new([256]).with_local_size([64]))?;
        assert_eq!(fixture.read_buffer::<i32>(&counter)?, [256]);
        Ok(fixture.read_buffer::<T>(&out)?.into_iter().map(Into::into).collect())
    }
    run_on_each_route("cl_ext_float_atomics", |fixture| {
        let expected = [32640.0, -256.0, -255.0, 255.0, f32::from_bits(256).into()];
        assert_eq!(launch_atomics::<f32>(fixture)?, expected);
        assert_eq!(launch_atomics::<f64>(fixture)?, expected);
        Ok(())
    });
}

#[test]
fn program_with_only_integer_atomics_gets_no_library_code() {
    let features = ["__opencl_c_ext_fp32_global_atomic_add"];
    let source = "kernel void test(global atomic_int *p) { atomic_fetch_add(p, 1); }";
    assert_eq!(super::prepend_library(&features, source), source);
    let source = source.replace("_int", "_float");
    assert!(super::prepend_library(&features, &source).len() > source.len());
}

#[test]
fn clock_advances_between_launches() {
    const SOURCE: &str = "kernel void test(global uint *out) {
        #ifdef __opencl_c_kernel_clock_scope_device
            ulong before = clock_read_device();
            vstore2(clock_read_hilo_device().yx, 0, out);
            out[2] = before <= upsample(out[0], out[1]);
        #endif
        }";
    run_on_each_route("cl_khr_kernel_clock", |fixture| {
        let program = Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL3.0")?;
        let read_clock = || -> Result<_> {
            let words = run_kernel(fixture, &program, "test", 3)?;
            assert_eq!(words[2], 1);
            Ok([words[0].cast_unsigned(), words[1].cast_unsigned()])
        };
        assert!(read_clock()? < read_clock()?);
        Ok(())
    });
}
