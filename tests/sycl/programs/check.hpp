// Shared by the SYCL test programs. A program exits with 0 if it passes, 1 if a check fails, and
// 77 if the device lacks a feature that it needs.
#pragma once

#include <sycl/sycl.hpp>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#define CHECK_EQUAL(actual, expected) check_near(actual, expected, 0, #actual, __LINE__)
#define CHECK_NEAR(actual, expected, tolerance) \
  check_near(actual, expected, tolerance, #actual, __LINE__)

// `tolerance` is relative for magnitudes above 1, and absolute below.
inline void check_near(long double actual, long double expected, long double tolerance,
                       const char *expression, int line) {
  if (std::fabs(actual - expected) <= tolerance * std::max(1.0L, std::fabs(expected))) return;
  std::fprintf(stderr, "line %d: %s is %.20Lg, expected %.20Lg\n", line, expression, actual,
               expected);
  std::exit(1);
}

inline void require_feature(bool is_supported, const char *feature) {
  if (is_supported) return;
  std::fprintf(stderr, "the device lacks %s\n", feature);
  std::exit(77);
}

// A shared allocation whose element at each index is `generate(index)`.
template <typename T, typename Generator>
T *create_shared(sycl::queue &queue, size_t count, Generator generate) {
  T *elements = sycl::malloc_shared<T>(count, queue);
  CHECK_EQUAL(elements != nullptr, true);
  for (size_t index = 0; index < count; index++) elements[index] = generate(index);
  return elements;
}

template <typename T> T *create_zeros(sycl::queue &queue, size_t count) {
  return create_shared<T>(queue, count, [](size_t) { return T{}; });
}

template <typename T> T *create_sequence(sycl::queue &queue, size_t count) {
  return create_shared<T>(queue, count, [](size_t index) { return T(index); });
}

// Returns what the process writes to standard output during `body`.
template <typename Body> std::string capture_output(Body body) {
  std::FILE *file = std::tmpfile();
  int original_descriptor = dup(STDOUT_FILENO);
  dup2(fileno(file), STDOUT_FILENO);
  body();
  std::cout.flush();
  std::fflush(stdout);
  dup2(original_descriptor, STDOUT_FILENO);
  std::string text(4096, '\0');
  std::rewind(file);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  return text;
}

inline void check_contains(const std::string &text, const std::string &expected) {
  if (text.find(expected) != std::string::npos) return;
  std::fprintf(stderr, "the output \"%s\" lacks \"%s\"\n", text.c_str(), expected.c_str());
  std::exit(1);
}
