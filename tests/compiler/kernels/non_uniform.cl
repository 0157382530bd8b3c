size_t get_linear_id(void) { return get_global_linear_id(); }

/* Stores 27 values for each work-item. The last counts the work-items of its group. */
kernel void store_ids(global uint *out, local uint *counter) {
  if (get_local_linear_id() == 0) *counter = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_inc(counter);
  barrier(CLK_LOCAL_MEM_FENCE);
  out += 27 * get_linear_id();
  for (uint axis = 0; axis < 3; axis++) {
    *out++ = get_global_id(axis);
    *out++ = get_global_size(axis);
    *out++ = get_global_offset(axis);
    *out++ = get_local_id(axis);
    *out++ = get_local_size(axis);
    *out++ = get_enqueued_local_size(axis);
    *out++ = get_group_id(axis);
    *out++ = get_num_groups(axis);
  }
  *out++ = get_work_dim();
  *out++ = get_local_linear_id();
  *out++ = *counter;
}

__attribute__((reqd_work_group_size(4, 1, 1))) kernel void store_local_size(global int *out) {
  out[get_global_id(0)] = get_local_size(0);
}
