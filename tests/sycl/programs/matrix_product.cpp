// A matrix product with tiles in local memory.
#include "check.hpp"

int main() {
  constexpr int size = 48, tile_size = 16;
  sycl::queue queue;
  float *a = create_shared<float>(queue, size * size, [](size_t i) { return i % 7; });
  float *b = create_shared<float>(queue, size * size, [](size_t i) { return i % 5; });
  float *c = create_zeros<float>(queue, size * size);
  sycl::nd_range<2> range({size, size}, {tile_size, tile_size});
  queue.parallel_for<class MatrixProduct>(range, [=, width = size](sycl::nd_item<2> item) {
    using sycl::ext::oneapi::group_local_memory_for_overwrite;
    auto &a_tile = *group_local_memory_for_overwrite<float[tile_size][tile_size]>(item.get_group());
    auto &b_tile = *group_local_memory_for_overwrite<float[tile_size][tile_size]>(item.get_group());
    int y = item.get_local_id(0), x = item.get_local_id(1);
    int row = item.get_global_id(0), column = item.get_global_id(1);
    float sum = 0;
    for (int start = 0; start < width; start += tile_size) {
      a_tile[y][x] = a[row * width + start + x];
      b_tile[y][x] = b[(start + y) * width + column];
      sycl::group_barrier(item.get_group());
      for (int k = 0; k < tile_size; k++) sum += a_tile[y][k] * b_tile[k][x];
      sycl::group_barrier(item.get_group());
    }
    c[row * width + column] = sum;
  }).wait();
  for (int i = 0; i < size * size; i++) {
    float expected = 0;
    for (int k = 0; k < size; k++) expected += a[i / size * size + k] * b[k * size + i % size];
    CHECK_EQUAL(c[i], expected);
  }
}
