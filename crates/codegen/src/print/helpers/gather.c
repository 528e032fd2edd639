static inline $VECTOR gather$N($GLOBAL const void *base, $VECTOR offsets) {
  const $VECTOR none = offsets ^ offsets;
#if $N == 16 && defined(__x86_64__) && defined(__AVX512F__)
  return __builtin_ia32_gathersiv16si(none, (const void *)(unsigned long)base, offsets, -1, 1);
#elif $N == 8 && defined(__x86_64__) && defined(__AVX2__) && defined(__clang__)
  return __builtin_ia32_gatherd_d256(none, (const int *)(unsigned long)base, offsets, ~none, 1);
#elif $N == 8 && defined(__x86_64__) && defined(__AVX2__)
  return __builtin_ia32_gathersiv8si(none, (const int *)(unsigned long)base, offsets, ~none, 1);
#else
  $VECTOR words = none;
  for (int byte = 0; byte < 4 * $N; byte++)
    ((char *)&words)[byte] = (($GLOBAL const char *)base)[(long)((int *)&offsets)[byte / 4] + byte % 4];
  return words;
#endif
}
