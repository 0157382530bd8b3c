// Arithmetic in half precision, and bfloat16 conversions.
#include "check.hpp"

int main() {
  sycl::queue queue;
  auto *truncated = create_sequence<sycl::ext::oneapi::bfloat16>(queue, 16);
  queue.parallel_for(16, [=](sycl::id<1> i) { truncated[i] = float(truncated[i]) * 1.5f; }).wait();
  for (int i = 0; i < 16; i++) CHECK_EQUAL(float(truncated[i]), 1.5 * i);

  require_feature(queue.get_device().has(sycl::aspect::fp16), "half precision");
  sycl::half *values = create_sequence<sycl::half>(queue, 16);
  queue.parallel_for(16, [=](sycl::id<1> i) {
    values[i] = sycl::sqrt(values[i] * values[i]) + sycl::half(0.5f);
  }).wait();
  for (int i = 0; i < 16; i++) CHECK_NEAR(float(values[i]), i + 0.5, 2e-3);
}
