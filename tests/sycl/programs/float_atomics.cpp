// Atomic addition, minimum and maximum of floats and doubles.
#include "check.hpp"

template <typename T> void check_atomics(sycl::queue &queue) {
  using Atomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device>;
  T *results = create_zeros<T>(queue, 4);
  queue.parallel_for(500, [=](sycl::id<1> id) {
    T value = T(id) - 100;
    Atomic(results[0]).fetch_add(value);
    Atomic(results[1]).fetch_sub(T(0.5));
    Atomic(results[2]).fetch_min(value);
    Atomic(results[3]).fetch_max(value);
  }).wait();
  T expected[] = {74750, -250, -100, 399};
  for (int i = 0; i < 4; i++) CHECK_EQUAL(results[i], expected[i]);
}

int main() {
  sycl::queue queue;
  check_atomics<float>(queue);
  check_atomics<double>(queue);
}
