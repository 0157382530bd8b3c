#define MIX(value) (sum = sum * 31 + (ulong)(value))

// T is the type under test and U its unsigned counterpart, in which overflow is defined.
#define SCALAR(T, U)                                                                          \
    kernel void scalar_##T(global ulong *out, global const ulong *in) {                       \
        size_t i = get_global_id(0);                                                          \
        T a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2], divisor = (b & 63) + 1;        \
        ulong sum = 0;                                                                        \
        MIX((T)((ulong)a + (ulong)b)); MIX((T)((ulong)a * (ulong)b)); MIX((T)(0 - (ulong)a)); \
        MIX(a / divisor); MIX(b % divisor); MIX(a >> b); MIX((U)((ulong)a << (b & 7)));       \
        MIX(a < b); MIX(a >= c); MIX(a == b); MIX(~a ^ (b | c)); MIX(!a || (b && c));         \
        MIX(abs(a)); MIX(abs_diff(a, b)); MIX(add_sat(a, b)); MIX(sub_sat(a, b));             \
        MIX(hadd(a, b)); MIX(rhadd(a, b)); MIX(clamp(a, min(b, c), max(b, c)));               \
        MIX(clz(a)); MIX(popcount(a)); MIX(rotate(a, b)); MIX(mul_hi(a, b));                  \
        MIX(mad_sat(a, b, c)); MIX(bitselect(a, b, c)); MIX(select(a, b, (T)(c & 1)));        \
        MIX(convert_char_sat(a)); MIX(convert_ushort_sat(a)); MIX(convert_int_sat(a));        \
        MIX(convert_ulong_sat(a)); MIX(as_uint(convert_float_rtz(a)));                        \
        out[i] = sum;                                                                         \
    }

SCALAR(char, uchar)
SCALAR(ushort, ushort)
SCALAR(int, uint)
SCALAR(uint, uint)
SCALAR(long, ulong)

#define VECTOR(T, N)                                                                    \
    kernel void vector_##T##N(global T *out, global const T *in) {                      \
        size_t i = get_global_id(0);                                                    \
        T##N a = vload##N(i, in + 1), b = vload##N(i + 1, in), c = vload##N(i + 7, in); \
        T##N r = a < b ? a >> c : b / ((c & (T)7) + (T)1);                              \
        r ^= max(a, c) ^ (b % (T)5) ^ mul_hi(a, b) ^ as_##T##N(a != b && c > a);        \
        r.s1 ^= any(a > b) + 2 * all(a != c);                                           \
        r.s01 ^= convert_##T##2_sat(convert_long2(a.s10) >> 1);                         \
        vstore##N(r, i, out + 1);                                                       \
    }

VECTOR(char, 16)
VECTOR(uchar, 3)
VECTOR(short, 8)
VECTOR(int, 3)
VECTOR(uint, 4)
VECTOR(long, 2)

kernel void widen_integers(global long *out, global const int *in) {
    size_t i = get_global_id(0);
    int a = in[2 * i], b = in[2 * i + 1];
    out[3 * i] = upsample(a, (uint)b);
    out[3 * i + 1] = upsample((short)a, (ushort)b) ^ mad24(a >> 20, b >> 20, 5);
    int4 lanes = shuffle2((int2)(a, b), (int2)(~a, ~b), (uint4)(a, b, a >> 2, b >> 2));
    out[3 * i + 2] = as_long(lanes.even ^ lanes.odd);
}
