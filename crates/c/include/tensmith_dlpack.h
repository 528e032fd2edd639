/* The part of DLPack (https://github.com/dmlc/dlpack) that libtensmith takes and gives.
 *
 * The real dlpack.h is used if it was included first or is on the include path as <dlpack/dlpack.h>. Otherwise these
 * declarations, which have its layout, stand in for it. Define TENSMITH_OWN_DLPACK to skip the search.
 */
#ifndef TENSMITH_DLPACK_H
#define TENSMITH_DLPACK_H

#if !defined(DLPACK_DLPACK_H_) && !defined(TENSMITH_OWN_DLPACK) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

/* kDLBool, which a dlpack.h from before 0.8 lacks. */
#define TENSMITH_DL_BOOL 6

#ifndef DLPACK_DLPACK_H_
#include <stdint.h>

typedef enum { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = TENSMITH_DL_BOOL } DLDataTypeCode;

typedef struct {
    DLDeviceType device_type;
    int32_t device_id;
} DLDevice;

typedef struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} DLDataType;

typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    /* In elements. Null means dense and row-major. */
    int64_t *strides;
    uint64_t byte_offset;
} DLTensor;
#endif

#endif
