template <bool b_transposed>
__device__ __forceinline__ void multiply_held$BLOCKS(const u32x4 &a, const u16 *b, $PARAMETERS) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  asm volatile("wgmma.mma_async.sync.aligned.m64n$COLUMNSk16.f32.f16.f16 {$REGISTERS}, {%$2, %$3, %$4, %$5}, %$0, 1, 1, 1, %$1;"
               : $OPERANDS
               : "l"(describe_tile(b)), "n"((int)b_transposed),
                 "r"(a.lane[0]), "r"(a.lane[1]), "r"(a.lane[2]), "r"(a.lane[3]));
#else
  f32x4 *const sums[] = {$ADDRESSES};
  #pragma unroll 1
  for (int step = 0; step < $BLOCKS * 4 * 16; step++) {
    const int block = step / 64, i = step / 16 % 4, k = step % 16;
    const u32 pair = __shfl_sync(0xffffffff, a.lane[i / 2 + k / 8 * 2], k % 8 / 2, 4);
    f32 held;
    asm("cvt.f32.f16 %0, %1;" : "=f"(held) : "h"((u16)(pair >> k % 2 * 16)));
    sums[block]->lane[i] += held * tile_element(b, b_transposed, block * 8 + threadIdx.x % 4 * 2 + i % 2, k);
  }
#endif
}
