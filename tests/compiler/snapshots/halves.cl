#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef uint uint_a4 __attribute__((may_alias, aligned(4)));

static __attribute__((always_inline)) void f0(__global uchar *v0) {
  half v1;
  half v2;
  half v3;
  half v4;
  half v5;
  uint v6;
  uint v7;
  uint v8;
  uint v9;
  uint v10;
  uint v11;
  uint2 v12;
  uint v13;
  __global uchar *v14;
  __global uchar *v15;
  __global uchar *v16;
  __global uchar *v17;
  __global uchar *v18;
  __global uchar *v19;
b0:
  v1 = convert_half_rtz(as_float(0x45001000u));
  v2 = convert_half_rtp(as_float(0x45001000u));
  v3 = fmax(as_half((ushort)0x4880), as_half((ushort)0x4200));
  v4 = fmod(as_half((ushort)0xc700), as_half((ushort)0x4200)) != as_half((ushort)0x0) && (as_half((ushort)0xc700) < as_half((ushort)0x0)) != (as_half((ushort)0x4200) < as_half((ushort)0x0)) ? fmod(as_half((ushort)0xc700), as_half((ushort)0x4200)) + as_half((ushort)0x4200) : copysign(fmod(as_half((ushort)0xc700), as_half((ushort)0x4200)), as_half((ushort)0x4200));
  v5 = dot(((half2)(as_half((ushort)0x4200), as_half((ushort)0xc700))), ((half2)(as_half((ushort)0x4200), as_half((ushort)0xc700))));
  v6 = (uint)v1;
  v7 = (uint)v2;
  v8 = (uint)as_half((ushort)0x6800);
  v9 = (uint)v3;
  v10 = (int)v4;
  v11 = (uint)v5;
  v12 = convert_uint2_sat(((half2)(as_half((ushort)0x4200), as_half((ushort)0xc700))) == ((half2)(as_half((ushort)0x4200), as_half((ushort)0xc700))) ? ((half2)(as_half((ushort)0x4200), as_half((ushort)0xc700))) : 0);
  v13 = v12.s1;
  *(__global uint_a4 *)v0 = v6;
  v14 = v0 + 4;
  *(__global uint_a4 *)v14 = v7;
  v15 = v0 + 8;
  *(__global uint_a4 *)v15 = v8;
  v16 = v0 + 12;
  *(__global uint_a4 *)v16 = v9;
  v17 = v0 + 16;
  *(__global uint_a4 *)v17 = v10;
  v18 = v0 + 20;
  *(__global uint_a4 *)v18 = v11;
  v19 = v0 + 24;
  *(__global uint_a4 *)v19 = v13;
  return;
}

__kernel void k0_test(__global uint *p0) {
  f0((__global uchar *)p0);
}
