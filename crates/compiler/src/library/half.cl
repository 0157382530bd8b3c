// Constants, conversions, memory access and image functions for `half`. The vendor's compiler
// implements the operators.

//@ [cl_khr_fp16]

//@ HALF_$SUFFIX; SUFFIX/VALUE = DIG/3 MANT_DIG/11 MAX_10_EXP/+4 MAX_EXP/+16 MIN_10_EXP/-4
//@   MIN_EXP/-13 RADIX/2 MAX/0x1.ffcp15h MIN/0x1.0p-14h EPSILON/0x1.0p-10h
#define $NAME $VALUE

//@ M_$SUFFIX_H; SUFFIX = E LOG2E LOG10E LN2 LN10 PI PI_2 PI_4 1_PI 2_PI 2_SQRTPI SQRT2 SQRT1_2
#define $NAME ((half)M_$SUFFIX_F)

//@ __clutch_to_float; FROM/TO = half/float
//@ __clutch_to_half; FROM/TO = float/half double/half
BUILT_IN $TO $NAME($FROM x) { return ($TO)x; }

// Converts each lane separately: NVIDIA's compiler drops the conversion of a `half8` loaded from
// memory.
//@ __clutch_to_float; FROM/TO = half/float; N = $VECTORS
//@ __clutch_to_half; FROM/TO = float/half double/half; N = $VECTORS
BUILT_IN $TO$N $NAME($FROM$N x) {
  $TO$N result;
#pragma unroll
  for (int i = 0; i < $N; i++) result[i] = ($TO)x[i];
  return result;
}

//@ __clutch_to_bits; N = $WIDTHS
BUILT_IN ushort$N $NAME(half$N x) { return __builtin_astype(x, ushort$N); }

//@ __clutch_from_bits; N = $WIDTHS
BUILT_IN half$N $NAME(ushort$N x) { return __builtin_astype(x, half$N); }

//@ as_half$N; N = $WIDTHS
#define $NAME(x) __builtin_astype((x), half$N)

// The parentheses prevent the expansion of a macro with the same name.
//@ as_$T; N = -; T = char2 uchar2 short ushort
//@ as_$T; N = 2; T = char3 uchar3 char4 uchar4 short2 ushort2 int uint float
//@ as_$T; N = 3 4; T = char8 uchar8 short3 ushort3 short4 ushort4 int2 uint2 float2 long ulong
//@   double
//@ as_$T; N = 8; T = char16 uchar16 short8 ushort8 int3 uint3 float3 int4 uint4 float4
//@   long2 ulong2 double2
//@ as_$T; N = 16; T = short16 ushort16 int8 uint8 float8 long3 ulong3 double3 long4 ulong4 double4
BUILT_IN $T ($NAME)(half$N x) { return __builtin_astype(x, $T); }

//@ convert_$T$N$SAT$MODE; T = $INTEGERS; N = $WIDTHS; SAT = - _sat; MODE = $MODES
//@ convert_$T$N$MODE; T = float double; N = $WIDTHS; MODE = $MODES
BUILT_IN $T$N $NAME(half$N x) { return $NAME(__clutch_to_float(x)); }

//@ convert_half$N$MODE; N = $WIDTHS; MODE = $MODES
BUILT_IN half$N $NAME(half$N x) { return x; }

//@ convert_half$N$MODE; N = $WIDTHS; MODE = - _rte; T = float double
BUILT_IN half$N $NAME($T$N x) { return __clutch_to_half(x); }

//@ convert_half$N$MODE; N = $WIDTHS; MODE = _rtz _rtp _rtn; T = float double
BUILT_IN half$N $NAME($T$N x) {
  half$N result;
  vstore_half$N$MODE(x, 0, (void *)&result);
  return result;
}

// A float represents every integer in the range of half exactly, so there is no double rounding.
//@ convert_half$N$MODE; N = $WIDTHS; MODE = $MODES; T = $INTEGERS
BUILT_IN half$N $NAME($T$N x) { return $NAME(convert_float$N(x)); }

//@ vload$N; N = $VECTORS; SPACE = $SPACES __constant
BUILT_IN half$N $NAME(size_t offset, const $SPACE half *source) {
  return __clutch_from_bits($NAME(offset, (const $SPACE ushort *)source));
}

//@ vstore$N; N = $VECTORS; SPACE = $SPACES
BUILT_IN void $NAME(half$N x, size_t offset, $SPACE half *destination) {
  $NAME(__clutch_to_bits(x), offset, ($SPACE ushort *)destination);
}

//@ async_work_group_copy; N = $WIDTHS; TO/FROM = __local/__global __global/__local
BUILT_IN event_t $NAME($TO half$N *destination, const $FROM half$N *source, size_t count,
                       event_t event) {
  return $NAME(($TO ushort$N *)destination, (const $FROM ushort$N *)source, count, event);
}

//@ async_work_group_strided_copy; N = $WIDTHS; TO/FROM = __local/__global __global/__local
BUILT_IN event_t $NAME($TO half$N *destination, const $FROM half$N *source, size_t count,
                       size_t stride, event_t event) {
  return $NAME(($TO ushort$N *)destination, (const $FROM ushort$N *)source, count, stride, event);
}

//@ prefetch; N = $WIDTHS
BUILT_IN void $NAME(const __global half$N *source, size_t count) {
  $NAME((const __global ushort$N *)source, count);
}

//@ shuffle; M = 2 4 8 16; N = 2 4 8 16
BUILT_IN half$N $NAME(half$M x, ushort$N mask) {
  return __clutch_from_bits($NAME(__clutch_to_bits(x), mask));
}

//@ shuffle2; M = 2 4 8 16; N = 2 4 8 16
BUILT_IN half$N $NAME(half$M x, half$M y, ushort$N mask) {
  return __clutch_from_bits($NAME(__clutch_to_bits(x), __clutch_to_bits(y), mask));
}

// Columns: the image type, its coordinate width, and 1 if OpenCL C 1.1 has the type.
//@ IMAGES = image1d_t/-/0 image1d_array_t/2/0 image2d_t/2/1 image2d_array_t/4/0 image3d_t/4/1

//@ read_imageh; IMAGE/N/LEGACY = $IMAGES; T = int float
#if __OPENCL_C_VERSION__ >= 120 || $LEGACY
BUILT_IN half4 $NAME(__read_only $IMAGE image, sampler_t sampler, $T$N coordinate) {
  return __clutch_to_half(read_imagef(image, sampler, coordinate));
}
#endif

//@ read_imageh; IMAGE/N = $IMAGES image1d_buffer_t/-
#if __OPENCL_C_VERSION__ >= 120
BUILT_IN half4 $NAME(__read_only $IMAGE image, int$N coordinate) {
  return __clutch_to_half(read_imagef(image, coordinate));
}
#endif

//@ write_imageh
#define $NAME(image, coordinate, color) \
    write_imagef(image, coordinate, __clutch_to_float((half4)(color)))
