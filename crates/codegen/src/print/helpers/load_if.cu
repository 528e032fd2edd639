template <class T> __device__ __forceinline__ T load_if(const void *from, int wanted) {
  T value = {};
  if (wanted) value = *(const T *)from;
  return value;
}
