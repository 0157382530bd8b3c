// device_enqueue.cl in CUDA dynamic parallelism. A request is [child_count,is_chain,run_count].

#include "cuda.cuh"

__global__ void increment_words(unsigned *words) { words[threadIdx.x]++; }

__global__ void enqueue_fan_out(unsigned *counts) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
    increment_words<<<1, 64, 0, cudaStreamFireAndForget>>>(counts + 64 * id);
}

__global__ void run_level(unsigned *words, unsigned level_count) {
    words[threadIdx.x]++;
    if (level_count > 1 && threadIdx.x == 0)
        run_level<<<1, 64, 0, cudaStreamFireAndForget>>>(words + 64, level_count - 1);
}

__global__ void enqueue_chain(unsigned *counts, unsigned level_count) {
    run_level<<<1, 64, 0, cudaStreamFireAndForget>>>(counts, level_count);
}

int main(int argc, char **argv) {
    const unsigned max_child_count = 4096;
    open_device(argc, argv);
    // Beyond the default of 2,048, launches are slow or fail.
    check_status(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 2 * max_child_count));
    unsigned *counts;
    check_status(cudaMalloc((void **)&counts, max_child_count * 64 * sizeof(unsigned)));

    serve_requests([=](const Words &request) {
        require(request.size() == 3 && request[0] <= max_child_count, "the request is malformed");
        unsigned child_count = request[0], is_chain = request[1], run_count = request[2];
        clear_words(counts, child_count * 64);
        double seconds = measure_per_call(run_count, [=] {
            if (is_chain)
                enqueue_chain<<<1, 1>>>(counts, child_count);
            else
                enqueue_fan_out<<<child_count / 64, 64>>>(counts);
            check_status(cudaDeviceSynchronize());
        });
        for (unsigned count : download_words(counts, child_count * 64))
            require(count == run_count, "a count differs from run_count");
        return seconds;
    });
}
