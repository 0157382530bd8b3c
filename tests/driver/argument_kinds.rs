//! Classification of kernel arguments, for each way to create a program.

use std::ffi::CString;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::harness::*;

/// `$1` and `$2` are placeholders for the input image type and the sampler type.
const IMAGE_SOURCE: &str = "
    typedef sampler_t sampler_alias;
    typedef read_only image2d_t image_alias;
    typedef ulong value_alias;
    kernel void test(write_only image2d_t output, $1 input, $2 sampler, value_alias value,
                     global ulong *echo, local uint4 *scratch, int offset) {
        int2 position = (int2)(get_global_id(0), 0);
        scratch[get_local_id(0)] = read_imageui(input, sampler, position - (int2)(offset, 0));
        write_imageui(output, position, scratch[get_local_id(0)]);
        *echo = value;
    }";

const QUEUE_AND_PIPE_SOURCE: &str = "
    typedef queue_t queue_alias;
    kernel void test(global int *output, queue_alias queue, write_only pipe int packets) {
        int packet = 7;
        output[0] = 1 + write_pipe(packets, &packet);
        enqueue_kernel(queue, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(1), ^{ output[1] = 2; });
    }";

fn format_image_source(image_type: &str, sampler_type: &str) -> String {
    IMAGE_SOURCE.replace("$1", image_type).replace("$2", sampler_type)
}

fn format_plain_image_source() -> String {
    format_image_source("read_only image2d_t", "sampler_t")
}

fn compile_object(fixture: &Fixture, source: &str) -> Result<Program> {
    let object = Program::from_source(&fixture.context, source)?;
    let (raw, options) = (object.raw(), c"".as_ptr());
    cl!(clCompileProgram(raw, 0, null(), options, 0, null(), null_mut(), None, null_mut()))?;
    Ok(object)
}

fn link_program(fixture: &Fixture, input: &Program, options: &str) -> Result<Program> {
    let (context, options) = (fixture.context.raw(), CString::new(options).unwrap());
    cl_new!(Program: clLinkProgram(
        context, 0, null(), options.as_ptr(), 1, &input.raw(), None, null_mut()
    ))
}

fn load_binary(fixture: &Fixture, program: &Program) -> Result<Program> {
    Program::from_binary(&fixture.context, fixture.device, &program.get_binaries()?[0])
}

fn rebuild_from_binary(fixture: &Fixture, program: &Program) -> Result<Program> {
    let reloaded = load_binary(fixture, program)?;
    reloaded.build("").map(|()| reloaded)
}

fn compile_to_spirv(source: &str) -> Vec<u8> {
    let run_filter = |command_line: &str, input: &[u8]| {
        let words: Vec<_> = command_line.split(' ').collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let Ok(mut child) = command.spawn() else { skip_test(format!("{} is missing", words[0])) };
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{command_line} failed");
        output.stdout
    };
    let clang = "clang-15 -c -target spir64 -O0 -emit-llvm -x cl - -o -";
    run_filter("llvm-spirv-15 - -o -", &run_filter(clang, source.as_bytes()))
}

/// Launches [`IMAGE_SOURCE`]'s kernel with two samplers, and checks each argument's effect.
fn assert_arguments_reach_kernel(fixture: &Fixture, program: &Program) -> TestResult {
    let (extent, context) = ([4, 1, 1], fixture.context.raw());
    let (input, echo) =
        (fixture.create_image_2d(extent, &[11, 12, 13, 14])?, fixture.create_buffer(&[0u64])?);
    let kernel = program.create_kernel("test")?;
    for (addressing, first_pixel) in [(CL_ADDRESS_CLAMP_TO_EDGE, 11), (CL_ADDRESS_CLAMP, 0)] {
        let output = fixture.create_image_2d(extent, &[99; 4])?;
        let sampler = cl_new!(clCreateSampler(context, CL_FALSE, addressing, CL_FILTER_NEAREST))?;
        // As `value`, the same bits must arrive unchanged.
        let handle = sampler as u64;
        kernel.set_args(&[&output, &input, &handle, &handle, &echo, &LocalMemory(64), &1])?;
        fixture.queue.launch(&kernel, 4)?;
        assert_eq!(fixture.read_pixels(&output, extent)?, [first_pixel, 11, 12, 13]);
        assert_eq!(fixture.read_buffer::<u64>(&echo)?, [handle]);
        cl!(clReleaseSampler(sampler))?;
    }
    Ok(())
}

#[test]
fn linked_program_accepts_images_and_samplers() {
    run_plain(|fixture| {
        fixture.require_images()?;
        let object = compile_object(fixture, &format_plain_image_source())?;
        let library = link_program(fixture, &object, "-create-library")?;
        for input in [load_binary(fixture, &object)?, library, object] {
            let program = link_program(fixture, &input, "")?;
            assert_arguments_reach_kernel(fixture, &program)?;
            assert_arguments_reach_kernel(fixture, &rebuild_from_binary(fixture, &program)?)?;
        }
        Ok(())
    });
}

#[test]
fn typedef_parameters_keep_their_kind() {
    run_plain(|fixture| {
        fixture.require_images()?;
        let is_pocl_3 = fixture.device.get_info_string(CL_DRIVER_VERSION)?.starts_with("3.")
            && fixture.device.get_info_string(CL_DEVICE_VERSION)?.contains("PoCL");
        skip_unless(!is_pocl_3, "PoCL 3 itself crashes on a typedef of a sampler or an image");
        let source = format_image_source("image_alias", "sampler_alias");
        let program = Program::build_from_source(&fixture.context, &source, "")?;
        assert_arguments_reach_kernel(fixture, &program)?;
        assert_arguments_reach_kernel(fixture, &rebuild_from_binary(fixture, &program)?)
    });
}

#[test]
fn spirv_program_accepts_images_and_samplers() {
    run_plain(|fixture| {
        fixture.require_images()?;
        let module = compile_to_spirv(&format_plain_image_source());
        let program = Program::from_il(&fixture.context, &module)?;
        program.build("")?;
        assert_arguments_reach_kernel(fixture, &program)?;
        assert_arguments_reach_kernel(fixture, &rebuild_from_binary(fixture, &program)?)
    });
}

#[test]
fn queue_and_pipe_parameters_keep_their_kind_in_binary() {
    run_plain(|fixture| {
        let (context, device) = (&fixture.context, fixture.device);
        let has_pipes =
            device.get_info::<cl_bool>(CL_DEVICE_PIPE_SUPPORT).is_ok_and(|flag| flag != 0);
        skip_unless(has_pipes, "the device has no pipes");
        let flags = CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
        let queue =
            Queue::with_properties(context, device, &[[CL_QUEUE_PROPERTIES.into(), flags]])?;
        let pipe = cl_new!(Memory: clCreatePipe(context.raw(), 0, 4, 8, null()))?;
        let program = Program::build_from_source(context, QUEUE_AND_PIPE_SOURCE, "-cl-std=CL2.0")?;
        for program in [rebuild_from_binary(fixture, &program)?, program] {
            let (kernel, output) =
                (program.create_kernel("test")?, fixture.create_buffer(&[0; 2])?);
            kernel.set_args(&[&output, &(queue.raw() as u64), &(pipe.raw() as u64)])?;
            fixture.queue.launch(&kernel, 1)?;
            assert_eq!(fixture.read_buffer::<i32>(&output)?, [1, 2]);
        }
        Ok(())
    });
}

#[test]
fn immutable_buffer_is_read_only() {
    run_plain_and_discrete(|fixture| {
        const SOURCE: &str =
            "kernel void copy(global int *to, constant int *from) { *to = *from; }";
        let (context, mut contents) = (fixture.context.raw(), [42i32]);
        let mut create_buffer = |flags| {
            let flags = flags | CL_MEM_IMMUTABLE_EXT | CL_MEM_COPY_HOST_PTR;
            cl_new!(Memory: clCreateBuffer(context, flags, 4, as_mut_void_ptr(&mut contents)))
                .map(Buffer)
        };
        assert_rejected! { CL_INVALID_VALUE: create_buffer(CL_MEM_READ_WRITE); }
        if !fixture.device.has_extension("cl_ext_immutable_memory_objects")? {
            assert_rejected! { CL_INVALID_VALUE: create_buffer(0); }
            skip_test("the device has no immutable memory objects");
        }
        let (immutable, output) = (create_buffer(0)?, fixture.create_buffer(&[0i32])?);
        let sub_buffer = immutable.create_sub_buffer(0, 0, 4)?;
        let kernel =
            Program::build_from_source(&fixture.context, SOURCE, "")?.create_kernel("copy")?;
        for buffer in [&immutable, &sub_buffer] {
            assert_rejected! {
                CL_INVALID_ARG_VALUE: kernel.set_arg(0, buffer);
                CL_INVALID_OPERATION: fixture.queue.enqueue_after(&[]).copy((&output, 0), (buffer, 0), 4);
            }
            kernel.set_args(&[&output, buffer])?;
            fixture.queue.launch(&kernel, 1)?;
            assert_eq!(fixture.read_buffer::<i32>(&output)?, [42]);
        }
        assert_rejected! { CL_INVALID_VALUE: immutable.create_sub_buffer(CL_MEM_READ_WRITE, 0, 4); }
        Ok(())
    });
}
