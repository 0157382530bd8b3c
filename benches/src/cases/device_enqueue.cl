/* Each child increments its 64 words of `counts`. */

kernel void enqueue_fan_out(global uint *counts) {
    global uint *words = counts + 64 * get_global_id(0);
    enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(64, 64),
                   ^{ words[get_global_id(0)]++; });
}

void enqueue_level(global uint *words, uint level_count) {
    enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(64, 64), ^{
        words[get_global_id(0)]++;
        if (level_count > 1 && get_global_id(0) == 0)
            enqueue_level(words + 64, level_count - 1);
    });
}

kernel void enqueue_chain(global uint *counts, uint level_count) {
    enqueue_level(counts, level_count);
}
