//! Runs the code that the passes generate, on an emulator.

mod emulator;

use clutch_ptx::abi::{AddressMode, ImageProperty, SamplerSource, SlotContent, SlotContent::*};
use clutch_ptx::printf::{HEADER_SIZE, create_header, format_buffer};
use emulator::Emulator;

use super::conversion::convert_source;
use super::*;

const CL_R: u128 = 0x10B0;
const CL_A: u128 = 0x10B1;
const CL_RG: u128 = 0x10B2;
const CL_RA: u128 = 0x10B3;
const CL_RGBA: u128 = 0x10B5;
const CL_BGRA: u128 = 0x10B6;
const CL_ARGB: u128 = 0x10B7;
const CL_INTENSITY: u128 = 0x10B8;
const CL_LUMINANCE: u128 = 0x10B9;
const CL_ABGR: u128 = 0x10C3;

fn pack_words(words: [u32; 4]) -> u128 {
    words.into_iter().rfold(0, |packed, word| packed << 32 | u128::from(word))
}

fn pack_floats(values: [f32; 4]) -> u128 {
    pack_words(values.map(f32::to_bits))
}

fn get_float_bits(value: f32) -> u64 {
    value.to_bits().into()
}

/// A different handle for each sampler of the samples.
fn get_texture(sampler: SamplerSource) -> u128 {
    match sampler {
        SamplerSource::Argument(index) => 100 + index as u128,
        SamplerSource::Constant(sampler) => 200 + sampler.address_mode as u128,
    }
}

/// The output of `print` for each of `values`, and the results of its two calls in the last launch.
fn run_print(buffer_size: usize, values: &[u128]) -> (String, Vec<u8>) {
    let program = convert_source(PROGRAM, false);
    let mut emulator = Emulator::new(&program);
    let results = emulator.allocate(&[0xCC; 8]);
    let contents = [&create_header(buffer_size)[..], &vec![0xCC; buffer_size]].concat();
    let buffer = emulator.allocate(&contents);
    for &value in values {
        emulator.run_kernel("print", |content| match content {
            Argument(0) => results.into(),
            Argument(1) => value,
            Argument(2) => pack_floats([1.0, 2.5, -3.0, 0.0]),
            PrintfBuffer => buffer.into(),
            _ => panic!("unexpected slot {content:?}"),
        });
    }
    assert_eq!(emulator.get_bytes(buffer + buffer_size as u64, HEADER_SIZE), [0xCC; HEADER_SIZE]);
    let mut output = Vec::new();
    format_buffer(emulator.get_bytes(buffer, buffer_size), &program.printf_formats, &mut output);
    (String::from_utf8(output).unwrap(), emulator.get_bytes(results, 8).to_vec())
}

#[test]
fn printf_output_reaches_the_formatter() {
    let (output, results) = run_print(1024, &[7, 0]);
    let vector = "1.000000,2.500000,-3.000000";
    assert_eq!(output, format!("7 {vector} label\nend\n0 {vector} none\nend\n"));
    assert_eq!(results, [0; 8]);
}

#[test]
fn printf_stays_inside_a_full_buffer() {
    // The two records have 56 and 8 bytes.
    for buffer_size in HEADER_SIZE..HEADER_SIZE + 80 {
        let (output, results) = run_print(buffer_size, &[7]);
        let fits = [56, 64].map(|size| buffer_size >= HEADER_SIZE + size);
        assert_eq!(output.lines().count(), fits.iter().filter(|&&fits| fits).count());
        assert_eq!(results, fits.map(|fits| [if fits { 0 } else { 0xFF }; 4]).concat());
    }
}

#[test]
fn reads_follow_the_channel_order_and_the_sampler() {
    let (program, one) = (convert_source(IMAGES, false), 1f32.to_bits());
    for (order, expected) in [
        (CL_R, [10, 0, 0, one]),
        (CL_A, [0, 0, 0, 10]),
        (CL_RG, [10, 20, 0, one]),
        (CL_RA, [10, 0, 0, 20]),
        (CL_RGBA, [10, 20, 30, 40]),
        (CL_BGRA, [30, 20, 10, 40]),
        (CL_ARGB, [20, 30, 40, 10]),
        (CL_ABGR, [40, 30, 20, 10]),
        (CL_INTENSITY, [10, 10, 10, 10]),
        (CL_LUMINANCE, [10, 10, 10, one]),
    ] {
        let mut emulator = Emulator::new(&program);
        let output = emulator.allocate(&[0; 32]);
        emulator.run_kernel("sample", |content| match content {
            Argument(0) => output.into(),
            Argument(3) => pack_floats([0.25, 0.5, 0.0, 0.0]),
            Argument(4) => pack_words([-1i32 as u32, 3, 0, 0]),
            Texture { image: 1, sampler } => get_texture(sampler),
            SlotContent::ImageProperty { image: 1, property: ImageProperty::ChannelOrder } => order,
            _ => panic!("unexpected slot {content:?}"),
        });
        let expected = pack_words(expected).to_le_bytes().repeat(2);
        assert_eq!(emulator.get_bytes(output, 32), expected, "order {order:#x}");
        let [x, y, column, row] = [0.25, 0.5, -1.0, 3.0].map(get_float_bits);
        let mirrored = 200 + AddressMode::Mirror as u64;
        assert_eq!(emulator.image_accesses, [[mirrored, x, y], [102, column, row]]);
    }
}

#[test]
fn handles_in_memory_select_their_textures() {
    let program = convert_source(HANDLES, false);
    let mut emulator = Emulator::new(&program);
    let output = emulator.allocate(&[0; 8]);
    emulator.run_kernel("forward", |content| match content {
        Argument(0) => output.into(),
        Texture { image: 1, sampler } => get_texture(sampler),
        SlotContent::ImageProperty { property: ImageProperty::ChannelOrder, .. } => CL_BGRA,
        SlotContent::ImageProperty { property: ImageProperty::Width, .. } => 64,
        _ => 0,
    });
    let (bordered, width) = (200 + AddressMode::ClampToBorder as u64, get_float_bits(64.0));
    assert_eq!(emulator.image_accesses, [[102, width, 0], [bordered, width, 0]]);
    assert_eq!(emulator.get_bytes(output, 8), [30, 0, 0, 0, 30, 0, 0, 0]);
}

#[test]
fn buffer_image_writes_convert_each_channel_type() {
    let program = convert_source(IMAGES, false);
    let floats = pack_floats([0.5, -2.0, 1.0, 0.25]);
    let integers = pack_words([300, -70000i32 as u32, 5, 6]);
    let cases: [(u128, u128, u128, &[u8]); 12] = [
        (CL_RGBA, 0x10D0, floats, &[64, 0x80, 127, 32]),
        (CL_RG, 0x10D1, floats, &[0, 0x40, 0, 0x80]),
        (CL_BGRA, 0x10D2, floats, &[255, 0, 128, 64]),
        (CL_A, 0x10D3, floats, &[0, 0x40]),
        (CL_RGBA, 0x10D7, integers, &[127, 0x80, 5, 6]),
        (CL_RG, 0x10D8, integers, &[44, 1, 0, 0x80]),
        (CL_R, 0x10D9, integers, &[44, 1, 0, 0]),
        (CL_ARGB, 0x10DA, integers, &[6, 255, 255, 5]),
        (CL_RG, 0x10DB, integers, &[44, 1, 255, 255]),
        (CL_RA, 0x10DC, integers, &[44, 1, 0, 0, 6, 0, 0, 0]),
        (CL_RG, 0x10DD, floats, &[0, 0x38, 0, 0xC0]),
        (CL_LUMINANCE, 0x10DE, floats, &[0, 0, 0, 0x3F]),
    ];
    for (order, channel_type, color, pixel) in cases {
        let mut emulator = Emulator::new(&program);
        let buffer = emulator.allocate(&[0xEE; 32]);
        emulator.run_kernel("write", |content| match content {
            Argument(2) => pack_words([2, 3, 4, 0]),
            Argument(3) => color,
            Surface { image: 0 } => 77,
            Surface { image: 1 } => buffer.into(),
            SlotContent::ImageProperty { property: ImageProperty::ChannelOrder, .. } => order,
            SlotContent::ImageProperty { property: ImageProperty::ChannelDataType, .. } => {
                channel_type
            }
            _ => 0,
        });
        let mut expected = [0xEE; 32];
        expected[2 * pixel.len()..][..pixel.len()].copy_from_slice(pixel);
        assert_eq!(emulator.get_bytes(buffer, 32), expected, "type {channel_type:#x}");
        assert_eq!(emulator.image_accesses, [[77, 2, 3, 4, 4]]);
    }
}
