// As base/hash.h and RandomAttrs define it.

#define GOLDEN 0x9e3779b97f4a7c15UL

ulong mix_bits(ulong x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9UL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebUL;
  return x ^ (x >> 31);
}

kernel void random_uniform(IN(ulong, seed), OUT(float, y), int count, ulong stream) {
  const int i = get_global_id(0);
  if (i >= count) return;
  const ulong start = mix_bits(mix_bits(seed[seed_at] + GOLDEN) ^ stream);
  y[y_at + i] = (float)(uint)(mix_bits(start + i * GOLDEN) >> 40) * 0x1p-24f;
}
