/* A vendor's cast may not preserve a null pointer to local memory, so it is converted explicitly. */
static bool is_local(uchar *ptr) { return to_local(ptr) != 0; }
static bool is_private(uchar *ptr) { return to_private(ptr) != 0; }
static bool is_global(uchar *ptr) { return to_global(ptr) != 0; }
static uchar *local_to_generic(__local uchar *ptr) { return ptr ? (uchar *)ptr : 0; }
static uchar *private_to_generic(__private uchar *ptr) { return ptr; }
static __local uchar *generic_to_local(uchar *ptr) { return ptr ? (__local uchar *)ptr : 0; }
static __private uchar *generic_to_private(uchar *ptr) { return (__private uchar *)ptr; }
