#if defined(cl_khr_fp16) && !defined(NO_HALVES)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
float$N from_half$N(ushort$N h) { return convert_float$N(as_half$N(h)); }
ushort$N to_half$N(float$N x) { return as_ushort$N(convert_half$N_rte(x)); }
#else
float$N from_half$N(ushort$N h) { return vload_half$N(0, (const half *)&h); }
ushort$N to_half$N(float$N x) { ushort$N h; vstore_half$N_rte(x, 0, (half *)&h); return h; }
#endif
