// Kernels that can access memory beyond their arguments.
typedef struct node { global struct node *next; int value; } node_t;
global int counter = 1;
global int table[2];
global int *global pointers[2] = {&counter, &table[1]};

kernel void walk_list(global node_t *head) {
    for (global node_t *node = head; node; node = node->next) node->value = 1;
}
kernel void select_pointer(global int *parameter, global ulong *addresses, int flag) {
    (flag ? (global int *)addresses[0] : parameter)[0] = 1;
}
kernel void inline_store(ulong address) {
    uint lane;
    __asm__ volatile("{.reg .pred p,q;setp.eq.u32 p|q,%1,0;@!q mov.u32 %0,%%laneid;/* } */}" : "=r"(lane) : "r"(1));
    __asm__ volatile("st.global.u32[%0], %1;" ::"l"(address), "r"(lane));
}
kernel void increment(int index) { ++*pointers[index]; }
kernel void print(float2 value) { printf("%v2f\n", value); }
