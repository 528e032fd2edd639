// In each lane, sum plus the products of the four unsigned bytes of a and the four of b, which are from -64 to 64.
static inline $WORDS $NAME($WORDS a, $WORDS b, $WORDS sum) {
  // As one piece, so that the compiler cannot regroup the sums and run out of registers.
  $WORDS part, ones = 0x10001 - ($WORDS){0};
  __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
          : "+v"(sum), "=&v"(part)
          : "v"(a), "v"(b), "v"(ones));
  return sum;
}
