// Needs generic pointers and program-scope variables. Each kernel writes what `language.rs` expects.

int get_address_space(int *pointer) {
    return (to_global(pointer) != NULL) + 2 * (to_local(pointer) != NULL) + 4 * (to_private(pointer) != NULL);
}

int *get_next(int *pointer) { return pointer + 1; }
void increment_next(int *pointer) { *get_next(pointer) += get_address_space(pointer); }

// Every pointer's address space can be inferred.
kernel void use_inferred_pointers(global int *out) {
    local struct { int *unused; int words[2]; } block;
    local int *shared = block.words;
    int private_array[2] = {0, 30};
    out[1] = 10;
    shared[1] = 20;
    increment_next(out);
    increment_next(shared);
    increment_next(private_array);
    out[2] = shared[1];
    out[3] = private_array[1];
    out[4] = get_address_space(NULL);
}

// The pointers are stored in memory and selected at run time.
kernel void use_dynamic_pointers(global int *out) {
    local int shared[4];
    int private_array[4] = {0};
    int *pointers[4] = {(int *)out + 20, shared, private_array, NULL};
    vstore4((int4)0, 0, shared);
    for (int k = 0; k < 3; k++) {
        int *pointer = pointers[(k + out[15]) % 4];
        increment_next(pointer);
        atomic_fetch_add_explicit((atomic_int *)pointer + 1, 100, memory_order_relaxed, memory_scope_work_group);
        frexp(8.0f, pointer + 2);
        out[k] = vload3(0, pointer).y + 1000 * pointer[2];
        out[4 + k] = (pointer == pointers[1]) + 10 * (get_next(pointer) - pointer);
        out[8 + k] = get_fence(pointer) == CLK_LOCAL_MEM_FENCE;
    }
    out[3] = get_address_space(pointers[3 + out[15]]);
    out[7] = (local int *)pointers[1 + out[15]] == shared;
}

typedef struct Node { global struct Node *next; int value; } Node;

global int counter = 40;
global int table[4] = {1, 2, 3, 4};
global int *global cursor = &table[2];
global Node last = {NULL, 6}, first = {&last, 5};
global long zero_initialized[1000];

kernel void update_variables(global int *out) {
    static int call_count;
    counter++;
    *cursor++ += 100;
    out[0] = ++call_count;
}

kernel void read_variables(global int *out) {
    out[0] = counter;
    vstore4(vload4(0, table), 0, out + 1);
    out[5] = first.value * 10 + first.next->value;
    out[6] = zero_initialized[999];
}
