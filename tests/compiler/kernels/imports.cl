/* At least one call from each category of built-in functions. Every work-item writes its own 64 words. */

#define LOAD_INPUTS size_t id = get_global_id(0); global uint *o = out + 64 * id; int i = in[id]; \
    uint u = in[id + 64]; float f = i / 4096.0f; int4 i4 = vload4(id, (global int *)in); \
    float4 f4 = convert_float4(i4) / 65536.0f
#define STORE(x) *o++ = as_uint(x)
#define STORE4(x) vstore4(as_uint4(x), 0, o), o += 4

kernel void call_work_item_functions(global uint *out, global uint *in) {
    LOAD_INPUTS;
    local uint shared[16];
    shared[get_local_id(0)] = u;
    barrier(CLK_LOCAL_MEM_FENCE);
    STORE(shared[get_local_size(0) - 1 - get_local_id(0)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    event_t event = async_work_group_strided_copy((local uint2 *)shared, (global uint2 *)in, 8, 3, 0);
    wait_group_events(1, &event);
    prefetch(in, 1);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    STORE(shared[get_local_id(0)]);
    STORE((uint)(get_work_dim() + 10 * get_group_id(0) + 100 * get_num_groups(0)));
    STORE((uint)(get_global_size(0) + get_global_offset(0)));
}

kernel void call_atomics(global uint *out, global uint *in) {
    LOAD_INPUTS;
    global int *s = (global int *)out;
    atomic_max(out + 60, u), atomic_min(out + 61, u), atomic_max(s + 62, i), atomic_min(s + 63, i);
    STORE(atomic_add(o + 20, u)), STORE(atomic_sub(o + 19, 5u)), STORE(atomic_inc(o + 18));
    STORE(atomic_dec(o + 17)), STORE(atomic_xor(o + 16, 77u)), STORE(atomic_or(o + 15, 0x100u));
    STORE(atomic_and(o + 14, 0xffffu)), STORE(atomic_cmpxchg(o + 20, 0u, u));
    STORE(atomic_cmpxchg(o + 20, 1u, u)), STORE(atomic_xchg((global float *)o + 20, f));
    atom_max((global long *)(out + 58), (long)i << 8);
}

kernel void call_conversions(global uint *out, global uint *in) {
    LOAD_INPUTS;
    STORE4(convert_float4_rtz(convert_double4(f4) / 3)), STORE4(convert_float4_rtp(convert_double4(i4)));
    STORE4(convert_int4_sat_rtn(f4)), STORE4(convert_uint4_sat(f4)), STORE4(convert_uint4_sat(i4));
    STORE(convert_int_sat(u)), STORE(convert_float(u)), STORE(convert_float(i));
    STORE(convert_char4_sat(i4 >> 23)), STORE(convert_uchar4_sat(i4 >> 22));
    STORE((uint)(convert_ulong(i) >> 32)), STORE((uint)(convert_long(u) >> 31));
}

kernel void call_math_functions(global uint *out, global uint *in) {
    LOAD_INPUTS;
    int exponent;
    STORE(max(i, 5)), STORE(max(u, 5u)), STORE(abs(i)), STORE(mul_hi(i, 99)), STORE(mul_hi(u, 99u));
    STORE(clz(u)), STORE(popcount(i)), STORE(rotate(u, 3u)), STORE(upsample((short)i, (ushort)u));
    STORE4(clamp(i4, -9999, 9999)), STORE4(fmax(f4, f)), STORE4(clamp(f4, -9.0f, 9.0f)), STORE4(ldexp(f4, -3));
    STORE(frexp(f, &exponent)), STORE(exponent), STORE(floor(f)), STORE(dot(floor(f4 / 999), (float4)2));
    STORE4(shuffle(f4, as_uint4(i4))), STORE4(select(f4, -f4, i4)), STORE(select(1, 2, i));
    STORE(isless(f, 0.0f)), STORE4(signbit(f4)), STORE(any(i4)), STORE(all(i4)), STORE(any(i));
    vstore_half4_rtz(f4, 0, (global half *)o);
    STORE(vload_half(1, (global half *)o) + 1);
}
