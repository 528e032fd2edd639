// For sm_90, CUDA 13.0 assembles max(max(y, x), -x) without the minus sign. It keeps ~(x - 1).
__device__ __forceinline__ int negate(int x) {
  asm("add.s32 %0, %0, -1; not.b32 %0, %0;" : "+r"(x));
  return x;
}
