//! A capsule as an array.

use super::abi::{self, Legacy, Managed, Versioned};
use crate::array::convert::Take;
use crate::array::{Object, PyArray};
use crate::blocking::brief;
use crate::error::{Failure, Result};
use pyo3::ffi;
use pyo3::prelude::*;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use tensmith::{Array, DType, Device, Tensor};

const MAX_AXES: i32 = 64;

/// Frees another library's tensor. It is a Python object so that this happens with the GIL, which most deleters take,
/// and never on a thread that holds one of our locks.
#[pyclass(frozen)]
struct Owner(Box<dyn Fn() + Send + Sync>);

impl Drop for Owner {
    fn drop(&mut self) {
        (self.0)();
    }
}

struct Memory {
    address: usize,
    len: usize,
    _owner: AssertUnwindSafe<Py<Owner>>,
}

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these are the bytes that the producer described, and the owner keeps them. The user is told not to
        // write them during a call.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len) }
    }
}

fn refuse(cause: impl Into<String>) -> Failure {
    Failure::new("SharingError", cause)
}

/// Gives the tensor, its flags and its owner, if the capsule is of this kind. One that is refused frees its own tensor.
fn consume<M: Managed>(capsule: &Object) -> Result<Option<(abi::Tensor, u64, Py<Owner>)>> {
    // SAFETY: the first call takes any object. By the protocol, a capsule of this name points to an `M`, whose deleter
    // is ours to call once after the renaming, and whose first fields are the same in every version.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule.as_ptr(), M::NAME.as_ptr()) != 1 {
            return Ok(None);
        }
        let managed = ffi::PyCapsule_GetPointer(capsule.as_ptr(), M::NAME.as_ptr()).cast::<M>();
        let (tensor, flags) =
            (*managed).tensor().ok_or_else(|| refuse("the tensor is of a version of DLPack other than 1"))?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED.as_ptr());
        let (deleter, address) = ((*managed).deleter(), managed.expose_provenance());
        let delete = move || _ = deleter.map(|deleter| deleter(std::ptr::with_exposed_provenance_mut(address)));
        Ok(Some((tensor, flags, Py::new(capsule.py(), Owner(Box::new(delete)))?)))
    }
}

/// Where a tensor's elements lie.
struct Layout {
    dtype: DType,
    shape: Vec<usize>,
    /// Absent if it is dense and row-major.
    strides: Option<Vec<i64>>,
    /// The elements from the lowest address to the highest, and how many of those come before its first.
    span: usize,
    before: usize,
}

impl Layout {
    fn of(tensor: &abi::Tensor) -> Result<Self> {
        let &abi::Tensor { code, bits, lanes, ndim, .. } = tensor;
        let fits = |&&(dtype, known): &&(DType, u8)| (known, 8 * dtype.size(), 1) == (code, bits.into(), lanes);
        let &(dtype, _) = abi::CODES.iter().find(fits).ok_or_else(|| {
            refuse(format!("no dtype is DLPack's type of code {code}, with {bits} bits and {lanes} lanes"))
        })?;
        if !(0..=MAX_AXES).contains(&ndim) || (ndim > 0 && tensor.shape.is_null()) {
            return Err(refuse(format!("the tensor claims {ndim} axes, and has no such shape")));
        }
        let list = |at: *const i64| {
            // SAFETY: by the protocol, each that is not null has `ndim` numbers.
            (ndim > 0 && !at.is_null()).then(|| unsafe { std::slice::from_raw_parts(at, ndim as usize) })
        };
        let extents = list(tensor.shape).unwrap_or_default();
        let too_large = || refuse(format!("the shape {extents:?} or its strides are out of range"));
        let shape: Vec<usize> =
            extents.iter().map(|&it| it.try_into()).collect::<std::result::Result<_, _>>().map_err(|_| too_large())?;
        if shape.contains(&0) {
            return Ok(Self { dtype, shape, strides: None, span: 0, before: 0 });
        }
        let (mut dense, mut is_dense, mut low, mut high) = (1i128, true, 0i128, 0i128);
        for (axis, &extent) in extents.iter().enumerate().rev().filter(|(_, extent)| **extent > 1) {
            let stride = list(tensor.strides).map_or(dense, |strides| strides[axis].into());
            *if stride < 0 { &mut low } else { &mut high } += stride * i128::from(extent - 1);
            is_dense &= stride == dense;
            dense *= i128::from(extent);
            if dense.max(high - low) > (isize::MAX / 8) as i128 {
                return Err(too_large());
            }
        }
        // An axis of one element may have any stride, and none of those has been checked.
        let used = |(&stride, &extent): (&i64, &i64)| if extent > 1 { stride } else { 0 };
        let strides = list(tensor.strides).filter(|_| !is_dense).map(|all| all.iter().zip(extents).map(used).collect());
        Ok(Self { dtype, shape, strides, span: (high - low + 1) as usize, before: -low as usize })
    }
}

/// The array, and whether it shares the producer's memory. A CUDA tensor must be on `device`, and ready for its stream.
#[pyfunction]
pub fn from_capsule(capsule: &Object, device: &Object) -> Result<(PyArray, bool)> {
    let device = Device::from_python(device)?;
    let taken = consume::<Versioned>(capsule)?.map_or_else(|| consume::<Legacy>(capsule), |taken| Ok(Some(taken)))?;
    let (tensor, flags, owner) = taken.ok_or_else(|| refuse("expected a DLPack capsule that has not been used"))?;
    let Layout { dtype, shape, strides, span, before } = Layout::of(&tensor)?;
    let is_on_host = match (tensor.device_type, tensor.device_id) {
        (abi::CPU | abi::CUDA_HOST, _) => true,
        (abi::CUDA | abi::CUDA_MANAGED, number) if super::place(&device) == (abi::CUDA, number) => false,
        (kind, number) => return Err(refuse(format!("{device} cannot reach DLPack's device {number} of kind {kind}"))),
    };
    if span > 0 && tensor.data.is_null() {
        return Err(refuse("the tensor has elements, but no address"));
    }
    let address =
        (tensor.data.expose_provenance().wrapping_add(tensor.byte_offset as usize)).wrapping_sub(before * dtype.size());
    brief(capsule.py(), move || {
        if span == 0 {
            return Ok((Array::zeros(&shape, dtype, &device)?.into(), true));
        }
        let whole = if strides.is_some() { &[span] } else { &shape[..] };
        let array = if is_on_host {
            let memory = Memory { address, len: span * dtype.size(), _owner: AssertUnwindSafe(owner) };
            // NumPy takes any byte but 0 for true, and kernels take only 1. A copy mends the others.
            if dtype == DType::Bool && memory.as_ref().iter().any(|&byte| byte > 1) {
                Array::from_tensor(&Tensor::from_bytes(dtype, whole, memory.as_ref())?, &device)?
            } else {
                Array::over_host(Arc::new(memory), dtype, whole, &device)?
            }
        } else {
            // SAFETY: the owner keeps the memory, and the producer was given this device's stream.
            unsafe { Array::over_cuda(address as u64, Box::new(owner), dtype, whole, &device) }?
        };
        let array = strides.map_or(Ok(array.clone()), |strides| array.strided(before as i64, &strides, &shape))?;
        let is_shared = array.is_foreign() && flags & abi::IS_COPIED == 0;
        Ok((array.into(), is_shared))
    })
}
