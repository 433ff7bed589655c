// What generated pointwise kernels call. A float16 is held as its bits, since only loading and storing it is core OpenCL.

float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }

#define DEFINE_TO_HALF(type)               \
  ushort half_from_##type(type x) {        \
    ushort bits;                           \
    vstore_half_rte(x, 0, (half*)&bits);   \
    return bits;                           \
  }

// As `convert` in base/numbers.h.
#define TO_INTEGER(type, lowest, highest, x) \
  ((x) >= 0x1p63f ? (type)(highest) : (x) >= -0x1p63f ? (type)(long)(x) : (type)(lowest))
#define TO_ULONG(x) ((x) >= 0x1p63f && (x) < 0x1p64f ? (ulong)(x) : TO_INTEGER(ulong, 0, ULONG_MAX, x))

ulong unsigned_power(ulong base, ulong exponent) {
  ulong result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

long signed_power(long base, long exponent) {
  return exponent >= 0 || base == 1 || base == -1 ? unsigned_power(base, exponent) : 0;
}
