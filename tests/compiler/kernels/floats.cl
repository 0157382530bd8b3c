// Contraction may change the last bit, so it is disabled. The inputs include NaN and infinities.
#pragma OPENCL FP_CONTRACT OFF

float replace_nan(float x) { return isnan(x) ? -1.0f : x; }

kernel void compare_floats(global int *out, global const float *in) {
    size_t i = get_global_id(0);
    float a = i % 5 ? in[i] : NAN, b = i % 7 ? in[i + 1] : i % 2 ? INFINITY : a;
    out[5 * i] = (a < b) | !(a < b) << 1 | (a != b) << 2 | !(a >= b) << 3 | (a == b) << 4
        | islessgreater(a, b) << 5 | isordered(a, b) << 6 | isunordered(a, b) << 7
        | isinf(b) << 8 | isfinite(a) << 9 | isnormal(a) << 10 | signbit(b) << 11;
    float4 v = (float4)(a, b, -a, 0), w = v.yxwz;
    vstore4((v <= w) + 2 * isnan(v) + 4 * !(v > w), 0, out + 5 * i + 1);
}

kernel void convert_floats(global long *out, global const int *in) {
    size_t i = get_global_id(0);
    float x = in[i] / 65536.0f;
    global long *output = out + 8 * i;
    output[0] = (int)x;
    output[1] = convert_int_rte(x) + 3 * convert_int_rtp(x) + 7 * convert_int_rtn(x);
    output[2] = convert_char_sat_rte(x) ^ convert_ushort_sat(x) << 8;
    output[3] = as_int(convert_float_rtp(in[i])) ^ (long)as_int(convert_float_rtn((uint)in[i])) << 8;
    output[4] = as_long(convert_short4_sat_rtn((float4)(x, -x, x * 4, x / 4)));
    output[5] = convert_long_sat(x * 1e17f);
#ifdef cl_khr_fp64
    double wide = in[i] / 3.0;
    output[6] = as_long(sqrt(fabs(wide)));
    output[7] = as_int(convert_float_rtz(wide));
#endif
}

kernel void call_math_functions(global float *out, global const int *in) {
    size_t i = get_global_id(0);
    float a = in[i] / 1e8f, b = in[i + 1] / 3e8f, integral_part;
    int exponent, quotient;
    global float *output = out + 24 * i;
    output[0] = fma(a, b, 1.5f); output[1] = replace_nan(pow(a, b)); output[2] = fmod(a, b); output[3] = copysign(a, b);
    output[4] = fract(a, &integral_part); output[5] = integral_part; output[6] = frexp(a, &exponent); output[7] = exponent;
    output[8] = remquo(a, b, &quotient); output[9] = quotient; output[10] = modf(a, output + 11);
    output[12] = ldexp(a, -3) + pown(b, -2); output[13] = ilogb(b); output[14] = clamp(a, -1.0f, 2.0f);
    output[15] = step(a, b) + sign(a); output[16] = max(a, b) - fmin(a, b); output[17] = rint(a) + floor(b);
    float3 v = (float3)(rint(a), rint(b), 2);
    vstore3(cross(v, v.zxy) * dot(v, v), 6, output);
    output[21] = exp2(b); output[22] = -a; output[23] = nextafter(a, b);
}

kernel void load_and_store_halves(global half *out, global const int *in) {
    size_t i = get_global_id(0);
    float4 v = convert_float4(vload4(i, in)) / 1e5f;
    vstore_half4_rtz(v, 4 * i, out);
    vstorea_half3_rtp(v.xyz, 4 * i + 1, out);
    vstore_half(vload_half(16 * i, out) * 2, 16 * i + 8, out);
    vstore_half2(vloada_half3(4 * i + 1, out).zx, 8 * i + 5, out);
}
