// The value lists that the other files expand. `templates.rs` describes the syntax.

//@ VECTORS = 2 3 4 8 16
//@ WIDTHS = - $VECTORS
//@ MODES = - _rte _rtz _rtp _rtn

// An unqualified pointer is private before OpenCL C 2.0, and generic since.
//@ SPACES = - __global __local

// Columns: the type, the type in which its arithmetic wraps, its minimum and its maximum.
//@ NARROW_INTEGERS = char/uint/CHAR_MIN/CHAR_MAX uchar/uint/0/UCHAR_MAX
//@   short/uint/SHRT_MIN/SHRT_MAX ushort/uint/0/USHRT_MAX
//@   int/uint/INT_MIN/INT_MAX uint/uint/0/UINT_MAX
//@ INTEGERS = $NARROW_INTEGERS long/ulong/LONG_MIN/LONG_MAX ulong/ulong/0/ULONG_MAX
//@ FLOATS = half/float/-INFINITY/INFINITY float/float/-INFINITY/INFINITY
//@   double/double/-INFINITY/INFINITY
//@ NUMBERS = $INTEGERS $FLOATS

//@ ARITHMETIC = add min max mul
//@ BITWISE = and or xor
