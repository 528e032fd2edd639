//! An array as a capsule.

use super::abi::{self, Legacy, Managed, Versioned};
use crate::array::{Object, PyArray};
use crate::blocking::brief;
use crate::error::{Failure, Result};
use pyo3::ffi;
use pyo3::prelude::*;
use std::any::Any;

/// The managed tensor is first, so that its address is that of the whole.
#[repr(C)]
struct Export<M> {
    managed: M,
    _shape_and_strides: Vec<i64>,
    _keeper: Box<dyn Any + Send + Sync>,
}

/// With `to_host`, the elements are brought there. On CUDA, work on `stream` waits for them, or with none this call does.
#[pyfunction]
pub fn to_capsule<'py>(
    array: &Bound<'py, PyArray>,
    to_host: bool,
    copy: bool,
    stream: Option<u64>,
    versioned: bool,
) -> Result<Object<'py>> {
    let (py, array) = (array.py(), array.get().array());
    let dtype = array.dtype();
    let &(_, code) = (abi::CODES.iter().find(|(known, _)| *known == dtype))
        .ok_or_else(|| Failure::new("SharingError", format!("DLPack cannot carry {dtype}")))?;
    let mut extents: Vec<_> = array.dims()?.into_iter().map(|extent| extent as i64).collect();
    let (ndim, is_empty) = (extents.len(), extents.contains(&0));
    extents.extend((0..ndim).map(|axis| extents[axis + 1..ndim].iter().product::<i64>()).collect::<Vec<_>>());

    let is_copied = copy || (to_host && !array.device().shares_host_memory());
    let (device_type, device_id) = if to_host { (abi::CPU, 0) } else { super::place(array.device()) };
    let (address, keeper) = brief(py, || {
        if to_host {
            let mut tensor = array.to_tensor()?;
            let start = if is_copied { tensor.bytes_mut().as_mut_ptr().cast_const() } else { tensor.bytes().as_ptr() };
            return Ok((start.expose_provenance(), Box::new(tensor) as Box<dyn Any + Send + Sync>));
        }
        let array = if copy { array.duplicate()? } else { array.clone() };
        // SAFETY: by the protocol, the consumer names a stream of its own that is alive.
        let (address, keeper) = unsafe { array.lend_cuda(stream) }?;
        Ok((address as usize, keeper))
    })?;
    let tensor = abi::Tensor {
        data: if is_empty { std::ptr::null_mut() } else { std::ptr::with_exposed_provenance_mut(address) },
        device_type,
        device_id,
        ndim: ndim as i32,
        code,
        bits: 8 * dtype.size() as u8,
        lanes: 1,
        shape: extents.as_ptr(),
        strides: extents[ndim..].as_ptr(),
        byte_offset: 0,
    };
    let flags = if is_copied { abi::IS_COPIED } else { abi::READ_ONLY };
    let wrap = if versioned { capsule::<Versioned> } else { capsule::<Legacy> };
    Ok(wrap(py, tensor, flags, extents, keeper)?)
}

fn capsule<M: Managed>(
    py: Python<'_>,
    tensor: abi::Tensor,
    flags: u64,
    shape_and_strides: Vec<i64>,
    keeper: Box<dyn Any + Send + Sync>,
) -> PyResult<Object<'_>> {
    unsafe extern "C" fn delete<M>(managed: *mut M) {
        // SAFETY: it is the start of the box made below, and the protocol calls a deleter once.
        drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
    }
    unsafe extern "C" fn delete_unless_taken<M: Managed>(capsule: *mut ffi::PyObject) {
        // SAFETY: Python passes the capsule. If it still has its first name, nobody has taken the tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
                delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
            }
        }
    }
    let export =
        Export { managed: M::new(tensor, flags, delete::<M>), _shape_and_strides: shape_and_strides, _keeper: keeper };
    let pointer = Box::into_raw(Box::new(export)).cast();
    // SAFETY: the name is static, and the result is a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(pointer, M::NAME.as_ptr(), Some(delete_unless_taken::<M>)))
    }
}
