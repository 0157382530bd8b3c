//@ [cl_khr_extended_bit_ops]

// Columns: the type, its signed type, its unsigned type, its width in bits.
//@ BITS = char/char/uchar/8 uchar/char/uchar/8 short/short/ushort/16 ushort/short/ushort/16
//@   int/int/uint/32 uint/int/uint/32 long/long/ulong/64 ulong/long/ulong/64

// OpenCL C takes a shift count modulo the width, so a count of zero is a special case.
//@ bitfield_insert; T/S/U/W = $BITS; N = $WIDTHS
BUILT_IN $T$N bitfield_insert($T$N base, $T$N insert, uint offset, uint count) {
  $U field_mask = count ? ($U)(($U)(($U)~0ul >> ($W - count)) << offset) : ($U)0;
  return bitselect(base, as_$T$N(($U$N)(as_$U$N(insert) << ($U)offset)), ($T$N)(($T)field_mask));
}

//@ bitfield_extract_signed; T/S/U/W = $BITS; N = $WIDTHS
BUILT_IN $S$N bitfield_extract_signed($T$N base, uint offset, uint count) {
  $S$N left_aligned = as_$S$N(($U$N)(as_$U$N(base) << ($U)($W - offset - count)));
  return count ? ($S$N)(left_aligned >> ($S)($W - count)) : ($S$N)(0);
}

//@ bitfield_extract_unsigned; T/S/U/W = $BITS; N = $WIDTHS
BUILT_IN $U$N bitfield_extract_unsigned($T$N base, uint offset, uint count) {
  $U field_mask = count ? ($U)(($U)~0ul >> ($W - count)) : ($U)0;
  return (as_$U$N(base) >> ($U)offset) & field_mask;
}

// In OpenCL C, clang's 64-bit built-in takes a 128-bit operand, so two 32-bit calls are used.
//@ bit_reverse; T/S/U/W = $BITS
BUILT_IN $T bit_reverse($T base) {
  uint high = __builtin_bitreverse32((uint)base);
  uint low = __builtin_bitreverse32((uint)((ulong)base >> 32));
  return ($T)(upsample(high, low) >> (64 - $W));
}

//@ bit_reverse; T/S/U/W = $BITS; N = $VECTORS
BUILT_IN $T$N bit_reverse($T$N base) {
#pragma unroll
  for (int i = 0; i < $N; i++) base[i] = bit_reverse(base[i]);
  return base;
}
