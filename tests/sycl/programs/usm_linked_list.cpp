// Pointers stored in USM, written by the host and by a kernel.
#include "check.hpp"

struct Node {
  Node *next;
  int value;
};

int main() {
  sycl::queue queue;
  Node **head = create_zeros<Node *>(queue, 1);
  for (int value = 1; value <= 5; value++) {
    *head = create_shared<Node>(queue, 1, [&](size_t) { return Node{*head, value}; });
  }
  queue.single_task([=] {
    Node *reversed = nullptr;
    for (Node *node = *head, *next; node; reversed = node, node = next) {
      next = node->next;
      node->next = reversed;
    }
    *head = reversed;
  }).wait();
  int digits = 0;
  for (Node *node = *head; node; node = node->next) digits = 10 * digits + node->value;
  CHECK_EQUAL(digits, 12345);
}
