typedef uint uint_a4 __attribute__((may_alias, aligned(4)));

static __attribute__((always_inline)) void f0(__global uchar *v0) {
  uint m1[6] __attribute__((aligned(4)));
  __private uchar *v1;
  uint v2;
  __global uchar *v3;
  __global uchar *v4;
  __global uchar *v5;
b0:
  v1 = (__private uchar *)m1;
  v2 = (uint)24ul;
  *(__global uint_a4 *)v0 = v2;
  v3 = v0 + 4;
  *(__global uint_a4 *)v3 = 6u;
  v4 = v0 + 8;
  *(__global uint_a4 *)v4 = 2u;
  v5 = v0 + 12;
  *(__global uint_a4 *)v5 = 10u;
  return;
}

__kernel void k0_test(__global uint *p0) {
  f0((__global uchar *)p0);
}
