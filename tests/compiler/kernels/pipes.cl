typedef struct {
  char tag;
  long4 values;
} Packet;

/* Each reader counts the packets with value `v` in `counts[v]`, and each writer sets `written[v]`. */

kernel void write_one(write_only pipe int packets, global int *written, int first) {
  int value = first + get_global_id(0);
  if (write_pipe(packets, &value) == 0) written[value] = 1;
}

kernel void read_one(read_only pipe int packets, global int *counts) {
  int value;
  if (read_pipe(packets, &value) == 0) atomic_inc(&counts[value]);
}

/* Work-item `i` writes the values from `8 * i`. */
kernel void write_mixed_sizes(write_only pipe int packets, global int *written) {
  uint count = get_global_id(0) % 7 + 1;
  reserve_id_t reservation = reserve_write_pipe(packets, count);
  if (!is_valid_reserve_id(reservation)) return;
  for (uint index = count; index--;) {
    int value = 8 * get_global_id(0) + index;
    written[value] = 1 + write_pipe(packets, reservation, index, &value);
  }
  commit_write_pipe(packets, reservation);
}

kernel void read_in_order(read_only pipe int packets, global int *values) {
  while (read_pipe(packets, values) == 0) values++;
}

kernel void query(read_only pipe int packets, global int *out) {
  out[0] = get_pipe_num_packets(packets);
  out[1] = get_pipe_max_packets(packets);
  out[2] = is_valid_reserve_id(reserve_read_pipe(packets, out[0] + 1));
}

/* Intel's compiler crashes on the null reservation. */
#ifdef INVALID_RESERVATIONS
kernel void use_invalid_reservations(write_only pipe int packets, global int *out) {
  out[0] = is_valid_reserve_id(CLK_NULL_RESERVE_ID);
  out[1] = is_valid_reserve_id(reserve_write_pipe(packets, 0));
  out[2] = write_pipe(packets, CLK_NULL_RESERVE_ID, 0, out);
  commit_write_pipe(packets, CLK_NULL_RESERVE_ID);
  reserve_id_t reservation = reserve_write_pipe(packets, 1);
  out[3] = write_pipe(packets, reservation, 1, out);
  commit_write_pipe(packets, reservation);
}
#endif

kernel void commit_in_reverse(write_only pipe int packets) {
  reserve_id_t reservations[3];
  for (int i = 0; i < 3; i++) reservations[i] = reserve_write_pipe(packets, 1);
  for (int i = 2; i >= 0; i--) {
    write_pipe(packets, reservations[i], 0, &i);
    commit_write_pipe(packets, reservations[i]);
  }
}

/* Only some groups commit, and a branch after that diverges. */
#define DEFINE_GROUP_KERNELS(group, size, id)                                               \
  kernel void write_##group(write_only pipe int packets, global int *written) {             \
    int value = get_global_id(0);                                                           \
    reserve_id_t reservation = group##_reserve_write_pipe(packets, size);                   \
    if (is_valid_reserve_id(reservation)) {                                                 \
      write_pipe(packets, reservation, id, &value);                                         \
      group##_commit_write_pipe(packets, reservation);                                      \
      written[value] = 1 - value % 2;                                                       \
    }                                                                                       \
    if (value % 2) atomic_add(&written[value], is_valid_reserve_id(reservation));           \
  }                                                                                         \
  kernel void read_##group(read_only pipe int packets, global int *counts) {                \
    for (int round = 0; round < 2; round++) {                                               \
      reserve_id_t reservation = group##_reserve_read_pipe(packets, size);                  \
      if (!is_valid_reserve_id(reservation)) continue;                                      \
      int value;                                                                            \
      read_pipe(packets, reservation, id, &value);                                          \
      atomic_inc(&counts[value]);                                                           \
      group##_commit_read_pipe(packets, reservation);                                       \
    }                                                                                       \
  }

DEFINE_GROUP_KERNELS(work_group, get_local_size(0), get_local_id(0))
#ifdef SUB_GROUPS
DEFINE_GROUP_KERNELS(sub_group, get_sub_group_size(), get_sub_group_local_id())
#endif

kernel void write_structs(write_only pipe Packet packets, global Packet *scratch) {
  local Packet shared;
  Packet own;
  Packet *sources[3] = {&own, &shared, scratch};
  for (int i = 0; i < 3; i++) {
    sources[i]->tag = i;
    sources[i]->values = (long4)(1, 2, 3, 4) * (i + 1);
    write_pipe(packets, sources[i]);
  }
}

kernel void read_structs(read_only pipe Packet packets, global int *out) {
  for (Packet packet; read_pipe(packets, &packet) == 0;)
    *out++ = 100 * packet.tag + packet.values.w;
}

#ifdef CHILDREN
kernel void forward_in_children(read_only pipe int input, write_only pipe int output) {
  enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(25, 10), ^{
    reserve_id_t reservation = work_group_reserve_write_pipe(output, get_local_size(0));
    int value;
    read_pipe(input, &value);
    write_pipe(output, reservation, get_local_id(0), &value);
    work_group_commit_write_pipe(output, reservation);
  });
}
#endif
