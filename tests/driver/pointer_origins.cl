// Each writer is slow, and stores `value` in a buffer whose address it does not get as a pointer.
// All take the same arguments. `table[0]` is the address of `target`, a zeroed node.
typedef struct node { global struct node *next; uint value; } node_t;

// Returns `value` after a time proportional to `rounds`.
uint delay_value(uint value, uint rounds) {
    uint state = rounds | 1;
    for (uint round = 0; round < rounds; round++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state ? value : 0;
}

// `table[1]` is the head's value, and `table[2]` the distance from `table` to `target`.
kernel void save_address(global ulong *table, global node_t *target) {
    table[0] = (ulong)target;
    table[2] = (ulong)target - (ulong)table;
}

// Waits for a fraction of a writer's time, because only slow kernels overlap.
kernel void read_value(global uint *results, global const volatile node_t *target, uint index, uint rounds) {
    results[index] = target[delay_value(1, rounds) - 1].value;
}

#define WRITER(name) kernel void name(global ulong *table, ulong address, uint flag, uint value, uint rounds)

WRITER(walk_list) {
    value = delay_value(value, rounds);
    #pragma unroll 1
    for (global node_t *node = (global node_t *)table; node; node = node->next) node->value = value;
}

WRITER(select_loaded) {
    (flag ? (global node_t *)table[0] : (global node_t *)table)->value = delay_value(value, rounds);
}

WRITER(select_scalar) {
    (flag ? (global node_t *)address : (global node_t *)table)->value = delay_value(value, rounds);
}

WRITER(add_loaded_distance) {
    ((global node_t *)((ulong)table + table[2]))->value = delay_value(value, rounds);
}

WRITER(add_pointer_bits) {
    ((global node_t *)(table[0] + ((ulong)table & 1)))->value = delay_value(value, rounds);
}

__attribute__((noinline)) global node_t *choose_node(global ulong *table, uint flag) {
    return flag ? (global node_t *)table[0] : (global node_t *)table;
}

WRITER(select_in_helper) {
    choose_node(table, flag)->value = delay_value(value, rounds);
}

#ifdef INLINE_PTX
WRITER(store_without_space) {
    __asm__ volatile("st.global.u32[%0+8], %1;" ::"l"(table[0]), "r"(delay_value(value, rounds)) : "memory");
}

WRITER(store_after_label) {
    __asm__ volatile("{store:st.global.u32 [%0+8], %1;}" ::"l"(table[0]), "r"(delay_value(value, rounds)) : "memory");
}

// Here the address is an argument, and only the store is hidden.
kernel void store_to_argument(global node_t *target, ulong address, uint flag, uint value, uint rounds) {
    __asm__ volatile("st.global.u32[%0+8], %1;" ::"l"(target), "r"(delay_value(value, rounds)) : "memory");
}
#endif
