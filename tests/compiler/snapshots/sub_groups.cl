typedef uint uint_a4 __attribute__((may_alias, aligned(4)));

static __attribute__((always_inline)) void f0(__global uchar *v0) {
  uint2 v1;
  uint2 v2;
  uint v3;
  char2 v4;
  bool v5;
  bool v6;
  bool v7;
  bool v8;
  uint4 v9;
  ulong v10;
  uint v11;
  ushort v12;
  uint v13;
  uint2 v14;
  uint v15;
  uint v16;
  uint v17;
  uint v18;
  uint v19;
  uint4 v20;
  uint v21;
  __global uchar *v22;
  __global uchar *v23;
  __global uchar *v24;
  __global uchar *v25;
b0:
  sub_group_barrier(CLK_LOCAL_MEM_FENCE);
  mem_fence(CLK_LOCAL_MEM_FENCE); sub_group_barrier(CLK_LOCAL_MEM_FENCE); mem_fence(CLK_LOCAL_MEM_FENCE);
  v1 = sub_group_broadcast(((uint2)(5u, 7u)), (uint)0ul);
  v2 = (uint2)(sub_group_clustered_rotate(v1.s0, 0u, 1u), sub_group_clustered_rotate(v1.s1, 0u, 1u));
  v3 = v2.s1;
  v4 = (char2)(sub_group_rotate(((char2)((char)-false, (char)-true)).s0, 0u), sub_group_rotate(((char2)((char)-false, (char)-true)).s1, 0u));
  v5 = v4.s1;
  v6 = sub_group_shuffle((uint)v5, (uint)0ul);
  v7 = sub_group_non_uniform_all_equal((uint)v6);
  v8 = v6 & v7;
  v9 = sub_group_ballot(v8);
  v10 = sub_group_ballot_inclusive_scan(v9);
  v11 = (uint)v10;
  v12 = sub_group_scan_exclusive_min((short)(ushort)9);
  v13 = (uint)v12;
  v14 = (uint2)(sub_group_clustered_reduce_min((int)((uint2)(5u, 7u)).s0, 1u), sub_group_clustered_reduce_min((int)((uint2)(5u, 7u)).s1, 1u));
  v15 = v14.s0;
  v16 = get_sub_group_le_mask()[0u];
  v17 = get_sub_group_le_mask()[1u];
  v18 = get_sub_group_le_mask()[2u];
  v19 = get_sub_group_le_mask()[3u];
  v20 = (uint4)(v16, v17, v18, v19);
  v21 = sub_group_ballot_find_msb(v20);
  *(__global uint_a4 *)v0 = v3;
  v22 = v0 + 4;
  *(__global uint_a4 *)v22 = v11;
  v23 = v0 + 8;
  *(__global uint_a4 *)v23 = v13;
  v24 = v0 + 12;
  *(__global uint_a4 *)v24 = v15;
  v25 = v0 + 16;
  *(__global uint_a4 *)v25 = v21;
  return;
}

__kernel void k0_test(__global uint *p0) {
  f0((__global uchar *)p0);
}
