//! Conversions between `f64` and the bit patterns of half-precision numbers.

const SIGN_MASK: u16 = 0x8000;
const INFINITY: u16 = 0x7C00;
const NAN: u16 = 0x7E00;

pub fn to_f64(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2_f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (fraction + 1024.0) * 2_f64.powi(exponent - 25),
    };
    if bits & SIGN_MASK == 0 { magnitude } else { -magnitude }
}

/// Rounds once, with ties to even.
pub fn from_f64(value: f64) -> u16 {
    let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(-14);
    let magnitude = match exponent {
        _ if value.is_nan() => NAN,
        16.. => INFINITY,
        // The leading one, and any carry out of the fraction, add to the exponent.
        _ => {
            let significand = (value.abs() * 2_f64.powi(10 - exponent)).round_ties_even();
            (((exponent + 14) as u16) << 10) + significand as u16
        }
    };
    if value.is_sign_negative() { SIGN_MASK | magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversion_round_trips_and_rounds_ties_to_even() {
        assert_eq!([1, 0x3C00, 0xFBFF].map(to_f64), [2_f64.powi(-24), 1.0, -65504.0]);
        for bits in 0..INFINITY - 1 {
            let midpoint = to_f64(bits).midpoint(to_f64(bits + 1));
            let rounded =
                [-to_f64(bits), midpoint.next_down(), midpoint, midpoint.next_up()].map(from_f64);
            assert_eq!(rounded, [SIGN_MASK | bits, bits, bits + bits % 2, bits + 1]);
        }
        assert_eq!([65519.9, 65520.0, 1e300].map(from_f64), [INFINITY - 1, INFINITY, INFINITY]);
        assert!(to_f64(from_f64(f64::NAN)).is_nan());
    }
}
