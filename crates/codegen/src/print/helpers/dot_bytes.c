// In each lane, sum plus the products of the four bytes of a and b. On x86 those of a are unsigned.
static inline $WORDS $NAME($WORDS a, $WORDS b, $WORDS sum) {
#if defined(__OPENCL_VERSION__) && !($N == 16 && defined(__AVX512BW__))
  for (int i = 0; i < 32; i += 8) sum += (a >> i & 255) * (b << (24 - i) >> 24);
#elif defined(__aarch64__)
  __asm__(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#elif $N == 16
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
  return sum;
}
