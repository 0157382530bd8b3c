typedef uint uint_a4 __attribute__((may_alias, aligned(4)));

static __attribute__((always_inline)) void f0(__global uchar *v0) {
  uchar4 v1;
  uchar4 v2;
  uint v3;
  uint v4;
  uint v5;
  uint v6;
  ushort v7;
  uint v8;
  ulong v9;
  ulong v10;
  uint v11;
  uint v12;
  uint v13;
  uint2 v14;
  uint v15;
  uint v16;
  __global uchar *v17;
  __global uchar *v18;
  __global uchar *v19;
  __global uchar *v20;
  __global uchar *v21;
  __global uchar *v22;
  __global uchar *v23;
  __global uchar *v24;
  __global uchar *v25;
b0:
  v1 = as_uchar4(4278321924u);
  v2 = as_uchar4(4261478657u);
  v3 = dot_4x8packed_uu_uint(as_uint(v1), as_uint(v2));
  v4 = dot_4x8packed_ss_int(4278321924u, 4261478657u);
  v5 = dot_4x8packed_su_int(as_uint(v1), as_uint(v2));
  v6 = dot_acc_sat_4x8packed_ss_int(4278321924u, 4261478657u, (int)2147483646u);
  v7 = add_sat((short)dot_4x8packed_ss_int(as_uint(v1), as_uint(v2)), (short)(ushort)32766);
  v8 = (uint)v7;
  v9 = add_sat((long)dot_4x8packed_su_int(as_uint(v1), as_uint(v2)), (long)0ul);
  v10 = v9 >> 32ul;
  v11 = (uint)v10;
  v12 = bitfield_insert(15u, 5u, (uint)2u, (uint)3u);
  v13 = bitfield_extract_unsigned(4278321924u, (uint)8u, (uint)0ul);
  v14 = as_uint2(bitfield_extract_signed(((uint2)(12u, 4u)), (uint)2u, (uint)2u));
  v15 = v14.s0;
  v16 = bit_reverse(6u);
  *(__global uint_a4 *)v0 = v3;
  v17 = v0 + 4;
  *(__global uint_a4 *)v17 = v4;
  v18 = v0 + 8;
  *(__global uint_a4 *)v18 = v5;
  v19 = v0 + 12;
  *(__global uint_a4 *)v19 = v6;
  v20 = v0 + 16;
  *(__global uint_a4 *)v20 = v8;
  v21 = v0 + 20;
  *(__global uint_a4 *)v21 = v11;
  v22 = v0 + 24;
  *(__global uint_a4 *)v22 = v12;
  v23 = v0 + 28;
  *(__global uint_a4 *)v23 = v13;
  v24 = v0 + 32;
  *(__global uint_a4 *)v24 = v15;
  v25 = v0 + 36;
  *(__global uint_a4 *)v25 = v16;
  return;
}

__kernel void k0_test(__global uint *p0) {
  f0((__global uchar *)p0);
}
