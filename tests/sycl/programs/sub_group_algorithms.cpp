// Reductions, scans and broadcasts over a sub-group of any size.
#include "check.hpp"

struct Result {
  int lane, size, sum, exclusive, first_id;
  float product;
};

int main() {
  sycl::queue queue;
  Result *results = create_zeros<Result>(queue, 128);
  queue.parallel_for(sycl::nd_range<1>(128, 64), [=](sycl::nd_item<1> item) {
    auto group = item.get_sub_group();
    int i = item.get_global_id(0), lane = group.get_local_linear_id();
    results[i] = {lane,
                  int(group.get_local_linear_range()),
                  sycl::reduce_over_group(group, lane + 1, sycl::plus<>()),
                  sycl::exclusive_scan_over_group(group, 3, sycl::plus<>()),
                  sycl::group_broadcast(group, i),
                  sycl::inclusive_scan_over_group(group, 2.0f, sycl::multiplies<float>())};
  }).wait();
  for (int i = 0; i < 128; i++) {
    auto [lane, size, sum, exclusive, first_id, product] = results[i];
    CHECK_EQUAL(lane, i % size);
    CHECK_EQUAL(sum, size * (size + 1) / 2);
    CHECK_EQUAL(exclusive, 3 * lane);
    CHECK_EQUAL(first_id, i - lane);
    CHECK_EQUAL(product, std::ldexp(2, lane));
  }
}
