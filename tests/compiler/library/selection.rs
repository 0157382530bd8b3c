//! A program receives the library functions that it uses, except those that it defines.

use std::fs;

use clutch_compiler::library::{IdentifierScan, is_unsupported_format};

use super::{prepend_library, require_supplied_bit_operations};
use crate::harness::*;
use crate::tools::{require_opencl_3, run_kernel};

const REBUILD_MESSAGE: &str = "building again";
const REVERSED_SIX: i32 = 3 << 29;

fn format_kernel(expression: &str) -> String {
    format!("kernel void test(global int *out) {{ *out = {expression}; }}\n")
}

fn evaluate_kernel(fixture: &Fixture, source: &str, options: &str) -> Result<i32> {
    Ok(run_kernel(
        fixture,
        &Program::build_from_source(&fixture.context, source, options)?,
        "test",
        1,
    )?[0])
}

/// Runs `body` on a vendor for which the library supplies the bit operations, and returns the log.
fn capture_log(body: impl FnOnce(&Fixture) -> TestResult) -> String {
    let test = isolate_test(|| {
        Fixture::run_with_fixture(require_opencl_3(|fixture| {
            require_supplied_bit_operations(fixture)?;
            body(fixture)
        }))
    });
    test.run(&Setup::with_vendor_platforms().with_variable("CLUTCH_LOG", "info"))
}

#[test]
fn program_without_library_calls_is_unchanged() {
    let source = "// bit_reverse(x), sub_group_any(x)\n/* sub_group_all */\n\
        kernel void k(global half *h) { vstore_half(sqrt(2.f), 0, h); printf(\"bit_reverse\"); }";
    let parts = ["cl_khr_fp16", "cl_khr_subgroups", "cl_khr_extended_bit_ops"];
    assert_eq!(prepend_library(&parts, source), source);
    let with_bit_reverse = prepend_library(&parts, &format_kernel("bit_reverse(1)"));
    assert!(
        with_bit_reverse.contains("long bit_reverse") && !with_bit_reverse.contains("bitfield"),
        "{with_bit_reverse}"
    );
}

#[test]
fn names_found_by_scan_need_one_build() {
    let log = capture_log(|fixture| {
        let (call, definition) =
            (format_kernel("bit_reverse(6u)"), "uint bit_reverse(uint x) { return 7; }\n");
        let directory = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        fs::create_dir(directory.path().join("inner")).unwrap();
        fs::write(directory.path().join("inner/outer.h"), "#include \"kernel.h\"\r\n").unwrap();
        fs::write(
            directory.path().join("inner/kernel.h"),
            format!("#pragma once\n#include \"kernel.h\"\n{call}"),
        )
        .unwrap();
        std::env::set_current_dir(directory.path()).unwrap();
        for (source, options, expected) in [
            (call.clone(), "-cl-std=CL1.1 -Werror", REVERSED_SIX),
            (format!("\u{feff}{call}"), "-cl-opt-disable", REVERSED_SIX),
            (call.clone(), "-Dbase=) -D i=; -DSM=x -DBUILT_IN", REVERSED_SIX),
            (format_kernel("bit_reverse(6u) + i + SM"), "-Di=1 -DSM=2", REVERSED_SIX + 3),
            (format_kernel("F(6u)"), "-DF=bit_reverse", REVERSED_SIX),
            (
                format!("#define F(x) bit_##x\n{}", format_kernel("F(reverse)(6u)")),
                "",
                REVERSED_SIX,
            ),
            ("#include <inner/outer.h>".into(), "-I .", REVERSED_SIX),
            (format!("{definition}{call}"), "-Werror", 7),
            (
                format!(
                    "{definition}{}",
                    format_kernel("bit_reverse((uchar)6) + dot((char4)1, (char4)2)")
                ),
                "",
                15,
            ),
            (format!("#ifndef bit_reverse\n#define bit_reverse(x) 8\n#endif\n{call}"), "", 8),
            (format!("constant int bit_reverse = 9;\n{}", format_kernel("bit_reverse")), "", 9),
            (
                format!("#ifndef cl_khr_extended_bit_ops\n{definition}#endif\n{call}"),
                "",
                REVERSED_SIX,
            ),
            (
                format!("#pragma OPENCL EXTENSION cl_khr_extended_bit_ops : enable\n{call}"),
                "-Werror",
                REVERSED_SIX,
            ),
        ] {
            assert_eq!(
                evaluate_kernel(fixture, &source, options)?,
                expected,
                "{source} with {options}"
            );
        }
        Ok(())
    });
    assert!(!log.contains(REBUILD_MESSAGE), "{log}");
}

#[test]
fn names_missed_by_scan_are_recovered_from_build_log() {
    let log = capture_log(|fixture| {
        let call = format_kernel("bit_reverse(6u)");
        let pasted_calls =
            format_kernel("JOIN(bi, t_reverse)(6u) + JOIN(bitf, ield_extract_signed)(6, 1, 3)");
        for (source, expected) in [
            (format!("#define JOIN(a, b) a##b\n{pasted_calls}"), REVERSED_SIX + 3),
            (
                format!(
                    "#define DEFINE(f) uint f(uint x) {{ return 7; }}\nDEFINE(bit_reverse)\n{call}"
                ),
                7,
            ),
            (format!("#if 0\nuint bit_reverse(uint x);\n#endif\n{call}"), REVERSED_SIX),
        ] {
            // `-w` hides the warning that names an undeclared function.
            for options in ["", "-w"] {
                assert_eq!(evaluate_kernel(fixture, &source, options)?, expected, "{source}");
            }
        }
        Ok(())
    });
    assert!(log.matches(REBUILD_MESSAGE).count() == 6, "{log}");
}

#[test]
fn diagnostics_keep_line_numbers() {
    run_plain(require_opencl_3(|fixture| {
        let source = format!("\r\n\r\n{}", format_kernel("bit_reverse(6u) + missing"));
        let program = Program::from_source(&fixture.context, &source)?;
        assert!(program.build("").is_err());
        let log = program.get_build_log()?;
        assert!(log.contains(":3:") && log.contains("missing"), "{log}");
        assert_eq!(evaluate_kernel(fixture, &source, "-Dmissing=__LINE__")?, REVERSED_SIX + 3);
        Ok(())
    }));
}

#[test]
fn scan_of_random_text_finds_only_unsupported_formats() {
    const TOKENS: &str = "printf( \"%v4hf\" \"%z \" ' \\ , ( ) { } [ # ## / * // /* */ = ; % < > é \
        if else endif define include cl_khr_fp16 sub_group_ vload -D -I";
    let tokens: Vec<_> = TOKENS.split(' ').chain([" ", "\n", "\r\n"]).collect();
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..20_000 {
        let length = random.usize(..24);
        let text: String = (0..length).map(|_| tokens[random.usize(..tokens.len())]).collect();
        let scan = IdentifierScan::from_source(text.as_bytes(), &[], &text);
        assert!(scan.formats.iter().all(|format| is_unsupported_format(format)), "{text}");
    }
}
