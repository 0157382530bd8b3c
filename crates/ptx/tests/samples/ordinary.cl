// Kernels that access only their arguments.
typedef struct { float scale; int offset; long stride; } config_t;
constant int primes[4] = {2, 3, 5, 7};

kernel void gather(global float *output, global const float *input, global const int *indices) {
    output[get_global_id(0)] = input[indices[get_global_id(0)]];
}
kernel void scatter(global short *output, global const ulong *offsets, ulong base, int flag) {
    output[offsets[get_global_id(0)] + base] = 1;
    output[flag ? offsets[0] : 0] = 2;
}
kernel void reduce(global float4 *output, global const float4 *input, local float4 *scratch, constant float *weights) {
    local int x[4];
    size_t index = get_local_id(0);
    x[index & 3] = primes[index & 3];
    scratch[index] = input[get_global_id(0)] * weights[index];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (index == 0) output[get_group_id(0)] = scratch[1] + x[1] + get_num_groups(0) + get_work_dim();
}
kernel __attribute__((reqd_work_group_size(8, 1, 1))) void histogram(global const ushort *input, global int *counts, config_t config) {
    int bins[32] = {0};
    #pragma unroll 1
    for (int index = 0; index < config.offset; index++) bins[input[index * config.stride] & 31]++;
    atomic_add(counts, bins[config.offset & 31]);
}
__attribute__((noinline)) global float *advance(global float *pointer, long count) { return pointer + count; }
__attribute__((noinline)) void store(global float *target, global const float *source, float *sum) { *sum += *target = *source; }
kernel void call_helpers(global float *output, global float *input, long count) {
    float sum = 0;
    store(advance(output, count), advance(input, 1), &sum);
    output[0] = sum;
}
kernel void swap_buffers(global int *first, global int *second, global const int *input, int count) {
    for (int index = 0; index < count; index++) {
        first[index] = input[index];
        global int *previous = first; first = second; second = previous;
    }
}
kernel void copy_range(global int *output, global const int *input, int count) {
    for (global const int *end = input + count; input != end;) *output++ = *input++;
}
kernel void sample_image(read_only image2d_t input, write_only image2d_t other, sampler_t sampler, global float4 *output) {
    const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    int2 position = (int2)(get_global_id(0), get_image_width(other));
    output[0] = read_imagef(input, sampler, position) + read_imagef(input, nearest, position);
}
