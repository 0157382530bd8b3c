//! Generic pointers and program-scope variables, from SPIR-V and from source.

use crate::harness::*;
use crate::tools::{
    build_from_spirv, compile_to_spirv, include_kernel, require_emulated_pointers,
    require_opencl_3, run_kernel, run_translated,
};

const CLANG_LOG_MESSAGE: &str = "compiling a program with clang";

fn assert_kernel_results(fixture: &Fixture, program: &Program) -> TestResult {
    assert_eq!(run_kernel(fixture, program, "use_inferred_pointers", 5)?, [0, 11, 22, 34, 0]);
    let expected = [4101, 4102, 4104, 0, 10, 11, 10, 1, 0, 1, 0];
    assert_eq!(run_kernel(fixture, program, "use_dynamic_pointers", expected.len())?, expected);

    assert_eq!(run_kernel(fixture, program, "read_variables", 7)?, [40, 1, 2, 3, 4, 56, 0]);
    assert_eq!(run_kernel(fixture, program, "update_variables", 1)?, [1]);
    assert_eq!(run_kernel(fixture, program, "update_variables", 1)?, [2]);
    assert_eq!(run_kernel(fixture, program, "read_variables", 7)?, [42, 1, 2, 103, 104, 56, 0]);
    let build_info = program.build_info(fixture.device);
    assert!(build_info.get_info::<usize>(CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE)? >= 8000);
    Ok(())
}

#[test]
fn pointers_and_variables_work_from_spirv() {
    run_translated(|fixture| {
        require_emulated_pointers(fixture)?;
        for level in ["-O0", "-O2 -fno-vectorize -fno-slp-vectorize"] {
            let module =
                compile_to_spirv(include_kernel!(generic), &format!("{level} -cl-std=CL2.0"));
            assert_kernel_results(fixture, &build_from_spirv(fixture, &module)?)?;
        }
        Ok(())
    });
}

#[test]
fn pointers_and_variables_work_from_source_and_binary() {
    let setups = [
        Setup::plain(),
        Setup::with_test_backend("discrete"),
        Setup::plain().with_variable("CLUTCH_SPIRV", "translate-all"),
    ];
    run_with_setups(
        setups,
        require_opencl_3(|fixture| {
            require_emulated_pointers(fixture)?;
            let program = Program::build_from_source(
                &fixture.context,
                include_kernel!(generic),
                "-cl-std=CL3.0",
            )?;
            assert_kernel_results(fixture, &program)?;
            let reloaded = Program::from_binary(
                &fixture.context,
                fixture.device,
                &program.get_binaries()?[0],
            )?;
            reloaded.build("")?;
            assert_kernel_results(fixture, &reloaded)
        }),
    );
}

#[test]
fn kernels_share_variables_in_opencl_c_2() {
    const SOURCE: &str = "global int shared = 1;
        kernel void set_shared(global int *out) { shared = 5; }
        kernel void get_shared(global int *out) { *out = shared; }";
    run_plain(|fixture| {
        require_emulated_pointers(fixture)?;
        let program = Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL2.0")?;
        run_kernel(fixture, &program, "set_shared", 1)?;
        assert_eq!(run_kernel(fixture, &program, "get_shared", 1)?, [5]);
        Ok(())
    });
}

#[test]
fn vendor_compatible_source_skips_clang_and_has_vendor_binary() {
    const SOURCE: &str = "kernel void test(global int *out) {
        #if defined(__opencl_c_generic_address_space) && defined(__opencl_c_program_scope_global_variables)
            out[0] = CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE;
        #endif
            out[1] = __LINE__;
        }";
    let test = isolate_test(|| {
        Fixture::run_with_fixture(require_opencl_3(|fixture| {
            require_emulated_pointers(fixture)?;
            let program = Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL3.0")?;
            let max_variable_size =
                fixture.device.get_info::<usize>(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE)?;
            assert_eq!(run_kernel(fixture, &program, "test", 2)?, [max_variable_size as i32, 5]);
            let vendor = fixture.create_vendor_fixture()?;
            Program::from_binary(&vendor.context, vendor.device, &program.get_binaries()?[0])?
                .build("")?;
            Program::build_from_source(&fixture.context, SOURCE, "-cl-std=CL2.0")?;
            let can_build = |fixture: &Fixture| {
                Program::build_from_source(&fixture.context, "global int old;", "").is_ok()
            };
            assert_eq!(can_build(fixture), can_build(&vendor));
            Ok(())
        }))
    });
    let log = test.run(&Setup::with_vendor_platforms().with_variable("CLUTCH_LOG", "info"));
    assert!(!log.contains(CLANG_LOG_MESSAGE), "{log}");
}

#[test]
fn clang_fallback_preserves_options_and_line_numbers() {
    const SOURCE: &str = "global int counter = START;\r\n\r\nkernel void test(global int *out) {\r\n\
        int *pointer = &counter;\r\n barrier(out[0] + 1);\r\n *out = *pointer + sizeof TEXT;\r\n}\r\n";
    let test = isolate_test(|| {
        Fixture::run_with_fixture(require_opencl_3(|fixture| {
            require_emulated_pointers(fixture)?;
            let options = r#"-cl-std=CL3.0 -D START=40 -DTEXT="\"$(a) ;b\"" -cl-mad-enable"#;
            let program = Program::build_from_source(&fixture.context, SOURCE, options)?;
            assert_eq!(run_kernel(fixture, &program, "test", 1)?, [48]);
            let invalid_program = Program::from_source(&fixture.context, SOURCE)?;
            assert!(invalid_program.build("-cl-std=CL3.0 -DSTART=1").is_err());
            let log = invalid_program.get_build_log()?;
            assert!(log.contains(":6:") && log.contains("TEXT"), "{log}");
            assert_rejected! {
                CL_INVALID_BUILD_OPTIONS: invalid_program.build("-cl-std=CL3.0 -Xclang -load");
            }
            Ok(())
        }))
    });
    let log = test.run(
        &Setup::plain()
            .with_variable("CLUTCH_SPIRV", "translate-all")
            .with_variable("CLUTCH_LOG", "info"),
    );
    assert!(log.contains(CLANG_LOG_MESSAGE), "{log}");
}

#[test]
fn missing_clang_disables_source_features_but_not_spirv() {
    let original_path = std::env::var_os("PATH").unwrap();
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            require_emulated_pointers(fixture)?;
            let vendor = fixture.create_vendor_fixture()?;
            for query in
                [CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE]
            {
                assert_eq!(
                    fixture.device.get_info_vec::<u8>(query)?,
                    vendor.device.get_info_vec::<u8>(query)?
                );
            }
            // SAFETY: nothing else in this process is using the environment now.
            unsafe { std::env::set_var("PATH", std::env::var_os("ORIGINAL_PATH").unwrap()) };
            assert_kernel_results(
                fixture,
                &build_from_spirv(
                    fixture,
                    &compile_to_spirv(include_kernel!(generic), "-O0 -cl-std=CL2.0"),
                )?,
            )
        })
    });
    test.run(
        &Setup::with_vendor_platforms()
            .with_variable("CLUTCH_SPIRV", "translate")
            .with_variable("PATH", "/nonexistent")
            .with_variable("ORIGINAL_PATH", original_path),
    );
}
