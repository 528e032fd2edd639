//! Dtypes, under NumPy's names.

use crate::error::{Failure, Result};
use tensmith::DType;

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
