// Follows a user's source. The mangled name of tensmith_answer<decltype(tensmith_signature(&kernel))> holds a number
// for each of the kernel's parameters. Every name is prefixed, as the user's macros are still defined.
#line 1 "tensmith_signatures.cu"
struct __half;
struct __nv_bfloat16;

// Bits 0 to 5 are a position among the scalars, from 1, and bits 8 to 15 are the lanes. A struct has zero.
template <class tensmith_T> struct tensmith_element { static const long long tensmith_code = 0; };
template <class tensmith_T> struct tensmith_element<volatile tensmith_T> : tensmith_element<tensmith_T> {};
#define TENSMITH_ONE(type, scalar, lanes) \
  template <> struct tensmith_element<type> { static const long long tensmith_code = scalar | lanes << 8; };
#define TENSMITH_ALL(type, vector, scalar) \
  TENSMITH_ONE(type, scalar, 1) TENSMITH_ONE(vector##1, scalar, 1) TENSMITH_ONE(vector##2, scalar, 2) \
  TENSMITH_ONE(vector##3, scalar, 3) TENSMITH_ONE(vector##4, scalar, 4)
TENSMITH_ONE(char, 1, 1)
TENSMITH_ALL(signed char, char, 1)
TENSMITH_ALL(unsigned char, uchar, 2)
TENSMITH_ALL(short, short, 3)
TENSMITH_ALL(unsigned short, ushort, 4)
TENSMITH_ALL(int, int, 5)
TENSMITH_ALL(unsigned, uint, 6)
TENSMITH_ALL(long, long, 7)
TENSMITH_ALL(long long, longlong, 7)
TENSMITH_ALL(unsigned long, ulong, 8)
TENSMITH_ALL(unsigned long long, ulonglong, 8)
TENSMITH_ALL(float, float, 9)
TENSMITH_ALL(double, double, 10)
TENSMITH_ONE(__half, 11, 1)
TENSMITH_ONE(__nv_bfloat16, 12, 1)
TENSMITH_ONE(bool, 13, 1)

// Bit 6 is for const, bit 7 for a pointer, and a value's size starts at bit 16.
template <class tensmith_T> struct tensmith_parameter {
  static const long long tensmith_code = sizeof(tensmith_T) << 16 | tensmith_element<tensmith_T>::tensmith_code;
};
template <class tensmith_T> struct tensmith_parameter<tensmith_T *> {
  static const long long tensmith_code = 128 | tensmith_element<tensmith_T>::tensmith_code;
};
template <class tensmith_T> struct tensmith_parameter<const tensmith_T *> {
  static const long long tensmith_code = 192 | tensmith_element<tensmith_T>::tensmith_code;
};

template <long long...> struct tensmith_codes {};
// A call passes over functions of the same name that give a value, such as CUDA's own `norm`.
template <class... tensmith_T>
__device__ tensmith_codes<tensmith_parameter<tensmith_T>::tensmith_code...> tensmith_signature(void (*)(tensmith_T...));
template <class> __global__ void tensmith_answer() {}
