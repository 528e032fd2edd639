__device__ __forceinline__ void copy_async(void *to, const void *from, int wanted) {
  // With a source size of zero, nothing is read and the target is filled with zeros.
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(wanted ? 16 : 0) : "memory");
}
