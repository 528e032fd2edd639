//! Dtypes, under NumPy's names.

use crate::error::{Failure, Result};
use tensmith::DType;

/// How many of the names NumPy has without ml_dtypes. They come first.
pub const BUILT_IN: usize = 12;

pub const NAMES: &[(DType, &str)] = &[
    (DType::Bool, "bool"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::F16, "float16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::BF16, "bfloat16"),
    (DType::F8E4M3FN, "float8_e4m3fn"),
    (DType::F8E4M3FNUZ, "float8_e4m3fnuz"),
    (DType::F8E5M2, "float8_e5m2"),
    (DType::F8E5M2FNUZ, "float8_e5m2fnuz"),
    (DType::F8E8M0, "float8_e8m0fnu"),
    (DType::F6E2M3, "float6_e2m3fn"),
    (DType::F6E3M2, "float6_e3m2fn"),
    (DType::F4E2M1, "float4_e2m1fn"),
    (DType::U4, "uint4"),
    (DType::I4, "int4"),
    (DType::U2, "uint2"),
    (DType::I2, "int2"),
];

pub fn name(dtype: DType) -> Result<&'static str> {
    let found = NAMES.iter().find(|(known, _)| *known == dtype);
    found.map(|(_, name)| *name).ok_or_else(|| Failure::new("ArgumentTypeError", format!("NumPy has no {dtype}")))
}

pub fn named(name: &str) -> Result<DType> {
    NAMES.iter().find(|(_, known)| *known == name).map(|(dtype, _)| *dtype).ok_or_else(|| {
        let known: Vec<_> = NAMES.iter().map(|(_, name)| *name).collect();
        Failure::new("ArgumentTypeError", format!("the dtype {name} is not supported; expected {}", known.join(", ")))
    })
}
