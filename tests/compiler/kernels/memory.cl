typedef struct { char tag; float4 position; short weights[3]; } Particle;
typedef struct __attribute__((packed)) { char tag; long wide; short narrow; } Packed;
typedef struct { uchar first; int __attribute__((aligned(32))) aligned_value; Packed packed[2]; } Nested;
typedef union { float real; uint bits; uchar bytes[4]; } Punned;

constant Particle particles[2] = {{1, (float4)(2, 3, 4, 0), {5, 6, 7}}, {-8, (float4)(9), {10}}};
constant char text[] = "a \"string\"\n";
constant int primes[] = {2, 3, 5, 7, 11};

Particle add_weight(Particle particle, short increment) {
    for (int k = 0; k < 3; k++) particle.weights[k] += increment;
    return particle;
}

kernel void pass_by_value(global int *out, global const uint *in) {
    size_t i = get_global_id(0);
    Particle original = particles[in[i] % 2];
    Particle changed = add_weight(original, in[i] & 255);
    out[3 * i] = original.weights[i % 3];
    out[3 * i + 1] = changed.weights[i % 3] + changed.tag + (int)changed.position.z;
    out[3 * i + 2] = text[in[i] % sizeof text] * primes[i % 5];
}

kernel void copy_struct_fields(global Nested *out, global const Packed *in) {
    size_t i = get_global_id(0);
    out[i].first = in[i].tag;
    out[i].aligned_value = in[i].narrow;
    out[i].packed[i % 2] = in[i + 1];
    out[i].packed[1 - i % 2].wide = in[i].wide;
}

kernel void pun_types(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    Punned punned = {.real = in[i] % 1000};
    punned.bytes[i % 3] ^= 0x55;
    out[i] = punned.bits;
}

kernel void index_private_arrays(global uint *out, global const uint *in) {
    size_t i = get_global_id(0);
    uint zeros[9] = {0}, table[2][3] = {{1, 2, 3}, {4, 5, 6}};
    uint *end = zeros + 9;
    for (int k = 0; k < 5; k++) end[-1 - (int)(in[i + k] % 9)] += table[k % 2][in[k] % 3];
    uint *volatile cursor = zeros;
    while (cursor != end && *cursor == 0) cursor++;
    out[i] = (cursor - zeros) * 100 + zeros[i % 9];
}

void reverse_words(local uint *words) {
    size_t local_id = get_local_id(0);
    uint opposite = words[get_local_size(0) - 1 - local_id];
    barrier(CLK_LOCAL_MEM_FENCE);
    words[local_id] = opposite;
}

kernel void copy_local_memory(global uint *out, global const uint *in) {
    local uint words[16], strided_words[16];
    local uchar flag;
    size_t local_id = get_local_id(0), start = 32 * get_group_id(0);
    event_t read_events[2] = {async_work_group_copy(words, in + start, 16, 0),
                              async_work_group_strided_copy(strided_words, in + start, 16, 3, 0)};
    if (local_id == 0) flag = in[start];
    wait_group_events(2, read_events);
    barrier(CLK_LOCAL_MEM_FENCE);
    reverse_words(words);
    words[local_id] += strided_words[local_id] + flag;
    barrier(CLK_LOCAL_MEM_FENCE);
    event_t write_event = async_work_group_strided_copy(out + start, words, 16, 2, 0);
    wait_group_events(1, &write_event);
}

kernel void call_atomics(global int *out, global const int *in) {
    local uint total;
    size_t i = get_global_id(0);
    global uint *bits = (global uint *)out;
    if (get_local_id(0) == 0) total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&total, in[i]);
    atomic_min(out, in[i]); atomic_max(out + 1, in[i]); atomic_max(bits + 2, in[i]);
    atomic_xor(out + 3, in[i]); atomic_or(out + 4, 1 << i % 19); atomic_inc(out + 5);
    atomic_dec(out + 6); atomic_sub(bits + 7, in[i]);
    for (int expected = 0, old; (old = atomic_cmpxchg(out + 8, expected, expected + 3)) != expected;) expected = old;
    out[100 + i] = atomic_xchg((global float *)out + 200 + i, i * 0.5f);
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    atom_add((global long *)out + 5, (long)in[i] * 4096);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    out[300 + i] = total;
}
