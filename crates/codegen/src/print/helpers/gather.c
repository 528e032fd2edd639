// Each lane's low bytes are the element at its byte offset. No word is read from past `last`.
static inline $VECTOR gather$N($GLOBAL const void *base, $VECTOR offsets, int last) {
  typedef $VECTOR window __attribute__((aligned(1)));
  const $VECTOR none = offsets ^ offsets;
#if defined(__x86_64__) && (($N == 16 && defined(__AVX512F__)) || ($N == 8 && defined(__AVX2__)))
  // Lanes that lie close together, as a resize's do, take two loads and a permutation, which is several times faster.
  int start = offsets[0];
  start = offsets[1] < start ? offsets[1] : start;
  start = offsets[2] < start ? offsets[2] : start;
  start = offsets[3] < start ? offsets[3] : start;
  const $VECTOR near = offsets - start, far = near & -8 * $N;
#if $N == 16
  const int spread = __builtin_ia32_cmpd512_mask(far, none, 4, -1);
#else
  typedef float signs __attribute__((vector_size(32)));
  const int spread = __builtin_ia32_movmskps256((signs)(far != none));
#endif
  if (__builtin_expect(!spread && start <= last - (8 * $N - 4), 1)) {
    $GLOBAL const window *const words = ($GLOBAL const window *)(($GLOBAL const char *)base + start);
#if !defined(__clang__)
    return __builtin_shuffle(words[0], words[1], near >> 2) >> (near & 3) * 8;
#elif $N == 16
    return __builtin_ia32_vpermi2vard512(words[0], near >> 2, words[1]) >> (near & 3) * 8;
#else
    const $VECTOR low = __builtin_ia32_permvarsi256(words[0], near >> 2), is_low = near < 32;
    return ((low & is_low) | (__builtin_ia32_permvarsi256(words[1], near >> 2) & ~is_low)) >> (near & 3) * 8;
#endif
  }
#endif
  // A narrow element near the array's end comes from the last whole word, shifted down.
  const $VECTOR skipped = (offsets - last) & (offsets > last), starts = offsets - skipped;
#if $N == 16 && defined(__x86_64__) && defined(__AVX512F__)
  const $VECTOR found = __builtin_ia32_gathersiv16si(none, (const void *)(unsigned long)base, starts, -1, 1);
#elif $N == 8 && defined(__x86_64__) && defined(__AVX2__) && defined(__clang__)
  const $VECTOR found = __builtin_ia32_gatherd_d256(none, (const int *)(unsigned long)base, starts, ~none, 1);
#elif $N == 8 && defined(__x86_64__) && defined(__AVX2__)
  const $VECTOR found = __builtin_ia32_gathersiv8si(none, (const int *)(unsigned long)base, starts, ~none, 1);
#else
  $VECTOR found = none;
  for (int byte = 0; byte < 4 * $N; byte++)
    ((char *)&found)[byte] = (($GLOBAL const char *)base)[(long)((const int *)&starts)[byte / 4] + byte % 4];
#endif
  return found >> skipped * 8;
}
