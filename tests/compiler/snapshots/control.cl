typedef uint uint_a4 __attribute__((may_alias, aligned(4)));

static __attribute__((always_inline)) void f0(__global uchar *v0) {
  uint v1;
  uint v3;
  uint v5;
  uint v2;
  uint v4;
  uint v6;
  bool v7;
  uint v8;
  __global uchar *v9;
  __global uchar *v10;
b0:
  v1 = 0u;
  v3 = 2u;
  v5 = 7u;
  goto b1;
b1:
  ;
#pragma unroll
  for (;;) { goto b1_body; b1_continue:; }
b1_body:
  v2 = v1;
  v4 = v3;
  v6 = v5;
  v7 = v2 < 3u;
  if (v7) goto b2; else goto b3;
b2:
  v8 = v2 + 1u;
  v1 = v8;
  v1 = v8;
  v3 = v6;
  v3 = v6;
  v5 = v4;
  v5 = v4;
  switch (v8) {
    case 100u: goto b1_continue;
    default: goto b1_continue;
  }
b3:
  *(__global uint_a4 *)v0 = v4;
  v9 = v0 + 4;
  *(__global uint_a4 *)v9 = v6;
  v10 = v0 + 8;
  *(__global uint_a4 *)v10 = v2;
  return;
}

__kernel void k0_test(__global uint *p0) {
  f0((__global uchar *)p0);
}
