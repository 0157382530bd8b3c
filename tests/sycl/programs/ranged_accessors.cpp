// A three-dimensional buffer, accessed at an offset.
#include "check.hpp"

int main() {
  sycl::queue queue;
  std::vector<int> cells(4 * 5 * 6, -1);
  {
    sycl::buffer<int, 3> grid(cells.data(), {4, 5, 6});
    queue.submit([&](sycl::handler &handler) {
      sycl::range<3> extent(2, 3, 4);
      sycl::accessor interior(grid, handler, extent, sycl::id<3>(1, 1, 1));
      handler.parallel_for(extent, [=](sycl::item<3> item) {
        interior[item.get_id()] = item.get_linear_id();
      });
    });
  }
  for (int index = 0; index < 120; index++) {
    int z = index / 30 - 1, y = index / 6 % 5 - 1, x = index % 6 - 1;
    bool is_interior = z >= 0 && z < 2 && y >= 0 && y < 3 && x >= 0 && x < 4;
    CHECK_EQUAL(cells[index], is_interior ? (z * 3 + y) * 4 + x : -1);
  }
}
