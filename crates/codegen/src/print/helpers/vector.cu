#ifndef HAS_VECTOR
#define HAS_VECTOR
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector { T lane[N]; };
#endif
