// Output through sycl::stream.
#include "check.hpp"

int main() {
  sycl::queue queue;
  std::string output = capture_output([&] {
    queue.submit([&](sycl::handler &handler) {
      sycl::stream stream(1024, 128, handler);
      handler.parallel_for(2, [=](sycl::id<1> i) { stream << "item " << int(i) << sycl::endl; });
    }).wait();
  });
  check_contains(output, "item 0\n");
  check_contains(output, "item 1\n");
}
