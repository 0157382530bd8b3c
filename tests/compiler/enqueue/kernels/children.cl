#define QUEUE get_default_queue()
#define NO_WAIT CLK_ENQUEUE_FLAGS_NO_WAIT
#define SINGLE_ITEM ndrange_1D(1)

global int variable = 5;
constant int table[] = {7, 8, 9};
void (^const without_captures)(void) = ^{ variable += 10; };

typedef struct { char tag; long values[40]; } Large;

kernel void capture_values(global int *out) {
    char small = 3;
    long16 wide = (long16)(20) + out[0];
    Large large = {.tag = 1, .values[39] = 600};
    global int *pointer = &variable;
    constant int *element = &table[1];
    clk_event_t first;
    enqueue_kernel(QUEUE, NO_WAIT, SINGLE_ITEM, 0, NULL, &first, without_captures);
    enqueue_kernel(QUEUE, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, SINGLE_ITEM, 1, &first, NULL, ^{
        out[0] = small;
        out[1] = wide.sf;
        out[2] = large.values[39] + large.tag;
        out[3] = *pointer;
        out[4] = *element;
        out[5] = out[6];
    });
    release_event(first);
    out[6] = 42;
}

kernel void capture_constant_pointer(global int *out, constant int *input) {
    enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(2), ^{ out[get_global_id(0)] = input[1] + table[2]; });
}

/* Child i reverses 8 + i % 3 ids through two local arguments. */
kernel void reverse_in_local_memory(global int *out) {
    uint parent = get_global_id(0), size = 8 + parent % 3;
    enqueue_kernel(QUEUE, CLK_ENQUEUE_FLAGS_WAIT_WORK_GROUP, ndrange_1D(size, size),
        ^(local void *bytes, local void *vectors) {
            size_t id = get_local_id(0), reversed_id = size - 1 - id;
            ((local char *)bytes)[id] = id;
            ((local long16 *)vectors)[id] = 100 * parent;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[10 * parent + id] = ((local char *)bytes)[reversed_id] + ((local long16 *)vectors)[reversed_id].s7;
        }, size, size * (uint)sizeof(long16));
}

void store_work_item_info(global ulong *out) {
    out += 34 * get_global_linear_id();
    *out++ += get_work_dim();
    *out++ = get_local_linear_id();
    for (uint axis = 0; axis < 4; axis++) {
        *out++ = get_global_id(axis);
        *out++ = get_global_size(axis);
        *out++ = get_global_offset(axis);
        *out++ = get_local_id(axis);
        *out++ = get_local_size(axis);
        *out++ = get_enqueued_local_size(axis);
        *out++ = get_group_id(axis);
        *out++ = get_num_groups(axis);
    }
}

/* A range is: dimensions, index in `out`, three offsets, three sizes, three local sizes. */
kernel void enqueue_ranges(global ulong *out, global const ulong *input) {
    size_t fields[11];
    for (int i = 0; i < 11; i++)
        fields[i] = input[11 * get_global_id(0) + i];
    ndrange_t range = fields[0] == 1 ? ndrange_1D(fields[2], fields[5], fields[8])
                    : fields[0] == 2 ? ndrange_2D(fields + 2, fields + 5, fields + 8)
                                : ndrange_3D(fields + 2, fields + 5, fields + 8);
    out += fields[1];
    enqueue_kernel(QUEUE, NO_WAIT, range, ^{ store_work_item_info(out); });
}

kernel void store_host_range(global ulong *out) { store_work_item_info(out); }

/* Child i increments i words, and has no explicit local size. */
kernel void enqueue_growing_ranges(global int *out) {
    size_t count = get_global_id(0);
    enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(count), ^{ atomic_inc(&out[get_global_id(0)]); });
}

/* Only the first work-item of each group may take the inner branch. */
kernel void use_conditional_barrier(global int *out, int size) {
    enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(4 * size, size), ^{
        out[get_global_id(0)] = 1;
        if (size > 1) {
            barrier(CLK_GLOBAL_MEM_FENCE);
            if (get_local_id(0) == 0)
                for (int i = 1; i < size; i++)
                    out[get_global_id(0)] += out[get_global_id(0) + i];
        }
    });
}

kernel void use_max_work_group_size(global int *out) {
    void (^block)(void) = ^{ atomic_inc(out); out[1] = get_local_size(0); };
    uint size = out[2] = get_kernel_work_group_size(block);
    out[3] = get_kernel_preferred_work_group_size_multiple(block);
    enqueue_kernel(QUEUE, NO_WAIT, ndrange_1D(2 * size, size), block);
}

void enqueue_link(global int *out, int depth) {
    out[0]++;
    if (depth > 0)
        enqueue_kernel(QUEUE, CLK_ENQUEUE_FLAGS_WAIT_KERNEL, SINGLE_ITEM, ^{ enqueue_link(out, depth - 1); });
}

kernel void enqueue_chain(global int *out, int depth) { enqueue_link(out, depth); }
