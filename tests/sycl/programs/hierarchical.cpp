// Hierarchical parallelism, with variables at work-group scope.
#include "check.hpp"

int main() {
  sycl::queue queue;
  int *sums = create_zeros<int>(queue, 4);
  queue.submit([&](sycl::handler &handler) {
    handler.parallel_for_work_group(sycl::range<1>(4), sycl::range<1>(8), [=](sycl::group<1> group) {
      int ids[8];
      group.parallel_for_work_item([&](sycl::h_item<1> item) {
        ids[item.get_local_id(0)] = item.get_global_id(0);
      });
      for (int id : ids) sums[group.get_group_id(0)] += id;
    });
  }).wait();
  for (int group = 0; group < 4; group++) CHECK_EQUAL(sums[group], 64 * group + 28);
}
