// In each lane, sum plus the products of the halves of a and b, which were bytes. Nothing saturates.
static inline $WORDS $NAME($WORDS a, $WORDS b, $WORDS sum) {
#if defined(__x86_64__) && (($N <= 8 && defined(__AVX2__)) || defined(__AVX512BW__))
  // As one piece, so that the compiler cannot regroup the sums and run out of registers.
  $WORDS both;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(both) : "v"(a), "v"(b));
#elif defined(__x86_64__) && $N == 4
  __asm__("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+&x"(a) : "x"(b));
#elif defined(__aarch64__) && $N == 4
  $WORDS both;
  __asm__("mul %1.8h, %2.8h, %3.8h\n\tsadalp %0.4s, %1.8h" : "+w"(sum), "=&w"(both) : "w"(a), "w"(b));
#else
  sum += (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
  return sum;
}
