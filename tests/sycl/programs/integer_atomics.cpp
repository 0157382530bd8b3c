// Integer atomics on global and local memory.
#include "check.hpp"

template <typename T, sycl::memory_order order = sycl::memory_order::relaxed>
using Atomic = sycl::atomic_ref<T, order, sycl::memory_scope::device>;

int main() {
  sycl::queue queue;
  int *histogram = create_zeros<int>(queue, 8);
  long *totals = create_zeros<long>(queue, 3);
  queue.submit([&](sycl::handler &handler) {
    sycl::local_accessor<int> bins(8, handler);
    handler.parallel_for(sycl::nd_range<1>(512, 64), [=](sycl::nd_item<1> item) {
      long i = item.get_global_id(0), id = item.get_local_id(0);
      if (id < 8) bins[id] = 0;
      sycl::group_barrier(item.get_group());
      Atomic<int>(bins[i % 8])++;
      sycl::group_barrier(item.get_group());
      if (id < 8) Atomic<int, sycl::memory_order::acq_rel>(histogram[id]).fetch_add(bins[id]);
      Atomic<long>(totals[0]).fetch_min(-(i << 32));
      Atomic<long>(totals[1]).fetch_or(1L << i % 60);
      Atomic<long> counter(totals[2]);
      for (long old = counter.load(); !counter.compare_exchange_weak(old, old + 3);) {}
    });
  }).wait();
  for (int bin = 0; bin < 8; bin++) CHECK_EQUAL(histogram[bin], 64);
  CHECK_EQUAL(totals[0], -(511L << 32));
  CHECK_EQUAL(totals[1], (1L << 60) - 1);
  CHECK_EQUAL(totals[2], 3 * 512);
}
