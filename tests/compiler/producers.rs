//! Modules from DPC++ and from clang's own SPIR-V target. They are checked in beside their sources
//! in `producers/`, so the tests need neither compiler.

use clutch_compiler::{GlobalSymbol, Target};

use crate::harness::*;
use crate::tools::{
    assemble_module, build_from_spirv, create_full_target, require_extension, run_kernel,
    run_translated, translate_for_target, translate_module,
};

const UNOPTIMIZED_MODULE: &[u8] = include_bytes!("producers/dpcpp_o0.spv");
const OPTIMIZED_MODULE: &[u8] = include_bytes!("producers/dpcpp_o2.spv");

/// Larger than one chunk of an emulated work-group collective, and not a multiple of a warp.
const GROUP_SIZE: usize = 300;

fn build_dpcpp_module(fixture: &Fixture, module: &[u8]) -> Result<Program> {
    require_extension(fixture, "cl_khr_fp64")?;
    build_from_spirv(fixture, module)
}

fn create_dpcpp_kernel(program: &Program, name: &str) -> Result<Kernel> {
    program.create_kernel(&format!("_ZTSZ14define_kernelsPi4ListE{}{name}", name.len()))
}

/// Launches one work-group of the kernel `name` on a buffer of `contents`, and returns the buffer.
fn launch_group(
    fixture: &Fixture,
    program: &Program,
    name: &str,
    group_size: usize,
    contents: &[i32],
) -> Result<Vec<i32>> {
    let (kernel, out) = (create_dpcpp_kernel(program, name)?, fixture.create_buffer(contents)?);
    kernel.set_arg(0, &out)?;
    fixture.queue.launch(&kernel, NdRange::new([group_size]).with_local_size([group_size]))?;
    fixture.read_buffer(&out)
}

fn run_at_each_level(body: impl Fn(&Fixture, &Program) -> TestResult) {
    run_translated(|fixture| {
        [UNOPTIMIZED_MODULE, OPTIMIZED_MODULE]
            .into_iter()
            .try_for_each(|module| body(fixture, &build_dpcpp_module(fixture, module)?))
    });
}

#[test]
fn kernel_follows_pointers_in_struct_argument_and_in_memory() {
    run_at_each_level(|fixture, program| {
        fixture.require_svm();
        let (nodes, out) = (fixture.allocate_svm(32)?, fixture.create_buffer(&[0])?);
        let address = nodes.raw() as u64;
        let contents = [address + 16, 5, 0, 6];
        let (queue, source) = (fixture.queue.raw(), as_void_ptr(&contents));
        cl!(clEnqueueSVMMemcpy(queue, CL_TRUE, nodes.raw(), source, 32, 0, null(), null_mut()))?;
        let kernel = create_dpcpp_kernel(program, "list_sum")?;
        kernel.set_args(&[&out, &[10, address]])?;
        let name = CL_KERNEL_EXEC_INFO_SVM_PTRS;
        cl!(clSetKernelExecInfo(kernel.raw(), name, 8, as_void_ptr(&address)))?;
        fixture.queue.launch(&kernel, 1)?;
        assert_eq!(fixture.read_buffer::<i32>(&out)?, [110]);
        Ok(())
    });
}

#[test]
fn generic_pointer_reaches_each_address_space() {
    run_at_each_level(|fixture, program| {
        fixture.skip_on_llvmpipe("executes loads in branches that are not taken")?;
        let actual =
            launch_group(fixture, program, "address_spaces", GROUP_SIZE, &[0; GROUP_SIZE])?;
        // A work-item that increments its local element is the mirror of another that does.
        assert_slices_equal(&actual, &[301; GROUP_SIZE], "sums");
        Ok(())
    });
}

#[test]
fn work_group_collectives_match_model() {
    run_at_each_level(|fixture, program| {
        let actual =
            launch_group(fixture, program, "work_group", GROUP_SIZE, &[0; 5 * GROUP_SIZE])?;
        let compute_results = |id: i32| {
            let minimum = if id == 0 { i32::MAX } else { 1 - id };
            [299 * 150, minimum, 3_i32.pow((id as u32 + 1) / 50), 300, 598]
        };
        let expected: Vec<_> = (0..GROUP_SIZE as i32).flat_map(compute_results).collect();
        assert_slices_equal(&actual, &expected, "results");
        Ok(())
    });
}

#[test]
fn sub_group_instructions_match_model_at_device_size() {
    run_at_each_level(|fixture, program| {
        let contents: Vec<_> = (0..256 + 6 * 64).collect();
        let actual = launch_group(fixture, program, "sub_group", 64, &contents)?.split_off(256);
        let size = actual[0];
        let compute_results = |id: i32| {
            let lane = id % size;
            [size, 2 * lane, id ^ (size - 1), id + 1, id - 1, lane + size]
        };
        assert_slices_equal(&actual, &Vec::from_iter((0..64).flat_map(compute_results)), size);
        Ok(())
    });
}

#[test]
fn float_atomics_accumulate_across_work_items() {
    run_at_each_level(|fixture, program| {
        let words = launch_group(fixture, program, "atomics", 64, &[0; 6])?;
        let [sum, minimum] = [words[1], words[2]].map(|word| f32::from_bits(word as u32));
        let maximum = bytemuck::pod_read_unaligned::<f64>(bytemuck::cast_slice(&words[4..]));
        assert_eq!((words[0], sum, minimum, maximum), (2016, 1008.0, -56.0, 15.75));
        Ok(())
    });
}

#[test]
fn specialization_constant_reaches_maths_functions() {
    run_translated(|fixture| {
        require_extension(fixture, "cl_khr_fp64")?;
        for module in [UNOPTIMIZED_MODULE, OPTIMIZED_MODULE] {
            let program = Program::from_il(&fixture.context, module)?;
            cl!(clSetProgramSpecializationConstant(program.raw(), 0, 4, as_void_ptr(&6.25_f32)))?;
            program.build("")?;
            assert_eq!(launch_group(fixture, &program, "specialized_maths", 1, &[0])?, [292]);
        }
        Ok(())
    });
}

#[test]
fn printf_and_failed_assertion_reach_standard_output() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            for (module, value) in
                [(UNOPTIMIZED_MODULE, 0), (OPTIMIZED_MODULE, 1), (OPTIMIZED_MODULE, 2)]
            {
                launch_group(
                    fixture,
                    &build_dpcpp_module(fixture, module)?,
                    "messages",
                    1,
                    &[value],
                )?;
                fixture.queue.finish()?;
            }
            Ok(())
        })
    });
    let output = test.run(&Setup::plain().with_variable("CLUTCH_SPIRV", "translate"));
    let is_message = |line: &&str| line.starts_with("value ") || line.starts_with("file.cpp");
    let failure = "file.cpp:12: function: global id: [1,2,3], local id: [4,5,6] Assertion `*out == 1` failed.";
    assert_eq!(
        Vec::from_iter(output.lines().filter(is_message)),
        ["value 7", failure, "value 8", "value 9", failure]
    );
}

/// NVIDIA emits PTX that does not assemble for a global access to a private variable.
#[test]
fn built_in_variable_cast_to_global_pointer_is_read_from_its_copy() {
    let module = assemble_module(
        "OpDecorate %dimensions BuiltIn WorkDim
        %input = OpTypePointer Input %uint
        %dimensions = OpVariable %input Input
        KERNEL
        %pointer = OpBitcast %global %dimensions
        %count = OpLoad %uint %pointer
        RESULTS %count",
    );
    let source = translate_module(&module).unwrap().source;
    assert_eq!(source.matches("*(__global uint_a4 *)").count(), 1, "{source}");
    run_translated(|fixture| {
        assert_eq!(run_kernel(fixture, &build_from_spirv(fixture, &module)?, "test", 1)?, [1]);
        Ok(())
    });
}

/// Returns the source of a kernel that stores through a pointer in its struct argument, after
/// `statement`.
fn translate_struct_argument_kernel(target: &Target, statement: &str) -> String {
    let module = assemble_module(&format!(
        "OpEntryPoint Kernel %test \"test\"
        OpDecorate %argument FuncParamAttr ByVal
        %generic = OpTypePointer Generic %uint
        %private = OpTypePointer Function %uint
        %struct = OpTypeStruct %generic %uint
        %struct_pointer = OpTypePointer Function %struct
        %member_pointer = OpTypePointer Function %generic
        %function_type = OpTypeFunction %void %struct_pointer
        %test = OpFunction %void None %function_type
        %argument = OpFunctionParameter %struct_pointer
        %entry = OpLabel
        %variable = OpVariable %private Function
        %private_address = OpPtrCastToGeneric %generic %variable
        %member = OpInBoundsAccessChain %member_pointer %argument %0
        {statement}
        %pointer = OpLoad %generic %member
        OpStore %pointer %1
        RESULTS"
    ));
    translate_for_target(target, &module).unwrap().source
}

#[test]
fn pointer_in_struct_argument_is_global_unless_kernel_overwrites_it() {
    let overwrite = "OpStore %member %private_address";
    let tagged_target = create_full_target();
    assert!(!translate_struct_argument_kernel(&tagged_target, "").contains("is_local"));
    assert!(translate_struct_argument_kernel(&tagged_target, overwrite).contains("if (is_local("));

    let native_target = Target { has_generic_pointers: true, ..tagged_target };
    assert!(!translate_struct_argument_kernel(&native_target, "").contains("__generic"));
    let source = translate_struct_argument_kernel(&native_target, overwrite);
    assert!(source.contains("*(__generic uint_a4 *)") && !source.contains("if (is_"), "{source}");
}

/// Without optimisation, NVIDIA aligns the copy of a struct argument only as its members require.
#[test]
fn struct_argument_stays_aligned_without_optimization() {
    let source = "typedef struct { char value; } Narrow;
        typedef struct { int4 value; } Wide;
        kernel void test(global int *out, Wide wide, Narrow narrow, Wide other) {
            *out = wide.value.w + narrow.value + other.value.x;
        }";
    let module = crate::tools::compile_to_spirv(source, "-O0");
    assert!(translate_module(&module).unwrap().source.contains("ulong2 words[1]; } bytes16_a16"));
    run_translated(|fixture| {
        let program = Program::from_il(&fixture.context, &module)?;
        program.build("-cl-opt-disable")?;
        let (kernel, out) = (program.create_kernel("test")?, fixture.create_buffer(&[0])?);
        kernel.set_args(&[&out, &[0, 0, 0, 100], &[20_u8], &[3, 0, 0, 0]])?;
        fixture.queue.launch(&kernel, 1)?;
        assert_eq!(fixture.read_buffer::<i32>(&out)?, [123]);
        Ok(())
    });
}

#[test]
fn constructors_run_before_first_kernel() {
    run_translated(|fixture| {
        let source = include_str!("producers/constructors.clcpp");
        let commands = ["clang -c -target spir64 -emit-llvm -O0 -x clcpp", "llvm-spirv"];
        let translator_module = crate::tools::run_tool_pipeline(source, &commands);
        for module in [&translator_module[..], include_bytes!("producers/constructors.spv")] {
            let program = build_from_spirv(fixture, module)?;
            assert_eq!(run_kernel(fixture, &program, "test", 2)?, [11, 101]);
        }
        let program = build_from_spirv(fixture, &translator_module)?;
        assert_eq!(program.get_info_string(CL_PROGRAM_KERNEL_NAMES)?, "test");
        Ok(())
    });
}

#[test]
fn clang_module_with_mistyped_operands_runs() {
    run_translated(|fixture| {
        let max_size = fixture.device.get_info::<usize>(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE)?;
        skip_unless(max_size > 0, "the device has no program-scope variables");
        let program = build_from_spirv(fixture, include_bytes!("producers/mistyped.spv"))?;
        assert_eq!(run_kernel(fixture, &program, "test", 4)?, [1, 0, 0, 11]);
        Ok(())
    });
}

#[test]
fn variables_are_listed_by_host_name_or_linkage_name() {
    // The assembler has no name for the capability and the decoration of DPC++'s draft.
    let module = assemble_module(
        "OpCapability !6146
        OpDecorate %first LinkageAttributes \"first\" Export
        OpDecorate %second LinkageAttributes \"second\" Export
        OpDecorate %second !6147 2 \"alias\"
        %first = OpVariable %global CrossWorkgroup
        %second = OpVariable %global CrossWorkgroup
        %unnamed = OpVariable %global CrossWorkgroup",
    );
    let expected = [("first", 0), ("alias", 4)].map(|(name, offset)| GlobalSymbol {
        name: name.to_owned(),
        offset,
        size: 4,
    });
    assert_eq!(translate_module(&module).unwrap().globals.unwrap().symbols, expected);
}

#[test]
fn error_names_all_unsupported_requirements_even_if_opcode_is_unknown() {
    let declarations =
        "OpCapability !6118\nOpCapability Shader\nOpExtension \"SPV_INTEL_joint_matrix\"\n";
    for body in ["", "!0x0001fffe"] {
        let error = translate_module(&assemble_module(&[declarations, body].concat())).unwrap_err();
        assert_eq!(
            error.to_string(),
            "OpCapability at word 5: not supported: capability Shader, capability 6118, \
             extension SPV_INTEL_joint_matrix"
        );
    }
}
