// Floats are truncated, and held to the range of a byte. From sm_86 on, a pair takes one instruction.
static __device__ __forceinline__ int one_$BYTE(float x) {
  int y;
  asm("cvt.rzi.sat.$PTX.f32 %0, %1;" : "=r"(y) : "f"(x));
  return y;
}
static __device__ __forceinline__ unsigned four_$BYTE(float a, float b, float c, float d) {
#if __CUDA_ARCH__ >= 750
  unsigned word = 0;
  asm("cvt.pack.sat.$PTX.s32.b32 %0, %2, %1, %0;" : "+r"(word) : "r"((int)c), "r"((int)d));
  asm("cvt.pack.sat.$PTX.s32.b32 %0, %2, %1, %0;" : "+r"(word) : "r"((int)a), "r"((int)b));
  return word;
#else
  return __byte_perm(__byte_perm(one_$BYTE(a), one_$BYTE(b), 0x40), __byte_perm(one_$BYTE(c), one_$BYTE(d), 0x40), 0x5410);
#endif
}
