//! The `half` built-ins, tested for every `half` value.

use std::error::Error;

use half::f16;

use super::{is_native_extension, launch_with_input, prepend_library, run_with_vendor_platforms};
use crate::harness::*;
use crate::tools::require_opencl_3;

/// Emulates `half` on a compiler that rejects `half` arithmetic.
const HALF_EMULATION: &str = "
    #define half _Float16
    #define VECTOR(n) typedef half half##n __attribute__((ext_vector_type(n)));
    VECTOR(2) VECTOR(3) VECTOR(4) VECTOR(8) VECTOR(16)
";

/// An expression in `x`, `y` and `z`, its reference model, and its tolerance in ULPs.
type Case = (&'static str, fn(f64, f64, f64) -> f64, u16);

fn round_to_nearest(value: f64) -> f16 {
    // `f16::from_f64` may convert through `f32`, and so round twice.
    let approximation = f16::from_f64(value);
    let compute_error = |bits: &u16| (f16::from_bits(*bits).to_f64() - value).abs();
    let candidates = [0, 1, u16::MAX].map(|step| approximation.to_bits().wrapping_add(step));
    let closer =
        candidates.into_iter().find(|bits| compute_error(bits) < compute_error(&candidates[0]));
    closer.filter(|_| approximation.is_finite()).map_or(approximation, f16::from_bits)
}

fn compute_next_after(x: f64, toward: f64) -> f64 {
    let ulp = 2f64.powi(x.abs().max(2f64.powi(-14)).log2().floor() as i32 - 10);
    let enters_lower_binade =
        x.abs() > 2f64.powi(-14) && x.abs() == ulp * 1024. && (x < toward) != (x > 0.);
    match x.partial_cmp(&toward) {
        None => f64::NAN,
        Some(std::cmp::Ordering::Equal) => toward,
        _ if x.is_infinite() => 65504f64.copysign(x),
        _ => (x + (if enters_lower_binade { ulp / 2. } else { ulp }).copysign(toward - x))
            .copysign(if x == 0. { toward } else { x }),
    }
}

/// Returns the greatest `half` that does not exceed `value`.
fn round_down(value: f64) -> f64 {
    let rounded = round_to_nearest(value).to_f64();
    if rounded > value { compute_next_after(rounded, f64::NEG_INFINITY) } else { rounded }
}

/// Requires the hardware instruction, so it cannot run with `HALF_EMULATION`.
const FMA_CASE: Case = ("fma(x, y, z)", |x, y, z| x.mul_add(y, z), 0);

const CASES: &[Case] = &[
    ("sqrt(x)", |x, _, _| x.sqrt(), 0),
    ("sin(x)", |x, _, _| x.sin(), 1),
    ("exp2(x)", |x, _, _| x.exp2(), 1),
    ("atan2(x, y)", |x, y, _| x.atan2(y), 1),
    ("fmod(x, y)", |x, y, _| x % y, 0),
    ("ldexp(x, -7)", |x, _, _| x / 128., 0),
    ("copysign(fabs(x), (HALVES)(-1))", |x, _, _| -x.abs(), 0),
    ("nextafter(x, y)", |x, y, _| compute_next_after(x, y), 0),
    ("(fract(x, &y), y)", |x, _, _| x.floor(), 0),
    ("fract(-fabs(sin(x)), &y) < (half)1 ? (HALVES)(1) : x - x", |x, _, _| x * 0. + 1., 0),
    (
        "select(y, z, (SHORTS)(isnormal(x)))",
        |x, y, z| if round_to_nearest(x).is_normal() { z } else { y },
        0,
    ),
    ("select(y, z, (SHORTS)(isless(x, y)))", |x, y, z| if x < y { z } else { y }, 0),
    ("TO(half, _rtn)(TO(float, )(x) * TO(float, )(y))", |x, y, _| round_down(x * y), 0),
    ("TO(half, )(TO(char, _sat_rtp)(x))", |x, _, _| f64::from(x.ceil() as i8), 0),
];

/// Builds `source`, with `HALF_EMULATION` if the device lacks `cl_khr_fp16`.
fn build_half_program(fixture: &Fixture, source: &str) -> Result<Program> {
    let source = format!("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n{source}");
    let source = match fixture.device.has_extension("cl_khr_fp16")? {
        true => source,
        false => HALF_EMULATION.to_owned() + &prepend_library(&["cl_khr_fp16"], &source),
    };
    Program::build_from_source(&fixture.context, &source, "")
}

/// Without Clutch's workarounds, NVIDIA's compiler miscompiles each of the three statements.
#[test]
fn half_values_are_preserved_by_loads_and_calls() {
    const SOURCE: &str = "
        __attribute__((noinline)) half twice(half x, half *copy) { *copy = x; return x + x; }
        kernel void test(global const half8 *restrict in, global float8 *restrict out) {
            half copy;
            half8 x = in[0] * in[1];
            out[0] = convert_float8(in[2]);
            out[1] = convert_float8(x + twice(x.s1, &copy)) + (float)copy;
        }";
    run_plain(require_opencl_3(|fixture| {
        let input: Vec<_> = (0..24u8).map(f16::from).collect();
        let output: Vec<f32> = launch_with_input(
            fixture,
            &build_half_program(fixture, SOURCE)?.create_kernel("test")?,
            1,
            &input,
            16,
        )?;
        let expected = (16..24u8).chain((0..8).map(|lane| lane * (lane + 8) + 27));
        assert_eq!(output, expected.map(f32::from).collect::<Vec<_>>());
        Ok(())
    }));
}

/// By default, NVIDIA's compiler does not inline a function this large. Without optimization, it
/// rejects the `half3`.
#[test]
fn half_values_are_preserved_by_large_function_calls() {
    const STEP_COUNT: usize = 4000;
    let steps = "n = n * n + 1;".repeat(STEP_COUNT);
    let calls: String =
        (0..8).map(|index| format!("out[{index}] = iterate_square(in[{index}]);")).collect();
    let source = format!(
        "half3 iterate_square(half x) {{
            uint n = (float)x;
            {steps}
            half3 result = x;
            result.y = (float)(n >> 22);
            return result;
        }}
        kernel void test(global const half *in, global half3 *out) {{ {calls} }}"
    );
    run_plain(require_opencl_3(|fixture| {
        let input: Vec<_> = (1..9u8).map(f16::from).collect();
        let output: Vec<f16> = launch_with_input(
            fixture,
            &build_half_program(fixture, &source)?.create_kernel("test")?,
            1,
            &input,
            32,
        )?;
        for (lanes, &x) in output.chunks(4).zip(&input) {
            let n =
                (0..STEP_COUNT).fold(x.to_f32() as u32, |n, _| n.wrapping_mul(n).wrapping_add(1));
            assert_eq!(lanes[..3], [x, f16::from_f32((n >> 22) as f32), x]);
        }
        Ok(())
    }));
}

#[test]
fn half_values_round_trip_through_images() {
    const SOURCE: &str = "
        kernel void write_pixel(write_only image2d_t image) {
            write_imageh(image, (int2)(1, 0), (half4)((half)0.1f, (half)-2, (half)65504, (half)0));
        }
        kernel void read_pixel(read_only image2d_t image, global half4 *out) {
            sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
            out[0] = read_imageh(image, (int2)(1, 0));
            out[1] = read_imageh(image, nearest, (float2)(1.5f, 0.5f));
        }";
    run_plain(require_opencl_3(|fixture| {
        fixture.skip_on_llvmpipe("aborts when it compiles write_imageh")?;
        let image =
            Image::new_2d(&fixture.context, CL_MEM_READ_WRITE, (CL_RGBA, CL_HALF_FLOAT), [2, 1])?;
        let (program, out) =
            (build_half_program(fixture, SOURCE)?, fixture.create_buffer(&[f16::ZERO; 8])?);
        let (write_kernel, read_kernel) =
            (program.create_kernel("write_pixel")?, program.create_kernel("read_pixel")?);
        write_kernel.set_args(&[&image])?;
        read_kernel.set_args(&[&image, &out])?;
        fixture.queue.launch(&write_kernel, 1)?;
        fixture.queue.launch(&read_kernel, 1)?;
        assert_eq!(
            fixture.read_buffer::<f16>(&out)?,
            [0.1, -2., 65504., 0.].map(f16::from_f32).repeat(2)
        );
        Ok(())
    }));
}

fn generate_source(cases: &[Case], lanes: &str) -> String {
    let mut source = format!(
        "#define TO(type, mode) convert_##type##{lanes}##mode
        #define HALVES half{lanes}
        #define SHORTS short{lanes}
        kernel void test(global const HALVES *in, global HALVES *out) {{
            size_t i = get_global_id(0), count = get_global_size(0);
            HALVES x, y, z;\n"
    );
    for (index, (expression, ..)) in cases.iter().enumerate() {
        source += "x = in[i], y = in[count + i], z = in[2 * count + i];\n";
        source += &format!("out[{index} * count + i] = {expression};\n");
    }
    source.replace("####", "##") + "}"
}

/// Compares each case with its model, and returns the first mismatch or failed call as the error.
fn check_cases(fixture: &Fixture) -> std::result::Result<(), Box<dyn Error>> {
    const VALUE_COUNT: usize = 1 << 16;
    let mut random = fastrand::Rng::with_seed(2);
    let bits =
        (0..=u16::MAX).chain(std::iter::repeat_with(|| random.u16(..)).take(2 * VALUE_COUNT));
    let input: Vec<_> = bits.map(f16::from_bits).collect();
    let fma_case = fixture.device.has_extension("cl_khr_fp16")?.then_some(FMA_CASE);
    let cases = [CASES, fma_case.as_slice()].concat();
    for (lanes, width) in [("", 1), ("4", 4)] {
        let kernel =
            build_half_program(fixture, &generate_source(&cases, lanes))?.create_kernel("test")?;
        let outputs: Vec<f16> = launch_with_input(
            fixture,
            &kernel,
            VALUE_COUNT / width,
            &input,
            cases.len() * VALUE_COUNT,
        )?;
        for (&(expression, model, max_ulp_error), case_outputs) in
            cases.iter().zip(outputs.chunks(VALUE_COUNT))
        {
            for (index, actual) in case_outputs.iter().enumerate() {
                let [x, y, z] =
                    [0, 1, 2].map(|operand| input[operand * VALUE_COUNT + index].to_f64());
                let expected = round_to_nearest(model(x, y, z));
                let is_accurate = actual.to_bits().abs_diff(expected.to_bits()) <= max_ulp_error
                    || actual.is_nan() && expected.is_nan();
                if !is_accurate {
                    let call = format!("half{lanes}: {expression} of {x}, {y}, {z}");
                    return Err(format!("{call} is {actual}, not {expected}").into());
                }
            }
        }
    }
    Ok(())
}

#[test]
fn half_scalars_and_vectors_are_within_ulp_tolerance() {
    run_with_vendor_platforms(require_opencl_3(|fixture| {
        let Err(error) = check_cases(fixture) else { return Ok(()) };
        if is_native_extension(fixture, "cl_khr_fp16")?
            && let Err(vendor_error) = check_cases(&fixture.create_vendor_fixture()?)
            && vendor_error.to_string() == error.to_string()
        {
            let message = error.to_string().replace('\n', " ");
            skip_test(format!("the vendor's half functions fail without Clutch too: {message}"));
        }
        panic!("{error}")
    }));
}
