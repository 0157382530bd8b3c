// Local memory that a kernel declares itself.
#include "check.hpp"

int main() {
  sycl::queue queue;
  int *values = create_sequence<int>(queue, 256);
  queue.parallel_for(sycl::nd_range<1>(256, 64), [=](sycl::nd_item<1> item) {
    auto &tile = *sycl::ext::oneapi::group_local_memory_for_overwrite<int[64]>(item.get_group());
    tile[item.get_local_id(0)] = values[item.get_global_id(0)];
    sycl::group_barrier(item.get_group());
    values[item.get_global_id(0)] = tile[63 - item.get_local_id(0)];
  }).wait();
  for (int i = 0; i < 256; i++) CHECK_EQUAL(values[i], i ^ 63);
}
