// Nearly every test uses this one program, so it is built once and then found in the vendor's
// cache.

// Takes time proportional to `iteration_count`. Returns 1, which the compiler cannot deduce.
uint run_delay_loop(uint iteration_count) {
    uint state = iteration_count | 1;
    for (uint iteration = 0; iteration < iteration_count; iteration++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state != 0;
}

// The result shows which keys were applied, and in which order.
kernel void advance(global uint *data, uint key) {
    size_t i = get_global_id(0);
    data[i] = data[i] * 3 + key;
}

kernel void advance_delayed(global uint *data, uint key, uint iteration_count) {
    size_t i = get_global_id(0) * run_delay_loop(iteration_count);
    data[i] = data[i] * 3 + key;
}

kernel void advance_const(global const uint *data, uint key, uint iteration_count) {
    size_t i = get_global_id(0) * run_delay_loop(iteration_count);
    ((global uint *)data)[i] = data[i] * 3 + key;
}

kernel void copy_delayed(global uint *destination, global const uint *source, uint iteration_count) {
    size_t i = get_global_id(0) * run_delay_loop(iteration_count);
    destination[i] = source[i];
}

// Accesses memory that is not one of its arguments.
kernel void advance_indirect(global const ulong *address, uint key, uint iteration_count) {
    global uint *data = (global uint *)*address;
    size_t i = get_global_id(0) * run_delay_loop(iteration_count);
    data[i] = data[i] * 3 + key;
}

kernel void store_value(global ulong *out, ulong value, global const uint *optional_pointer) {
    out[0] = value;
    out[1] = optional_pointer != 0;
}

kernel __attribute__((reqd_work_group_size(4, 1, 1))) void store_required_local_size(global uint *out) {
    out[get_global_id(0)] = get_local_size(0);
}

// The kernels of the random graphs. `random/launch.rs` has the reference implementation.

size_t get_linear_index(uint iteration_count) {
    size_t y = get_global_id(1) - get_global_offset(1);
    size_t z = get_global_id(2) - get_global_offset(2);
    return ((z * get_global_size(1) + y) * get_global_size(0) + get_global_id(0))
        * run_delay_loop(iteration_count);
}

uint hash_axis(uint axis) {
    return get_global_id(axis) + 3 * get_group_id(axis) + 5 * get_num_groups(axis)
         + 7 * get_local_size(axis) + 11 * get_global_offset(axis) + 13 * get_global_size(axis);
}

uint blend_value(uint old_value, uint value, uint key) {
    uint geometry = ((get_work_dim() * 31 + hash_axis(0)) * 31 + hash_axis(1)) * 31 + hash_axis(2);
    return old_value * 33 + (value ^ key) + geometry;
}

kernel void blend_global(global uint *destination, global const uint *source, uint key,
                         uint iteration_count) {
    size_t i = get_linear_index(iteration_count);
    destination[i] = blend_value(destination[i], source[i], key);
}

kernel void blend_const(global const uint *destination, global const uint *source, uint key,
                        uint iteration_count) {
    size_t i = get_linear_index(iteration_count);
    ((global uint *)destination)[i] = blend_value(destination[i], source[i], key);
}

kernel void blend_constant(global uint *destination, constant uint *source, uint key,
                           uint iteration_count) {
    size_t i = get_linear_index(iteration_count);
    destination[i] = blend_value(destination[i], source[i], key);
}

kernel void blend_local(global uint *destination, global const uint *source, uint key,
                        uint iteration_count, local uchar *bytes, local uint *words) {
    local uint static_words[16];
    size_t i = get_linear_index(iteration_count);
    size_t item_count = get_local_size(0) * get_local_size(1) * get_local_size(2);
    size_t item = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0)
                + get_local_id(0);
    bytes[item] = source[i];
    words[item] = source[i];
    static_words[item] = source[i] >> 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    size_t opposite_item = item_count - 1 - item;
    destination[i] = blend_value(destination[i],
                                 bytes[opposite_item] + words[opposite_item]
                                     + static_words[opposite_item], key);
}

typedef struct {
    uchar small;
    ulong wide;
    uint last;
} PaddedStruct;

kernel void blend_struct(global uint *destination, global const uint *source, uint key,
                         uint iteration_count, PaddedStruct padded) {
    size_t i = get_linear_index(iteration_count);
    destination[i] = blend_value(destination[i],
                                 source[i] + padded.small + (uint)(padded.wide >> 32)
                                     + padded.last, key);
}

#ifdef __IMAGE_SUPPORT__
kernel void shift_image(write_only image2d_t destination, read_only image2d_t source, sampler_t sampler) {
    int2 coordinates = (int2)(get_global_id(0), get_global_id(1));
    uint4 pixel = read_imageui(source, sampler, coordinates - (int2)(1, 0));
    write_imageui(destination, coordinates, pixel);
}
#endif
