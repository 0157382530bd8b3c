// Constant tables and strings at namespace scope, and a private array.
#include "check.hpp"

constexpr int PRIMES[] = {2, 3, 5, 7, 11, 13, 17, 19};
constexpr const char *NAMES[] = {"zero", "one", "two", "three"};

int main() {
  sycl::queue queue;
  int *values = create_sequence<int>(queue, 8);
  queue.parallel_for(8, [=](sycl::id<1> i) {
    int index = values[i], counts[8] = {};
    for (const char *letter = NAMES[index % 4]; *letter; letter++) counts[index]++;
    values[i] = 100 * counts[i] + PRIMES[index];
  }).wait();
  for (int i = 0; i < 8; i++) CHECK_EQUAL(values[i], 100 * std::string(NAMES[i % 4]).size() + PRIMES[i]);
}
