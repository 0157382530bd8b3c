//@ [cl_khr_kernel_clock]

// Each multiprocessor has its own cycle counter, and the device has one timer in nanoseconds.
//@ __clutch_read_clock_$SCOPE; SCOPE/COUNTER = device/globaltimer work_group/clock64
//@   sub_group/clock64
BUILT_IN ulong $NAME(void) {
#if SM
  ulong time;
  __asm__ volatile("mov.u64 %0, %%$COUNTER;" : "=l"(time) : : "memory");
  return time;
#else
  return __builtin_readcyclecounter();
#endif
}

//@ clock_read_$FORM$SCOPE; FORM/T = -/ulong hilo_/uint2; SCOPE = device work_group sub_group
BUILT_IN $T $NAME(void) { return as_$T(__clutch_read_clock_$SCOPE()); }
