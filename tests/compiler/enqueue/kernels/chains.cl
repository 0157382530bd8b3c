/* A chain of `depth` links. Each work-item of a link increments out[depth]. At `deviation_depth`,
   the link deviates from the pattern, so speculation mispredicts it. */
enum { NONE, FORK, WIDEN, OTHER_BLOCK, EVENT, NON_UNIFORM, MORE_DIMENSIONS };

void enqueue_link(global int *out, int depth, int deviation_depth, int deviation) {
    queue_t queue = get_default_queue();
    int action = depth == deviation_depth ? deviation : NONE;
    void (^link)(void) = ^{
        atomic_inc(&out[depth]);
        if (depth > 1 && get_global_linear_id() == 0)
            enqueue_link(out, depth - 1, deviation_depth, deviation);
    };
    size_t size[] = {4, 2}, local_size[] = {4, 1};
    ndrange_t range = action == MORE_DIMENSIONS ? ndrange_2D(size, local_size)
                    : ndrange_1D(action == WIDEN ? 12 : action == NON_UNIFORM ? 9 : 8, 4);
    clk_event_t event;
    if (action == OTHER_BLOCK)
        enqueue_kernel(queue, 0, range, ^{ atomic_add(&out[0], depth + deviation_depth + deviation); });
    else
        enqueue_kernel(queue, 0, range, 0, NULL, action == EVENT ? &event : NULL, link);
    if (action == FORK)
        enqueue_kernel(queue, 0, range, link);
    if (action == EVENT)
        enqueue_kernel(queue, 0, range, 1, &event, NULL, ^{ out[0] = out[1]; release_event(event); });
}

kernel void enqueue_chain(global int *out, int depth, int deviation_depth, int deviation) {
    enqueue_link(out, depth, deviation_depth, deviation);
}
