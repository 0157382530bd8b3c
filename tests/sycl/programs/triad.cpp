// The stream triad.
#include "check.hpp"

int main() {
  constexpr size_t count = 4096;
  sycl::queue queue;
  float *a = create_zeros<float>(queue, count), *b = create_sequence<float>(queue, count),
        *c = create_sequence<float>(queue, count), scale = 3;
  queue.parallel_for<class Triad>(sycl::nd_range<1>(count, 256), [=](sycl::nd_item<1> item) {
    size_t i = item.get_global_id(0);
    a[i] = b[i] + scale * c[i];
  }).wait();
  for (size_t i = 0; i < count; i++) CHECK_EQUAL(a[i], 4 * i);
}
