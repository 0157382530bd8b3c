// Shuffles, scans and reductions within a warp, for every type, built on `warp.cl`.

//@ []

//@ __clutch_get_group_size
BUILT_IN uint __clutch_get_group_size(void) {
  return (uint)get_local_size(0) * (uint)get_local_size(1) * (uint)get_local_size(2);
}

//@ __clutch_get_warp_count
BUILT_IN uint __clutch_get_warp_count(void) { return (__clutch_get_group_size() + 31) / 32; }

//@ __clutch_get_warp_id
BUILT_IN uint __clutch_get_warp_id(void) {
  uint row = (uint)get_local_id(2) * (uint)get_local_size(1) + (uint)get_local_id(1);
  return (row * (uint)get_local_size(0) + (uint)get_local_id(0)) / 32;
}

//@ __clutch_get_warp_size
BUILT_IN uint __clutch_get_warp_size(void) {
  return min(__clutch_get_group_size() - 32 * __clutch_get_warp_id(), 32u);
}

//@ __clutch_get_mask_$RELATION; RELATION/MASK = eq/lane_bit lt/lane_bit-1 le/2*lane_bit-1
//@   gt/0-2*lane_bit ge/0-lane_bit
BUILT_IN uint __clutch_get_mask_$RELATION(void) {
  uint lane_bit = 1u << __clutch_get_lane_id();
  return $MASK;
}

//@ __clutch_get_cluster_mask
BUILT_IN uint __clutch_get_cluster_mask(uint size) {
  return ~0u >> (32 - size) << (__clutch_get_lane_id() & -size);
}

// Both return -1 for an empty mask.
//@ __clutch_find_last_lane
BUILT_IN int __clutch_find_last_lane(uint mask) { return 31 - (int)clz(mask); }

//@ __clutch_find_first_lane
BUILT_IN int __clutch_find_first_lane(uint mask) { return __clutch_find_last_lane(mask & -mask); }

// Only broadcasts accept vectors. Separate vector helpers keep compile times low for scalars.
//@ __clutch_shuffle_$MODE; MODE = idx up down bfly; T = $NUMBERS; N = -
//@ __clutch_shuffle_$MODE_vector; MODE = idx; T = $NUMBERS; N = $WIDTHS
BUILT_IN $T$N $NAME(uint mask, $T$N x, uint lane_operand) {
  enum { WORD_COUNT = (sizeof x + 3) / 4 };
  union { uint words[WORD_COUNT]; $T$N value; } parts = {{0}};
  parts.value = x;
#pragma unroll
  for (int i = 0; i < WORD_COUNT; i++)
    parts.words[i] = __clutch_shuffle_word_$MODE(mask, parts.words[i], lane_operand);
  return parts.value;
}

//@ __clutch_apply_$OP; OP/SIGN = add/+ mul/*; T/WIDE = $NUMBERS
//@ __clutch_apply_$OP; OP/SIGN = and/& or/| xor/^; T/WIDE = $INTEGERS
BUILT_IN $T __clutch_apply_$OP($T a, $T b) { return ($T)(($WIDE)a $SIGN ($WIDE)b); }

//@ __clutch_apply_$OP; OP = min max; T = $INTEGERS
BUILT_IN $T __clutch_apply_$OP($T a, $T b) { return $OP(a, b); }

//@ __clutch_apply_$OP; OP = min max; T/WIDE = $FLOATS
BUILT_IN $T __clutch_apply_$OP($T a, $T b) { return ($T)f$OP(($WIDE)a, ($WIDE)b); }

// The argument only selects the overload.
//@ __clutch_get_identity_$OP; OP/VALUE = add/0 mul/1; T = $NUMBERS
//@ __clutch_get_identity_$OP; OP/VALUE = and/~0ul or/0 xor/0; T = $INTEGERS
//@ __clutch_get_identity_$OP; OP = max; T/WIDE/VALUE = $NUMBERS
//@ __clutch_get_identity_$OP; OP = min; T/WIDE/MINIMUM/VALUE = $NUMBERS
BUILT_IN $T __clutch_get_identity_$OP($T x) { return ($T)$VALUE; }

// Prevents NVIDIA's compiler from converting a predicated addition to a select and an addition.
//@ __clutch_make_opaque; T/OPAQUE = char/0 uchar/0 short/0 ushort/0 int/1 uint/1 long/0 ulong/0
//@   half/0 float/0 double/0
BUILT_IN $T __clutch_make_opaque($T x) {
#if SM && $OPAQUE
  __asm__("" : "+r"(x));
#endif
  return x;
}

// A lane reads only lower lanes, so a partial warp needs no special case.
//@ __clutch_scan_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ __clutch_scan_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T __clutch_scan_$OP($T x) {
#pragma unroll
  for (uint distance = 1; distance < 32; distance *= 2) {
    $T combined =
        __clutch_make_opaque(__clutch_apply_$OP(__clutch_shuffle_up(~0u, x, distance), x));
    x = __clutch_get_lane_id() >= distance ? combined : x;
  }
  return x;
}

// Converts an inclusive scan to an exclusive scan.
//@ __clutch_make_exclusive_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ __clutch_make_exclusive_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T __clutch_make_exclusive_$OP($T scanned) {
  $T previous = __clutch_shuffle_up(~0u, scanned, 1);
  return __clutch_get_lane_id() ? previous : __clutch_get_identity_$OP(scanned);
}

// Pointer jumping: `next` is the nearest active lane not yet accumulated, and each step doubles the
// number of accumulated lanes.
//@ __clutch_scan_masked_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ __clutch_scan_masked_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T __clutch_scan_masked_$OP(uint mask, $T x, uint cluster_size) {
  int next = __clutch_find_last_lane(mask & __clutch_get_cluster_mask(cluster_size) &
                                     __clutch_get_mask_lt());
#pragma unroll
  for (uint accumulated_count = 1; accumulated_count < cluster_size; accumulated_count *= 2) {
    uint peer = next < 0 ? __clutch_get_lane_id() : (uint)next;
    $T previous = __clutch_shuffle_idx(mask, x, peer);
    x = next < 0 ? x : __clutch_apply_$OP(previous, x);
    next = (int)__clutch_shuffle_word_idx(mask, (uint)next, peer);
  }
  return x;
}

// Requires all 32 lanes to be active.
//@ __clutch_reduce_butterfly_$OP; OP = $ARITHMETIC; T = $NUMBERS
//@ __clutch_reduce_butterfly_$OP; OP = $BITWISE; T = $INTEGERS
BUILT_IN $T __clutch_reduce_butterfly_$OP($T x, uint cluster_size) {
#pragma unroll
  for (uint distance = cluster_size / 2; distance; distance /= 2)
    x = __clutch_apply_$OP(x, __clutch_shuffle_bfly(~0u, x, distance));
  return x;
}

// The second column is 1 if `redux.sync` supports the type. `REDUX` is 1 if it supports the
// operation.
//@ REDUCED_INTEGERS = char/1 uchar/1 short/1 ushort/1 int/1 uint/1 long/0 ulong/0
//@ REDUCED_NUMBERS = $REDUCED_INTEGERS half/0 float/0 double/0

//@ __clutch_reduce_$OP; OP/REDUX = add/1 min/1 max/1 mul/0; T/WORD = $REDUCED_NUMBERS
//@ __clutch_reduce_$OP; OP/REDUX = and/1 or/1 xor/1; T/WORD = $REDUCED_INTEGERS
BUILT_IN $T __clutch_reduce_$OP($T x) {
#if SM >= 80 && $WORD && $REDUX
  return ($T)__clutch_redux_$OP(~0u, x);
#else
  if (__clutch_get_group_size() % 32 == 0) return __clutch_reduce_butterfly_$OP(x, 32);
  return __clutch_shuffle_idx(~0u, __clutch_scan_$OP(x), __clutch_get_warp_size() - 1);
#endif
}

//@ __clutch_reduce_masked_$OP; OP/REDUX = add/1 min/1 max/1 mul/0; T/WORD = $REDUCED_NUMBERS
//@ __clutch_reduce_masked_$OP; OP/REDUX = and/1 or/1 xor/1; T/WORD = $REDUCED_INTEGERS
BUILT_IN $T __clutch_reduce_masked_$OP(uint mask, $T x, uint cluster_size) {
#if SM >= 80 && $WORD && $REDUX
  if (cluster_size == 32) return ($T)__clutch_redux_$OP(mask, x);
#endif
  if (mask == ~0u) return __clutch_reduce_butterfly_$OP(x, cluster_size);
  $T scanned = __clutch_scan_masked_$OP(mask, x, cluster_size);
  int last_lane = __clutch_find_last_lane(mask & __clutch_get_cluster_mask(cluster_size));
  return __clutch_shuffle_idx(mask, scanned, last_lane);
}

//@ __clutch_reduce_logical_$OP; OP/RESULT = and/ballot==peers or/ballot!=0
//@   xor/__builtin_popcount(ballot)&1
BUILT_IN int __clutch_reduce_logical_$OP(int predicate, uint peer_mask) {
  uint mask = __clutch_get_active_mask(), peers = mask & peer_mask;
  uint ballot = __clutch_get_ballot(mask, predicate) & peers;
  return $RESULT;
}
