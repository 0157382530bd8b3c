// Shared code of the CUDA programs. A program's argument is the device name. Its standard input is
// a socket that carries requests, which are JSON arrays of numbers, and replies in seconds.

#include <chrono>
#include <iostream>
#include <sstream>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vector>

typedef std::vector<unsigned> Words;

static void require(bool condition, const char *message) {
    if (condition)
        return;
    fprintf(stderr, "CUDA: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check_status(cudaError_t code) {
    require(code == cudaSuccess, cudaGetErrorString(code));
}

static void open_device(int argc, char **argv) {
    require(argc == 2, "expected one argument, the device name");
    int count = 0;
    check_status(cudaGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        cudaDeviceProp properties;
        check_status(cudaGetDeviceProperties(&properties, device));
        if (strcmp(properties.name, argv[1]) == 0)
            return check_status(cudaSetDevice(device));
    }
    require(false, "no CUDA device has the requested name");
}

static void clear_words(unsigned *words, size_t count) {
    check_status(cudaMemset(words, 0, count * sizeof *words));
    check_status(cudaDeviceSynchronize());
}

static Words download_words(const unsigned *words, size_t count) {
    Words copy(count);
    check_status(cudaMemcpy(copy.data(), words, count * sizeof *words, cudaMemcpyDeviceToHost));
    return copy;
}

// The seconds per call of `count` calls of `step`, including the time until the device is idle.
template <typename Step> static double measure_per_call(unsigned count, Step step) {
    auto start = std::chrono::steady_clock::now();
    for (unsigned call = 0; call < count; call++)
        step();
    check_status(cudaDeviceSynchronize());
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    check_status(cudaGetLastError());
    return elapsed.count() / count;
}

template <typename Trial> static void serve_requests(Trial trial) {
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream text(line);
        Words request;
        char separator;
        for (unsigned number; text >> separator >> number;)
            request.push_back(number);
        dprintf(0, "{\"Ok\":%.9f}\n", trial(request));
    }
}
