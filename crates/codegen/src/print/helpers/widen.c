// Each lane's two bytes, as the two halves of a word.
static inline $WORDS $NAME($PAIRS pairs) {
  $WORDS words;
#if defined(__x86_64__) && (($N == 8 && defined(__AVX2__)) || ($N == 16 && defined(__AVX512BW__)))
  __asm__("vpmov$EXTENDxbw %1, %0" : "=v"(words) : "vm"(pairs));
#elif defined(__aarch64__) && $N == 4
  __asm__("$SIGNxtl %0.8h, %1.8b" : "=w"(words) : "w"(pairs));
#else
#ifdef __OPENCL_VERSION__
  words = convert_int$N(pairs);
#else
  words = __builtin_convertvector(pairs, $WORDS);
#endif
  words = (words & 0xff) | (words & 0xff00) << 8;
  if ($IS_SIGNED) words |= (words & 0x800080) * 0x1fe;
#endif
  return words;
}
