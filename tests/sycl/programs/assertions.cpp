// An assertion that holds, and one that fails in a child process.
#include "check.hpp"

#include <sys/wait.h>

#include <cassert>

void run_kernel(int limit) {
  sycl::queue queue;
  int *values = create_sequence<int>(queue, 4);
  queue.parallel_for(4, [=](sycl::id<1> i) {
    assert(values[i] < limit);
    values[i]++;
  }).wait();
  if (limit == 4) CHECK_EQUAL(values[3], 4);
}

int main() {
  std::string output = capture_output([] {
    if (fork() == 0) {
      dup2(STDOUT_FILENO, STDERR_FILENO);
      run_kernel(3);
      std::exit(0);
    }
    wait(nullptr);
  });
  check_contains(output, "values[i] < limit");
  run_kernel(4);
}
