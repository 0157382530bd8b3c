// Reduction variables: a sum, and a maximum together with a bitwise or.
#include "check.hpp"

int main() {
  sycl::queue queue;
  float *sum = create_zeros<float>(queue, 1);
  int *results = create_zeros<int>(queue, 2);
  queue.parallel_for(sycl::range<1>(3000), sycl::reduction(sum, sycl::plus<float>()),
                     [=](sycl::id<1> i, auto &total) { total += float(i); }).wait();
  CHECK_EQUAL(*sum, 3000 * 2999 / 2);

  queue.parallel_for(sycl::nd_range<1>(512, 64), sycl::reduction(results, sycl::maximum<int>()),
                     sycl::reduction(results + 1, sycl::bit_or<int>()),
                     [=](sycl::nd_item<1> item, auto &maximum, auto &bits) {
    maximum.combine(item.get_global_id(0) * 7 % 500);
    bits |= int(item.get_global_id(0) * 2);
  }).wait();
  CHECK_EQUAL(results[0], 499);
  CHECK_EQUAL(results[1], 1022);
}
