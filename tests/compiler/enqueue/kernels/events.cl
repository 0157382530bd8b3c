#define QUEUE get_default_queue()
#define NO_WAIT CLK_ENQUEUE_FLAGS_NO_WAIT
#define SINGLE_ITEM ndrange_1D(1)

/* out[0] is the number of log entries, which follow it. */
void append_log(global int *out, int value) { out[atomic_inc(out) + 1] = value; }

void append_log_nested(global int *out, int depth, int value) {
    if (depth == 0)
        append_log(out, value);
    else
        enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, ^{ append_log_nested(out, depth - 1, value); });
}

void set_status_nested(clk_event_t event, int depth, int status, global int *out) {
    if (depth > 0) {
        enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, ^{ set_status_nested(event, depth - 1, status, out); });
        return;
    }
    append_log(out, 1);
    set_user_event_status(event, status);
    release_event(event);
}

/* The last entry waits for a marker, which waits for a child's descendants, which wait for a user
   event. */
kernel void run_in_event_order(global int *out, int status) {
    clk_event_t wait_list[2] = {create_user_event(), CLK_NULL_EVENT}, marker;
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, wait_list, &wait_list[1],
                   ^{ append_log(out, 2); append_log_nested(out, 4, 3); });
    enqueue_marker(QUEUE, 2, wait_list, &marker);
    release_event(wait_list[1]);
    retain_event(marker);
    release_event(marker);
    /* An empty range also preserves the order. */
    enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(0), 1, &marker, &wait_list[1], ^{ append_log(out, -1); });
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, &wait_list[1], NULL, ^{
        append_log(out, is_valid_event(marker) && !is_valid_event(CLK_NULL_EVENT) ? 4 : -1);
        release_event(marker);
    });
    release_event(wait_list[1]);
    set_status_nested(wait_list[0], 3, status, out);
}

kernel void leave_event_unset(global int *out) {
    clk_event_t user_event = create_user_event();
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, &user_event, NULL, ^{ append_log(out, -1); });
    append_log_nested(out, 2, 1);
}

/* Captures the times of a pending command, of a completed command, and of the last command. */
kernel void capture_times(global ulong *times, global int *out) {
    clk_event_t early, late, last;
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 0, NULL, &early, ^{ append_log_nested(out, 3, 1); });
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, &early, &late, ^{ append_log(out, times[1] > 0 ? 2 : -1); });
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, &late, &last, ^{
        capture_event_profiling_info(late, CLK_PROFILING_COMMAND_EXEC_TIME, times + 2);
        append_log(out, times[2] > 0 ? 3 : -1);
        release_event(late);
    });
    capture_event_profiling_info(early, CLK_PROFILING_COMMAND_EXEC_TIME, times);
    capture_event_profiling_info(last, CLK_PROFILING_COMMAND_EXEC_TIME, times + 4);
    release_event(early);
    release_event(last);
}

/* Counts the children that were accepted, those that ran, and the rejections per error code. */
void enqueue_and_count(global int *out, queue_t queue, bool with_event) {
    clk_event_t event = CLK_NULL_EVENT;
    int code = enqueue_kernel(queue, NO_WAIT, SINGLE_ITEM, 0, NULL, with_event ? &event : NULL,
                              ^{ atomic_inc(&out[1]); });
    atomic_inc(&out[code == CLK_SUCCESS ? 0 : code == CLK_ENQUEUE_FAILURE ? 2
                    : code == CLK_DEVICE_QUEUE_FULL ? 3 : code == CLK_EVENT_ALLOCATION_FAILURE ? 4
                    : code == CLK_INVALID_QUEUE ? 5 : 6]);
    if (event != CLK_NULL_EVENT)
        release_event(event);
}

kernel void fill_default_queue(global int *out, int with_event) { enqueue_and_count(out, QUEUE, with_event); }

kernel void fill_argument_queue(global int *out, queue_t queue) {
    enqueue_and_count(out, queue, false);
    out[7] = queue == QUEUE;
}

/* Every nesting level creates and releases `count` events. */
void recycle_events_nested(global int *out, int count, int depth) {
    for (int i = 0; i < count; i++) {
        clk_event_t event = create_user_event();
        out[!is_valid_event(event)]++;
        if (is_valid_event(event))
            release_event(event);
    }
    if (depth > 1)
        enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, ^{ recycle_events_nested(out, count, depth - 1); });
}

kernel void recycle_events(global int *out, int count, int depth) { recycle_events_nested(out, count, depth); }

kernel void make_invalid_calls(global int *out) {
    void (^block)(void) = ^{ out[15] = 1; };
    void (^with_local)(local void *) = ^(local void *memory) { out[15] = 1; };
    clk_event_t null_event = CLK_NULL_EVENT, event;
    size_t huge[] = {1ul << 20, 1ul << 20}, ones[] = {1, 1};
    out[0] = enqueue_kernel(CLK_NULL_QUEUE, NO_WAIT, SINGLE_ITEM, block);
    out[1] = enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(1 << 24, 1 << 24), block);
    out[2] = enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(-1ul, 2, 1), block);
    out[3] = enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(5, 2), block);
    out[4] = enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, NULL, NULL, block);
    out[5] = enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 1, &null_event, NULL, block);
    out[6] = enqueue_marker(QUEUE, 0, NULL, &event);
    out[7] = enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, with_local, 0u);
    out[8] = enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, with_local, 1u << 31);
    out[9] = enqueue_kernel(QUEUE, NO_WAIT, ndrange_2D(huge, ones), block);
}
