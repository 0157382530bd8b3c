/* Emulates the library's PTX primitives on a CPU. Every work-item of the single work-group makes
   every call, and ACTIVE is the mask of active lanes. Lanes exchange values at the address SLOTS. */

#define SLOT(i) ((volatile global uint *)SLOTS)[i]
#define __clutch_get_scratch() (&SLOT(128))
#define WHEN_ACTIVE(statement) statement

/* Constant sizes eliminate conditional barriers, which PoCL takes minutes to compile. */
#undef get_local_size
#define get_local_size(axis) ((axis) == 0 ? WIDTH : (axis) == 1 ? ITEMS / WIDTH : 1)

static uint get_linear_id(void) { return get_local_id(1) * get_local_size(0) + get_local_id(0); }
static uint __clutch_get_lane_id(void) { return get_linear_id() % 32; }
static uint __clutch_get_active_mask(void) { return ACTIVE & ~0u >> max(0, (int)(get_linear_id() | 31) + 1 - ITEMS); }

static void store_word(uint word) {
  barrier(CLK_GLOBAL_MEM_FENCE);
  SLOT(get_linear_id()) = word;
  barrier(CLK_GLOBAL_MEM_FENCE);
}

/* Reading an inactive lane returns an undefined value, as it may on a GPU. */
static uint __clutch_shuffle_word_idx(uint lanes, uint word, uint lane) {
  store_word(word);
  uint source_id = get_linear_id() / 32 * 32 + lane % 32, value = SLOT(source_id);
  return source_id < ITEMS && lanes >> lane % 32 & 1 ? value : 0x7badbeef;
}

#define __clutch_shuffle_word_up(lanes, word, delta) __clutch_shuffle_word_idx(lanes, word, __clutch_get_lane_id() - delta)
#define __clutch_shuffle_word_down(lanes, word, delta) __clutch_shuffle_word_idx(lanes, word, __clutch_get_lane_id() + delta)
#define __clutch_shuffle_word_bfly(lanes, word, delta) __clutch_shuffle_word_idx(lanes, word, __clutch_get_lane_id() ^ delta)

static uint __clutch_get_ballot(uint lanes, int predicate) {
  store_word(predicate != 0);
  uint votes = 0;
  for (uint lane = 0; lane < 32; lane++) votes |= SLOT(get_linear_id() / 32 * 32 + lane) << lane;
  return votes & lanes;
}
