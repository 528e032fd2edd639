// A barrier in local memory counts arrivals and expected bytes. When all have come, its phase flips.
__device__ __forceinline__ unsigned local_address(const void *p) { return (unsigned)__cvta_generic_to_shared(p); }
__device__ __forceinline__ void count_arrivals(void *barrier, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(local_address(barrier)), "r"(count) : "memory");
}
__device__ __forceinline__ void await_phase(void *barrier, int phase) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
               :: "r"(local_address(barrier)), "r"(phase) : "memory");
}
__device__ __forceinline__ void arrive(void *barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(local_address(barrier)) : "memory");
}
__device__ __forceinline__ void arrive_in_group(void *barrier, int rank) {
  asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; }"
               :: "r"(local_address(barrier)), "r"(rank) : "memory");
}
__device__ __forceinline__ void expect_bytes(void *barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(local_address(barrier)), "r"(bytes) : "memory");
}
__device__ __forceinline__ void expect_copies(void *barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" :: "r"(local_address(barrier)) : "memory");
}
struct alignas(64) TileMap { unsigned long long bits[16]; };
__device__ __forceinline__ void prefetch_map(const TileMap &map) {
  if (threadIdx.x == 32) asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}
__device__ __forceinline__ void copy_tile(void *to, void *barrier, const TileMap &map, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4, %5}], [%1];"
               :: "r"(local_address(to)), "r"(local_address(barrier)), "l"(&map), "r"(x), "r"(y), "r"(z) : "memory");
}
__device__ __forceinline__ void copy_tile_to_pair(void *to, void *barrier, const TileMap &map, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
               "[%0], [%2, {%3, %4, %5}], [%1], %6;"
               :: "r"(local_address(to)), "r"(local_address(barrier)), "l"(&map), "r"(x), "r"(y), "r"(z), "h"((unsigned short)3)
               : "memory");
}
