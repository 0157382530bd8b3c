//! SPIR-V programs at the API level: queries, specialization constants, linking and binaries.

mod imports;
mod printf;
mod toolchain;

use std::ffi::{CStr, c_char};

use spirv::Capability;

use crate::harness::*;
use crate::tools::{
    assemble_module, build_from_spirv, compile_to_spirv, include_assembly,
    require_emulated_pointers, require_opencl_3, run_kernel, run_translated,
};

fn set_specialization_constant(program: &Program, id: u32, value: &[u8]) -> Result<()> {
    cl!(clSetProgramSpecializationConstant(program.raw(), id, value.len(), as_void_ptr(value)))
}

pub fn compile_object(program: Program, options: &CStr) -> Result<Program> {
    cl!(clCompileProgram(
        program.raw(),
        0,
        null(),
        options.as_ptr(),
        0,
        null(),
        null_mut(),
        None,
        null_mut()
    ))?;
    Ok(program)
}

/// Returns the program even if the link fails, because it holds the log.
pub fn link_programs(fixture: &Fixture, inputs: &[&Program], options: &CStr) -> (Program, cl_int) {
    let inputs: Vec<_> = inputs.iter().map(|program| program.raw()).collect();
    let (input_count, mut code) = (inputs.len() as u32, 0);
    // SAFETY: the lists and the options outlive the call.
    let loader = unsafe { clutch_client::loader() }.unwrap();
    let linked = loader.clLinkProgram(
        fixture.context.raw(),
        0,
        null(),
        options.as_ptr(),
        input_count,
        inputs.as_ptr(),
        None,
        null_mut(),
        &mut code,
    );
    // SAFETY: the new program's one reference passes to the wrapper.
    (unsafe { Program::from_raw(linked.unwrap()) }, code)
}

fn reload_from_binary(fixture: &Fixture, program: &Program) -> Result<Program> {
    Program::from_binary(&fixture.context, fixture.device, &program.get_binaries()?[0])
}

#[test]
fn device_reports_spirv_versions_and_capabilities() {
    let setups = ["", "-cl_khr_expect_assume,-cl_khr_extended_bit_ops"].map(|extension_edits| {
        Setup::plain()
            .with_variable("CLUTCH_SPIRV", "translate")
            .with_variable("CLUTCH_EXTENSIONS", extension_edits)
    });
    run_with_setups(setups, |fixture| {
        let device = fixture.device;
        let versions = device.get_info_string(CL_DEVICE_IL_VERSION)?;
        assert_eq!(
            versions,
            (0..=6).map(|minor| format!("SPIR-V_1.{minor}")).collect::<Vec<_>>().join(" ")
        );
        assert!(
            device.has_extension("cl_khr_il_program")?
                && device.has_extension("cl_khr_spirv_queries")?
        );
        device.platform()?.get_extension_function("clCreateProgramWithILKHR")?;
        let instruction_sets =
            device.get_info_vec::<usize>(CL_DEVICE_SPIRV_EXTENDED_INSTRUCTION_SETS_KHR)?;
        // SAFETY: the query returns strings that are valid for the device's lifetime.
        let first_set = unsafe { CStr::from_ptr(instruction_sets[0] as *const c_char) };
        assert_eq!(first_set, c"OpenCL.std");
        let capabilities = device.get_info_vec::<u32>(CL_DEVICE_SPIRV_CAPABILITIES_KHR)?;
        for (capability, extension) in [
            (Capability::Float16, "cl_khr_fp16"),
            (Capability::Float64, "cl_khr_fp64"),
            (Capability::BitInstructions, "cl_khr_extended_bit_ops"),
            (Capability::DotProduct, "cl_khr_integer_dot_product"),
            (Capability::ExpectAssumeKHR, "cl_khr_expect_assume"),
            (Capability::GroupNonUniformBallot, "cl_khr_subgroup_ballot"),
        ] {
            let is_reported = capabilities.contains(&(capability as u32));
            assert_eq!(is_reported, device.has_extension(extension)?, "{extension}");
        }
        Ok(())
    });
}

#[test]
fn invalid_modules_are_rejected_with_reason() {
    run_translated(|fixture| {
        let module = assemble_module(include_assembly!(control));
        let program = Program::from_il(&fixture.context, &module)?;
        assert_eq!(program.get_info_vec::<u8>(CL_PROGRAM_IL)?, module);
        assert_rejected! {
            CL_INVALID_VALUE: Program::from_il(&fixture.context, b"kernel void k() {}");
            CL_INVALID_VALUE: Program::from_il(&fixture.context, &module[..module.len() - 10]);
            CL_INVALID_BUILD_OPTIONS: program.build("-no-such-option");
        }
        program.build("-cl-fast-relaxed-math -DUNUSED")?;
        assert_rejected! { CL_INVALID_KERNEL_NAME: program.create_kernel("k0_test"); }

        let unsupported = assemble_module("KERNEL\n%x = OpDPdx %float %1\nRESULTS");
        let program = Program::from_il(&fixture.context, &unsupported)?;
        assert_eq!(program.build("").unwrap_err().code(), Some(CL_BUILD_PROGRAM_FAILURE));
        assert!(program.get_build_log()?.contains("OpDPdx"));
        Ok(())
    });
}

#[test]
fn specialization_constants_apply_per_build_and_persist_in_binary() {
    run_translated(|fixture| {
        let program = Program::from_il(
            &fixture.context,
            &assemble_module(include_assembly!(specialization)),
        )?;
        assert_rejected! {
            CL_INVALID_SPEC_ID: set_specialization_constant(&program, 4, &[0; 4]);
            CL_INVALID_VALUE: set_specialization_constant(&program, 1, &[0; 8]);
            CL_INVALID_VALUE: set_specialization_constant(&program, 2, &[0; 4]);
        }
        set_specialization_constant(&program, 1, &5u32.to_ne_bytes())?;
        program.build("")?;
        assert_eq!(run_kernel(fixture, &program, "test", 4)?, [40, 10, 2, 12]);
        set_specialization_constant(&program, 2, &[2])?;
        set_specialization_constant(&program, 3, &3f32.to_ne_bytes())?;
        program.build("")?;
        let reloaded = reload_from_binary(fixture, &program)?;
        reloaded.build("")?;
        for program in [&program, &reloaded] {
            assert_eq!(run_kernel(fixture, program, "test", 4)?, [40, 7, 9, 12]);
        }

        let mut corrupt_binary = program.get_binaries()?.remove(0);
        *corrupt_binary.last_mut().unwrap() ^= 1;
        assert_rejected! { CL_INVALID_BINARY: Program::from_binary(&fixture.context, fixture.device, &corrupt_binary); }
        Ok(())
    });
}

#[test]
fn objects_and_libraries_link_across_spirv_source_and_binaries() {
    const MAIN: &str = "extern global int base; int twice(int *); int plus_one(int);
        kernel void test(global int *out) { *out = plus_one(twice(&base)); }";
    run_translated(|fixture| {
        let create_object = |source| {
            let module = compile_to_spirv(source, "-O0 -cl-std=CL2.0");
            compile_object(Program::from_il(&fixture.context, &module)?, c"")
        };
        let get_binary_type = |program: &Program| {
            program.build_info(fixture.device).get_info::<u32>(CL_PROGRAM_BINARY_TYPE)
        };
        let main = reload_from_binary(fixture, &create_object(MAIN)?)?;
        assert_eq!(get_binary_type(&main)?, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
        let twice = create_object("global int base = 20; int twice(int *x) { return 2 * *x; }")?;
        let plus_one =
            Program::from_source(&fixture.context, "int plus_one(int x) { return x + ONE; }")?;
        let plus_one = compile_object(plus_one, c"-DONE=1")?;

        let (library, code) = link_programs(fixture, &[&twice, &plus_one], c"-create-library");
        assert_eq!(
            (code, get_binary_type(&library)?),
            (CL_SUCCESS, CL_PROGRAM_BINARY_TYPE_LIBRARY)
        );
        let (program, code) =
            link_programs(fixture, &[&main, &reload_from_binary(fixture, &library)?], c"");
        assert_eq!(
            (code, get_binary_type(&program)?),
            (CL_SUCCESS, CL_PROGRAM_BINARY_TYPE_EXECUTABLE)
        );
        assert_eq!(run_kernel(fixture, &program, "test", 1)?, [41]);

        let failures: [(&[&Program], _); 2] = [
            (&[&main, &twice], "plus_one is not defined"),
            (&[&main, &twice, &library], "defined twice"),
        ];
        for (inputs, reason) in failures {
            let (failed_program, code) = link_programs(fixture, inputs, c"");
            assert_eq!(code, CL_LINK_PROGRAM_FAILURE);
            assert!(
                failed_program.get_build_log()?.contains(reason),
                "{}",
                failed_program.get_build_log()?
            );
        }
        Ok(())
    });
}

/// The samples were written by version 0.1.0. The object has a kernel that stores `twice(21)`,
/// where 21 is the value of a specialization constant, and the library defines `twice`.
#[test]
fn format_1_binaries_load_and_run() {
    run_plain(|fixture| {
        let load_binary =
            |binary: &[u8]| Program::from_binary(&fixture.context, fixture.device, binary);
        let executable = load_binary(include_bytes!("binaries/format_1_executable.bin"))?;
        executable.build("")?;
        assert_eq!(run_kernel(fixture, &executable, "test", 1)?, [42]);

        let object = load_binary(include_bytes!("binaries/format_1_object.bin"))?;
        let library = load_binary(include_bytes!("binaries/format_1_library.bin"))?;
        let (linked, code) = link_programs(fixture, &[&object, &library], c"");
        assert_eq!(code, CL_SUCCESS);
        assert_eq!(run_kernel(fixture, &linked, "test", 1)?, [42]);
        Ok(())
    });
}

#[test]
fn failed_link_of_source_logs_symbol() {
    run_plain(|fixture| {
        let compile_source =
            |source| compile_object(Program::from_source(&fixture.context, source)?, c"");
        let caller = compile_source(
            "int helper(int); kernel void test(global int *out) { *out = helper(*out); }",
        )?;
        let callee = compile_source("int helper(int x) { return x; }")?;
        let duplicate = compile_source("int helper(int x) { return -x; }")?;
        for inputs in [&[&caller][..], &[&caller, &callee, &duplicate]] {
            let (program, code) = link_programs(fixture, inputs, c"");
            let log = program.get_build_log()?;
            assert_eq!(code, CL_LINK_PROGRAM_FAILURE);
            assert!(log.contains("helper"), "{} inputs: {log}", inputs.len());
        }
        Ok(())
    });
}

#[test]
fn failed_link_of_binary_has_log() {
    run_plain(|fixture| {
        let is_pocl = fixture.device.get_info_string(CL_DEVICE_VERSION)?.contains("PoCL");
        skip_unless(is_pocl, "only PoCL returns no log from a failed link");
        let source = "int helper(int); kernel void test(global int *out) { *out = helper(*out); }";
        let object = compile_object(Program::from_source(&fixture.context, source)?, c"")?;
        let (program, code) =
            link_programs(fixture, &[&reload_from_binary(fixture, &object)?], c"");
        assert_eq!(code, CL_LINK_PROGRAM_FAILURE);
        assert!(!program.get_build_log()?.trim().is_empty());
        Ok(())
    });
}

#[test]
fn kernel_queries_exclude_hidden_arguments() {
    const SOURCE: &str = "typedef struct { char tag; long4 wide; short last; } Mixed;
        global int bias = 1000;
        kernel __attribute__((reqd_work_group_size(2, 1, 1))) __attribute__((vec_type_hint(float4)))
        void test(global const volatile uint *restrict out, Mixed mixed, local float4 *scratch, short3 lanes) {
            scratch[get_local_id(0)] = mixed.wide.w + lanes.z;
            ((global uint *)out)[get_local_id(0)] = scratch[get_local_id(0)].y + mixed.tag + mixed.last + bias;
        }";
    run_with_setups(
        [Setup::plain().with_variable("CLUTCH_SPIRV", "translate-all")],
        require_opencl_3(|fixture| {
            require_emulated_pointers(fixture)?;
            let program = Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL3.0")?;
            assert_eq!(program.get_info_string(CL_PROGRAM_KERNEL_NAMES)?, "test");
            let kernel = program.create_kernel("test")?;
            assert_eq!(kernel.get_info_string(CL_KERNEL_FUNCTION_NAME)?, "test");
            assert_eq!(kernel.get_info::<u32>(CL_KERNEL_NUM_ARGS)?, 4);
            let attributes = kernel.get_info_string(CL_KERNEL_ATTRIBUTES)?;
            assert_eq!(attributes, "reqd_work_group_size(2,1,1) vec_type_hint(float4)");
            let work_group_info = kernel.work_group_info(fixture.device);
            assert_eq!(
                work_group_info.get_info::<[usize; 3]>(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?,
                [2, 1, 1]
            );

            let query_arg_info = |index, name| -> Result<[u8; 16]> {
                let mut value = [0; 16];
                cl!(clGetKernelArgInfo(
                    kernel.raw(),
                    index,
                    name,
                    16,
                    as_mut_void_ptr(&mut value),
                    null_mut()
                ))?;
                Ok(value)
            };
            assert!(query_arg_info(0, CL_KERNEL_ARG_TYPE_NAME)?.starts_with(b"uint*\0"));
            assert!(query_arg_info(1, CL_KERNEL_ARG_TYPE_NAME)?.starts_with(b"Mixed\0"));
            assert!(query_arg_info(2, CL_KERNEL_ARG_NAME)?.starts_with(b"scratch\0"));
            assert!(
                query_arg_info(2, CL_KERNEL_ARG_ADDRESS_QUALIFIER)?
                    .starts_with(&CL_KERNEL_ARG_ADDRESS_LOCAL.to_ne_bytes())
            );
            let qualifiers = CL_KERNEL_ARG_TYPE_CONST
                | CL_KERNEL_ARG_TYPE_RESTRICT
                | CL_KERNEL_ARG_TYPE_VOLATILE;
            assert!(
                query_arg_info(0, CL_KERNEL_ARG_TYPE_QUALIFIER)?
                    .starts_with(&qualifiers.to_ne_bytes())
            );

            let out = fixture.create_counters()?;
            let mixed: [i64; 12] = [1, 0, 0, 0, 0, 0, 0, 20, 300, 0, 0, 0];
            kernel.set_args(&[&out, &mixed, &LocalMemory(32), &[0i16, 0, 4, 0]])?;
            assert_rejected! {
                CL_INVALID_ARG_INDEX: kernel.set_arg(4, &out);
                CL_INVALID_ARG_SIZE: kernel.set_arg(1, &[0i64; 9]);
                CL_INVALID_WORK_GROUP_SIZE: fixture.queue.launch(&kernel, NdRange::new([4]).with_local_size([4]));
            }
            fixture.queue.launch(&kernel, NdRange::new([2]).with_local_size([2]))?;
            assert_eq!(fixture.queue.read_vec::<u32>(&out, 2)?, [1325; 2]);
            Ok(())
        }),
    );
}

#[test]
fn kernel_names_are_unrestricted() {
    run_translated(|fixture| {
        let names = ["float", "two words ✓", "get_global_id"];
        let entry_points = names.map(|name| format!("OpEntryPoint Kernel %test \"{name}\"\n"));
        let program = build_from_spirv(
            fixture,
            &assemble_module(&(entry_points.concat() + "KERNEL\nRESULTS %7")),
        )?;
        for name in names {
            assert_eq!(run_kernel(fixture, &program, name, 1)?, [7]);
        }
        Ok(())
    });
}

#[test]
fn recorded_launch_retains_program_scope_variables() {
    run_translated(|fixture| {
        let source = "global int count; kernel void test(global int *out) { *out = ++count; }";
        let program = build_from_spirv(fixture, &compile_to_spirv(source, "-O0 -cl-std=CL2.0"))?;
        let (kernel, out) = (program.create_kernel("test")?, fixture.create_counters()?);
        kernel.set_arg(0, &out)?;
        let command_buffer = CommandBuffer::new(&[&fixture.queue], 0)?;
        command_buffer.launch(&kernel, 1, &[])?;
        command_buffer.finalize()?;
        drop((kernel, program));
        for _ in 0..3 {
            command_buffer.enqueue()?;
            fixture.queue.finish()?;
        }
        assert_eq!(fixture.queue.read_vec::<u32>(&out, 1)?, [3]);
        Ok(())
    });
}
