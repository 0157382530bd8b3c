//! Modules that import OpenCL C built-in functions by their mangled names, and depth images.

use crate::harness::*;
use crate::programs::{compile_object, link_programs};
use crate::tools::{
    assemble_module, build_from_spirv, compile_to_spirv, create_full_target,
    require_emulated_pointers, require_extension, run_kernel, run_tool_pipeline, run_translated,
    translate_for_target, translate_module,
};

/// Compiles `source` so that every call of a built-in function remains an import. The temporary
/// prefix `_Q` prevents llvm-spirv from recognizing the mangled names.
fn compile_to_imports(source: &str, options: &str) -> Vec<u8> {
    let clang = format!("clang -S -target spir64 -emit-llvm -O0 -w -x cl {options}");
    let assembly = String::from_utf8(run_tool_pipeline(source, &[&clang])).unwrap();
    let assembly = assembly.replace("@_Z", "@_Q").replace("@__to_", "@_Qto_");
    let commands =
        ["clang -c -target spir64 -emit-llvm -O0 -w -x ir", "llvm-spirv --spirv-max-version=1.4"];
    let mut module = run_tool_pipeline(&assembly, &commands);
    for index in (0..module.len() - 3).step_by(4) {
        match module[index..index + 3] {
            [b'_', b'Q', b't'] => module[index + 1] = b'_',
            [b'_', b'Q', b'1'..=b'9'] => module[index + 1] = b'Z',
            _ => {}
        }
    }
    assert!(module.windows(2).any(|bytes| bytes == b"_Z"));
    module
}

#[test]
fn imported_built_ins_match_vendor_results() {
    run_translated(|fixture| {
        require_extension(fixture, "cl_khr_fp64")?;
        require_extension(fixture, "cl_khr_int64_extended_atomics")?;
        let source = format!(
            "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable\n{}",
            include_str!("../kernels/imports.cl")
        );
        let program = build_from_spirv(fixture, &compile_to_imports(&source, ""))?;
        crate::differential::assert_matches_vendor(fixture, &source, &[("imports", program)])
    });
}

#[test]
fn imported_c11_atomics_and_address_queries_run() {
    const SOURCE: &str = "kernel void test(global int *out) {
        global atomic_int *counter = (global atomic_int *)out;
        global atomic_flag *flag = (global atomic_flag *)(out + 1);
        local int shared;
        int expected = 1;
        atomic_init(counter, 5);
        out[2] = atomic_fetch_min(counter, -3);
        out[3] = atomic_compare_exchange_strong(counter, &expected, 9);
        out[4] = expected;
        out[5] = atomic_compare_exchange_strong_explicit(
            counter, &expected, 9, memory_order_relaxed, memory_order_relaxed);
        atomic_store(counter, atomic_load(counter) + 1);
        out[6] = 10 * atomic_flag_test_and_set(flag);
        out[6] += atomic_flag_test_and_set(flag);
        atomic_flag_clear(flag);
        work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device);
        int *pointers[] = {&expected, &shared, out};
        for (int i = 0; i < 3; i++) {
            int *p = pointers[i];
            out[7 + i] = !!to_private(p) + 2 * !!to_local(p) + 4 * !!to_global(p);
        }
        out[10] = get_fence(pointers[1]) == CLK_LOCAL_MEM_FENCE;
    }";
    run_translated(|fixture| {
        require_emulated_pointers(fixture)?;
        let program = build_from_spirv(fixture, &compile_to_imports(SOURCE, "-cl-std=CL2.0"))?;
        assert_eq!(run_kernel(fixture, &program, "test", 11)?, [10, 0, 5, 0, -3, 1, 1, 1, 2, 4, 1]);
        Ok(())
    });
}

#[test]
fn imported_image_functions_match_vendor_results() {
    run_translated(|fixture| {
        fixture.require_images()?;
        let program = build_from_spirv(
            fixture,
            &compile_to_imports(include_str!("../kernels/images.cl"), ""),
        )?;
        crate::differential::assert_filter_matches_vendor(fixture, &[("imports", program)])
    });
}

#[test]
fn imported_group_and_integer_functions_keep_their_names() {
    const CALLS: &str = "work_group_all(i) work_group_broadcast(i,1,2) work_group_reduce_min(i)
        work_group_scan_exclusive_add(f) sub_group_any(i) sub_group_broadcast(f,1) sub_group_elect()
        sub_group_ballot(i).x sub_group_shuffle_up(i,1) sub_group_non_uniform_reduce_mul(f)
        sub_group_non_uniform_scan_inclusive_logical_xor(i) sub_group_clustered_reduce_max(i,4)
        sub_group_ballot_bit_count((uint4)i) sub_group_rotate(i,1) get_sub_group_id()
        get_sub_group_lt_mask().x bit_reverse(i) bitfield_extract_signed(i,1,2)
        dot_4x8packed_su_int(i,i) dot_acc_sat_4x8packed_uu_uint(i,i,i)";
    let statements: String =
        CALLS.split_whitespace().map(|call| format!("*out += {call};")).collect();
    let source = format!("kernel void test(global int *out, int i, float f) {{ {statements} }}");
    let module = compile_to_imports(&source, "-cl-std=CL2.0");
    let emitted = translate_for_target(&create_full_target(), &module).unwrap().source;
    for call in CALLS.split_whitespace() {
        let name = call.split_inclusive('(').next().unwrap();
        assert!(emitted.contains(name), "no {name} in {emitted}");
    }
}

#[test]
fn linked_definition_overrides_imported_built_in() {
    const DEFINITION: &str = "
        OpDecorate %abs LinkageAttributes \"_Z3absi\" Export
        %unary = OpTypeFunction %uint %uint
        %abs = OpFunction %uint None %unary
        %x = OpFunctionParameter %uint
        %entry = OpLabel
        OpReturnValue %7
        OpFunctionEnd";
    run_translated(|fixture| {
        let create_object =
            |module: &[u8]| compile_object(Program::from_il(&fixture.context, module)?, c"");
        let source = "kernel void test(global int *out) { *out = abs(*out - 3); }";
        let caller = create_object(&compile_to_imports(source, ""))?;
        let callee = create_object(&assemble_module(DEFINITION))?;
        for (inputs, expected) in [(&[&caller][..], 3), (&[&caller, &callee], 7)] {
            assert_eq!(
                run_kernel(fixture, &link_programs(fixture, inputs, c"").0, "test", 1)?,
                [expected]
            );
        }
        Ok(())
    });
}

#[test]
fn unknown_mangled_import_is_reported_as_undefined() {
    let source = "__attribute__((overloadable)) int atomic_own(int);
        kernel void test(global int *out) { *out = atomic_own(1); }";
    let error =
        translate_module(&compile_to_imports(source, "")).map(|_| ()).unwrap_err().to_string();
    assert!(error.contains("_Z10atomic_owni is not defined"), "{error}");
}

const DEPTH_SOURCE: &str = "
    constant sampler_t nearest = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    kernel void test(global float *out, read_only image2d_depth_t image) {
        out[0] = read_imagef(image, nearest, (int2)(1, 0));
        out[1] = read_imagef(image, (int2)(0, 0));
    }
    kernel void copy(write_only image2d_depth_t to, read_only image2d_array_depth_t from) {
        write_imagef(to, (int2)(0), read_imagef(from, nearest, (float4)(0)));
    }";

#[test]
fn depth_image_functions_are_emitted_as_valid_opencl_c() {
    let emitted =
        translate_module(&compile_to_spirv(DEPTH_SOURCE, "-O0 -cl-std=CL2.0")).unwrap().source;
    let assembly =
        run_tool_pipeline(&emitted, &["clang -S -target spir64 -emit-llvm -cl-std=CL2.0 -w -x cl"]);
    assert!(String::from_utf8(assembly).unwrap().contains("read_imagef20ocl_image2d_depth_ro"));
}

#[test]
fn depth_image_read_returns_pixel_values() {
    run_translated(|fixture| {
        require_extension(fixture, "cl_khr_depth_images")?;
        let kernel =
            build_from_spirv(fixture, &compile_to_spirv(DEPTH_SOURCE, "-O0 -cl-std=CL2.0"))?
                .create_kernel("test")?;
        let format =
            cl_image_format { image_channel_order: CL_DEPTH, image_channel_data_type: CL_FLOAT };
        let (descriptor, depths) =
            (create_image_descriptor(CL_MEM_OBJECT_IMAGE2D, [2, 1, 1]), [0.25_f32, 0.5]);
        let (context, pixels) = (fixture.context.raw(), as_void_ptr(&depths).cast_mut());
        let image = Image(
            cl_new!(Memory: clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &descriptor, pixels))?,
        );
        let out = fixture.create_buffer(&[0_f32; 2])?;
        kernel.set_args(&[&out, &image])?;
        fixture.queue.launch(&kernel, 1)?;
        assert_eq!(fixture.read_buffer::<f32>(&out)?, [0.5, 0.25]);
        Ok(())
    });
}
