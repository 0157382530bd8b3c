// built_ins.cl with CUDA's intrinsics. A request is [kernel,item_count,step_count,launch_count],
// followed by the PERIOD words that the result must repeat.

#include "cuda.cuh"

const unsigned WARP_SIZE = 32, ALL_LANES = ~0u;

__device__ unsigned get_global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned compute_seed() { return get_global_id() % PERIOD * 2654435761u; }

template <typename T> __device__ T reduce_warp(T x) {
#pragma unroll
    for (unsigned distance = WARP_SIZE / 2; distance; distance /= 2)
        x += __shfl_xor_sync(ALL_LANES, x, distance);
    return x;
}

#if __CUDA_ARCH__ >= 800
template <> __device__ int reduce_warp(int x) { return __reduce_add_sync(ALL_LANES, x); }
#endif

// The shuffle's own predicate guards the addition, as in CUB, whose header takes seconds to build.
#define SCAN_STEP(T, PTX_TYPE, REGISTER)                                                           \
    __device__ void add_lower_lane(T &x, unsigned distance) {                                      \
        asm volatile("{ .reg ." PTX_TYPE " below; .reg .pred exists;"                              \
                     "shfl.sync.up.b32 below|exists, %0, %1, 0, 0xffffffff;"                       \
                     "@exists add." PTX_TYPE " %0, below, %0; }"                                   \
                     : REGISTER(x)                                                                 \
                     : "r"(distance));                                                             \
    }
SCAN_STEP(int, "s32", "+r")
SCAN_STEP(float, "f32", "+f")

template <typename T> __device__ T scan_warp(T x) {
#pragma unroll
    for (unsigned distance = 1; distance < WARP_SIZE; distance *= 2)
        add_lower_lane(x, distance);
    return x;
}

template <typename T, bool is_scan>
__global__ void run_collectives(unsigned *output, unsigned step_count) {
    T x = compute_seed() >> 28, total = 0;
#pragma unroll 4
    for (unsigned step = 0; step < step_count; step++, x += 1)
        total += is_scan ? scan_warp(x) : reduce_warp(x);
    output[get_global_id()] = total;
}

__global__ void run_dot_products(unsigned *output, unsigned step_count) {
    unsigned words[8], digest = 0;
    int sums[16] = {0};
    for (int i = 0; i < 8; i++)
        words[i] = compute_seed() >> i;
#pragma unroll 4
    for (unsigned step = 0; step < step_count; step++) {
        for (int i = 0; i < 16; i++)
            sums[i] = __dp4a((int)words[i / 4], (int)words[4 + i % 4], sums[i]);
        for (int i = 0; i < 8; i++)
            words[i] += 0x9e3779b9u;
    }
    for (int i = 0; i < 16; i++)
        digest = digest * 31 + sums[i];
    output[get_global_id()] = digest;
}

int main(int argc, char **argv) {
    // In the order of `CUDA_OPERATIONS` in built_ins.rs.
    const std::vector<void (*)(unsigned *, unsigned)> kernels = {
        run_collectives<int, false>, run_collectives<float, false>,
        run_collectives<int, true>,  run_collectives<float, true>,  run_dot_products};
    open_device(argc, argv);
    unsigned *output = nullptr;
    unsigned capacity = 0;

    serve_requests([&](const Words &request) {
        require(request.size() == 4 + PERIOD && request[0] < kernels.size(),
                "the request is malformed");
        auto kernel = kernels[request[0]];
        unsigned item_count = request[1], step_count = request[2], launch_count = request[3];
        if (item_count > capacity) {
            check_status(cudaFree(output));
            check_status(cudaMalloc((void **)&output, item_count * sizeof *output));
            capacity = item_count;
        }
        clear_words(output, item_count);
        double seconds = measure_per_call(launch_count, [=] {
            kernel<<<item_count / WORK_GROUP_SIZE, WORK_GROUP_SIZE>>>(output, step_count);
        });
        Words result = download_words(output, item_count);
        for (unsigned item = 0; item < item_count; item++)
            require(result[item] == request[4 + item % PERIOD], "a result differs from the model");
        return seconds;
    });
}
