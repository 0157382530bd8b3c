// Vectors: swizzles, conversions, comparisons and integer functions.
#include "check.hpp"

int main() {
  sycl::queue queue;
  auto *input = create_shared<sycl::float4>(queue, 1, [](size_t) { return sycl::float4(1.5, -2.5, 3, 4); });
  auto *results = create_zeros<sycl::int4>(queue, 3);
  queue.single_task([=] {
    sycl::float4 v = *input, reversed = v.swizzle<3, 2, 1, 0>();
    results[0] = reversed.convert<int, sycl::rounding_mode::rte>();
    results[1] = v > reversed;
    int dot = sycl::dot(v, reversed);
    results[2] = {dot, sycl::popcount(dot), sycl::clz(-dot), sycl::mul_hi(dot, 1 << 30)};
  }).wait();
  int expected[] = {4, 3, -2, 2, 0, 0, -1, -1, -3, 31, 30, -1};
  for (int i = 0; i < 12; i++) CHECK_EQUAL(results[i / 4][i % 4], expected[i]);
}
