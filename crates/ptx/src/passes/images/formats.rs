//! PTX for the parts of an image format that the vendor leaves to the hardware and CUDA cannot.

use std::fmt::Write;

/// A `cl_channel_order` is this plus the index of one of the bits below.
const FIRST_CHANNEL_ORDER: u32 = 0x10B0;
const R: u32 = 1 << 0;
const A: u32 = 1 << 1;
const RG: u32 = 1 << 2;
const RA: u32 = 1 << 3;
const BGRA: u32 = 1 << 6;
const ARGB: u32 = 1 << 7;
const INTENSITY: u32 = 1 << 8;
const LUMINANCE: u32 = 1 << 9;
const DEPTH: u32 = 1 << 13;
const SBGRA: u32 = 1 << 18;
const ABGR: u32 = 1 << 19;

#[derive(Clone, Copy)]
enum Source {
    /// The index of a channel in memory.
    Channel(usize),
    Zero,
    One,
}

/// For red, green, blue and alpha: the orders in which it is not the channel of the same index.
const SWIZZLES: [&[(u32, Source)]; 4] = {
    use Source::*;
    const GREY: u32 = INTENSITY | LUMINANCE;
    [
        &[(ARGB, Channel(1)), (BGRA | SBGRA, Channel(2)), (ABGR, Channel(3)), (A, Zero)],
        &[(GREY, Channel(0)), (ARGB | ABGR, Channel(2)), (R | A | RA | DEPTH, Zero)],
        &[
            (BGRA | SBGRA | GREY, Channel(0)),
            (ABGR, Channel(1)),
            (ARGB, Channel(3)),
            (R | A | RG | RA | DEPTH, Zero),
        ],
        &[
            (A | ARGB | ABGR | INTENSITY, Channel(0)),
            (RA, Channel(1)),
            (R | RG | LUMINANCE | DEPTH, One),
        ],
    ]
};

/// Replaces the `cl_channel_order` in `register` with its bit.
fn generate_order_bit(register: &str) -> String {
    format!(
        "sub.u32 {register}, {register}, {FIRST_CHANNEL_ORDER}; shl.b32 {register}, 1, {register};"
    )
}

/// Sets `%__clutch_match` if `register` has one of `bits`.
fn generate_bit_test(register: &str, bits: u32) -> String {
    format!(
        "and.b32 %__clutch_bits, {register}, {bits}; setp.ne.b32 %__clutch_match, %__clutch_bits, 0;"
    )
}

const BIT_TEST_REGISTERS: &str = ".reg .b32 %__clutch_bits; .reg .pred %__clutch_match;";

/// Moves the channels in `%__clutch_channel0` to `3` to `targets`, according to `%__clutch_order`.
/// A CUDA texture has no channel order. `one` is the bits of 1 in the type of the result.
pub fn generate_swizzle(targets: &[String], one: u32) -> String {
    let mut text = BIT_TEST_REGISTERS.to_owned() + &generate_order_bit("%__clutch_order");
    for (index, (target, swizzle)) in targets.iter().zip(SWIZZLES).enumerate() {
        _ = write!(text, "mov.b32 {target}, %__clutch_channel{index};");
        for &(orders, source) in swizzle {
            let source = match source {
                Source::Channel(index) => format!("%__clutch_channel{index}"),
                Source::Zero => "0".to_owned(),
                Source::One => one.to_string(),
            };
            text += &generate_bit_test("%__clutch_order", orders);
            _ = write!(text, "selp.b32 {target}, {source}, {target}, %__clutch_match;");
        }
    }
    text
}

/// Takes a base address, a pixel index, a `cl_channel_order`, a `cl_channel_type`, and four
/// channels in memory order.
pub const STORE_PIXEL_FUNCTION: &str = "__clutch_store_pixel";

/// Defines [`STORE_PIXEL_FUNCTION`], which does for linear memory what `sust.p` does for an array.
pub fn generate_store_pixel_function() -> String {
    // Each `cl_channel_type` that needs a conversion, with its scale factor.
    const CONVERSIONS: [(u32, Option<f32>, &str); 8] = [
        (0x10D0, Some(127.0), "rni.sat.s8.f32"),
        (0x10D1, Some(32767.0), "rni.sat.s16.f32"),
        (0x10D2, Some(255.0), "rni.sat.u8.f32"),
        (0x10D3, Some(65535.0), "rni.sat.u16.f32"),
        (0x10D7, None, "sat.s8.s32"),
        (0x10D8, None, "sat.s16.s32"),
        (0x10DA, None, "sat.u8.u32"),
        (0x10DB, None, "sat.u16.u32"),
    ];
    const HALF_FLOAT: u32 = 0x10DD;
    let mut conversions = String::new();
    for (channel_type, scale, modifiers) in CONVERSIONS {
        _ = write!(conversions, "setp.eq.u32 %p, %type, {channel_type};");
        if let Some(scale) = scale {
            _ = write!(conversions, "@%p mul.rn.f32 %value, %value, 0f{:08X};", scale.to_bits());
        }
        let size = if modifiers.contains('8') { 1 } else { 2 };
        _ = write!(conversions, "@%p cvt.{modifiers} %value, %value; @%p mov.u32 %size, {size};");
    }
    let order_bit = generate_order_bit("%order_bit");
    let has_one_channel = generate_bit_test("%order_bit", R | A | INTENSITY | LUMINANCE | DEPTH);
    let has_two_channels = generate_bit_test("%order_bit", RG | RA);
    format!(
        ".func {STORE_PIXEL_FUNCTION}(.reg .b64 %base, .reg .b32 %pixel, .reg .b32 %order,
            .reg .b32 %type, .reg .b32 %first, .reg .b32 %second, .reg .b32 %third, .reg .b32 %fourth)
        {{
        {BIT_TEST_REGISTERS}
        .reg .pred %p;
        .reg .b16 %half;
        .reg .b32 %order_bit, %count, %index, %value, %size;
        .reg .b64 %address;
        mov.b32 %order_bit, %order;
        {order_bit}
        {has_one_channel}
        selp.b32 %count, 1, 4, %__clutch_match;
        {has_two_channels}
        selp.b32 %count, 2, %count, %__clutch_match;
        mov.b32 %index, 0;
        $channel:
        mov.b32 %value, %first;
        setp.eq.u32 %p, %index, 1; @%p mov.b32 %value, %second;
        setp.eq.u32 %p, %index, 2; @%p mov.b32 %value, %third;
        setp.eq.u32 %p, %index, 3; @%p mov.b32 %value, %fourth;
        mov.u32 %size, 4;
        {conversions}
        setp.eq.u32 %p, %type, {HALF_FLOAT};
        cvt.rn.f16.f32 %half, %value;
        @%p cvt.u32.u16 %value, %half;
        @%p mov.u32 %size, 2;
        mad.lo.u32 %__clutch_bits, %pixel, %count, %index;
        mad.wide.u32 %address, %__clutch_bits, %size, %base;
        setp.eq.u32 %p, %size, 1; @%p st.global.b8 [%address], %value;
        setp.eq.u32 %p, %size, 2; @%p st.global.b16 [%address], %value;
        setp.eq.u32 %p, %size, 4; @%p st.global.b32 [%address], %value;
        add.u32 %index, %index, 1;
        setp.lt.u32 %p, %index, %count;
        @%p bra $channel;
        ret;
        }}"
    )
}
