// A kernel that captures structs with padding, arrays and pointers.
#include "check.hpp"

struct Polynomial {
  char degree;
  short coefficients[5];
  bool is_negated;
  long *results[2];
};

int main() {
  sycl::queue queue;
  Polynomial polynomial{3, {4, 3, 2, 1}, true, {create_zeros<long>(queue, 8), create_zeros<long>(queue, 8)}};
  queue.parallel_for(16, [=](sycl::id<1> id) {
    long x = id, sum = 0;
    for (int i = polynomial.degree; i >= 0; i--) sum = sum * x + polynomial.coefficients[i];
    polynomial.results[x % 2][x / 2] = polynomial.is_negated ? -sum : sum;
  }).wait();
  for (long x = 0; x < 16; x++) {
    CHECK_EQUAL(polynomial.results[x % 2][x / 2], -(x * x * x + 2 * x * x + 3 * x + 4));
  }
}
