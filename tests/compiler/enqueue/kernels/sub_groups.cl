/* Each work-item stores the sub-group count and maximum sub-group size of the enqueued work-group,
   and whether the queries for its actual work-group are consistent. */
void store_sub_group_info(global int *out) {
    out += 3 * get_global_linear_id();
    out[0] = get_enqueued_num_sub_groups();
    out[1] = get_max_sub_group_size();
    out[2] = sub_group_reduce_add(1) == get_sub_group_size() &&
             get_sub_group_id() < get_num_sub_groups();
}

/* out[0] and out[1] are the parent's query results. The child's last work-groups are partial. */
kernel void enqueue_non_uniform(global int *out, int width, int height) {
    size_t local_size[] = {width, height}, size[] = {2 * width + 1, height + 1};
    ndrange_t range = ndrange_2D(size, local_size);
    void (^block)(void) = ^{ store_sub_group_info(out + 3); };
    out[0] = get_kernel_sub_group_count_for_ndrange(range, block);
    out[1] = get_kernel_max_sub_group_size_for_ndrange(range, block);
    out[2] = !enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, range, block);
}

/* The same function, in a kernel that the host launches. */
kernel void store_host_sub_group_info(global int *out) { store_sub_group_info(out); }
