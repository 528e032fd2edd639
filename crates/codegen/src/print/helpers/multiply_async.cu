template <bool a_transposed, bool b_transposed>
__device__ __forceinline__ void multiply_async$BLOCKS(const u16 *a, const u16 *b, $PARAMETERS) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  asm volatile("wgmma.mma_async.sync.aligned.m64n$COLUMNSk16.f32.f16.f16 {$REGISTERS}, %$0, %$1, 1, 1, 1, %$2, %$3;"
               : $OPERANDS
               : "l"(describe_tile(a)), "l"(describe_tile(b)), "n"((int)a_transposed), "n"((int)b_transposed));
#else
  f32x4 *const sums[] = {$ADDRESSES};
  const int row = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  #pragma unroll 1
  for (int step = 0; step < $BLOCKS * 4 * 16; step++) {
    const int block = step / 64, i = step / 16 % 4, k = step % 16;
    sums[block]->lane[i] += tile_element(a, a_transposed, row + i / 2 * 8, k) *
                            tile_element(b, b_transposed, block * 8 + column + i % 2, k);
  }
#endif
}
