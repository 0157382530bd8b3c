// SYCL's maths functions, including those with a second result.
#include "check.hpp"

template <typename T> void check_functions(sycl::queue &queue, double tolerance) {
  T *results = create_zeros<T>(queue, 8), *input = create_shared<T>(queue, 1, [](size_t) { return 2.75; });
  queue.single_task([=] {
    using sycl::access::address_space, sycl::access::decorated;
    T x = *input;
    auto cosine = sycl::address_space_cast<address_space::global_space, decorated::yes>(results);
    results[1] = sycl::sincos(x, cosine);
    results[2] = sycl::exp(x) + sycl::log(x);
    results[3] = sycl::pow(x, T(1.5)) * sycl::rsqrt(x);
    results[4] = sycl::erf(x / 4) - sycl::atan2(x, T(1));
    results[5] = sycl::fma(x, x, sycl::floor(x));
    results[6] = sycl::ldexp(x, 3) + sycl::clamp(x, T(0), T(1));
    results[7] = sycl::hypot(x, T(2)) + sycl::tanh(x);
  }).wait();
  double x = *input;
  double expected[] = {std::cos(x), std::sin(x), std::exp(x) + std::log(x), x,
                       std::erf(x / 4) - std::atan(x), x * x + 2, 23, std::hypot(x, 2) + std::tanh(x)};
  for (int i = 0; i < 8; i++) CHECK_NEAR(results[i], expected[i], tolerance);
}

int main() {
  sycl::queue queue;
  check_functions<float>(queue, 1e-5);
  check_functions<double>(queue, 1e-13);
}
