// Floats are truncated, and held to the range of a byte.
#define one_$BYTE convert_$CHAR_sat
uint four_$BYTE(float a, float b, float c, float d) {
#if defined(__NV_CL_C_VERSION) && NVIDIA_SM >= 75
  uint word = 0;
  asm("cvt.pack.sat.$PTX.s32.b32 %0, %2, %1, %0;" : "+r"(word) : "r"((int)c), "r"((int)d));
  asm("cvt.pack.sat.$PTX.s32.b32 %0, %2, %1, %0;" : "+r"(word) : "r"((int)a), "r"((int)b));
  return word;
#else
  return as_uint(convert_$CHAR4_sat((float4)(a, b, c, d)));
#endif
}
