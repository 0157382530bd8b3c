// Device allocations: fills, copies and interior pointers.
#include "check.hpp"

int main() {
  sycl::queue queue{sycl::property::queue::in_order()};
  int *values = sycl::malloc_device<int>(256, queue), *tail = values + 100;
  queue.fill(values, 7, 256);
  queue.memset(values, 0, 10 * sizeof(int));
  queue.parallel_for(156, [=](sycl::id<1> i) { tail[i] += i; });
  std::vector<int> result(256);
  queue.copy(values, result.data(), 256).wait();
  for (int i = 0; i < 256; i++) CHECK_EQUAL(result[i], i < 10 ? 0 : i < 100 ? 7 : i - 93);
  sycl::free(values, queue);
}
