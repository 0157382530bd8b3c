// Shared allocations, updated in turn by the host and by kernels.
#include "check.hpp"

int main() {
  sycl::queue queue;
  std::vector<int, sycl::usm_allocator<int, sycl::usm::alloc::shared>> vector(128, 1, queue);
  int *values = vector.data();
  for (int step = 0; step < 3; step++) {
    sycl::event prefetch = queue.prefetch(values, 128 * sizeof(int));
    queue.parallel_for(128, prefetch, [=](sycl::id<1> i) { values[i] *= 2; }).wait();
    for (int &value : vector) value++;
  }
  for (int value : vector) CHECK_EQUAL(value, 15);
}
