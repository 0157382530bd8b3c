//! Builds, the program cache, and the lifetime of the vendor's context.

use std::fs;
use std::path::Path;
use std::ptr::{null, null_mut};

use crate::harness::*;
use crate::mock::*;

const SOURCE: &str = "// The mock vendor ignores it.";

fn create_traced_setup(cache_directory: impl AsRef<Path>) -> Setup {
    create_mock_setup()
        .with_variable("CLUTCH_CACHE", cache_directory.as_ref())
        .with_variable("MOCK_TRACES_VENDOR", "1")
}

/// The number of contexts that the vendor created, and the number of its builds.
fn count_vendor_calls(output: &str) -> [usize; 2] {
    ["vendor: clCreateContext", "vendor: clBuildProgram"].map(|call| output.matches(call).count())
}

/// Checks that `program` has working kernels, with the properties that the vendor reported.
fn check_program(fixture: &Fixture, program: &Program) -> TestResult {
    let (kernel, counters) = (program.create_kernel("advance")?, fixture.create_counters()?);
    let max_size: usize =
        kernel.work_group_info(fixture.device).get_info(CL_KERNEL_WORK_GROUP_SIZE)?;
    assert_eq!(max_size, 256);
    assert_rejected! {
        CL_INVALID_ARG_SIZE: kernel.set_arg(1, &1u64);
        CL_INVALID_KERNEL_NAME: program.create_kernel("absent");
    }
    kernel.set_args(&[&counters, &1u32])?;
    fixture.queue.launch(&kernel, COUNTER_COUNT)?;
    fixture.assert_advanced(&counters, [1]);
    Ok(())
}

#[test]
fn cached_builds_need_no_vendor_context_and_damaged_ones_are_rebuilt() {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            let program = Program::build_from_source(&fixture.context, SOURCE, "")?;
            check_program(fixture, &program)?;
            let binary = &program.get_binaries()?[0];
            let reloaded = Program::from_binary(&fixture.context, fixture.device, binary)?;
            reloaded.build("")?;
            check_program(fixture, &reloaded)
        })
    });
    let directory = tempfile::tempdir().unwrap();
    let setup = create_traced_setup(&directory);
    assert_eq!(count_vendor_calls(&test.run(&setup))[1], 2);
    assert_eq!(count_vendor_calls(&test.run(&setup)), [0, 0]);
    let path = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    let contents = fs::read(&path).unwrap();
    fs::write(&path, &contents[..contents.len() / 2]).unwrap();
    assert_eq!(count_vendor_calls(&test.run(&setup)), [1, 1]);
    assert_eq!(count_vendor_calls(&test.run(&setup)), [0, 0]);
    assert_eq!(count_vendor_calls(&test.run(&create_traced_setup("off")))[1], 2);
}

#[test]
fn changed_header_is_rebuilt() {
    let test = isolate_test(|| {
        let options = format!("-I \"{}\"", std::env::var("HEADER_DIRECTORY").unwrap());
        let context = Context::new(&list_devices(true)?)?;
        Program::build_from_source(&context, "#include \"size.h\"", &options)?;
        Ok(())
    });
    let directory = tempfile::tempdir().unwrap();
    let setup = create_traced_setup(&directory).with_variable("HEADER_DIRECTORY", directory.path());
    for (size, expected_build_count) in [(1, 1), (1, 0), (2, 1), (1, 0)] {
        fs::write(directory.path().join("size.h"), format!("#define SIZE {size}")).unwrap();
        assert_eq!(count_vendor_calls(&test.run(&setup))[1], expected_build_count, "size {size}");
    }
}

#[test]
fn compilation_error_is_cached_with_its_log() {
    let test = isolate_test(|| {
        let program = Program::from_source(&Context::new(&list_devices(true)?)?, SOURCE)?;
        assert!(program.build("-DINVALID").is_err());
        assert!(program.get_build_log()?.contains("error: invalid source"));
        Ok(())
    });
    let directory = tempfile::tempdir().unwrap();
    let setup = create_traced_setup(&directory);
    assert_ne!(count_vendor_calls(&test.run(&setup))[1], 0);
    assert_eq!(count_vendor_calls(&test.run(&setup)), [0, 0]);
}

#[test]
fn unconvertible_program_fails_with_the_construct_in_its_log() {
    let test = isolate_test(|| {
        let program = Program::from_source(&Context::new(&list_devices(true)?)?, SOURCE)?;
        assert!(program.build("").is_err());
        let log = program.get_build_log()?;
        assert!(log.contains("the program has the instruction `mov.b32 %r1, %envreg31`"), "{log}");
        Ok(())
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let function = ".func unknown() { mov.b32 %r1, %envreg31; }\n.entry advance";
    fs::write(&file, include_str!("mocks/kernels.ptx").replace(".entry advance", function))
        .unwrap();
    test.run(&create_mock_setup().with_variable("MOCK_PTX", file.path()));
}

#[test]
fn vendor_context_is_released_while_its_program_is_in_use() {
    run_mocked_with(&[("MOCK_TRACES_VENDOR", "1")], |fixture| {
        let program = Program::build_from_source(&fixture.context, SOURCE, "")?;
        // The child's standard error is a regular file.
        wait_until("the vendor's context is released", || {
            fs::read_to_string("/proc/self/fd/2").unwrap().contains("vendor: clReleaseContext")
        });
        check_program(fixture, &program)
    });
}

#[test]
fn linked_program_runs() {
    run_mocked(|fixture| {
        let object = Program::from_source(&fixture.context, SOURCE)?;
        let (context, raw, options) = (fixture.context.raw(), object.raw(), c"".as_ptr());
        cl!(clCompileProgram(raw, 0, null(), options, 0, null(), null_mut(), None, null_mut()))?;
        let linked = cl_new!(Program: clLinkProgram(
            context, 0, null(), options, 1, &raw, None, null_mut()
        ))?;
        drop(object);
        check_program(fixture, &linked)
    });
}
