static inline f32x$N from_half$N(u16x$N h) { f32x$N x; __asm__("vcvtph2ps %1, %0" : "=x"(x) : "xm"(h)); return x; }
static inline u16x$N to_half$N(f32x$N x) { u16x$N h; __asm__("vcvtps2ph $0, %1, %0" : "=x"(h) : "x"(x)); return h; }
