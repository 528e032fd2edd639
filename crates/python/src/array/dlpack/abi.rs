//! The structures of DLPack 1.1, and those from before it had versions.

use std::ffi::{CStr, c_void};
use tensmith::DType;

pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;
/// Host memory that CUDA has pinned.
pub const CUDA_HOST: i32 = 3;
pub const CUDA_MANAGED: i32 = 13;

pub const READ_ONLY: u64 = 1;
pub const IS_COPIED: u64 = 2;

/// Each dtype's code. One that is narrower than a byte is left out, since DLPack packs those.
pub const CODES: &[(DType, u8)] = &[
    (DType::I8, 0),
    (DType::I16, 0),
    (DType::I32, 0),
    (DType::I64, 0),
    (DType::U8, 1),
    (DType::U16, 1),
    (DType::U32, 1),
    (DType::U64, 1),
    (DType::F16, 2),
    (DType::F32, 2),
    (DType::F64, 2),
    (DType::BF16, 4),
    (DType::Bool, 6),
    (DType::F8E4M3FN, 10),
    (DType::F8E4M3FNUZ, 11),
    (DType::F8E5M2, 12),
    (DType::F8E5M2FNUZ, 13),
    (DType::F8E8M0, 14),
];

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tensor {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub ndim: i32,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub shape: *const i64,
    /// In elements. Null means row-major.
    pub strides: *const i64,
    pub byte_offset: u64,
}

#[repr(C)]
pub struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
pub struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// A tensor with the means to free it.
pub trait Managed: Sized + 'static {
    /// Of its capsule. Whoever takes the tensor renames that to `USED`, and must then call the deleter.
    const NAME: &CStr;
    const USED: &CStr;

    fn new(tensor: Tensor, flags: u64, deleter: unsafe extern "C" fn(*mut Self)) -> Self;
    /// With its flags. `None` if it is of a major version whose layout is unknown.
    fn tensor(&self) -> Option<(Tensor, u64)>;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";

    fn new(tensor: Tensor, _: u64, deleter: unsafe extern "C" fn(*mut Self)) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter: Some(deleter) }
    }

    fn tensor(&self) -> Option<(Tensor, u64)> {
        Some((self.tensor, 0))
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";

    fn new(tensor: Tensor, flags: u64, deleter: unsafe extern "C" fn(*mut Self)) -> Self {
        Self { version: [1, 1], context: std::ptr::null_mut(), deleter: Some(deleter), flags, tensor }
    }

    fn tensor(&self) -> Option<(Tensor, u64)> {
        if self.version[0] == 1 { Some((self.tensor, self.flags)) } else { None }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}
