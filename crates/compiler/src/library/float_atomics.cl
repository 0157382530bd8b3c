// The extension's functions need OpenCL C 2.0, like its feature macros.
//@ [__opencl_c_ext_fp32_global_atomic_add]

// Columns: the type, the integer of its size, its PTX type and register class, and the least
// magnitude that the hardware adds exactly. `atom.add.f32` flushes subnormal values to zero, which
// cannot change a sum with an operand of at least 2^-101.
//@ ATOMIC_FLOATS = float/uint/f32/f/0x1p-101f double/ulong/f64/d/0
//@ ATOMIC_SPACES = -/- __global/.global __local/.shared

//@ __clutch_update_by_cas_$OP; T/BITS = $ATOMIC_FLOATS; SPACE = $SPACES; OP/RESULT = add/old+operand
//@   min/fmin(old,operand) max/fmax(old,operand)
BUILT_IN $T $NAME(volatile $SPACE $T *object, $T operand) {
  for ($T old = *object;;) {
    $BITS expected = as_$BITS(old), desired = as_$BITS($RESULT);
    if (desired == expected) return old;
    old = as_$T(__sync_val_compare_and_swap((volatile $SPACE $BITS *)object, expected, desired));
    if (as_$BITS(old) == expected) return old;
  }
}

//@ __clutch_fetch_$OP; OP = min max; T = $ATOMIC_FLOATS; SPACE = $SPACES
BUILT_IN $T $NAME(volatile $SPACE $T *object, $T operand) {
  return __clutch_update_by_cas_$OP(object, operand);
}

//@ __clutch_fetch_add; T/BITS/PTX/CLASS/MINIMUM = $ATOMIC_FLOATS; SPACE/STATE = $ATOMIC_SPACES
BUILT_IN $T $NAME(volatile $SPACE $T *object, $T operand) {
#if SM >= 60
  if (!(fabs(operand) < $MINIMUM)) {
    __asm__ volatile("atom$STATE.add.$PTX %0, [%1], %2;"
                     : "=$CLASS"(operand) : "l"((ulong)object), "$CLASS"(operand) : "memory");
    return operand;
  }
#endif
  return __clutch_update_by_cas_add(object, operand);
}

//@ __clutch_fetch_sub; T = $ATOMIC_FLOATS; SPACE = $SPACES
BUILT_IN $T $NAME(volatile $SPACE $T *object, $T operand) {
  return __clutch_fetch_add(object, -operand);
}

//@ __clutch_fetch_ordered_$OP; OP = add sub min max; T = $ATOMIC_FLOATS; SPACE = $SPACES
BUILT_IN $T $NAME(volatile $SPACE atomic_$T *object, $T operand, memory_order order,
                  memory_scope scope) {
  cl_mem_fence_flags flags = CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE;
  if (order != memory_order_relaxed) atomic_work_item_fence(flags, order, scope);
  $T old = __clutch_fetch_$OP((volatile $SPACE $T *)object, operand);
  if (order != memory_order_relaxed) atomic_work_item_fence(flags, order, scope);
  return old;
}

//@ atomic_fetch_$OP; OP = add sub min max; T = $ATOMIC_FLOATS; SPACE = $SPACES
BUILT_IN $T $NAME(volatile $SPACE atomic_$T *object, $T operand) {
  return __clutch_fetch_ordered_$OP(object, operand, memory_order_seq_cst, memory_scope_device);
}

//@ atomic_fetch_$OP_explicit; OP = add sub min max; T = $ATOMIC_FLOATS; SPACE = $SPACES
BUILT_IN $T $NAME(volatile $SPACE atomic_$T *object, $T operand, memory_order order) {
  return __clutch_fetch_ordered_$OP(object, operand, order, memory_scope_device);
}
BUILT_IN $T $NAME(volatile $SPACE atomic_$T *object, $T operand, memory_order order,
                  memory_scope scope) {
  return __clutch_fetch_ordered_$OP(object, operand, order, scope);
}
