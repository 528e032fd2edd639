// Keeps the compiler from moving a register's uses past the signals of an asynchronous multiply.
__device__ __forceinline__ void pin(Vector<float, 4> &x) {
  asm volatile("" : "+f"(x.lane[0]), "+f"(x.lane[1]), "+f"(x.lane[2]), "+f"(x.lane[3]) :: "memory");
}
__device__ __forceinline__ void pin(Vector<unsigned, 4> &x) {
  asm volatile("" : "+r"(x.lane[0]), "+r"(x.lane[1]), "+r"(x.lane[2]), "+r"(x.lane[3]) :: "memory");
}
