/* A fuzzing input with every device-side enqueue instruction. */
kernel void test(global ulong *out, queue_t queue, read_only image2d_t image, sampler_t sampler) {
    clk_event_t user_event = create_user_event(), child, marker;
    void (^block)(local void *) = ^(local void *memory) {
        if (out[0]) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_local_id(0))
                out[get_global_linear_id()] = read_imageui(image, sampler, (int2)(0)).x;
        }
        enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{ release_event(user_event); });
    };
    size_t sizes[] = {get_kernel_work_group_size(block), get_kernel_preferred_work_group_size_multiple(block)};
    enqueue_kernel(queue, 0, ndrange_2D(sizes), 1, &user_event, &child, block, 4u);
    enqueue_marker(queue, 1, &child, &marker);
    capture_event_profiling_info(child, CLK_PROFILING_COMMAND_EXEC_TIME, out);
    retain_event(marker);
    set_user_event_status(user_event, is_valid_event(marker) - 1);
}
