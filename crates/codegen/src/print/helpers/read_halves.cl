#if defined(cl_khr_fp16) && !defined(NO_HALVES)
#define read_halves(image, at) as_ushort4(read_imageh(image, at))
#else
#define read_halves(image, at) to_half4(read_imagef(image, at))
#endif
