// clang 22 gives `any` and `all` integer operands, and makes this null pointer a `ulong`. To
// rebuild the module:
//
//   clang-22 -c --target=spirv64 -O0 -cl-std=CL2.0 mistyped.cl -o mistyped.spv

typedef struct Node { global struct Node *next; int value; } Node;
global Node last = {NULL, 6}, first = {&last, 5};

kernel void test(global int *out) {
  int2 signs = (int2)(out[0] + 1, out[0] - 1);
  out[0] = any(signs);
  out[1] = all(signs);
  out[2] = any(signs.xx);
  for (global Node *node = &first; node; node = node->next) out[3] += node->value;
}
