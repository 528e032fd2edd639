#ifdef __clang__
#define shuffle(a, b, Lanes, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define shuffle(a, b, Lanes, ...) __builtin_shuffle(a, b, (Lanes){__VA_ARGS__})
#endif
