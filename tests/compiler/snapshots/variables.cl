typedef union __attribute__((may_alias, aligned(8))) { uchar bytes[16]; ulong words[2]; } bytes16_a8;
typedef __global uchar * constant_pointer_a1 __attribute__((may_alias, aligned(1)));
typedef __global uchar * constant_pointer_a8 __attribute__((may_alias, aligned(8)));
typedef __global uchar * global_pointer_a1 __attribute__((may_alias, aligned(1)));
typedef __global uchar * global_pointer_a8 __attribute__((may_alias, aligned(8)));
typedef uint uint_a1 __attribute__((may_alias, aligned(1)));
typedef uint uint_a4 __attribute__((may_alias, aligned(4)));

static __attribute__((always_inline)) void f0(__global uchar *v0, __global uchar *globals) {
  bytes16_a8 v1;
  __global uchar *v2;
  uint v3;
  __global uchar *v4;
  uint v5;
  __global uchar *v6;
  uint v7;
  __global uchar *v8;
  __global uchar *v9;
  bytes16_a8 a21 = {{0}};
  *(__private constant_pointer_a1 *)(a21.bytes + 0) = (globals + 2);
  *(__private global_pointer_a1 *)(a21.bytes + 8) = (globals + 8);
b0:
  *(__private bytes16_a8 *)v1.bytes = *(__global bytes16_a8 *)(globals + 16);
  v2 = *(__private constant_pointer_a8 *)(v1.bytes + 0);
  v3 = *(__global uint_a1 *)v2;
  v4 = *(__private global_pointer_a8 *)(v1.bytes + 8);
  { uint old, value = as_uint(1u); old = atomic_add((volatile __global uint *)v4, value); v5 = as_uint(old); }
  v6 = *(__private global_pointer_a8 *)(a21.bytes + 8);
  v7 = *(__global uint_a4 *)v6;
  *(__global uint_a4 *)v0 = v3;
  v8 = v0 + 4;
  *(__global uint_a4 *)v8 = v5;
  v9 = v0 + 8;
  *(__global uint_a4 *)v9 = v7;
  return;
}

__kernel void k0_test(__global uint *p0, __global uchar *globals) {
  f0((__global uchar *)p0, globals);
}

__kernel void clutch_initialize(__global uchar *globals) {
  *(__global constant_pointer_a1 *)(globals + 16) = (globals + 2);
  *(__global global_pointer_a1 *)(globals + 24) = (globals + 8);
}
