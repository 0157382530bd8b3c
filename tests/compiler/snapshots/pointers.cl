typedef uint uint_a4 __attribute__((may_alias, aligned(4)));
/* A generic pointer is an address whose top two bits are 1 for local memory, 2 for private memory
   and any other value for global memory. Global and null pointers equal their host values. */
static bool is_local(ulong ptr) { return ptr >> 62 == 1; }
static bool is_private(ulong ptr) { return ptr >> 62 == 2; }
static bool is_global(ulong ptr) { return !is_local(ptr) && !is_private(ptr); }
static ulong local_to_generic(__local uchar *ptr) { return ptr ? (ulong)ptr | 1ul << 62 : 0; }
static ulong private_to_generic(__private uchar *ptr) { return ptr ? (ulong)ptr | 2ul << 62 : 0; }
static __local uchar *generic_to_local(ulong ptr) { return (__local uchar *)(ptr << 2 >> 2); }
static __private uchar *generic_to_private(ulong ptr) { return (__private uchar *)(ptr << 2 >> 2); }

static __attribute__((always_inline)) uint f0_increment(ulong v0) {
  uint v1;
  uint v2;
b0:
  if (is_local(v0)) { v1 = *(__local uint_a4 *)generic_to_local(v0); }
  else if (is_private(v0)) { v1 = *(__private uint_a4 *)generic_to_private(v0); }
  else { v1 = *(__global uint_a4 *)(__global uchar *)(ulong)v0; }
  v2 = v1 + 1u;
  if (is_local(v0)) { *(__local uint_a4 *)generic_to_local(v0) = v2; }
  else if (is_private(v0)) { *(__private uint_a4 *)generic_to_private(v0) = v2; }
  else { *(__global uint_a4 *)(__global uchar *)(ulong)v0 = v2; }
  return v2;
}

static __attribute__((always_inline)) uint f1_increment(__local uchar *v0) {
  uint v1;
  uint v2;
b0:
  v1 = *(__local uint_a4 *)v0;
  v2 = v1 + 1u;
  *(__local uint_a4 *)v0 = v2;
  return v2;
}

static __attribute__((always_inline)) uint f2_increment(__private uchar *v0) {
  uint v1;
  uint v2;
b0:
  v1 = *(__private uint_a4 *)v0;
  v2 = v1 + 1u;
  *(__private uint_a4 *)v0 = v2;
  return v2;
}

static __attribute__((always_inline)) void f3(__global uchar *v0, __local uchar *l0) {
  uint m1[1] __attribute__((aligned(4)));
  __private uchar *v1;
  __private uchar *v2;
  __local uchar *v3;
  uint v4;
  uint v5;
  uint v6;
  bool v7;
  ulong v8;
  uint v9;
  __global uchar *v10;
  __global uchar *v11;
b0:
  v1 = (__private uchar *)m1;
  *(__private uint_a4 *)v1 = 7u;
  *(__local uint_a4 *)l0 = 2u;
  v2 = v1;
  v3 = l0;
  v4 = f2_increment(v2);
  v5 = f1_increment(v3);
  v6 = *(__global uint_a4 *)v0;
  v7 = v6 == 0u;
  v8 = v7 ? local_to_generic(v3) : private_to_generic(v2);
  v9 = f0_increment(v8);
  *(__global uint_a4 *)v0 = v4;
  v10 = v0 + 4;
  *(__global uint_a4 *)v10 = v5;
  v11 = v0 + 8;
  *(__global uint_a4 *)v11 = v9;
  return;
}

__kernel void k0_test(__global uint *p0) {
  __local uchar l0[4] __attribute__((aligned(4)));
  f3((__global uchar *)p0, l0);
}
