// sum + a.x * b0 + a.y * b1 + a.z * b2 + a.w * b3, in half arithmetic where the device has it, and else rounded alike.
ushort4 half_products(ushort4 a, ushort4 b0, ushort4 b1, ushort4 b2, ushort4 b3, ushort4 sum) {
#if defined(cl_khr_fp16) && !defined(NO_HALVES)
  const half4 x = as_half4(a);
  return as_ushort4(as_half4(sum) + x.x * as_half4(b0) + x.y * as_half4(b1) + x.z * as_half4(b2) + x.w * as_half4(b3));
#else
  const float4 x = from_half4(a);
  sum = to_half4(from_half4(sum) + x.x * from_half4(b0));
  sum = to_half4(from_half4(sum) + x.y * from_half4(b1));
  sum = to_half4(from_half4(sum) + x.z * from_half4(b2));
  return to_half4(from_half4(sum) + x.w * from_half4(b3));
#endif
}
