// One pointer that refers to global, local or private memory.
#include "check.hpp"

int main() {
  sycl::queue queue;
  int *values = create_sequence<int>(queue, 48), *spaces = create_zeros<int>(queue, 48);
  queue.submit([&](sycl::handler &handler) {
    sycl::local_accessor<int> tile(16, handler);
    handler.parallel_for(sycl::nd_range<1>(48, 16), [=](sycl::nd_item<1> item) {
      using sycl::access::address_space, sycl::access::decorated;
      int i = item.get_global_id(0), private_value = 2000, &local_value = tile[i % 16];
      local_value = 1000;
      int *candidates[] = {&values[i], &local_value, &private_value};
      int *pointer = candidates[values[i] % 3];
      *pointer += 1;
      spaces[i] = sycl::address_space_cast<address_space::local_space, decorated::no>(pointer) != nullptr;
      values[i] += local_value + private_value + *pointer;
    });
  }).wait();
  for (int i = 0; i < 48; i++) {
    int pointee[] = {i + 1, 1001, 2001};
    CHECK_EQUAL(values[i], i + 3001 + pointee[i % 3]);
    // The cast succeeds for every pointer on a CPU with one address space.
    if (i % 3 == 1 || queue.get_device().is_gpu()) CHECK_EQUAL(spaces[i], i % 3 == 1);
  }
}
