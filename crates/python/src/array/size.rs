//! An extent that depends on named sizes.

use super::Object;
use super::convert::{Give, Take};
use crate::error::{Failure, Result, guard};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use tensmith::array::Size;

/// An extent that is not known until a traced function is called. Equal names are equal sizes.
///
/// It has integer arithmetic, and may stand in a shape, in a slice, or beside an array in an operation. To compare
/// it with a number, or with another size that it is not known to equal, is an error.
#[pyclass(frozen, name = "Size", module = "tensmith")]
pub struct PySize(pub Size);

impl PySize {
    fn combine<'py>(&self, other: &Object<'py>, how: fn(Size, Size) -> Result<Size>) -> Result<Object<'py>> {
        let py = other.py();
        if other.is_instance_of::<PyFloat>() {
            return self.as_real(other);
        } else if !other.is_instance_of::<PyInt>() && !other.is_instance_of::<Self>() {
            return Ok(py.NotImplemented().into_bound(py));
        }
        let other = Size::from_python(other).map_err(|_| Failure::new("RangeError", "a size must fit 64 bits"))?;
        guard(|| how(self.0.clone(), other)?.give(py))
    }

    /// Leaves it to an array, and explains why nothing else will do.
    fn as_real<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        if !is_number(other) {
            return Ok(other.py().NotImplemented().into_bound(other.py()));
        }
        Err(Failure::Ours {
            class: "ArgumentTypeError",
            cause: format!("the size {} has only integer arithmetic: +, -, *, // and %", self.0),
            help: Some("make it an array first, as in asarray(size, dtype=x.dtype, device=x.device)".into()),
        })
    }
}

fn is_number(value: &Object) -> bool {
    value.is_instance_of::<PySize>() || value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>()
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

    fn __hash__(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.0)
    }

    fn __richcmp__<'py>(&self, other: &Object<'py>, comparison: CompareOp) -> Result<Object<'py>> {
        let py = other.py();
        if other.cast::<Self>().is_ok_and(|other| other.get().0 == self.0) {
            return Ok(PyBool::new(py, comparison.matches(std::cmp::Ordering::Equal)).to_owned().into_any());
        }
        if is_number(other) {
            // Any answer would send the trace down a branch that is wrong for some calls.
            self.0.get()?;
        }
        Ok(py.NotImplemented().into_bound(py))
    }

    fn __neg__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        guard(|| (Size::from(0) - self.0.clone()).give(py))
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

    fn __truediv__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.as_real(other)
    }

    fn __rtruediv__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.as_real(other)
    }

    fn __pow__<'py>(&self, other: &Object<'py>, _modulus: &Object) -> Result<Object<'py>> {
        self.as_real(other)
    }

    fn __mod__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(a % divisor(b)?))
    }

    fn __rmod__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |a, b| Ok(b % a))
    }
}
