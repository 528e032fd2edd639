// With these the compiler knows that a warp agrees, or that one thread runs. It then keeps addresses in the warp's own
// registers, and does not loop over threads around each bulk copy.
__device__ __forceinline__ int warp_number() { return __shfl_sync(0xffffffff, threadIdx.x / 32, 0); }
__device__ __forceinline__ int is_elected() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}
