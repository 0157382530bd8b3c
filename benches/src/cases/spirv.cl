// The work is a square of WIDTH × WIDTH small whole numbers, so that floats stay exact.
#define WIDTH ((int)get_global_size(0))
#define TILE 16

kernel void matrix_product(global float *out, global const float *in) {
    local float left[TILE][TILE], right[TILE][TILE];
    int x = get_global_id(0), y = get_global_id(1), column = get_local_id(0), row = get_local_id(1);
    int width = WIDTH;
    float sum = 0;
    for (int tile = 0; tile < width; tile += TILE) {
        left[row][column] = in[y * width + tile + column];
        right[row][column] = in[(tile + row) * width + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += left[row][k] * right[k][column];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[y * width + x] = sum;
}

kernel void reduction(global float *out, global const float *in) {
    local float sums[TILE * TILE];
    int item = get_local_id(1) * TILE + get_local_id(0);
    int group = get_group_id(1) * get_num_groups(0) + get_group_id(0);
    int last = WIDTH * WIDTH - 1;
    float sum = 0;
    for (int k = 0; k < 32; k++) sum += in[((group * 32 + k) * TILE * TILE + item) & last];
    sums[item] = sum;
    for (int half_width = TILE * TILE / 2; half_width > 0; half_width /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < half_width) sums[item] += sums[item + half_width];
    }
    if (item == 0) out[group] = sums[0];
}

float sample(global const float *in, int x, int y) {
    return in[clamp(y, 0, WIDTH - 1) * WIDTH + clamp(x, 0, WIDTH - 1)];
}

kernel void stencil(global float *out, global const float *in) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++) sum += (3 - abs(dx)) * (3 - abs(dy)) * sample(in, x + dx, y + dy);
    }
    out[y * WIDTH + x] = sum;
}

kernel void branches(global uint *out, global const float *in) {
    int index = get_global_id(1) * WIDTH + get_global_id(0);
    uint value = index + (uint)in[index], score = 0;
    for (int step = 0; step < 64 && value > 1; step++) {
        switch (value % 6) {
        case 0: value /= 3; break;
        case 1: score += value >> 3;
        case 3: case 5: value = 3 * value + 1; break;
        default: value >>= 1;
        }
        if (value % 7 == 0) score ^= value;
        else if (score > value) score -= step;
    }
    out[index] = score + value;
}
