//! A user-defined function overrides the library function of the same name, however it is declared.

use std::fs;

use super::{require_supplied_bit_operations, run_with_vendor_platforms};
use crate::harness::*;
use crate::programs::{compile_object, link_programs};
use crate::tools::{require_emulated_pointers, require_opencl_3, run_kernel};

/// Takes the width before the offset, unlike the built-in function, whose parameters are `uint`.
const SIGNATURE: &str = "uint NAME(uint v, int width, int offset)";
const BODY: &str = "{ return v >> offset & ((1u << width) - 1); }";
const OVERLOADABLE: &str = "__attribute__((overloadable))";

const KERNEL: &str = "
    kernel void test(global uint *out) {
        out[0] = bitfield_extract_unsigned(0x12345678u, 8u, 4u);
    }";
const EXPECTED: i32 = 0x67;

/// Expands `declaration` with `NAME` as the library function's name, which the identifier scan
/// cannot detect.
fn generate_with_macro(declaration: &str) -> String {
    format!("#define DECLARE(NAME) {declaration}\nDECLARE(bitfield_extract_unsigned)\n")
}

fn run_with_supplied_library(body: impl FnOnce(&Fixture) -> TestResult) {
    run_with_vendor_platforms(require_opencl_3(|fixture| {
        require_supplied_bit_operations(fixture)?;
        body(fixture)
    }));
}

#[test]
fn user_definition_matches_vendor_results() {
    run_with_supplied_library(|fixture| {
        let directory = tempfile::tempdir().unwrap();
        let plain_definition = generate_with_macro(&format!("{SIGNATURE} {BODY}"));
        fs::write(directory.path().join("user.h"), &plain_definition).unwrap();
        let include_option = format!("-I {}", directory.path().display());
        let pasted_attribute = "__attribute__((JOIN(overl, oadable)))";
        let cases = [
            (plain_definition.clone(), ""),
            (plain_definition.clone(), "-w"),
            (plain_definition.replace("NAME(uint", "(NAME)(uint"), ""),
            (plain_definition.replace("uint NAME", "static inline uint NAME"), "-Werror"),
            (generate_with_macro(&format!("{OVERLOADABLE} {SIGNATURE} {BODY}")), ""),
            (
                "#define JOIN(a, b) a##b\n".to_owned()
                    + &generate_with_macro(&format!("{pasted_attribute} {SIGNATURE} {BODY}")),
                "",
            ),
            (format!("{SIGNATURE} {BODY}"), "-DNAME=bitfield_extract_unsigned"),
            ("#include \"user.h\"\n".to_owned(), &include_option),
            ("#define HEADER \"user.h\"\n#include HEADER\n".to_owned(), &include_option),
            (format!("#ifndef cl_khr_undefined\n{plain_definition}#endif\n"), ""),
        ];
        let vendor = fixture.create_vendor_fixture()?;
        for (definition, options) in cases {
            let source = definition + KERNEL;
            for fixture in [&vendor, fixture] {
                let program = Program::build_from_source(&fixture.context, &source, options)?;
                let actual = run_kernel(fixture, &program, "test", 1)?;
                assert_eq!(actual, [EXPECTED], "{source} with {options:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn user_definition_coexists_with_other_library_functions() {
    run_with_supplied_library(|fixture| {
        let other_calls = "out[1] = bit_reverse(6u); out[2] = dot((char4)1, (char4)2); }";
        for attribute in ["", OVERLOADABLE] {
            let source = generate_with_macro(&format!("{attribute} {SIGNATURE} {BODY}"))
                + &KERNEL.replace('}', other_calls);
            let program = Program::build_from_source(&fixture.context, &source, "")?;
            assert_eq!(
                run_kernel(fixture, &program, "test", 3)?,
                [EXPECTED, 3 << 29, 8],
                "{source}"
            );
        }
        Ok(())
    });
}

/// The program-scope variable forces the clang fallback on PoCL 3.1.
#[test]
fn user_definition_overrides_library_in_clang_fallback() {
    run_plain(require_opencl_3(|fixture| {
        require_emulated_pointers(fixture)?;
        for name in ["bitfield_extract_unsigned", "dot_acc_sat_4x8packed_uu_uint"] {
            let source =
                generate_with_macro(&format!("{SIGNATURE} {BODY}")) + "global int g;" + KERNEL;
            let source = source.replace("bitfield_extract_unsigned", name);
            let program = Program::build_from_source(&fixture.context, &source, "-cl-std=CL2.0")?;
            assert_eq!(run_kernel(fixture, &program, "test", 1)?, [EXPECTED], "{name}");
        }
        Ok(())
    }));
}

#[test]
fn definition_in_linked_unit_overrides_library() {
    run_with_supplied_library(|fixture| {
        let create_object =
            |source: String| compile_object(Program::from_source(&fixture.context, &source)?, c"");
        let library_signature = SIGNATURE.replace(" int ", " uint ");
        for attribute in ["", OVERLOADABLE] {
            for signature in [SIGNATURE, &library_signature] {
                let prototype = format!("{attribute} {signature}");
                let caller = create_object(generate_with_macro(&format!("{prototype};")) + KERNEL)?;
                let callee = create_object(generate_with_macro(&format!("{prototype} {BODY}")))?;
                let (program, code) = link_programs(fixture, &[&caller, &callee], c"");
                assert_eq!(code, CL_SUCCESS, "{}", program.get_build_log()?);
                assert_eq!(run_kernel(fixture, &program, "test", 1)?, [EXPECTED], "{prototype}");
            }
        }
        Ok(())
    });
}

/// The `half` functions stay selected after a failed build, so only the conflicting ones are removed.
#[test]
fn user_half_functions_override_library() {
    const SOURCE: &str = "
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        #define DEFINE(type, name, parameter) type name(parameter x) { return 7; }
        DEFINE(int, ilogb, half)
        DEFINE(int, as_half, int)
        kernel void test(global int *out) {
            half h = 2.5f;
            out[0] = ilogb(h);
            out[1] = as_half(1);
            out[2] = 2 * select(h, h + h, (short)0);
        }";
    run_plain(|fixture| {
        let is_nvidia = fixture.device.has_extension("cl_nv_device_attribute_query")?;
        skip_unless(is_nvidia, "the library's half functions need NVIDIA");
        let program = Program::build_from_source(&fixture.context, SOURCE, "")?;
        assert_eq!(run_kernel(fixture, &program, "test", 3)?, [7, 7, 5]);
        Ok(())
    });
}
