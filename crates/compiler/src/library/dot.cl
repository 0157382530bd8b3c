//@ [cl_khr_integer_dot_product]

// Columns: the signedness letters and types of the two inputs, and the result type.
//@ SIGNS = u/u/uchar/uchar/uint s/s/char/char/int u/s/uchar/char/int s/u/char/uchar/int

// NVIDIA's compiler lowers these products to `dp4a` and fuses a following addition, which it does
// not do for inline PTX. Opaque operands prevent it from unpacking them in a long sum. An opaque
// zero keeps this sum at 32 bits: merged into a 64-bit sum, it would drop that sum's carry.
//@ __clutch_dot_$X$Y; X/Y/A/B/R = $SIGNS
BUILT_IN $R __clutch_dot_$X$Y(uint a, uint b) {
  uint zero = 0;
#if SM >= 61
  __asm__("" : "+r"(a), "+r"(b));
  __asm__("mov.u32 %0, 0;" : "=r"(zero));
#endif
  $A4 x = as_$A4(a);
  $B4 y = as_$B4(b);
  return zero + (uint)(x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w);
}

//@ dot; X/Y/A/B/R = $SIGNS
BUILT_IN $R dot($A4 a, $B4 b) { return __clutch_dot_$X$Y(as_uint(a), as_uint(b)); }

//@ dot_acc_sat; X/Y/A/B/R = $SIGNS
BUILT_IN $R dot_acc_sat($A4 a, $B4 b, $R sum) {
  return add_sat(__clutch_dot_$X$Y(as_uint(a), as_uint(b)), sum);
}

//@ dot_4x8packed_$X$Y_$R; X/Y/A/B/R = $SIGNS
BUILT_IN $R dot_4x8packed_$X$Y_$R(uint a, uint b) { return __clutch_dot_$X$Y(a, b); }

//@ dot_acc_sat_4x8packed_$X$Y_$R; X/Y/A/B/R = $SIGNS
BUILT_IN $R dot_acc_sat_4x8packed_$X$Y_$R(uint a, uint b, $R sum) {
  return add_sat(__clutch_dot_$X$Y(a, b), sum);
}
