// The PTX primitives of the sub-group and work-group functions. `mask` is the set of participating
// lanes, and may include lanes that do not exist in the last warp of a work-group.

//@ [nvptx]

//@ __clutch_get_lane_id
BUILT_IN uint __clutch_get_lane_id(void) {
  uint lane;
  __asm__("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

//@ __clutch_get_active_mask
BUILT_IN uint __clutch_get_active_mask(void) {
  uint mask;
  __asm__ volatile("activemask.b32 %0;" : "=r"(mask));
  return mask;
}

//@ __clutch_sync_warp
BUILT_IN void __clutch_sync_warp(void) {
  __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory");
}

//@ __clutch_get_ballot
BUILT_IN uint __clutch_get_ballot(uint mask, int predicate) {
  uint ballot;
  __asm__ volatile(
      "{ .reg .pred vote; setp.ne.s32 vote, %1, 0; vote.sync.ballot.b32 %0, vote, %2; }"
      : "=r"(ballot) : "r"(predicate), "r"(mask));
  return ballot;
}

//@ __clutch_shuffle_word_$MODE; MODE/CLAMP = idx/31 up/0 down/31 bfly/31
BUILT_IN uint __clutch_shuffle_word_$MODE(uint mask, uint word, uint lane_operand) {
  uint result;
  __asm__ volatile("shfl.sync.$MODE.b32 %0, %1, %2, $CLAMP, %3;"
                   : "=r"(result) : "r"(word), "r"(lane_operand), "r"(mask));
  return result;
}

//@ __clutch_redux_$OP; OP/INT/UINT = add/s/u min/s/u max/s/u and/b/b or/b/b xor/b/b
#if SM >= 80
BUILT_IN int __clutch_redux_$OP(uint mask, int x) {
  __asm__ volatile("redux.sync.$OP.$INT32 %0, %1, %2;" : "=r"(x) : "r"(x), "r"(mask));
  return x;
}
BUILT_IN uint __clutch_redux_$OP(uint mask, uint x) {
  __asm__ volatile("redux.sync.$OP.$UINT32 %0, %1, %2;" : "=r"(x) : "r"(x), "r"(mask));
  return x;
}
#endif

// Eight bytes per warp. OpenCL C allows local memory declarations only in kernels, so this uses
// PTX. It is `noinline` so that all callers share one array.
//@ __clutch_get_scratch
__attribute__((noinline, const, internal_linkage)) __local void *__clutch_get_scratch(void) {
  ulong address;
  __asm__("{ .shared .align 8 .b8 clutch_scratch[256]; mov.u64 %0, clutch_scratch; }"
          : "=l"(address));
  return (__local void *)address;
}
