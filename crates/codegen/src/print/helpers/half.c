#if defined(__F16C__)
typedef int half_lanes __attribute__((vector_size(16)));
static inline f32 from_half(u16 h) { f32 x; __asm__("vcvtph2ps %1, %0" : "=x"(x) : "x"((half_lanes){h})); return x; }
static inline u16 to_half(f32 x) { half_lanes h; __asm__("vcvtps2ph $0, %1, %0" : "=x"(h) : "x"(x)); return h[0]; }
#elif defined(__aarch64__)
static inline f32 from_half(u16 h) { return (union { u16 bits; __fp16 value; }){h}.value; }
static inline u16 to_half(f32 x) { return (union { __fp16 value; u16 bits; }){x}.bits; }
#else
typedef union { f32 value; unsigned bits; } float_bits;
static inline f32 from_half(u16 h) {
  float_bits x = {.bits = (h & 0x7fffu) << 13};
  if ((h & 0x7c00) == 0x7c00) x.bits |= 0x7f800000; else x.value *= 0x1p112f;
  x.bits |= (h & 0x8000u) << 16;
  return x.value;
}
static inline u16 to_half(f32 value) {
  float_bits x = {value};
  const unsigned sign = x.bits >> 16 & 0x8000;
  x.bits &= 0x7fffffff;
  if (x.bits > 0x7f800000) return sign | 0x7e00;
  if (x.value >= 65520.0f) return sign | 0x7c00;
  // Adding a half leaves a subnormal's rounded bits at the bottom.
  if (x.value < 0x1p-14f) return sign | ((float_bits){x.value + 0.5f}.bits & 0x7ff);
  return sign | (x.bits - 0x38000000 + 0xfff + (x.bits >> 13 & 1)) >> 13;
}
#endif
