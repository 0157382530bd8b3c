//! Sub-groups, dot products, bit fields and half precision. A device test expects results if the
//! device has the extensions, and a build error otherwise.

use clutch_compiler::clang::{Source, Toolchain};
use clutch_compiler::{self as compiler, Options, Target, Translation};
use expect_test::expect_file;
use spirv::Capability;

use crate::harness::*;
use crate::tools::{
    assemble_module, build_from_spirv, compile_to_spirv, create_full_target, has_sub_groups,
    include_assembly, include_kernel, require_build, run_kernel, run_translated,
    translate_for_target, translate_module,
};

fn create_target_without(extension: &str) -> Target {
    let mut target = create_full_target();
    target.extensions.retain(|name| name != extension);
    target
}

#[track_caller]
fn assert_module_rejected(target: &Target, module: &[u8], fragments: &[&str]) {
    let message = translate_for_target(target, module).map(|_| ()).unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{message}");
}

macro_rules! define_module_tests {
    ($($name:ident: $extensions:expr => $expected:expr;)+) => {$(
        mod $name {
            use super::*;

            #[test]
            fn matches_snapshot() {
                let translation = translate_for_target(&create_full_target(), &assemble_module(include_assembly!($name)));
                expect_file![concat!("snapshots/", stringify!($name), ".cl")]
                    .assert_eq(&translation.unwrap().source);
            }

            #[test]
            fn computes_expected_results_or_is_rejected() {
                run_translated(|fixture| {
                    if stringify!($name) == "integers" {
                        fixture.skip_on_llvmpipe("aborts when it compiles as_uchar4 of a constant")?;
                    }
                    let reported = fixture.device.extensions()?;
                    // On a device without sub-groups, each work-item is its own.
                    let is_emulated = stringify!($name) == "sub_groups" && !has_sub_groups(fixture)?;
                    let has_extensions = is_emulated || $extensions.iter().all(|name| reported.contains(&format!("cl_khr_{name}")));
                    let result = build_from_spirv(fixture, &assemble_module(include_assembly!($name)));
                    let program = require_build(has_extensions, &$extensions.join(" or "), result)?;
                    assert_eq!(run_kernel(fixture, &program, "test", $expected.len())?, $expected);
                    Ok(())
                });
            }
        }
    )+};
}

define_module_tests! {
    halves: ["fp16"] => [2048, 2050, 2048, 9, 2, 58, 0];
    integers: ["integer_dot_product", "extended_bit_ops"]
        => [64779, 11, -245, i32::MAX, 0x7FFF, -1, 23, 0, -1, 3 << 29];
    sub_groups: ["subgroup_ballot", "subgroup_clustered_reduce", "subgroup_rotate"]
        => [7, 1, 0x7FFF, 5, 0];
}

/// An instruction of each extension, with the capability that reports it.
const INSTRUCTIONS: [(&str, Capability, &str); 10] = {
    use Capability::*;
    [
        ("subgroup_non_uniform_vote", GroupNonUniformVote, "OpGroupNonUniformElect %bool %3"),
        ("subgroup_ballot", GroupNonUniformBallot, "OpGroupNonUniformBroadcastFirst %uint %3 %1"),
        (
            "subgroup_non_uniform_arithmetic",
            GroupNonUniformArithmetic,
            "OpGroupNonUniformIMul %uint %3 Reduce %1",
        ),
        (
            "subgroup_clustered_reduce",
            GroupNonUniformClustered,
            "OpGroupNonUniformIMul %uint %3 ClusteredReduce %1 %2",
        ),
        ("subgroup_shuffle", GroupNonUniformShuffle, "OpGroupNonUniformShuffleXor %uint %3 %1 %1"),
        (
            "subgroup_shuffle_relative",
            GroupNonUniformShuffleRelative,
            "OpGroupNonUniformShuffleUp %uint %3 %1 %1",
        ),
        ("subgroup_rotate", GroupNonUniformRotateKHR, "OpGroupNonUniformRotateKHR %uint %3 %1 %1"),
        ("integer_dot_product", DotProduct, "OpUDot %uint %1 %2 PackedVectorFormat4x8Bit"),
        ("extended_bit_ops", BitInstructions, "OpBitFieldUExtract %uint %1 %2 %3"),
        ("kernel_clock", ShaderClockKHR, "OpReadClockKHR %uint2 %1"),
    ]
};

fn assemble_instruction(instruction: &str) -> Vec<u8> {
    assemble_module(&format!("KERNEL\n%x = {instruction}\nRESULTS"))
}

#[test]
fn capability_and_instructions_require_their_extension() {
    for (name, capability, instruction) in INSTRUCTIONS {
        let (extension, module) = (format!("cl_khr_{name}"), assemble_instruction(instruction));
        let reports_capability =
            |target: &Target| target.get_capabilities(true, true).contains(&(capability as u32));
        assert!(
            reports_capability(&create_full_target())
                && !reports_capability(&create_target_without(&extension)),
            "{extension}"
        );
        translate_for_target(&create_full_target(), &module).unwrap();
        let opcode = instruction.split(' ').next().unwrap();
        assert_module_rejected(
            &create_target_without(&extension),
            &module,
            &[opcode, &format!("lacks {extension}")],
        );
    }
    let rotate = c"SPV_KHR_subgroup_rotate";
    assert!(create_full_target().get_spirv_extensions().contains(&rotate));
    assert!(
        !create_target_without("cl_khr_subgroup_rotate").get_spirv_extensions().contains(&rotate)
    );
}

#[test]
fn only_native_extensions_raise_language_standard() {
    let library_target =
        Target { library_extensions: create_full_target().extensions, ..create_full_target() };
    let get_standards = |instruction| {
        let module = assemble_instruction(instruction);
        [&create_full_target(), &library_target]
            .map(|target| translate_for_target(target, &module).unwrap().standard)
    };
    for (_, _, instruction) in INSTRUCTIONS {
        assert_eq!(get_standards(instruction), ["CL3.0", "CL1.2"], "{instruction}");
    }
    assert_eq!(get_standards("OpGroupIAdd %uint %2 Reduce %1"), ["CL3.0"; 2]);
}

#[test]
fn unused_extensions_do_not_affect_translation() {
    for source in [
        include_kernel!(control),
        include_kernel!(floats),
        include_kernel!(integers),
        include_kernel!(memory),
    ] {
        let module = compile_to_spirv(source, "-O0");
        let [plain, full] =
            [translate_module(&module), translate_for_target(&create_full_target(), &module)]
                .map(|result| result.unwrap());
        assert_eq!((plain.source, plain.standard), (full.source, full.standard));
    }
}

#[test]
fn invalid_operands_are_rejected() {
    let cases = [
        ("OpGroupNonUniformElect %bool %2", "this instruction requires Subgroup scope"),
        ("OpGroupNonUniformElect %uint %3", "invalid result type uint"),
        ("OpGroupNonUniformAll %bool %3 %1", "invalid operand type uint"),
        ("OpGroupNonUniformInverseBallot %bool %3 %1", "invalid operand type uint"),
        ("OpGroupNonUniformFAdd %float %3 Reduce %1", "expected float, found uint"),
        ("OpGroupNonUniformIAdd %uint %3 ClusteredReduce %1", "expected 2 operands"),
        ("OpGroupNonUniformIAdd %uint %3 Reduce %1 %2", "expected 1 operands"),
        ("OpGroupIAdd %uint %3 ClusteredReduce %1", "ClusteredReduce is not supported"),
        ("OpGroupNonUniformQuadSwap %uint %3 %1 %0", "not supported"),
        ("OpGroupNonUniformShuffle %uint %3 %1 %out", "found a global pointer"),
        ("OpSDot %float %1 %2", "invalid result type float"),
        ("OpSDotAccSat %ushort %1 %2 %3", "expected ushort, found uint"),
        ("OpBitFieldInsert %uint2 %1 %2 %3 %4", "expected uint2, found uint"),
        ("OpReadClockKHR %uint %1", "invalid clock result type uint"),
    ];
    for (instruction, reason) in cases {
        let opcode = instruction.split(' ').next().unwrap();
        assert_module_rejected(
            &create_full_target(),
            &assemble_instruction(instruction),
            &[opcode, reason],
        );
    }
    let module = assemble_module(include_assembly!(sub_groups));
    let extension = "cl_khr_subgroup_extended_types";
    assert_module_rejected(
        &create_target_without(extension),
        &module,
        &["OpGroupBroadcast", extension],
    );
}

#[test]
fn required_sub_group_size_matches_device_or_is_forwarded() {
    let create_module_with_size = |size| {
        assemble_module(&format!("OpExecutionMode %test SubgroupSize {size}\nKERNEL\nRESULTS"))
    };
    let mut target = create_full_target();
    assert!(
        !translate_for_target(&target, &create_module_with_size(32))
            .unwrap()
            .source
            .contains("reqd")
    );
    assert_module_rejected(
        &target,
        &create_module_with_size(8),
        &["OpEntryPoint", "lacks sub-groups of 8"],
    );
    target.extensions.push("cl_intel_required_subgroup_size".into());
    let source = translate_for_target(&target, &create_module_with_size(8)).unwrap().source;
    assert!(source.contains("intel_reqd_sub_group_size(8)"), "{source}");
}

#[test]
fn launches_have_required_sub_group_count() {
    run_translated(|fixture| {
        let module = assemble_module(
            "OpExecutionMode %test SubgroupsPerWorkgroup 2
            OpDecorate %count BuiltIn NumSubgroups
            %input = OpTypePointer Input %uint
            %count = OpVariable %input Input
            KERNEL\n%x = OpLoad %uint %count\nRESULTS %x",
        );
        let program = require_build(
            has_sub_groups(fixture)?,
            "sub-groups",
            build_from_spirv(fixture, &module),
        )?;
        let (kernel, out) = (program.create_kernel("test")?, fixture.create_buffer(&[0])?);
        kernel.set_arg(0, &out)?;
        let mut required_count = 0_usize;
        let (name, value_pointer) =
            (CL_KERNEL_COMPILE_NUM_SUB_GROUPS, as_mut_void_ptr(&mut required_count));
        let (raw_kernel, device) = (kernel.raw(), fixture.device.raw());
        cl!(clGetKernelSubGroupInfo(
            raw_kernel,
            device,
            name,
            0,
            null(),
            8,
            value_pointer,
            null_mut()
        ))?;
        assert_eq!(required_count, 2);
        fixture.queue.launch(&kernel, 1 << 14)?;
        assert_eq!(fixture.read_buffer::<i32>(&out)?, [2]);
        assert_rejected! {
            CL_INVALID_WORK_GROUP_SIZE: fixture.queue.launch(&kernel, NdRange::new([4]).with_local_size([1]));
            CL_INVALID_WORK_GROUP_SIZE: fixture.queue.launch(&kernel, 1);
        }
        Ok(())
    });
}

#[test]
fn kernel_clock_advances() {
    run_translated(|fixture| {
        let module = assemble_module(
            "KERNEL
            %now = OpReadClockKHR %uint2 %1
            %low = OpCompositeExtract %uint %now 0
            %high = OpCompositeExtract %uint %now 1
            RESULTS %high %low",
        );
        let has_clock = fixture.device.has_extension("cl_khr_kernel_clock")?;
        let program =
            require_build(has_clock, "cl_khr_kernel_clock", build_from_spirv(fixture, &module))?;
        let read_clock = || -> Result<Vec<u32>> {
            Ok(run_kernel(fixture, &program, "test", 2)?
                .into_iter()
                .map(i32::cast_unsigned)
                .collect())
        };
        assert!(read_clock()? < read_clock()?);
        Ok(())
    });
}

/// Compiles `text` with clang and translates it for the full target, with `__OPENCL_VERSION__` set
/// to `version`.
pub fn translate_with_clang(
    text: &str,
    options: &str,
    version: u32,
) -> compiler::Result<Translation> {
    const FEATURES: &str = "fp64 subgroups device_enqueue generic_address_space atomic_scope_device
        program_scope_global_variables work_group_collective_functions
        integer_dot_product_input_4x8bit integer_dot_product_input_4x8bit_packed";
    let mut features = create_full_target().extensions;
    features.extend(FEATURES.split_whitespace().map(|name| format!("__opencl_c_{name}")));
    let toolchain = Toolchain::from_search_path(&std::env::var_os("PATH").unwrap()).unwrap();
    let compiled = toolchain.compile_source(&Source {
        text: text.as_bytes(),
        headers: &[],
        options: &Options::parse(&format!("-Werror {options}"))?,
        features: &features,
        macros: &[format!("__OPENCL_VERSION__={version}")],
    })?;
    compiler::translate_units(&[compiled.spirv.into()], &create_full_target())
}

#[test]
fn built_in_calls_round_trip_through_clang() {
    let lines = include_kernel!(extensions).lines().filter(|line| line.ends_with(");"));
    let function_names =
        lines.map(|line| line.split('(').next().unwrap().rsplit(' ').next().unwrap());
    let function_names: Vec<_> = function_names.collect();
    assert!(function_names.len() > 50);
    for options in ["", "-cl-std=CL1.1", "-cl-std=CL2.0", "-cl-std=CL3.0", "-cl-std=CL3.1"] {
        let emitted =
            translate_with_clang(include_kernel!(extensions), options, 310).unwrap().source;
        for name in &function_names {
            assert!(emitted.contains(&format!("{name}(")), "{name} with {options:?}");
        }
    }
}

#[test]
fn barrier_with_wider_memory_scope_emits_fence() {
    let cases = [
        ("sub_group_barrier(CLK_LOCAL_MEM_FENCE)", "\n  sub_group_barrier(CLK_LOCAL_MEM_FENCE);\n"),
        ("sub_group_barrier(*p, memory_scope_work_group)", "\n  mem_fence("),
        ("work_group_barrier(CLK_GLOBAL_MEM_FENCE)", "\n  barrier(CLK_GLOBAL_MEM_FENCE);\n"),
        ("work_group_barrier(*p, memory_scope_device)", "memory_scope_device); barrier("),
    ];
    for (call, expected) in cases {
        let source = format!("kernel void test(global uint *p) {{ {call}; }}");
        let emitted = translate_with_clang(&source, "-cl-std=CL3.0", 300).unwrap().source;
        assert!(emitted.contains(expected), "{emitted}");
    }
}

#[test]
fn opencl_c_3_1_defines_macros_and_requires_3_1_device() {
    let source =
        "#if __OPENCL_C_VERSION__ != EXPECTED || CL_VERSION_3_1 != 310 || !__opencl_c_subgroups
        #error
        #endif
        kernel void test(void) {}";
    translate_with_clang(source, "-cl-std=CL3.1 -DEXPECTED=310", 310).unwrap();
    translate_with_clang(source, "-cl-std=CL3.0 -DEXPECTED=300", 310).unwrap();
    let message = translate_with_clang("", "-cl-std=CL3.1", 300).unwrap_err().to_string();
    assert!(message.contains("the device lacks OpenCL C 3.1"), "{message}");
}

#[test]
fn half_values_are_passed_to_images_and_printf() {
    let source = r#"#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void test(read_only image2d_t from, write_only image2d_t to) {
            half4 texel = read_imageh(from, (int2)(0));
            write_imageh(to, (int2)(0), texel);
            printf("%f %v4hf", texel.x, texel);
        }"#;
    let module = compile_to_spirv(source, "-O0 -w");
    let emitted = translate_for_target(&create_full_target(), &module).unwrap().source;
    for call in ["as_half4(read_imageh(", "write_imageh(", "printf(\"%f %v4hf\", "] {
        assert!(emitted.contains(call), "{emitted}");
    }
}
