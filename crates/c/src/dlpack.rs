//! DLPack's tensors, laid out as in `dlpack.h`.

use crate::status::{Failure, Result, TensmithStatus};
use std::ffi::c_void;
use std::slice;
use tensmith_plan::{DType, MAX_RANK, Tensor};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DLDevice {
    device_type: i32,
    device_id: i32,
}

const CPU: i32 = 1;
/// Memory that CUDA has pinned is still the host's.
const CUDA_HOST: i32 = 3;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct DLDataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DLTensor {
    data: *mut c_void,
    device: DLDevice,
    ndim: i32,
    dtype: DLDataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

impl From<DType> for DLDataType {
    fn from(dtype: DType) -> Self {
        let code = match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 | DType::I4 | DType::I2 => 0,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 | DType::U4 | DType::U2 => 1,
            DType::F16 | DType::F32 | DType::F64 => 2,
            DType::BF16 => 4,
            DType::Bool => 6,
            DType::F8E4M3FN => 10,
            DType::F8E4M3FNUZ => 11,
            DType::F8E5M2 => 12,
            DType::F8E5M2FNUZ => 13,
            DType::F8E8M0 => 14,
            DType::F6E2M3 => 15,
            DType::F6E3M2 => 16,
            DType::F4E2M1 => 17,
        };
        Self { code, bits: dtype.bits() as u8, lanes: 1 }
    }
}

impl DLDataType {
    fn known(self) -> Option<DType> {
        use DType::*;
        let plain = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64];
        plain
            .into_iter()
            .chain([BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0])
            .find(|&dtype| self == dtype.into())
    }
}

/// A caller's tensor whose description makes sense. Its elements have not been read.
pub(crate) struct Given {
    pub dtype: DType,
    pub shape: Vec<usize>,
    first: *const u8,
    /// In bytes.
    strides: Vec<isize>,
}

impl Given {
    /// # Safety
    /// The tensor's `shape` and `strides` must each be null or hold `ndim` values.
    pub unsafe fn new(name: &str, tensor: DLTensor) -> Result<Self> {
        let wrong = |what: String| Failure::new(TensmithStatus::Input, format!("input {name:?} {what}"), None);
        let DLTensor { data, device: DLDevice { device_type, .. }, ndim, dtype, .. } = tensor;
        if !matches!(device_type, CPU | CUDA_HOST) {
            return Err(wrong(format!("is on a device of DLPack type {device_type}; expected host memory (kDLCPU)")));
        }
        let DLDataType { code, bits, lanes } = dtype;
        let unknown = || wrong(format!("has DLPack code {code}, {bits} bits and {lanes} lanes, which no model takes"));
        let dtype = dtype.known().ok_or_else(unknown)?;
        let rank = usize::try_from(ndim).ok().filter(|&rank| rank <= MAX_RANK);
        let rank = rank.ok_or_else(|| wrong(format!("has {ndim} axes; expected 0 to {MAX_RANK}")))?;
        let values = |list: *const i64| match rank {
            0 => Some(&[][..]),
            // SAFETY: the caller's promise.
            _ => (!list.is_null()).then(|| unsafe { slice::from_raw_parts(list, rank) }),
        };

        let extents = values(tensor.shape).ok_or_else(|| wrong("has a null shape".into()))?;
        let size = |&extent: &i64| usize::try_from(extent).map_err(|_| wrong(format!("has an extent of {extent}")));
        let shape = extents.iter().map(size).collect::<Result<Vec<_>>>()?;
        let bytes = Tensor::byte_len(dtype, &shape).map_err(tensmith_runtime::Error::from)?;
        if data.is_null() && bytes > 0 {
            return Err(wrong("has null data".into()));
        }
        let strides = values(tensor.strides).map_or_else(|| dense_strides(extents), <[_]>::to_vec);
        let strides = strides.into_iter().map(|stride| (stride as isize).wrapping_mul(dtype.size() as isize)).collect();
        let first = data.cast_const().cast::<u8>().wrapping_add(tensor.byte_offset as usize);
        Ok(Self { dtype, shape, first, strides })
    }

    /// Copies the elements, in row-major order, to a tensor of this dtype and shape.
    ///
    /// # Safety
    /// Every element that the caller described must be readable, and lie outside `to`.
    pub unsafe fn copy_to(&self, to: &mut Tensor) {
        if to.is_empty() {
            return;
        }
        // The innermost axes that are dense are copied in one piece.
        let (mut outer, mut piece) = (self.shape.len(), self.dtype.size());
        while outer > 0 && (self.shape[outer - 1] == 1 || self.strides[outer - 1] == piece as isize) {
            outer -= 1;
            piece *= self.shape[outer];
        }
        let (mut index, mut from) = (vec![0; outer], self.first);
        for bytes in to.bytes_mut().chunks_exact_mut(piece) {
            // SAFETY: these are the caller's elements at `index`.
            bytes.copy_from_slice(unsafe { slice::from_raw_parts(from, piece) });
            for axis in (0..outer).rev() {
                index[axis] += 1;
                from = from.wrapping_offset(self.strides[axis]);
                if index[axis] < self.shape[axis] {
                    break;
                }
                from = from.wrapping_offset(self.strides[axis].wrapping_mul(-(index[axis] as isize)));
                index[axis] = 0;
            }
        }
        if self.dtype == DType::Bool {
            to.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }
}

fn dense_strides(shape: &[i64]) -> Vec<i64> {
    let after = |axis: usize| shape[axis + 1..].iter().fold(1i64, |stride, &extent| stride.saturating_mul(extent));
    (0..shape.len()).map(after).collect()
}

/// Descriptions of host tensors, for C to read.
#[derive(Default)]
pub(crate) struct Views {
    pub tensors: Vec<DLTensor>,
    /// The shapes and strides that they point to.
    lists: Vec<Vec<i64>>,
}

impl Views {
    /// They are valid for as long as `tensors` are left alone.
    pub fn of(tensors: &mut [Tensor]) -> Self {
        let mut views = Self::default();
        for tensor in tensors {
            let shape: Vec<_> = tensor.shape().iter().map(|&extent| extent as i64).collect();
            let strides = dense_strides(&shape);
            views.tensors.push(DLTensor {
                data: if tensor.is_empty() { std::ptr::null_mut() } else { tensor.bytes_mut().as_mut_ptr().cast() },
                device: DLDevice { device_type: CPU, device_id: 0 },
                ndim: shape.len() as i32,
                dtype: tensor.dtype().into(),
                shape: shape.as_ptr(),
                strides: strides.as_ptr(),
                byte_offset: 0,
            });
            views.lists.extend([shape, strides]);
        }
        views
    }
}
