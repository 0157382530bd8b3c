//! Differential tests: a kernel compiled by clang and translated produces the same bytes as its
//! source on the vendor's driver.

use crate::harness::*;
use crate::tools::{
    build_from_spirv, compile_to_spirv, compile_to_spirv_version, include_kernel,
    require_extension, run_kernel, run_translated,
};

const WORK_ITEM_COUNT: usize = 64;
const WORD_COUNT: usize = 4096;
/// Vectorizing for a generic target produces intrinsics that llvm-spirv cannot translate.
const OPTIMIZATION_LEVELS: [&str; 2] = ["-O0", "-O2 -fno-vectorize -fno-slp-vectorize"];

fn collect_output(fixture: &Fixture, program: &Program, name: &str) -> Result<Vec<u32>> {
    let (out, input) = (
        fixture.create_buffer(&[0u32; WORD_COUNT])?,
        fixture.create_buffer(&generate_random_data::<u32>(7, WORD_COUNT))?,
    );
    let kernel = program.create_kernel(name)?;
    kernel.set_args(&[&out, &input])?;
    fixture.queue.launch(&kernel, NdRange::new([WORK_ITEM_COUNT]).with_local_size([16]))?;
    fixture.read_buffer(&out)
}

/// Compares each kernel of each labeled program with the same kernel of `source` on the vendor's
/// driver.
pub fn assert_matches_vendor(
    fixture: &Fixture,
    source: &str,
    programs: &[(&str, Program)],
) -> TestResult {
    let vendor = fixture.create_vendor_fixture()?;
    let reference = Program::build_from_source(&vendor.context, source, "")?;
    for name in reference.get_info_string(CL_PROGRAM_KERNEL_NAMES)?.split(';') {
        let expected = collect_output(&vendor, &reference, name)?;
        assert!(expected.iter().any(|&word| word != 0), "{name} wrote nothing");
        for (label, program) in programs {
            assert_slices_equal(&collect_output(fixture, program, name)?, &expected, (name, label));
        }
    }
    Ok(())
}

fn run_differential_test(source: &str, extensions: &[&str]) {
    run_translated(|fixture| {
        extensions.iter().try_for_each(|extension| require_extension(fixture, extension))?;
        let programs = OPTIMIZATION_LEVELS
            .map(|level| Ok((level, build_from_spirv(fixture, &compile_to_spirv(source, level))?)));
        assert_matches_vendor(fixture, source, &programs.into_iter().collect::<Result<Vec<_>>>()?)
    });
}

#[test]
fn integer_operations_match_vendor() {
    run_differential_test(include_kernel!(integers), &[]);
}

#[test]
fn float_operations_match_vendor() {
    run_differential_test(include_kernel!(floats), &["cl_khr_fp64"]);
}

#[test]
fn control_flow_matches_vendor() {
    run_differential_test(include_kernel!(control), &[]);
}

#[test]
fn memory_operations_match_vendor() {
    run_differential_test(include_kernel!(memory), &["cl_khr_int64_base_atomics"]);
}

/// The expected values are constants, because NVIDIA omits this padding from the initializer.
#[test]
fn three_element_vector_is_padded_in_constant_struct() {
    const SOURCE: &str = "
        typedef struct { int3 three; int next; } Entry;
        constant Entry table[2] = {{(int3)(1), 2}, {(int3)(3), 4}};
        Entry double_next(Entry entry) { entry.next *= 2; return entry; }
        kernel void test(global int *out) {
            for (int i = out[0]; i < 2; i++) out[i] = 10 * table[i].three.z + table[i].next;
            Entry copy = double_next(table[out[2] + 1]);
            out[2] = 10 * copy.three.z + copy.next;
        }";
    run_translated(|fixture| {
        for level in OPTIMIZATION_LEVELS {
            assert_eq!(
                run_kernel(
                    fixture,
                    &build_from_spirv(fixture, &compile_to_spirv(SOURCE, level))?,
                    "test",
                    3
                )?,
                [12, 34, 38]
            );
        }
        Ok(())
    });
}

/// The expected values are constants, because Oclgrind's build of the source does not convert NaN
/// to 0.
#[test]
fn saturated_conversion_of_nan_is_zero() {
    const SOURCE: &str = "kernel void test(global int *out) {
        float4 x = (float4)(as_float(out[0] - 1), 1e9f, -1.5f, 2.5f);
        vstore4(convert_int4(convert_short4_sat_rtn(x)), 0, out);
    }";
    run_translated(|fixture| {
        for level in OPTIMIZATION_LEVELS {
            let program = build_from_spirv(fixture, &compile_to_spirv(SOURCE, level))?;
            assert_eq!(run_kernel(fixture, &program, "test", 4)?, [0, 32767, -2, 2]);
        }
        Ok(())
    });
}

/// Like [`assert_matches_vendor`], for programs built from `kernels/images.cl`.
pub fn assert_filter_matches_vendor(fixture: &Fixture, programs: &[(&str, Program)]) -> TestResult {
    const EXTENT: [usize; 3] = [8, 4, 1];
    let run_filter = |fixture: &Fixture, program: &Program| -> Result<(Vec<u32>, Vec<u32>)> {
        let (destination, source_image) = (
            fixture.create_image_2d(EXTENT, &[0; 32])?,
            fixture.create_image_2d(EXTENT, &generate_random_data(3, 32))?,
        );
        let (kernel, image_info) =
            (program.create_kernel("filter_image")?, fixture.create_counters()?);
        kernel.set_args(&[&destination, &source_image, &image_info])?;
        fixture.queue.launch(&kernel, NdRange::new([EXTENT[0], EXTENT[1]]))?;
        Ok((fixture.read_pixels(&destination, EXTENT)?, fixture.read_buffer(&image_info)?))
    };
    let vendor = fixture.create_vendor_fixture()?;
    let expected = run_filter(
        &vendor,
        &Program::build_from_source(&vendor.context, include_kernel!(images), "")?,
    )?;
    for (label, program) in programs {
        assert_eq!(run_filter(fixture, program)?, expected, "{label}");
    }
    Ok(())
}

#[test]
fn image_functions_match_vendor() {
    run_translated(|fixture| {
        fixture.require_images()?;
        let create_program = |version, level| {
            build_from_spirv(
                fixture,
                &compile_to_spirv_version(version, include_kernel!(images), level),
            )
        };
        // Before SPIR-V 1.4, a module cannot specify whether texels are signed.
        let programs = [
            ("1.4", create_program("1.4", OPTIMIZATION_LEVELS[0])?),
            ("1.4 optimized", create_program("1.4", OPTIMIZATION_LEVELS[1])?),
            ("1.0", create_program("1.0", OPTIMIZATION_LEVELS[0])?),
        ];
        assert_filter_matches_vendor(fixture, &programs)
    });
}

#[test]
fn printf_output_matches_vendor() {
    const SOURCE: &str = r#"kernel void test(global int *out) {
        printf("<%d %5.2f %s %v2hld %#hhx ??! \"%c\">\n", out[0] - 3, 1.5f, "text", (int2)(-1, 2), (char)26, 'x');
    }"#;
    let test = isolate_test(|| {
        Fixture::run_with_fixture(|fixture| {
            require_extension(fixture, "cl_khr_fp64")?;
            let vendor = fixture.create_vendor_fixture()?;
            let reference = Program::build_from_source(&vendor.context, SOURCE, "")?;
            for (fixture, program) in [
                (&vendor, reference),
                (fixture, build_from_spirv(fixture, &compile_to_spirv(SOURCE, "-O0 -w"))?),
            ] {
                run_kernel(fixture, &program, "test", 1)?;
                fixture.queue.finish()?;
            }
            Ok(())
        })
    });
    let output =
        test.run(&Setup::with_vendor_platforms().with_variable("CLUTCH_SPIRV", "translate"));
    let lines: Vec<_> = output.lines().filter(|line| line.starts_with("<-3  1.50 text")).collect();
    assert!(lines.len() == 2 && lines[0] == lines[1], "{output}");
}
