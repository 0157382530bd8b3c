// The C++ standard library's maths and complex numbers in a kernel.
#include "check.hpp"

#include <complex>

template <typename T> std::complex<T> evaluate_formula(std::complex<T> z) {
  return z * z / (z + T(1)) + std::exp(z) + std::log1p(std::abs(z)) + std::cbrt(z.real());
}

int main() {
  sycl::queue queue;
  auto generate = [](size_t i) { return std::complex<float>(0.25f * i, 1); };
  auto *values = create_shared<std::complex<float>>(queue, 8, generate);
  queue.parallel_for(8, [=](sycl::id<1> i) { values[i] = evaluate_formula(values[i]); }).wait();
  for (int i = 0; i < 8; i++) {
    std::complex<double> expected = evaluate_formula<double>(generate(i));
    CHECK_NEAR(values[i].real(), expected.real(), 1e-5);
    CHECK_NEAR(values[i].imag(), expected.imag(), 1e-5);
  }
}
