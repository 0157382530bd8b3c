//! Building, compiling, linking, and binaries.

use std::ffi::c_void;
use std::sync::mpsc;

use crate::harness::*;

const STORE_KEY_SOURCE: &str =
    "kernel void store_key(global uint *data) { data[get_global_id(0)] = KEY; }";

fn assert_advance_kernel_runs(fixture: &Fixture, program: &Program) -> TestResult {
    let (data, kernel) = (fixture.create_counters()?, program.create_kernel("advance")?);
    kernel.set_args(&[&data, &3u32])?;
    fixture.queue.launch(&kernel, COUNTER_COUNT)?;
    fixture.assert_advanced(&data, [3]);
    Ok(())
}

fn build_from_binary(fixture: &Fixture, binary: &[u8]) -> Result<Program> {
    let program = Program::from_binary(&fixture.context, fixture.device, binary)?;
    program.build("").map(|()| program)
}

type ProgramSender = mpsc::Sender<usize>;

unsafe extern "C" fn send_program(program: cl_program, sender: *mut c_void) {
    // SAFETY: the test passes a `ProgramSender` that outlives the message.
    let sender = unsafe { &*sender.cast::<ProgramSender>() }.clone();
    sender.send(program as usize).unwrap();
}

#[test]
fn program_rebuilds_after_failure_and_with_new_options() {
    run_plain(|fixture| {
        let (program, data) =
            (Program::from_source(&fixture.context, STORE_KEY_SOURCE)?, fixture.create_counters()?);
        let build_info = program.build_info(fixture.device);
        let get_status = || build_info.get_info::<cl_int>(CL_PROGRAM_BUILD_STATUS);
        assert_eq!(get_status()?, CL_BUILD_NONE);
        let code = program.build("").unwrap_err().code();
        assert_eq!((code, get_status()?), (Some(CL_BUILD_PROGRAM_FAILURE), CL_BUILD_ERROR));
        assert!(program.get_build_log()?.contains("KEY"));
        for key in [4, 5] {
            let options = format!("-DKEY={key}");
            program.build(&options)?;
            assert_eq!(get_status()?, CL_BUILD_SUCCESS);
            assert_eq!(build_info.get_info_string(CL_PROGRAM_BUILD_OPTIONS)?, options);
            let kernel = program.create_kernel("store_key")?;
            kernel.set_arg(0, &data)?;
            fixture.queue.launch(&kernel, COUNTER_COUNT)?;
            fixture.assert_advanced(&data, [key]);
            // A vendor may retain the kernel briefly after its launch.
            drop(kernel);
            sleep_for_state_change();
        }
        assert_eq!(program.get_info_string(CL_PROGRAM_SOURCE)?, STORE_KEY_SOURCE);
        assert_eq!(program.get_info_string(CL_PROGRAM_KERNEL_NAMES)?, "store_key");
        Ok(())
    });
}

#[test]
fn build_callback_receives_application_handle() {
    run_plain(|fixture| {
        let program = Program::from_source(&fixture.context, KERNEL_SOURCE)?;
        let (mut sender, receiver): (ProgramSender, _) = mpsc::channel();
        let (raw_program, data) = (program.raw(), as_mut_void_ptr(&mut sender));
        cl!(clBuildProgram(raw_program, 0, null(), null(), Some(send_program), data))?;
        assert_eq!(receiver.recv(), Ok(raw_program as usize));

        let mut kernels = vec![null_mut(); program.get_info(CL_PROGRAM_NUM_KERNELS)?];
        let (handle_count, kernels_pointer) = (kernels.len() as cl_uint, kernels.as_mut_ptr());
        cl!(clCreateKernelsInProgram(raw_program, handle_count, kernels_pointer, null_mut()))?;
        let mut names = Vec::new();
        for kernel in kernels {
            // SAFETY: the test owns the new kernel's reference.
            let kernel = unsafe { Kernel::from_raw(kernel) };
            assert_eq!(query_handle(&kernel, CL_KERNEL_PROGRAM)?, raw_program);
            names.push(kernel.get_info_string(CL_KERNEL_FUNCTION_NAME)?);
        }
        let listed_names = program.get_info_string(CL_PROGRAM_KERNEL_NAMES)?;
        let mut listed_names: Vec<_> = listed_names.split(';').collect();
        names.sort();
        listed_names.sort();
        assert_eq!(names, listed_names);
        assert_advance_kernel_runs(fixture, &program)
    });
}

#[test]
fn units_are_compiled_with_headers_and_linked() {
    const HEADER: &str = "uint next(uint value, uint key);";
    const LIBRARY: &str = "uint next(uint value, uint key) { return value * 3 + key; }";
    const MAIN: &str = r#"#include "next.h"
        kernel void advance(global uint *data, uint key) {
            data[get_global_id(0)] = next(data[get_global_id(0)], key);
        }"#;
    run_plain(|fixture| {
        let header = Program::from_source(&fixture.context, HEADER)?;
        let compile_unit = |source| {
            let (unit, mut name) =
                (Program::from_source(&fixture.context, source)?, c"next.h".as_ptr());
            let (header, name, data) = (&header.raw(), &raw mut name, null_mut());
            cl!(clCompileProgram(unit.raw(), 0, null(), null(), 1, header, name, None, data))
                .map(|()| unit)
        };
        let (mut sender, receiver): (ProgramSender, _) = mpsc::channel();
        let (context, data) = (fixture.context.raw(), as_mut_void_ptr(&mut sender));
        let link_units = |options: &std::ffi::CStr, units: &[cl_program]| {
            let (options, handle_count) = (options.as_ptr(), units.len() as cl_uint);
            let linked = cl_new!(Program: clLinkProgram(
                context, 0, null(), options, handle_count, units.as_ptr(), Some(send_program), data
            ))?;
            assert_eq!(receiver.recv(), Ok(linked.raw() as usize));
            Result::<_>::Ok(linked)
        };
        let (main, object) = (compile_unit(MAIN)?, compile_unit(LIBRARY)?);
        let library = link_units(c"-create-library", &[object.raw()])?;
        let executable = link_units(c"", &[main.raw(), library.raw()])?;
        let binary_types = [
            (&main, CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT),
            (&library, CL_PROGRAM_BINARY_TYPE_LIBRARY),
            (&executable, CL_PROGRAM_BINARY_TYPE_EXECUTABLE),
        ];
        for (program, expected_type) in binary_types {
            let build_info = program.build_info(fixture.device);
            assert_eq!(build_info.get_info::<cl_uint>(CL_PROGRAM_BINARY_TYPE)?, expected_type);
        }
        assert_rejected! { CL_INVALID_PROGRAM_EXECUTABLE: main.create_kernel("advance"); }
        assert_advance_kernel_runs(fixture, &executable)
    });
}

#[test]
fn binaries_are_interchangeable_with_vendor() {
    run_with_setups([Setup::with_vendor_platforms()], |fixture| {
        let vendor = fixture.create_vendor_fixture()?;
        let loaded = build_from_binary(fixture, &vendor.get_program()?.get_binaries()?[0])?;
        assert_advance_kernel_runs(fixture, &loaded)?;
        for program in [fixture.get_program()?, &loaded] {
            let binary = &program.get_binaries()?[0];
            assert_advance_kernel_runs(fixture, &build_from_binary(fixture, binary)?)?;
            assert_advance_kernel_runs(&vendor, &build_from_binary(&vendor, binary)?)?;
        }
        Ok(())
    });
}

#[test]
fn foreign_binary_runs_or_is_invalid() {
    run_plain(|fixture| {
        let mut other_version = fixture.get_program()?.get_binaries()?.remove(0);
        other_version[9] ^= 1;
        let other_vendor = b"the binary of some other vendor ".repeat(8);
        let try_load = |binary| build_from_binary(fixture, binary).map_err(|error| error.code());
        assert_eq!(try_load(&other_vendor).err(), Some(Some(CL_INVALID_BINARY)));
        match try_load(&other_version) {
            Ok(program) => assert_advance_kernel_runs(fixture, &program)?,
            Err(code) => assert_eq!(code, Some(CL_INVALID_BINARY)),
        }
        Ok(())
    });
}
