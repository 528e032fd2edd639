#ifdef cl_arm_integer_dot_product_int8
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif
// sum plus the products of the four signed bytes of a and of b.
int dot_signed(int a, int b, int sum) {
#if defined(cl_arm_integer_dot_product_int8)
  const int total = arm_dot(as_char4(a), as_char4(b));
#elif defined(cl_khr_integer_dot_product) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
  const int total = dot_4x8packed_ss_int(as_uint(a), as_uint(b));
#else
  const int4 products = convert_int4(convert_short4(as_char4(a)) * convert_short4(as_char4(b)));
  const int total = products.x + products.y + products.z + products.w;
#endif
  return as_int(as_uint(sum) + as_uint(total));
}
