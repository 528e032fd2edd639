//! What stands between the brackets.

use super::Object;
use super::convert::{Take, operand_beside};
use super::size::PySize;
use crate::error::{Failure, Result, is_refusal};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PyList, PySlice, PyTuple};
use tensmith::array::{Index, Operand, Size};
use tensmith::{Array, DType, Device};

/// Beyond any extent, and far from overflow.
const FAR: i64 = 1 << 48;

pub fn entries(key: &Object, device: &Device) -> Result<Vec<Index>> {
    match key.cast::<PyTuple>() {
        Ok(key) => key.iter().map(|item| entry(&item, device)).collect(),
        Err(_) => Ok(vec![entry(key, device)?]),
    }
}

fn refuse(item: &Object) -> Failure {
    let kind = item.get_type().name().map_or_else(|_| "this".into(), |name| name.to_string());
    Failure::new("IndexingError", format!("{kind} cannot be an index; expected integers, slices, None, ... or arrays"))
}

fn entry(item: &Object, device: &Device) -> Result<Index> {
    let py = item.py();
    Ok(if let Ok(truth) = item.cast::<PyBool>() {
        Index::Array(Array::scalar(truth.is_true(), DType::Bool, device)?)
    } else if item.is_instance_of::<PyInt>() || item.is_instance_of::<PySize>() {
        Index::At(bound(item)?)
    } else if item.is_instance_of::<PySlice>() {
        let part = |name| item.getattr(name).map(|part| (!part.is_none()).then_some(part));
        Index::Slice {
            start: part(intern!(py, "start"))?.as_ref().map(bound).transpose()?,
            stop: part(intern!(py, "stop"))?.as_ref().map(bound).transpose()?,
            step: part(intern!(py, "step"))?.as_ref().map_or(Ok(1), integer)?,
        }
    } else if item.is_none() {
        Index::NewAxis
    } else if item.is_instance_of::<PyEllipsis>() {
        Index::Ellipsis
    } else if item.is_instance(&py.import("numpy")?.getattr(intern!(py, "integer"))?)? {
        Index::At(bound(item)?)
    } else {
        match operand_beside(item, Some(device))? {
            // An empty list has no integer to take its dtype from.
            Some(Operand::Array(none)) if item.is_instance_of::<PyList>() && none.size() == 0 => {
                Index::Array(none.astype(DType::I64)?)
            }
            Some(Operand::Array(positions)) => Index::Array(positions),
            _ => return Err(refuse(item)),
        }
    })
}

fn bound(item: &Object) -> Result<Size> {
    if item.is_instance_of::<PySize>() { Size::from_python(item) } else { integer(item).map(Size::from) }
}

fn integer(item: &Object) -> Result<i64> {
    match item.extract::<i64>() {
        Ok(integer) => Ok(integer.clamp(-FAR, FAR)),
        Err(_) if item.is_instance_of::<PyInt>() => Ok(if item.lt(0)? { -FAR } else { FAR }),
        Err(error) if item.is_instance_of::<super::PyArray>() || !is_refusal(&error, item.py()) => Err(error.into()),
        Err(_) => Err(refuse(item)),
    }
}
