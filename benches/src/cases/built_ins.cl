// Loops around one operation each. With BASELINE the operation is written in the OpenCL C 1.2 that
// the bare vendor offers, and otherwise it is a built-in function. built_ins.rs has their models.

#define WARP_SIZE 32

uint compute_seed(void) { return (uint)get_global_id(0) % PERIOD * 2654435761u; }

#if defined(REDUCTION) && defined(BASELINE)
#define SLOT_COUNT (WORK_GROUP_SIZE + WORK_GROUP_SIZE / 4)

// Sums of four and then of eight need two barriers, where a binary tree needs five.
T apply_collective(T x, local T *slots) {
    uint item = get_local_id(0);
    local T *partial_sums = slots + WORK_GROUP_SIZE;
    slots[item] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    T4 quad = ((local T4 *)slots)[item / 4];
    partial_sums[item / 4] = (quad.x + quad.y) + (quad.z + quad.w);
    barrier(CLK_LOCAL_MEM_FENCE);
    local T4 *warp_sums = (local T4 *)partial_sums + item / WARP_SIZE * 2;
    quad = warp_sums[0] + warp_sums[1];
    return (quad.x + quad.y) + (quad.z + quad.w);
}
#elif defined(SCAN) && defined(BASELINE)
#define PADDED_WARP_SIZE (WARP_SIZE / 2 + WARP_SIZE)
#define ROW_SIZE (WORK_GROUP_SIZE / WARP_SIZE * PADDED_WARP_SIZE)
#define SLOT_COUNT (5 * ROW_SIZE)

// Hillis and Steele's scan. A row for each step saves a second barrier, and zeros in front of each
// warp's values save a bounds check.
T apply_collective(T x, local T *slots) {
    uint item = get_local_id(0);
    local T *slot = slots + item / WARP_SIZE * PADDED_WARP_SIZE + WARP_SIZE / 2 + item % WARP_SIZE;
#pragma unroll
    for (int distance = 1; distance < WARP_SIZE; distance *= 2, slot += ROW_SIZE) {
        *slot = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x += slot[-distance];
    }
    return x;
}
#elif defined(REDUCTION)
#define apply_collective(x, slots) sub_group_reduce_add(x)
#elif defined(SCAN)
#define apply_collective(x, slots) sub_group_scan_inclusive_add(x)
#endif

#if defined(REDUCTION) || defined(SCAN)
// Every sum is an integer below 2^24, so floats are exact in any order.
kernel void run_operation(global uint *output, uint step_count) {
#ifdef BASELINE
    local T slots[SLOT_COUNT] __attribute__((aligned(16)));
    for (uint slot = get_local_id(0); slot < SLOT_COUNT; slot += WORK_GROUP_SIZE)
        slots[slot] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    T x = compute_seed() >> 28, total = 0;
#pragma unroll 4
    for (uint step = 0; step < step_count; step++, x += 1)
        total += apply_collective(x, slots);
    output[get_global_id(0)] = total;
}
#endif

#ifdef DOT
int dot_bytes(uint a, uint b) {
#ifdef BASELINE
    // NVIDIA's compiler emits dp4a for this expression, but not after `convert_int4`.
    char4 x = as_char4(a), y = as_char4(b);
    return x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
#else
    return dot(as_char4(a), as_char4(b));
#endif
}

// A 4 x 4 tile of a matrix product. Its operands are computed, so that memory is not measured.
kernel void run_operation(global uint *output, uint step_count) {
    uint words[8], digest = 0;
    int sums[16] = {0};
    for (int i = 0; i < 8; i++)
        words[i] = compute_seed() >> i;
#pragma unroll 4
    for (uint step = 0; step < step_count; step++) {
        for (int i = 0; i < 16; i++)
            sums[i] += dot_bytes(words[i / 4], words[4 + i % 4]);
        for (int i = 0; i < 8; i++)
            words[i] += 0x9e3779b9u;
    }
    for (int i = 0; i < 16; i++)
        digest = digest * 31 + sums[i];
    output[get_global_id(0)] = digest;
}
#endif

#ifdef MULTIPLY_ADD
#ifdef BASELINE
typedef float real;
typedef float2 real2;
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half real;
typedef half2 real2;
#endif

// Two oscillators. At a rate of 1, unknown to the compiler, their values stay small integers.
kernel void run_operation(global uint *output, uint step_count) {
    real2 rate = (real)min(step_count, 1u), velocity = 1;
    real2 position = (real2)((real)(compute_seed() >> 28), (real)(compute_seed() >> 24 & 15));
#pragma unroll 4
    for (uint step = 0; step < step_count; step++)
        for (int i = 0; i < 8; i++) {
            position += rate * velocity;
            velocity -= rate * position;
        }
    output[get_global_id(0)] = (int)position.x * 256 + (int)position.y;
}
#endif
