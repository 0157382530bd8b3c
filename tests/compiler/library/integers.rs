//! Bit operations and dot products.

use super::{launch_with_input, run_with_vendor_platforms, select_dot_product_options};
use crate::harness::*;
use crate::tools::{assemble_module, build_from_spirv, require_opencl_3, run_kernel};

const BIT_OPERATIONS_SOURCE: &str = "
    kernel void test(global const ulong *in, global ulong *out) {
        uint offset = get_global_id(0), count = get_global_id(1);
        if (offset + count > WIDTH) return;
        VECTOR base = (SCALAR)in[0], other = (SCALAR)in[1];
        out += 4 * (offset * (WIDTH + 1) + count);
        out[0] = bitfield_insert(base, other, offset, count) LANE;
        out[1] = bitfield_extract_signed(base, offset, count) LANE;
        out[2] = bitfield_extract_unsigned(base, offset, count) LANE;
        out[3] = bit_reverse(base) LANE;
    }";

#[test]
fn bit_operations_match_model_for_every_type_and_field() {
    let [base, other] = [0xb5c4_f00d_9e37_79a9_u64, 0x1234_5678_cafe_bab6];
    let create_mask = |bits: u32| u64::MAX.checked_shr(64 - bits).unwrap_or(0);
    let sign_extend = |value: u64, bits: u32| match bits {
        0 => 0,
        _ => ((value << (64 - bits)) as i64 >> (64 - bits)) as u64,
    };
    run_plain(require_opencl_3(|fixture| {
        for (scalar, width, lanes) in [
            ("char", 8, ""),
            ("uchar", 8, "16"),
            ("short", 16, "3"),
            ("ushort", 16, ""),
            ("int", 32, "4"),
            ("uint", 32, ""),
            ("long", 64, ""),
            ("ulong", 64, "2"),
        ] {
            let lane = if lanes.is_empty() { "" } else { ".s1" };
            let options =
                format!("-DWIDTH={width} -DSCALAR={scalar} -DVECTOR={scalar}{lanes} -DLANE={lane}");
            let kernel =
                Program::build_from_source(&fixture.context, BIT_OPERATIONS_SOURCE, &options)?
                    .create_kernel("test")?;
            let value_count = width as usize + 1;
            let outputs: Vec<[u64; 4]> = launch_with_input(
                fixture,
                &kernel,
                [value_count, value_count],
                &[base, other],
                value_count * value_count,
            )?;
            let convert_to_scalar = |value| {
                if scalar.starts_with('u') {
                    value & create_mask(width)
                } else {
                    sign_extend(value, width)
                }
            };
            for offset in 0..=width {
                for count in 0..=width - offset {
                    let (field_mask, field) =
                        (create_mask(count).wrapping_shl(offset), base.wrapping_shr(offset));
                    let expected = [
                        convert_to_scalar(
                            base & !field_mask | other.wrapping_shl(offset) & field_mask,
                        ),
                        sign_extend(field, count),
                        field & create_mask(count),
                        convert_to_scalar(base.reverse_bits() >> (64 - width)),
                    ];
                    let actual = outputs[offset as usize * value_count + count as usize];
                    assert_eq!(actual, expected, "{options}: {count} bits at {offset}");
                }
            }
        }
        Ok(())
    }));
}

const DOT_PRODUCT_SOURCE: &str = "
    #define FORMS(x, y, A, B, R) \\
        *out++ = dot(as_##A(a), as_##B(b)); \\
        *out++ = dot_4x8packed_##x##y##_##R(a, b); \\
        *out++ = dot_acc_sat(as_##A(a), as_##B(b), (R)sum); \\
        *out++ = dot_acc_sat_4x8packed_##x##y##_##R(a, b, sum);
    kernel void test(global const uint *in, global long *out) {
        size_t i = get_global_id(0);
        uint a = in[3 * i], b = in[3 * i + 1], sum = in[3 * i + 2];
        out += 16 * i;
        FORMS(u, u, uchar4, uchar4, uint)
        FORMS(s, s, char4, char4, int)
        FORMS(u, s, uchar4, char4, int)
        FORMS(s, u, char4, uchar4, int)
    }";

#[test]
fn dot_products_saturate_for_every_signedness() {
    let mut random = fastrand::Rng::with_seed(1);
    let sums = [0, u32::MAX - 9, i32::MAX as u32 - 9, i32::MAX as u32 + 9].into_iter().cycle();
    let input: Vec<_> = sums.take(256).map(|sum| [random.u32(..), random.u32(..), sum]).collect();
    run_with_vendor_platforms(require_opencl_3(|fixture| {
        let options = select_dot_product_options(fixture)?;
        let kernel = Program::build_from_source(&fixture.context, DOT_PRODUCT_SOURCE, options)?
            .create_kernel("test")?;
        let outputs: Vec<[[i64; 4]; 4]> =
            launch_with_input(fixture, &kernel, input.len(), &input, input.len())?;
        for (&[a, b, sum], actual) in input.iter().zip(outputs) {
            let unpack_bytes = |word: u32, is_signed| {
                word.to_le_bytes()
                    .map(|byte| if is_signed { (byte as i8).into() } else { byte.into() })
            };
            let expected = [[false, false], [true, true], [false, true], [true, false]].map(
                |[is_a_signed, is_b_signed]| {
                    let product: i64 = unpack_bytes(a, is_a_signed)
                        .iter()
                        .zip(unpack_bytes(b, is_b_signed))
                        .map(|(a, b): (&i64, i64)| a * b)
                        .sum();
                    let total = match is_a_signed || is_b_signed {
                        true => (sum as i32).saturating_add(product as i32).into(),
                        false => sum.saturating_add(product as u32).into(),
                    };
                    [product, product, total, total]
                },
            );
            assert_eq!(actual, expected, "{a:#x} and {b:#x} with {sum:#x}");
        }
        Ok(())
    }));
}

/// NVIDIA's compiler narrows these sums to 32 bits when the products are inlined.
#[test]
fn dot_product_in_64_bit_sum_keeps_carry() {
    const SOURCE: &str = "kernel void test(global const uint *in, global long *out) {
        out[0] = (long)dot_4x8packed_ss_int(in[0], in[1]) + (int)in[2];
        out[1] = (long)dot_4x8packed_us_int(in[0], in[3]) + (int)in[2];
        out[2] = (long)dot_4x8packed_uu_uint(in[1], in[3]) + in[4];
        out[3] = (long)(int)in[5] + dot_4x8packed_su_int(in[4], in[0])
            + dot_4x8packed_ss_int(in[4], in[1]);
    }";
    run_with_vendor_platforms(require_opencl_3(|fixture| {
        let options = select_dot_product_options(fixture)?;
        let program = Program::build_from_source(&fixture.context, SOURCE, options)?;
        let input = [0x0101_0101, 0x0202_0202, i32::MAX as u32, 0x0303_0303, u32::MAX, 1 << 31];
        let sums: Vec<i64> =
            launch_with_input(fixture, &program.create_kernel("test")?, 1, &input, 4)?;
        assert_eq!(sums, [(1 << 31) + 7, (1 << 31) + 11, (1 << 32) + 23, -(1 << 31) - 12]);
        // The workaround must preserve `dp4a`, which only NVIDIA's compiler selects.
        if fixture.device.has_extension("cl_nv_device_attribute_query")? {
            let ptx = String::from_utf8_lossy(&program.get_binaries()?[0]).into_owned();
            let module = clutch_ptx::parse(ptx.trim_end_matches('\0')).unwrap();
            assert_eq!(clutch_ptx::queries::count_instructions(&module, "dp4a"), 5, "{ptx}");
        }
        Ok(())
    }));
}

/// Includes a vendor that supports SPIR-V but not these instructions.
#[test]
fn spirv_modules_use_dot_products_and_bit_operations() {
    const MODULE: &str = r#"
        OpCapability DotProduct
        OpCapability DotProductInput4x8BitPacked
        OpCapability BitInstructions
        OpExtension "SPV_KHR_integer_dot_product"
        OpExtension "SPV_KHR_bit_instructions"
        KERNEL
        %product = OpUDot %uint %6 %7 PackedVectorFormat4x8Bit
        %reversed = OpBitReverse %uint %6
        RESULTS %product %reversed"#;
    run_plain(require_opencl_3(|fixture| {
        assert_eq!(
            run_kernel(fixture, &build_from_spirv(fixture, &assemble_module(MODULE))?, "test", 2)?,
            [42, 3 << 29]
        );
        Ok(())
    }));
}
