#ifdef cl_qcom_dot_product8
#pragma OPENCL EXTENSION cl_qcom_dot_product8 : enable
#endif
// sum plus the products of the four unsigned bytes of a and the four signed ones of b.
int dot_mixed(int a, int b, int sum) {
#if defined(cl_qcom_dot_product8)
  return qcom_dot8_acc(as_uint(b), as_uint(a), sum);
#elif defined(cl_khr_integer_dot_product) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
  return as_int(as_uint(sum) + as_uint(dot_4x8packed_us_int(as_uint(a), as_uint(b))));
#elif defined(__NV_CL_C_VERSION) && NVIDIA_SM >= 61
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
#else
  const int4 products = convert_int4(as_uchar4(a)) * convert_int4(as_char4(b));
  return as_int(as_uint(sum) + as_uint(products.x + products.y + products.z + products.w));
#endif
}
