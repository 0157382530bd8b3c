// Shuffles of scalars and vectors within a sub-group of any size.
#include "check.hpp"

struct Result {
  int size, from_right, from_left, partner;
  long reversed;
  sycl::float2 first;
};

int main() {
  sycl::queue queue;
  Result *results = create_zeros<Result>(queue, 64);
  queue.parallel_for(sycl::nd_range<1>(64, 64), [=](sycl::nd_item<1> item) {
    auto group = item.get_sub_group();
    int i = item.get_global_id(0), size = group.get_local_linear_range();
    results[i] = {size,
                  sycl::shift_group_left(group, i, 1),
                  sycl::shift_group_right(group, i, 2),
                  sycl::permute_group_by_xor(group, i, size / 2),
                  sycl::select_from_group(group, long(i) << 32, size - 1 - i % size),
                  sycl::select_from_group(group, sycl::float2(i, -i), 0)};
  }).wait();
  for (int i = 0; i < 64; i++) {
    int size = results[i].size, lane = i % size;
    if (lane + 1 < size) CHECK_EQUAL(results[i].from_right, i + 1);
    if (lane >= 2) CHECK_EQUAL(results[i].from_left, i - 2);
    CHECK_EQUAL(results[i].partner, i ^ size / 2);
    CHECK_EQUAL(results[i].reversed, long(i ^ (size - 1)) << 32);
    CHECK_EQUAL(results[i].first.y(), lane - i);
  }
}
