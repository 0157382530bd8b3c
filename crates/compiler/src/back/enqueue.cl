
/* Device-side enqueue run-time library. No function blocks: the host launches the children
   later. */

#define ENQUEUE_FAILURE (-101)
#define INVALID_QUEUE (-102)
#define INVALID_NDRANGE (-160)
#define INVALID_EVENT_WAIT_LIST (-57)
#define DEVICE_QUEUE_FULL (-161)
#define INVALID_ARG_SIZE (-51)
#define EVENT_ALLOCATION_FAILURE (-100)
#define OUT_OF_RESOURCES (-5)

typedef uint aliasing_uint __attribute__((may_alias));
typedef ulong aliasing_ulong __attribute__((may_alias));

/* The ND-range visible to the program. A child's differs from that of the coalesced launch. */
typedef struct {
  ulong id, size, offset, local_id;
  uint local_size, group_size, group_id, group_count;
} Axis;
typedef struct {
  Axis axes[3];
  uint dimensions;
} Range;

typedef struct {
  __global uchar *output_log;
  __global Event *events;
  __global const BlockLimits *limits;
  NestingLevel level;
  ulong default_queue;
  uint ancestor_event;
} NestedLaunch;

#define LAUNCHED_AXIS(dim) \
  {get_global_id(dim), get_global_size(dim), get_global_offset(dim), get_local_id(dim), \
   (uint)get_local_size(dim), (uint)get_local_size(dim), (uint)get_group_id(dim), \
   (uint)get_num_groups(dim)}
#define LAUNCHED_RANGE {{LAUNCHED_AXIS(0), LAUNCHED_AXIS(1), LAUNCHED_AXIS(2)}, get_work_dim()}

#define REGION_AXIS(dim) \
  {get_global_id(dim), region.size[dim], region.offset[dim], get_local_id(dim), \
   (uint)get_local_size(dim), region.group_size[dim], \
   region.first_group[dim] + (uint)get_group_id(dim), region.group_count[dim]}
#define REGION_RANGE {{REGION_AXIS(0), REGION_AXIS(1), REGION_AXIS(2)}, get_work_dim()}

/* Returns the child that this work-group belongs to, and converts `group` to an index within it. */
static __global const Record *find_child(__global const uchar *previous_log,
                                         __global const uchar *upload, Batch batch, uint *group) {
  uint offset;
  if (batch.groups_per_child) {
    uint index = *group / batch.groups_per_child;
    offset = batch.start_offset + index * batch.stride;
    *group -= index * batch.groups_per_child;
  } else {
    __global const BatchMember *member =
        (__global const BatchMember *)(upload + batch.start_offset);
    for (uint count = batch.member_count; count > 1; count -= count / 2)
      if (member[count / 2].first_group <= *group) member += count / 2;
    offset = member->record_offset;
    *group -= member->first_group;
  }
  return (__global const Record *)((offset & IN_UPLOAD_BUFFER ? upload : previous_log) +
                                   (offset & ~IN_UPLOAD_BUFFER));
}

/* In each dimension, a launch covers either the full work-groups or the trailing partial one. */
static void initialize_axis(Range *range, __global const Record *child, uint dim, ulong local_id,
                            ulong local_size, uint *group) {
  Axis *axis = &range->axes[dim];
  uint full_group_count = child->full_group_counts[dim];
  axis->local_id = local_id;
  axis->local_size = (uint)local_size;
  axis->size = child->size[dim];
  axis->offset = child->offset[dim];
  axis->group_size = child->group_size[dim];
  axis->group_count = full_group_count + ((ulong)full_group_count * axis->group_size != axis->size);
  if (local_size != axis->group_size) {
    axis->group_id = full_group_count;
  } else if (*group < full_group_count) {
    axis->group_id = *group;
    *group = 0;
  } else {
    axis->group_id = *group % full_group_count;
    *group /= full_group_count;
  }
  axis->id = axis->offset + (ulong)axis->group_id * axis->group_size + local_id;
}

/* The result is uniform across work-items, because no kernel writes the previous log during this
   launch. */
static bool is_speculation_valid(__global const uchar *previous_log, Speculation speculation,
                                 uint block_index) {
  __global const LogCounters *counters = (__global const LogCounters *)previous_log;
  __global const Record *child = (__global const Record *)(counters + 1);
  if (counters->sequence_number != speculation.sequence_number - 1 ||
      counters->unit_count != speculation.expected_unit_count ||
      counters->slot_count != speculation.expected_slot_count)
    return false;
  ulong x = child->full_group_counts[0], y = child->full_group_counts[1],
        z = child->full_group_counts[2];
  return (child->unit_count == speculation.unit_count) & (child->block_index == block_index) &
         (child->wait_count == 0) & (child->dimensions <= 3) & (x * y * z == get_num_groups(0)) &
         (child->group_size[0] == get_local_size(0)) & (child->size[0] == x * get_local_size(0)) &
         (child->group_size[1] == get_local_size(1)) & (child->size[1] == y * get_local_size(1)) &
         (child->group_size[2] == get_local_size(2)) & (child->size[2] == z * get_local_size(2));
}

static volatile __global LogCounters *get_log_counters(NestedLaunch *launch) {
  return (volatile __global LogCounters *)launch->output_log;
}

static bool is_allocated_event(NestedLaunch *launch, ulong event) {
  return event - 1 < MAX_EVENT_COUNT && launch->events[event - 1].status != EVENT_FREE;
}

static bool is_retained_event(NestedLaunch *launch, ulong event) {
  return is_allocated_event(launch, event) && launch->events[event - 1].reference_count != 0;
}

/* Each slot is probed by at most one work-item per nesting level, and only the host frees slots. */
static uint allocate_event(NestedLaunch *launch) {
  volatile __global uint *slot_counter = &get_log_counters(launch)->slot_count;
  while (*slot_counter - launch->level.first_slot < MAX_EVENT_COUNT) {
    uint slot = atomic_inc(slot_counter) - launch->level.first_slot;
    if (slot >= MAX_EVENT_COUNT) break;
    __global Event *event = &launch->events[slot];
    if (slot >= launch->level.initialized_slot_count || event->status == EVENT_FREE) {
      event->reference_count = 1;
      event->status = EVENT_PENDING;
      event->profiling_address = event->durations[0] = event->durations[1] = 0;
      return slot + 1;
    }
  }
  return 0;
}

static void add_event_references(NestedLaunch *launch, ulong event, int delta) {
  if (is_allocated_event(launch, event))
    atomic_add(&launch->events[event - 1].reference_count, (uint)delta);
}

static void complete_user_event(NestedLaunch *launch, ulong event, int status) {
  if (is_allocated_event(launch, event) && status <= 0)
    atomic_cmpxchg(&launch->events[event - 1].status, EVENT_PENDING, status);
}

static void store_profiling_info(__global Event *event) {
  if (event->status > 0 || !event->profiling_address) return;
  __global aliasing_ulong *target = (__global aliasing_ulong *)event->profiling_address;
  target[0] = event->durations[0];
  target[1] = event->durations[1];
  event->profiling_address = 0;
}

static void capture_profiling_info(NestedLaunch *launch, ulong event, ulong target) {
  if (!is_allocated_event(launch, event)) return;
  launch->events[event - 1].profiling_address = target;
  store_profiling_info(&launch->events[event - 1]);
}

/* Yields few distinct sizes, because only children with equal work-group sizes are coalesced. */
static uint choose_group_size(ulong size, uint max_size, bool is_uniform) {
  if (is_uniform) {
    while (size % max_size) max_size--;
    return max_size;
  }
  ulong power_of_two = size & (0 - size);
  return (uint)min(min(size, (ulong)max_size), max(power_of_two, (ulong)64));
}

/* `nd_range` is an ndrange_t: the dimension count, then three offsets, global sizes and local
   sizes. */
static int set_child_range(NestedLaunch *launch, Record *child, uchar *nd_range,
                           ulong local_bytes) {
  __global const BlockLimits *limits = &launch->limits[child->block_index];
  aliasing_ulong *fields = (aliasing_ulong *)nd_range;
  uint dimensions = child->dimensions = *(aliasing_uint *)nd_range;
  if (dimensions - 1 > 2) return INVALID_NDRANGE;
  bool is_size_automatic = fields[7] == 0;
  ulong item_count = 1, group_count = 1;
  for (uint dim = 0; dim < 3; dim++) {
    ulong offset = dim < dimensions ? fields[1 + dim] : 0;
    ulong size = dim < dimensions ? fields[4 + dim] : 1;
    ulong group_size = dim < dimensions ? fields[7 + dim] : 1;
    if (is_size_automatic) {
      uint max_size = min(min(limits->max_group_size, 256u) / (uint)item_count,
                          limits->device_max_item_sizes[dim]);
      group_size = choose_group_size(max(size, (ulong)1), max_size, limits->is_uniform != 0);
    }
    if (group_size - 1 >= limits->device_max_group_size || offset + size < offset)
      return INVALID_NDRANGE;
    ulong full_group_count = size / group_size;
    bool has_partial_group = full_group_count * group_size != size;
    item_count *= group_size;
    if (item_count > limits->device_max_group_size || (has_partial_group && limits->is_uniform))
      return INVALID_NDRANGE;
    group_count *= full_group_count + has_partial_group;
    if (full_group_count > MAX_GROUP_COUNT || group_count > MAX_GROUP_COUNT)
      return OUT_OF_RESOURCES;
    child->offset[dim] = offset;
    child->size[dim] = size;
    child->group_size[dim] = (uint)group_size;
    child->full_group_counts[dim] = (uint)full_group_count;
  }
  /* NVIDIA limits the third work-group dimension to 64, which device code cannot query. */
  uint swapped_axis =
      limits->can_swap_axes && child->group_size[2] > max(child->group_size[0], 64u) ? 2 : 0;
  if (swapped_axis) child->dimensions |= AXES_SWAPPED;
  if (child->group_size[0] > limits->device_max_item_sizes[swapped_axis] ||
      child->group_size[1] > limits->device_max_item_sizes[1] ||
      child->group_size[2] > limits->device_max_item_sizes[2 - swapped_axis])
    return INVALID_NDRANGE;
  return local_bytes > limits->local_bytes ? OUT_OF_RESOURCES : 0;
}

/* Appends `record` with space for `payload_bytes` and its wait list, and returns its position in
   `record_offset`. */
static int append_record(NestedLaunch *launch, ulong queue, Record *record, ulong payload_bytes,
                         bool needs_event, ulong *record_offset) {
  if (!queue) return INVALID_QUEUE;
  volatile __global uint *unit_counter = &get_log_counters(launch)->unit_count;
  uint first_unit = launch->level.first_unit, capacity = launch->level.capacity;
  ulong unit_count =
      (sizeof(Record) + payload_bytes + 4ul * record->wait_count + LOG_UNIT_BYTES - 1) / LOG_UNIT_BYTES;
  if ((*unit_counter - first_unit) + unit_count > capacity) return DEVICE_QUEUE_FULL;
  if (needs_event && !(record->event = allocate_event(launch))) return EVENT_ALLOCATION_FAILURE;

  uint start = atomic_add(unit_counter, (uint)unit_count) - first_unit;
  *record_offset = sizeof(LogCounters) + (ulong)start * LOG_UNIT_BYTES;
  __global Record *target = (__global Record *)(launch->output_log + *record_offset);
  if (start + unit_count > capacity) {
    if (start < capacity) target->unit_count = 0;
    add_event_references(launch, record->event, -1);
    return DEVICE_QUEUE_FULL;
  }
  record->unit_count = (uint)unit_count;
  record->ancestor_event = launch->ancestor_event;
  *target = *record;
  return 0;
}

static uint get_enqueue_result(NestedLaunch *launch, int code) {
  return (uint)(code && !launch->limits->detailed_errors ? ENQUEUE_FAILURE : code);
}
