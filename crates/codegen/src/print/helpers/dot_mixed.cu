// sum plus the products of the four unsigned bytes of a and the four signed ones of b.
static __device__ __forceinline__ int dot_mixed(int a, int b, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
