// printf in a kernel.
#include "check.hpp"

int main() {
  sycl::queue queue;
  int *value = create_shared<int>(queue, 1, [](size_t) { return 42; });
  std::string output = capture_output([&] {
    queue.single_task([=] {
      sycl::ext::oneapi::experimental::printf("%d %.2f %ld\n", *value, *value / 8.0f, -1L << 40);
      sycl::ext::oneapi::experimental::printf("%s line\n", "second");
    }).wait();
  });
  check_contains(output, "42 5.25 -1099511627776\nsecond line\n");
}
