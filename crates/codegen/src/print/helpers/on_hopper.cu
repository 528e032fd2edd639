#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define on_hopper(instruction) asm volatile(instruction ::: "memory")
// A tile in 128-byte swizzle: 8,192 bytes between blocks of 64 along the free axis, and 1,024 between groups of 8 rows.
__device__ __forceinline__ unsigned long long describe_tile(const u16 *start) {
  // In a cluster, an address holds its group's rank above the 18 bits that a description takes.
  return ((unsigned)__cvta_generic_to_shared(start) & 0x3FFFF) >> 4 | 512ULL << 16 | 64ULL << 32 | 1ULL << 62;
}
#else
// Built for any target but sm_90a, the same source still gives the right result, slowly. One item frees a stage for its
// whole warp, so the warp must still meet where the instructions would have made it.
#define on_hopper(instruction) __syncwarp()
__device__ __forceinline__ f32 tile_element(const u16 *start, bool transposed, int x, int k) {
  const unsigned offset = 2 * (transposed ? (x / 64 * 64 + k) * 64 + x % 64 : x * 64 + k);
  const unsigned address = (unsigned)__cvta_generic_to_shared(start) + offset;
  f32 value;
  asm volatile("{ .reg .b16 h; ld.shared.b16 h, [%1]; cvt.f32.f16 %0, h; }"
               : "=f"(value) : "r"(address ^ (address >> 3 & 0x70)) : "memory");
  return value;
}
#endif
