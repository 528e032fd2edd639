//! An extent that depends on named sizes.

use super::Object;
use super::convert::{Give, Take};
use crate::error::{Failure, Result, guard};
use pyo3::prelude::*;
use pyo3::types::PyInt;
use tensmith::array::Size;

/// An extent that is not known until a traced function is called. Equal names are equal sizes.
///
/// It has integer arithmetic, and may stand in a shape, in a slice, or beside an array in an operation.
#[pyclass(frozen, eq, hash, name = "Size", module = "tensmith")]
#[derive(PartialEq, Hash)]
pub struct PySize(pub Size);

impl PySize {
    fn combine<'py>(&self, other: &Object<'py>, how: fn(Size, Size) -> Result<Size>) -> Result<Object<'py>> {
        let py = other.py();
        if !other.is_instance_of::<PyInt>() && !other.is_instance_of::<Self>() {
            return Ok(py.NotImplemented().into_bound(py));
        }
        let other = Size::from_python(other).map_err(|_| Failure::new("RangeError", "a size must fit 64 bits"))?;
        guard(|| how(self.0.clone(), other)?.give(py))
    }
}

fn divisor(size: Size) -> Result<Size> {
    if size.is_symbolic() || size.get().is_ok_and(|size| size > 0) {
        return Ok(size);
    }
    Err(Failure::usage(format!("a size cannot be divided by {size}")))
}

#[pymethods]
impl PySize {
    #[new]
    fn new(name: &Object) -> Result<Self> {
        Ok(Self(Size::named(&name.extract::<String>().map_err(|_| Failure::wrong_type("a name", name))?)?))
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn __index__(&self) -> Result<usize> {
        Ok(self.0.get()?)
    }

    fn __bool__(&self) -> Result<bool> {
        Ok(self.0.get()? != 0)
    }

    fn __add__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a + b))
    }

    fn __radd__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a + b))
    }

    fn __sub__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a - b))
    }

    fn __rsub__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(b - a))
    }

    fn __mul__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a * b))
    }

    fn __rmul__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a * b))
    }

    fn __floordiv__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a / divisor(b)?))
    }

    fn __rfloordiv__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(b / a))
    }

    fn __mod__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a % divisor(b)?))
    }

    fn __rmod__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(b % a))
    }
}
