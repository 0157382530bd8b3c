// Kernels that require a work-group size and a sub-group size.
#include "check.hpp"

int main() {
  sycl::queue queue;
  int *sizes = create_zeros<int>(queue, 2);
  sycl::nd_range<1> range(64, 64);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) [[sycl::reqd_work_group_size(64)]] {
    sizes[0] = item.get_local_range(0);
  }).wait();
  CHECK_EQUAL(sizes[0], 64);

  auto supported = queue.get_device().get_info<sycl::info::device::sub_group_sizes>();
  require_feature(std::count(supported.begin(), supported.end(), 32), "sub-groups of 32");
  queue.parallel_for(range, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
    sizes[1] = sycl::reduce_over_group(item.get_sub_group(), 1, sycl::plus<>());
  }).wait();
  CHECK_EQUAL(sizes[1], 32);
}
