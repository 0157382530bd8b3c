// A sum for each work-group, through a local accessor.
#include "check.hpp"

int main() {
  constexpr unsigned count = 4096, group_size = 256, group_count = 4;
  sycl::queue queue;
  float *values = create_sequence<float>(queue, count), *sums = create_zeros<float>(queue, group_count);
  queue.submit([&](sycl::handler &handler) {
    sycl::local_accessor<float> partial(group_size, handler);
    sycl::nd_range<1> range(group_count * group_size, group_size);
    handler.parallel_for<class TreeReduction>(range, [=, count = count](sycl::nd_item<1> item) {
      unsigned id = item.get_local_id(0);
      float sum = 0;
      for (size_t i = item.get_global_id(0); i < count; i += item.get_global_range(0)) sum += values[i];
      partial[id] = sum;
      for (unsigned stride = group_size / 2; stride; stride /= 2) {
        sycl::group_barrier(item.get_group());
        if (id < stride) partial[id] += partial[id + stride];
      }
      if (id == 0) sums[item.get_group(0)] = partial[0];
    });
  }).wait();
  CHECK_EQUAL(std::accumulate(sums, sums + group_count, 0.0), count * (count - 1) / 2);
}
