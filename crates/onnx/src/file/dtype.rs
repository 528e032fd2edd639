//! ONNX's numbers for element types.

use crate::error::{Error, Result};
use tensmith_plan::DType::{self, *};

const SUPPORTED: [(i32, DType); 25] = [
    (1, F32),
    (2, U8),
    (3, I8),
    (4, U16),
    (5, I16),
    (6, I32),
    (7, I64),
    (9, Bool),
    (10, F16),
    (11, F64),
    (12, U32),
    (13, U64),
    (16, BF16),
    (17, F8E4M3FN),
    (18, F8E4M3FNUZ),
    (19, F8E5M2),
    (20, F8E5M2FNUZ),
    (21, U4),
    (22, I4),
    (23, F4E2M1),
    (24, F8E8M0),
    (25, U2),
    (26, I2),
    (27, F6E2M3),
    (28, F6E3M2),
];

pub fn code(dtype: DType) -> i32 {
    SUPPORTED.iter().find(|(_, known)| *known == dtype).map_or(0, |(code, _)| *code)
}

pub fn from_code(code: impl Into<i64>) -> Result<DType> {
    let code = code.into();
    SUPPORTED.iter().find(|(known, _)| i64::from(*known) == code).map(|(_, dtype)| *dtype).ok_or_else(|| {
        let name = match code {
            0 => return Error::new("no dtype is given"),
            8 => "string",
            14 | 15 => "complex",
            _ => &format!("number {code}"),
        };
        Error::new(format!("the dtype {name} is not supported"))
            .with_help("the dtypes are bool, integers of 2 to 64 bits, and floats of 4 to 64 bits")
    })
}
