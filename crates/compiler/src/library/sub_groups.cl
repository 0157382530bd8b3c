// A sub-group is a warp: 32 work-items in linear id order, or fewer in the last sub-group.

//@ [cl_khr_subgroups]

//@ get_$SUFFIX; SUFFIX/VALUE = sub_group_size/__clutch_get_warp_size() max_sub_group_size/32
//@   num_sub_groups/__clutch_get_warp_count() enqueued_num_sub_groups/__clutch_get_warp_count()
//@   sub_group_id/__clutch_get_warp_id() sub_group_local_id/__clutch_get_lane_id()
BUILT_IN uint get_$SUFFIX(void) { return $VALUE; }

// `bar.warp.sync` also orders the warp's memory accesses.
//@ sub_group_barrier
BUILT_IN void sub_group_barrier(cl_mem_fence_flags flags) { __clutch_sync_warp(); }
#if __OPENCL_C_VERSION__ >= 200
BUILT_IN void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
  atomic_work_item_fence(flags, memory_order_release, scope);
  __clutch_sync_warp();
  atomic_work_item_fence(flags, memory_order_acquire, scope);
}
#endif

//@ sub_group_all
BUILT_IN int sub_group_all(int predicate) { return __clutch_get_ballot(~0u, !predicate) == 0; }

//@ sub_group_any
BUILT_IN int sub_group_any(int predicate) { return __clutch_get_ballot(~0u, predicate) != 0; }

//@ sub_group_broadcast; T = $NUMBERS; N = $WIDTHS
BUILT_IN $T$N sub_group_broadcast($T$N x, uint lane) {
  return __clutch_shuffle_idx_vector(~0u, x, lane);
}

//@ sub_group_reduce_$OP; OP = add min max; T = $NUMBERS
BUILT_IN $T sub_group_reduce_$OP($T x) { return __clutch_reduce_$OP(x); }

//@ sub_group_scan_inclusive_$OP; OP = add min max; T = $NUMBERS
BUILT_IN $T sub_group_scan_inclusive_$OP($T x) { return __clutch_scan_$OP(x); }

//@ sub_group_scan_exclusive_$OP; OP = add min max; T = $NUMBERS
BUILT_IN $T $NAME($T x) { return __clutch_make_exclusive_$OP(__clutch_scan_$OP(x)); }

//@ [cl_khr_subgroup_shuffle]

//@ sub_group_shuffle$VARIANT; VARIANT/MODE = -/idx _xor/bfly; T = $NUMBERS
BUILT_IN $T $NAME($T x, uint lane_operand) {
  return __clutch_shuffle_$MODE(__clutch_get_active_mask(), x, lane_operand);
}

//@ [cl_khr_subgroup_shuffle_relative]

//@ sub_group_shuffle_$MODE; MODE = up down; T = $NUMBERS
BUILT_IN $T $NAME($T x, uint lane_operand) {
  return __clutch_shuffle_$MODE(__clutch_get_active_mask(), x, lane_operand);
}

//@ [cl_khr_subgroup_rotate]

//@ sub_group_rotate; T = $NUMBERS
BUILT_IN $T $NAME($T x, int delta) {
  return __clutch_shuffle_idx(__clutch_get_active_mask(), x, (__clutch_get_lane_id() + delta) % 32);
}

//@ sub_group_clustered_rotate; T = $NUMBERS
BUILT_IN $T $NAME($T x, int delta, uint cluster_size) {
  uint lane = __clutch_get_lane_id();
  return __clutch_shuffle_idx(__clutch_get_active_mask(), x,
                              bitselect(lane, lane + delta, cluster_size - 1));
}

//@ [cl_khr_subgroup_non_uniform_vote]

//@ sub_group_elect
BUILT_IN int $NAME(void) { return (__clutch_get_active_mask() & __clutch_get_mask_lt()) == 0; }

//@ sub_group_non_uniform_$VARIANT; VARIANT/OP = all/and any/or
BUILT_IN int $NAME(int predicate) { return __clutch_reduce_logical_$OP(predicate, ~0u); }

//@ sub_group_non_uniform_all_equal; T = $NUMBERS
BUILT_IN int $NAME($T x) {
  uint mask = __clutch_get_active_mask();
  $T first_value = __clutch_shuffle_idx(mask, x, __clutch_find_first_lane(mask));
  return __clutch_get_ballot(mask, x != first_value) == 0;
}

//@ [cl_khr_subgroup_ballot]

//@ sub_group_non_uniform_broadcast; T = $NUMBERS; N = $WIDTHS
BUILT_IN $T$N $NAME($T$N x, uint lane) {
  return __clutch_shuffle_idx_vector(__clutch_get_active_mask(), x, lane);
}

//@ sub_group_broadcast_first; T = $NUMBERS
BUILT_IN $T $NAME($T x) {
  uint mask = __clutch_get_active_mask();
  return __clutch_shuffle_idx(mask, x, __clutch_find_first_lane(mask));
}

//@ sub_group_ballot
BUILT_IN uint4 $NAME(int predicate) {
  return (uint4)(__clutch_get_ballot(__clutch_get_active_mask(), predicate), 0u, 0u, 0u);
}

//@ sub_group_inverse_ballot
BUILT_IN int $NAME(uint4 ballot) { return ballot.x >> __clutch_get_lane_id() & 1; }

//@ sub_group_ballot_bit_extract
BUILT_IN int $NAME(uint4 ballot, uint lane) { return ballot.x >> lane & 1; }

//@ sub_group_ballot_$VARIANT; VARIANT/MASK = bit_count/~0u
//@   inclusive_scan/__clutch_get_mask_le() exclusive_scan/__clutch_get_mask_lt()
BUILT_IN uint $NAME(uint4 ballot) { return __builtin_popcount(ballot.x & $MASK); }

//@ sub_group_ballot_find_$END; END/FIND = lsb/__clutch_find_first_lane msb/__clutch_find_last_lane
BUILT_IN uint $NAME(uint4 ballot) { return $FIND(ballot.x); }

//@ get_sub_group_$RELATION_mask; RELATION = eq ge gt le lt
BUILT_IN uint4 $NAME(void) { return (uint4)(__clutch_get_mask_$RELATION(), 0u, 0u, 0u); }

//@ [cl_khr_subgroup_non_uniform_arithmetic]

//@ sub_group_non_uniform_reduce_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ sub_group_non_uniform_reduce_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T $NAME($T x) { return __clutch_reduce_masked_$OP(__clutch_get_active_mask(), x, 32); }

//@ sub_group_non_uniform_scan_inclusive_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ sub_group_non_uniform_scan_inclusive_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T $NAME($T x) {
  uint mask = __clutch_get_active_mask();
  return mask == ~0u ? __clutch_scan_$OP(x) : __clutch_scan_masked_$OP(mask, x, 32);
}

//@ sub_group_non_uniform_scan_exclusive_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ sub_group_non_uniform_scan_exclusive_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T $NAME($T x) {
  uint mask = __clutch_get_active_mask();
  int previous_lane = __clutch_find_last_lane(mask & __clutch_get_mask_lt());
  $T scanned = mask == ~0u ? __clutch_scan_$OP(x) : __clutch_scan_masked_$OP(mask, x, 32);
  $T previous = __clutch_shuffle_idx(
      mask, scanned, previous_lane < 0 ? __clutch_get_lane_id() : (uint)previous_lane);
  return previous_lane < 0 ? __clutch_get_identity_$OP(x) : previous;
}

//@ sub_group_non_uniform_$VARIANT_logical_$OP; OP = $BITWISE; VARIANT/MASK = reduce/~0u
//@   scan_inclusive/__clutch_get_mask_le() scan_exclusive/__clutch_get_mask_lt()
BUILT_IN int $NAME(int predicate) { return __clutch_reduce_logical_$OP(predicate, $MASK); }

//@ [cl_khr_subgroup_clustered_reduce]

//@ sub_group_clustered_reduce_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ sub_group_clustered_reduce_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T $NAME($T x, uint cluster_size) {
  return __clutch_reduce_masked_$OP(__clutch_get_active_mask(), x, cluster_size);
}

//@ sub_group_clustered_reduce_logical_$OP; OP = $BITWISE
BUILT_IN int $NAME(int predicate, uint cluster_size) {
  return __clutch_reduce_logical_$OP(predicate, __clutch_get_cluster_mask(cluster_size));
}
