// Products, and bitwise and logical operators, over a work-group.
#include "check.hpp"

struct Result {
  long product;
  float exclusive_product;
  unsigned inclusive_xor, conjunction;
  bool disjunction;
};

int main() {
  sycl::queue queue;
  Result *results = create_zeros<Result>(queue, 40);
  queue.parallel_for(sycl::nd_range<1>(40, 40), [=](sycl::nd_item<1> item) {
    auto group = item.get_group();
    unsigned id = item.get_local_id(0);
    results[id] = {sycl::reduce_over_group(group, 2L, sycl::multiplies<long>()),
                   sycl::exclusive_scan_over_group(group, 2.0f, sycl::multiplies<float>()),
                   sycl::inclusive_scan_over_group(group, id, sycl::bit_xor<unsigned>()),
                   sycl::reduce_over_group(group, id | 0x140, sycl::bit_and<unsigned>()),
                   sycl::inclusive_scan_over_group(group, id == 33, sycl::logical_or<bool>())};
  }).wait();
  unsigned expected_xor = 0;
  for (unsigned id = 0; id < 40; id++) {
    CHECK_EQUAL(results[id].product, 1L << 40);
    CHECK_EQUAL(results[id].exclusive_product, 1L << id);
    CHECK_EQUAL(results[id].inclusive_xor, expected_xor ^= id);
    CHECK_EQUAL(results[id].conjunction, 0x140);
    CHECK_EQUAL(results[id].disjunction, id >= 33);
  }
}
