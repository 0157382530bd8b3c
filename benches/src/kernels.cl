// Both kernels apply an affine map modulo 2^32 to each word. The host composes the same maps in
// constant time (`Affine` in workload.rs), so it detects a lost, repeated or reordered launch.

uint apply_steps(uint word, uint step_count, uint addend) {
    for (uint step = 0; step < step_count; step++)
        word = word * 1664525u + 1013904223u;
    return word + addend;
}

kernel void advance(global uint *words, uint step_count, uint addend) {
    size_t index = get_global_id(0);
    words[index] = apply_steps(words[index], step_count, addend);
}

kernel void advance_via_temporary(global uint *words, uint step_count, uint addend,
                            global volatile uint *temporary) {
    size_t index = get_global_id(0);
    temporary[index] = words[index];
    words[index] = apply_steps(temporary[index], step_count, addend);
}
