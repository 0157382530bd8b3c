//! SPIR-V assembly modules: snapshots of the emitted OpenCL C, and its results.

use expect_test::expect_file;

use crate::tools::{
    assemble_module, build_from_spirv, compile_to_spirv, include_assembly, run_kernel,
    run_translated, translate_module,
};

macro_rules! define_module_tests {
    ($($name:ident: $expected:expr;)+) => {$(
        mod $name {
            use super::*;

            #[test]
            fn matches_snapshot() {
                let translation = translate_module(&assemble_module(include_assembly!($name))).unwrap();
                expect_file![concat!("snapshots/", stringify!($name), ".cl")]
                    .assert_eq(&translation.source);
            }

            #[test]
            fn computes_expected_results() {
                run_translated(|fixture| {
                    if stringify!($name) == "pointers" {
                        // The other branches on a pointer's tag dereference invalid addresses.
                        fixture.skip_on_llvmpipe("executes loads in branches that are not taken")?;
                    }
                    let program = build_from_spirv(fixture, &assemble_module(include_assembly!($name)))?;
                    assert_eq!(run_kernel(fixture, &program, "test", $expected.len())?, $expected);
                    Ok(())
                });
            }
        }
    )+};
}

define_module_tests! {
    arithmetic: [2, -1, 2, 2, -1, 1, 1, 1, 1, -1, 6, 3 << 30, 31, 1];
    control: [7, 2, 3];
    pointers: [8, 3, 4];
    specialization: [24, 6, 2, 10];
    variables: [7, 3, 4];
}

#[test]
fn inferable_pointers_are_not_tagged() {
    let source = "int *next(int *p) { return p + 1; }
        int sum(int *p) { int *q = p; return *q + *next(q); }
        kernel void test(global int *g, local int *l) { int array[2] = {g[2], g[3]}; *g = sum(g) + sum(l) + sum(array); }";
    let translation = translate_module(&compile_to_spirv(source, "-O0 -cl-std=CL2.0")).unwrap();
    assert!(!translation.source.contains("ulong)"), "{}", translation.source);
    assert_eq!(translation.source.matches("_sum(__").count(), 3);
}

#[test]
fn contraction_is_disabled_only_for_kernels_that_request_it() {
    let source = "float scale(float x) { return 3 * x; }
        kernel void fused(global float *p) { *p = p[1] * p[2] + p[3]; }
        kernel void exact(global float *p) { float product = scale(*p) * p[1]; *p = product + p[2]; }";
    let source = translate_module(&compile_to_spirv(source, "-O0")).unwrap().source;
    let is_contraction_off = |name: &str| {
        let mut functions = source.split("\nstatic ");
        let function = functions.find(|text| text.lines().next().unwrap().contains(name));
        function.unwrap().contains("FP_CONTRACT OFF")
    };
    assert_eq!(["_scale(", "_exact(", "_fused("].map(is_contraction_off), [true, true, false]);
}

#[test]
fn constants_over_device_limit_move_to_global_memory() {
    let source = "constant int table[1 << 19] = {5, 6};
        kernel void test(global int *out) { out[0] = table[out[1] + 1]; out[1] = table[out[1] + 500000]; }";
    run_translated(|fixture| {
        let module = compile_to_spirv(source, "-O0");
        assert!(translate_module(&module).unwrap().globals.is_some());
        assert_eq!(run_kernel(fixture, &build_from_spirv(fixture, &module)?, "test", 2)?, [6, 0]);
        Ok(())
    });
}
