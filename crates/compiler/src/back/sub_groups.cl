
/* Computes the sub-group configuration of a block from limits that the host queries from the
   device. */

/* Describes a work-group of the enqueued size. A child's trailing work-groups may be smaller. */
typedef struct {
  uint count, max_size;
} SubGroups;

static uint count_sub_groups(__global const BlockLimits *limits, uint item_count) {
  return (item_count + limits->sub_group_size - 1) / limits->sub_group_size;
}

static SubGroups get_group_sub_groups(__global const BlockLimits *limits, uint x, uint y, uint z) {
  uint row_size = limits->sub_groups_span_rows ? x * y * z : x;
  uint row_count = limits->sub_groups_span_rows ? 1 : y * z;
  SubGroups sub_groups = {row_count * count_sub_groups(limits, row_size),
                          clamp(row_size, limits->min_sub_group_size, limits->sub_group_size)};
  return sub_groups;
}

/* Both fields are zero if `nd_range` is invalid. */
static SubGroups get_range_sub_groups(NestedLaunch *launch, uint block_index, uchar *nd_range) {
  Record child = {0};
  SubGroups empty = {0, 0};
  child.block_index = block_index;
  if (set_child_range(launch, &child, nd_range, 0)) return empty;
  return get_group_sub_groups(&launch->limits[block_index], child.group_size[0],
                              child.group_size[1], child.group_size[2]);
}

static uint get_max_sub_group_count(__global const BlockLimits *limits) {
  return count_sub_groups(limits, limits->max_group_size);
}

static uint get_group_size_for_sub_groups(__global const BlockLimits *limits, uint count) {
  if (count > get_max_sub_group_count(limits)) return 0;
  return min(count * limits->sub_group_size, limits->max_group_size);
}
