// Buffers, accessors and the dependencies between kernels.
#include "check.hpp"

int main() {
  constexpr int count = 1000;
  sycl::queue queue;
  sycl::buffer<int> squares(count), sums(count);
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor out(squares, handler, sycl::write_only, sycl::no_init);
    handler.parallel_for(count, [=](sycl::id<1> i) { out[i] = i * i; });
  });
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor in(squares, handler, sycl::read_only);
    sycl::accessor out(sums, handler, sycl::write_only, sycl::no_init);
    handler.parallel_for(count, [=](sycl::id<1> i) { out[i] = in[i] + in[count - 1 - i]; });
  });
  sycl::host_accessor result(sums);
  for (int i = 0; i < count; i++) CHECK_EQUAL(result[i], i * i + (999 - i) * (999 - i));
}
