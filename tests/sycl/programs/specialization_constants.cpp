// Scalar and composite specialisation constants.
#include "check.hpp"

struct Line {
  float slope;
  int intercept;
};

constexpr sycl::specialization_id<int> repeat_count_id(1);
constexpr sycl::specialization_id<Line> line_id(Line{2, 3});

int main() {
  sycl::queue queue;
  float *result = create_zeros<float>(queue, 1);
  for (bool is_specialized : {false, true}) {
    queue.submit([&](sycl::handler &handler) {
      if (is_specialized) {
        handler.set_specialization_constant<repeat_count_id>(3);
        handler.set_specialization_constant<line_id>({0.5, 1});
      }
      handler.single_task([=](sycl::kernel_handler kernel) {
        Line line = kernel.get_specialization_constant<line_id>();
        *result = 10;
        for (int i = 0; i < kernel.get_specialization_constant<repeat_count_id>(); i++) {
          *result = line.slope * *result + line.intercept;
        }
      });
    }).wait();
    CHECK_EQUAL(*result, is_specialized ? 3 : 23);
  }
}
