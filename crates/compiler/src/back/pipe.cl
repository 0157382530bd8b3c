
/* Pipe run-time library. No function waits for another work-item. A reservation has its packet
   count in the high half, and the ring index of its first packet in the low half. */

#define NULL_RESERVATION (~0ul)

typedef volatile __global PipeHeader *PipePointer;

static void fence_pipe(void) {
  atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device);
}

/* Fails only if fewer than `count` credits are left. A decrement does not retry under contention,
   but is exact only for one packet: undoing a larger one would briefly hide the credits left. */
static bool take_credits(volatile __global long *credits, uint count) {
  long expected = *credits;
  if (count == 1 && expected > 0) {
    if (atom_add(credits, -1l) > 0) return true;
    atom_add(credits, 1l);
    return false;
  }
  while (expected >= (long)count) {
    long actual = atom_cmpxchg(credits, expected, expected - (long)count);
    if (actual == expected) return true;
    expected = actual;
  }
  return false;
}

static ulong reserve_packets(PipePointer header, uint end, uint count, uint packet_size) {
  if (!count || packet_size > header->packet_size ||
      !take_credits((volatile __global long *)&header->credits[end], count))
    return NULL_RESERVATION;
  /* The packets at `start` may have been published after this work-item took its credits. Then
     another one has acquired them, and the fences pass that on through `reserved_counts`. */
  fence_pipe();
  ulong start = atom_add(&header->reserved_counts[end], (ulong)count);
  fence_pipe();
  return (ulong)count << 32 | start % header->max_packets;
}

/* Each of the `group_size` work-items that share the reservation commits a non-zero part of it, so
   they need no barrier, which PoCL 3.1 would miscompile under `if (is_valid_reserve_id(id))`.
   Commits complete in any order, so the one that leaves no reservation open publishes them all. */
static void commit_packets(PipePointer header, uint end, ulong reservation, bool is_first,
                           ulong group_size) {
  if (reservation == NULL_RESERVATION) return;
  ulong part_count = is_first ? (reservation >> 32) * PARTS_PER_PACKET - (group_size - 1) : 1;
  fence_pipe();
  ulong committed = atom_add(&header->committed_parts[end], part_count) + part_count;
  fence_pipe();
  ulong reserved = header->reserved_counts[end];
  if (reserved * PARTS_PER_PACKET != committed) return;
  ulong published = atom_max(&header->published_counts[end], reserved);
  if (published < reserved) atom_add(&header->credits[1 - end], reserved - published);
}

/* Returns null if `index` is not in the reservation. */
static __global uchar *get_packet(PipePointer header, ulong reservation, uint index,
                                  uint packet_size) {
  if (reservation == NULL_RESERVATION || index >= reservation >> 32) return 0;
  ulong ring_index = (ulong)(uint)reservation + index, max_packets = header->max_packets;
  if (ring_index >= max_packets) ring_index -= max_packets;
  return (__global uchar *)header + PIPE_HEADER_BYTES + ring_index * packet_size;
}

static uint count_packets(PipePointer header) {
  return (uint)max((long)header->credits[READ_END], 0l);
}
