// Writes a vector around the caches, so that its line is not read first. Other threads see it after `end_streams`.
#define stream(to, vector) \
  if ((unsigned long)(to) % sizeof(vector)) __builtin_memcpy(to, &(vector), sizeof(vector)); \
  else __asm__("vmovntps %1, %0" : "=m"(*(char (*)[sizeof(vector)])(to)) : "v"(vector))
#define end_streams() __asm__ volatile("sfence" ::: "memory")
