// Host allocations, which kernels access directly.
#include "check.hpp"

int main() {
  sycl::queue queue;
  long *values = sycl::malloc_host<long>(300, queue);
  std::iota(values, values + 300, 0);
  queue.parallel_for(300, [=](sycl::id<1> i) { values[i] <<= 33; }).wait();
  for (long i = 0; i < 300; i++) CHECK_EQUAL(values[i], i << 33);
  CHECK_EQUAL(sycl::get_pointer_type(values + 5, queue.get_context()) == sycl::usm::alloc::host, 1);
  sycl::free(values, queue);
}
