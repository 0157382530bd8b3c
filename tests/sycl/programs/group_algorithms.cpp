// Reductions, scans, votes and broadcasts over a work-group.
#include "check.hpp"

struct Result {
  int sum, inclusive, exclusive, broadcast;
  float maximum;
  bool is_any, is_all;
};

int main() {
  sycl::queue queue;
  Result *results = create_zeros<Result>(queue, 80);
  queue.parallel_for(sycl::nd_range<1>(80, 40), [=](sycl::nd_item<1> item) {
    auto group = item.get_group();
    int i = item.get_global_id(0), id = item.get_local_id(0);
    results[i] = {sycl::reduce_over_group(group, id, sycl::plus<>()),
                  sycl::inclusive_scan_over_group(group, id, sycl::plus<>()),
                  sycl::exclusive_scan_over_group(group, -id, sycl::minimum<int>()),
                  sycl::group_broadcast(group, i, 35),
                  sycl::reduce_over_group(group, 0.5f * i, sycl::maximum<>()),
                  sycl::any_of_group(group, i == 77),
                  sycl::all_of_group(group, i != 77)};
  }).wait();
  for (int i = 0; i < 80; i++) {
    int id = i % 40, first = i - id;
    CHECK_EQUAL(results[i].sum, 780);
    CHECK_EQUAL(results[i].inclusive, id * (id + 1) / 2);
    CHECK_EQUAL(results[i].exclusive, id ? 1 - id : INT32_MAX);
    CHECK_EQUAL(results[i].broadcast, first + 35);
    CHECK_EQUAL(results[i].maximum, 0.5 * (first + 39));
    CHECK_EQUAL(results[i].is_any, first == 40);
    CHECK_EQUAL(results[i].is_all, first == 0);
  }
}
