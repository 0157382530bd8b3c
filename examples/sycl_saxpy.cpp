// y = a * x + y in SYCL, on shared memory. docs/sycl.md says how to build and run it.

#include <iostream>
#include <sycl/sycl.hpp>

int main() {
    constexpr size_t count = 1 << 20;
    sycl::queue queue;
    float *x = sycl::malloc_shared<float>(count, queue);
    float *y = sycl::malloc_shared<float>(count, queue);
    std::fill_n(x, count, 2.0f);
    std::fill_n(y, count, 1.0f);

    queue.parallel_for(count, [=](sycl::id<1> i) { y[i] += 3 * x[i]; }).wait();

    sycl::device device = queue.get_device();
    std::cout << device.get_platform().get_info<sycl::info::platform::name>() << ", "
              << device.get_info<sycl::info::device::name>() << ": y = " << y[count - 1] << "\n";
    sycl::free(x, queue);
    sycl::free(y, queue);
}
