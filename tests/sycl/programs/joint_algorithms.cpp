// Algorithms in which a work-group processes an array.
#include "check.hpp"

int main() {
  sycl::queue queue;
  int *values = create_sequence<int>(queue, 100), *prefixes = create_zeros<int>(queue, 101);
  queue.parallel_for(sycl::nd_range<1>(32, 32), [=](sycl::nd_item<1> item) {
    sycl::joint_exclusive_scan(item.get_group(), values, values + 100, prefixes, sycl::plus<int>());
    int sum = sycl::joint_reduce(item.get_group(), values, values + 100, sycl::plus<int>());
    if (item.get_group().leader()) prefixes[100] = sum;
  }).wait();
  for (int i = 0; i <= 100; i++) CHECK_EQUAL(prefixes[i], i * (i - 1) / 2);
}
