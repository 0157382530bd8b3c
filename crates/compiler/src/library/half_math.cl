// Math functions for `half`. A float has 13 more significand bits, so rounding the vendor's float
// result meets every error bound, and is exact where that is required.

//@ [cl_khr_fp16]

//@ $F; N = $WIDTHS; F = acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt ceil cos cosh
//@   cospi degrees erf erfc exp exp2 exp10 expm1 floor lgamma log log2 log10 log1p logb radians
//@   rint round rsqrt sign sin sinh sinpi sqrt tan tanh tgamma trunc
//@ $F; N = - 2 3 4; F = normalize
BUILT_IN half$N $F(half$N x) { return __clutch_to_half($F(__clutch_to_float(x))); }

//@ $F; N = $WIDTHS; F = atan2 atan2pi fdim fmax fmin fmod hypot max maxmag min minmag pow powr
//@   remainder step
//@ $F; N = 3 4; F = cross
BUILT_IN half$N $F(half$N x, half$N y) {
  return __clutch_to_half($F(__clutch_to_float(x), __clutch_to_float(y)));
}

//@ $F; N = $WIDTHS; F = clamp mix smoothstep
BUILT_IN half$N $F(half$N x, half$N y, half$N z) {
  return __clutch_to_half($F(__clutch_to_float(x), __clutch_to_float(y), __clutch_to_float(z)));
}

//@ $F; N = $WIDTHS; F = ldexp pown rootn
BUILT_IN half$N $F(half$N x, int$N k) { return __clutch_to_half($F(__clutch_to_float(x), k)); }

// Overloads with mixed scalar and vector arguments.
//@ $F; N = $VECTORS; F/T = fmax/half fmin/half max/half min/half ldexp/int
BUILT_IN half$N $F(half$N x, $T y) { return $F(x, ($T$N)(y)); }

//@ step; N = $VECTORS
BUILT_IN half$N step(half edge, half$N x) { return step((half$N)(edge), x); }

//@ clamp; N = $VECTORS
BUILT_IN half$N clamp(half$N x, half low, half high) {
  return clamp(x, (half$N)(low), (half$N)(high));
}

//@ mix; N = $VECTORS
BUILT_IN half$N mix(half$N x, half$N y, half weight) { return mix(x, y, (half$N)(weight)); }

//@ smoothstep; N = $VECTORS
BUILT_IN half$N smoothstep(half low, half high, half$N x) {
  return smoothstep((half$N)(low), (half$N)(high), x);
}

//@ $F; N = - 2 3 4; F = dot distance
BUILT_IN half $F(half$N x, half$N y) {
  return (half)$F(__clutch_to_float(x), __clutch_to_float(y));
}

//@ length; N = - 2 3 4
BUILT_IN half length(half$N x) { return (half)length(__clutch_to_float(x)); }

//@ ilogb; N = $WIDTHS
BUILT_IN int$N ilogb(half$N x) { return ilogb(__clutch_to_float(x)); }

//@ mad; N = $WIDTHS
BUILT_IN half$N mad(half$N x, half$N y, half$N z) { return x * y + z; }

// Computing in float would round twice.
//@ fma; N/LLVM = -/f16 2/v2f16 3/v3f16 4/v4f16 8/v8f16 16/v16f16
half$N __clutch_compute_fma$N(half$N, half$N, half$N) __asm__("llvm.fma.$LLVM");
BUILT_IN half$N fma(half$N x, half$N y, half$N z) { return __clutch_compute_fma$N(x, y, z); }

//@ $F; N = $WIDTHS; SPACE = $SPACES; F = modf sincos
BUILT_IN half$N $F(half$N x, $SPACE half$N *output) {
  float$N float_output, result = $F(__clutch_to_float(x), &float_output);
  *output = __clutch_to_half(float_output);
  return __clutch_to_half(result);
}

// The fraction must not round up to 1.
//@ fract; N = $WIDTHS; SPACE = $SPACES
BUILT_IN half$N fract(half$N x, $SPACE half$N *integral_part) {
  float$N float_output, result = fract(__clutch_to_float(x), &float_output);
  float$N max_fraction = 0x1.ffcp-1f;
  *integral_part = __clutch_to_half(float_output);
  return __clutch_to_half(result > max_fraction ? max_fraction : result);
}

//@ $F; N = $WIDTHS; SPACE = $SPACES; F = frexp lgamma_r
BUILT_IN half$N $F(half$N x, $SPACE int$N *output) {
  int$N int_output;
  float$N result = $F(__clutch_to_float(x), &int_output);
  *output = int_output;
  return __clutch_to_half(result);
}

//@ remquo; N = $WIDTHS; SPACE = $SPACES
BUILT_IN half$N remquo(half$N x, half$N y, $SPACE int$N *quotient) {
  int$N int_output;
  float$N result = remquo(__clutch_to_float(x), __clutch_to_float(y), &int_output);
  *quotient = int_output;
  return __clutch_to_half(result);
}

// NVIDIA's `tanpi` returns zeros with the wrong sign.
//@ tanpi; N = $WIDTHS
BUILT_IN half$N tanpi(half$N x) {
  return __clutch_to_half(sinpi(__clutch_to_float(x)) / cospi(__clutch_to_float(x)));
}

//@ fabs; N = $WIDTHS
BUILT_IN half$N fabs(half$N x) {
  return __clutch_from_bits((ushort$N)(__clutch_to_bits(x) & (ushort)0x7fff));
}

//@ copysign; N = $WIDTHS
BUILT_IN half$N copysign(half$N x, half$N y) {
  return __clutch_from_bits(bitselect(__clutch_to_bits(x), __clutch_to_bits(y),
                                      (ushort$N)(0x8000)));
}

//@ nan; N = $WIDTHS
BUILT_IN half$N nan(ushort$N code) { return __clutch_from_bits((ushort$N)(code | (ushort)0x7e00)); }

//@ nextafter
BUILT_IN half nextafter(half x, half toward) {
  if (x != x || toward != toward) return x + toward;
  if (x == toward) return toward;
  int increment = (x < toward) == (x > 0) ? 1 : -1;
  int next = x == 0 ? (__clutch_to_bits(toward) & 0x8000) | 1 : __clutch_to_bits(x) + increment;
  return __clutch_from_bits((ushort)next);
}

//@ nextafter; N = $VECTORS
BUILT_IN half$N nextafter(half$N x, half$N toward) {
#pragma unroll
  for (int i = 0; i < $N; i++) x[i] = nextafter(x[i], toward[i]);
  return x;
}

// A relational function returns int for a scalar and a short vector for a vector.
//@ RELATIONAL_TYPES = -/int 2/short2 3/short3 4/short4 8/short8 16/short16

//@ $F; N/R = $RELATIONAL_TYPES; F = isequal isgreater isgreaterequal isless islessequal
//@   islessgreater isnotequal isordered isunordered
BUILT_IN $R $F(half$N x, half$N y) {
  return convert_$R($F(__clutch_to_float(x), __clutch_to_float(y)));
}

//@ $F; N/R = $RELATIONAL_TYPES; F/TEST = isfinite/magnitude<infinity isinf/magnitude==infinity
//@   isnan/magnitude>infinity isnormal/magnitude>=min_normal&&magnitude<infinity
//@   signbit/bits!=magnitude
BUILT_IN $R $F(half$N x) {
  ushort$N bits = __clutch_to_bits(x), magnitude = bits & (ushort)0x7fff;
  ushort$N min_normal = 0x400, infinity = 0x7c00;
  return $TEST;
}

//@ bitselect; N = $WIDTHS
BUILT_IN half$N bitselect(half$N x, half$N y, half$N mask) {
  return __clutch_from_bits(bitselect(__clutch_to_bits(x), __clutch_to_bits(y),
                                      __clutch_to_bits(mask)));
}

//@ select; N = $WIDTHS; T = short ushort
BUILT_IN half$N select(half$N x, half$N y, $T$N condition) {
  return __clutch_from_bits(select(__clutch_to_bits(x), __clutch_to_bits(y), condition));
}
