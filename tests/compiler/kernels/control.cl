kernel void run_loops(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    uint a = in[i], b = in[i + 1], c = 1;
    for (int step = 0; step < (a & 15) + 3; step++) {
        uint old = b;
        b = c;
        c = old;
        if (b % 3 == 0) continue;
        do c = c * 5 + 1; while (c % 7 > 3);
        if (c % 11 == 0) break;
    }
#pragma unroll
    for (int step = 0; step < 4; step++) b ^= in[step] >> step;
#pragma unroll 2
    for (uint step = 0; step < (a & 7); step++) c += in[step];
#pragma nounroll
    while (b > 1000) b /= 7;
    out[i] = b * 33 + c;
}

kernel void run_switch(global ulong *out, global const ulong *in) {
    size_t i = get_global_id(0);
    ulong value = in[i];
    switch ((long)(i % 5) * -0x100000000l) {
    case 0: value += 1;
    case -0x100000000l: value *= in[1]; break;
    case -0x300000000l: out[i] = 7; return;
    default: value ^= in[2];
    }
    out[i] = value;
}

// The loop has two entries.
kernel void run_irreducible_loop(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    uint value = in[i], iteration_count = 0;
    if (value & 1) goto second;
first:
    value = value * 3 + 1;
second:
    value ^= value >> 3;
    if (++iteration_count < 3 + in[i + 1] % 4) goto first;
    out[i] = value;
}

uint hash_work_item_ids(uint axis) {
    return get_global_id(axis) + 3 * get_local_id(axis) + 5 * get_group_id(axis)
        + 7 * get_num_groups(axis) + 11 * get_local_size(axis) + 13 * get_global_size(axis)
        + 17 * get_global_offset(axis);
}

kernel void query_work_item(global uint *out, global const uint *in) {
    out[get_global_id(0)] = hash_work_item_ids(in[get_global_id(0)] % 3) * get_work_dim();
}

kernel void call_kernels(global uint *out, global const uint *in) {
    run_loops(out + 100, in + 5);
    query_work_item(out, in);
}
