#define QUEUE get_default_queue()
#define FLAGS CLK_ENQUEUE_FLAGS_WAIT_KERNEL

/* Returns the number of sorted `keys` that precede `key`. */
uint compute_rank(global const uint *keys, uint count, uint key, bool counts_equal_keys) {
    uint low = 0;
    while (low < count) {
        uint middle = (low + count) / 2;
        if (keys[middle] < key || (counts_equal_keys && keys[middle] == key))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Both arrays start equal, and `destination` ends up sorted. A merge waits for both halves' descendants. */
void merge_sort_into(global uint *destination, global uint *source, uint count) {
    if (count < 2)
        return;
    uint left = count / 2, right = count - left;
    clk_event_t halves[2];
    enqueue_kernel(QUEUE, FLAGS, ndrange_1D(1), 0, NULL, &halves[0], ^{ merge_sort_into(source, destination, left); });
    enqueue_kernel(QUEUE, FLAGS, ndrange_1D(1), 0, NULL, &halves[1],
                   ^{ merge_sort_into(source + left, destination + left, right); });
    enqueue_kernel(QUEUE, FLAGS, ndrange_1D(count), 2, halves, NULL, ^{
        uint i = get_global_id(0), key = source[i];
        uint index = i < left ? i + compute_rank(source + left, right, key, false)
                              : i - left + compute_rank(source, left, key, true);
        destination[index] = key;
    });
    release_event(halves[0]);
    release_event(halves[1]);
}

kernel void merge_sort(global uint *keys, global uint *copy, uint count) { merge_sort_into(keys, copy, count); }

/* A child has a work-item for each free square of the next row. */
void place_queens(global uint *solutions, uint board, uint columns, uint rising, uint falling) {
    uint free = board & ~(columns | rising | falling);
    if (columns == board)
        atomic_inc(solutions);
    if (free == 0)
        return;
    enqueue_kernel(QUEUE, FLAGS, ndrange_1D(popcount(free)), ^{
        uint remaining = free;
        for (uint skipped = 0; skipped < get_global_id(0); skipped++)
            remaining &= remaining - 1;
        uint square = remaining & -remaining;
        place_queens(solutions, board, columns | square, (rising | square) << 1, (falling | square) >> 1);
    });
}

kernel void count_queens_solutions(global uint *solutions, uint size) {
    place_queens(solutions, (1 << size) - 1, 0, 0, 0);
}
