// The OpenCL C 2.0 and later built-ins that NVIDIA's header lacks or implements incorrectly.

//@ [__opencl_c_work_group_collective_functions]

// NVIDIA has reductions, scans and votes, but they read lanes that a partial warp does not have.

//@ GROUP_INTEGERS = int uint long ulong
//@ GROUP_TYPES = $GROUP_INTEGERS half float double

// Combines the totals of the first `count` warps. Each total is in its warp's last lane.
//@ __clutch_combine_totals_$OP; OP = $ARITHMETIC; T = $GROUP_TYPES
//@ __clutch_combine_totals_$OP; OP = $BITWISE; T = $GROUP_INTEGERS
BUILT_IN $T $NAME($T total, uint count) {
  __local $T *totals = (__local $T *)__clutch_get_scratch();
  barrier(CLK_LOCAL_MEM_FENCE);
  if (__clutch_get_lane_id() == __clutch_get_warp_size() - 1)
    totals[__clutch_get_warp_id()] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  $T result = __clutch_get_identity_$OP(total);
  for (uint warp = 0; warp < count; warp++) result = __clutch_apply_$OP(result, totals[warp]);
  return result;
}

//@ __clutch_group_reduce_$OP; OP = $ARITHMETIC; T = $GROUP_TYPES
//@ __clutch_group_reduce_$OP; OP = $BITWISE; T = $GROUP_INTEGERS
BUILT_IN $T $NAME($T x) {
  return __clutch_combine_totals_$OP(__clutch_reduce_$OP(x), __clutch_get_warp_count());
}

//@ __clutch_group_scan_inclusive_$OP; OP = $ARITHMETIC; T = $GROUP_TYPES
//@ __clutch_group_scan_inclusive_$OP; OP = $BITWISE; T = $GROUP_INTEGERS
BUILT_IN $T $NAME($T x) {
  $T scanned = __clutch_scan_$OP(x);
  return __clutch_apply_$OP(__clutch_combine_totals_$OP(scanned, __clutch_get_warp_id()), scanned);
}

//@ __clutch_group_scan_exclusive_$OP; OP = $ARITHMETIC; T = $GROUP_TYPES
//@ __clutch_group_scan_exclusive_$OP; OP = $BITWISE; T = $GROUP_INTEGERS
BUILT_IN $T $NAME($T x) {
  $T scanned = __clutch_scan_$OP(x), exclusive = __clutch_make_exclusive_$OP(scanned);
  return __clutch_apply_$OP(__clutch_combine_totals_$OP(scanned, __clutch_get_warp_id()),
                            exclusive);
}

//@ VARIANTS = reduce scan_inclusive scan_exclusive
//@ work_group_$VARIANT_$OP; VARIANT = $VARIANTS; OP = add min max
#define $NAME __clutch_group_$VARIANT_$OP

//@ work_group_$VOTE; VOTE/OP = all/min any/max
#define $NAME(predicate) __clutch_group_reduce_$OP((int)(predicate) != 0)

//@ work_group_broadcast
BUILT_IN half $NAME(half x, size_t i) { return (half)$NAME((float)x, i); }
BUILT_IN half $NAME(half x, size_t i, size_t j) { return (half)$NAME((float)x, i, j); }
BUILT_IN half $NAME(half x, size_t i, size_t j, size_t k) { return (half)$NAME((float)x, i, j, k); }

//@ [cl_khr_work_group_uniform_arithmetic]

//@ work_group_$VARIANT_$OP; VARIANT = $VARIANTS; OP = mul $BITWISE
#define $NAME __clutch_group_$VARIANT_$OP

//@ work_group_$VARIANT_logical_$OP; VARIANT = $VARIANTS; OP = $BITWISE
#define $NAME(predicate) (__clutch_group_$VARIANT_$OP((int)(predicate) != 0) & 1)

//@ [cl_intel_required_subgroup_size]

// NVIDIA's compiler ignores the attribute, so any other size than a warp's is made an error.
//@ intel_reqd_sub_group_size
#define $NAME(size) $NAME(sizeof(struct { char sub_group_size_must_be_32[(size) == 32 ? 32 : -1]; }))

//@ [__opencl_c_atomic_scope_device]

// A wider scope provides all guarantees of a narrower one.
//@ memory_scope_$SCOPE; SCOPE/WIDER = work_item/work_group sub_group/work_group
//@   all_devices/all_svm_devices
#define $NAME memory_scope_$WIDER
