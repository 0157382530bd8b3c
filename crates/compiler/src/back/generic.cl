/* A generic pointer is an address whose top two bits are 1 for local memory, 2 for private memory
   and any other value for global memory. Global and null pointers equal their host values. */
static bool is_local(ulong ptr) { return ptr >> 62 == 1; }
static bool is_private(ulong ptr) { return ptr >> 62 == 2; }
static bool is_global(ulong ptr) { return !is_local(ptr) && !is_private(ptr); }
static ulong local_to_generic(__local uchar *ptr) { return ptr ? (ulong)ptr | 1ul << 62 : 0; }
static ulong private_to_generic(__private uchar *ptr) { return ptr ? (ulong)ptr | 2ul << 62 : 0; }
static __local uchar *generic_to_local(ulong ptr) { return (__local uchar *)(ptr << 2 >> 2); }
static __private uchar *generic_to_private(ulong ptr) { return (__private uchar *)(ptr << 2 >> 2); }
