// A reduction of structs with an operator of the program's own.
#include "check.hpp"

struct Candidate {
  int value, index;
};

struct SelectSmaller {
  Candidate operator()(Candidate a, Candidate b) const { return b.value < a.value ? b : a; }
};

int main() {
  sycl::queue queue;
  Candidate identity{INT32_MAX, -1};
  Candidate *minimum = create_shared<Candidate>(queue, 1, [&](size_t) { return identity; });
  queue.parallel_for(sycl::nd_range<1>(1024, 64), sycl::reduction(minimum, identity, SelectSmaller()),
                     [=](sycl::nd_item<1> item, auto &reducer) {
    int i = item.get_global_id(0);
    reducer.combine({(i - 700) * (i - 700) + 5, i});
  }).wait();
  CHECK_EQUAL(minimum->value, 5);
  CHECK_EQUAL(minimum->index, 700);
}
