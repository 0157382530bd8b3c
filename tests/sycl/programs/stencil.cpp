// A five-point stencil.
#include "check.hpp"

int main() {
  constexpr int size = 64;
  sycl::queue queue;
  float *in = create_shared<float>(queue, size * size, [](size_t i) { return i * i % 101; });
  float *out = create_zeros<float>(queue, size * size);
  sycl::nd_range<2> range({size, size}, {8, 32});
  queue.parallel_for<class Stencil>(range, [=, width = size](sycl::nd_item<2> item) {
    int y = item.get_global_id(0), x = item.get_global_id(1), i = y * width + x;
    if (x == 0 || y == 0 || x == width - 1 || y == width - 1) return;
    out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]) - in[i];
  }).wait();
  for (int i = 0; i < size * size; i++) {
    bool is_border = i % size % (size - 1) == 0 || i / size % (size - 1) == 0;
    CHECK_EQUAL(out[i], is_border ? 0 : (in[i - 1] + in[i + 1] + in[i - size] + in[i + size]) / 4 - in[i]);
  }
}
