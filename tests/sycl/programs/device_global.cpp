// Variables of the device, accessed by kernels and copied by the host.
#include "check.hpp"

using namespace sycl::ext::oneapi::experimental;

device_global<int[4], decltype(properties{device_image_scope})> table;
device_global<int> launch_count;

int main() {
  sycl::queue queue{sycl::property::queue::in_order()};
  int values[4] = {1, 2, 3, 4}, count = 0;
  queue.copy(values, table);
  for (int launch = 0; launch < 2; launch++) {
    queue.single_task([] {
      for (int i = 0; i < 4; i++) table[i] *= 3;
      launch_count = launch_count + 1;
    });
  }
  queue.copy(table, values);
  queue.copy(launch_count, &count).wait();
  for (int i = 0; i < 4; i++) CHECK_EQUAL(values[i], 9 * (i + 1));
  CHECK_EQUAL(count, 2);
}
