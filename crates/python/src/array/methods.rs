//! What Python sees of the array class. `tensmith._array` adds the methods that need not be native.

// pyo3 writes unsafe calls for operators, which count as this crate's own when they come from within a macro.
#![allow(unsafe_op_in_unsafe_fn)]

use super::convert::Give;
use super::{Object, PyArray, index};
use crate::blocking::brief;
use crate::error::{Failure, Result, guard};
use crate::host::Host;
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use tensmith::array::{Binary, Number, Unary};
use tensmith::{Array, DType};

fn power(modulus: &Object) -> Result<Binary> {
    if modulus.is_none() { Ok(Binary::Pow) } else { Err(Failure::wrong_type("no modulus", modulus)) }
}

// A class has one block of methods, so the whole of it is in the macro that writes the operators.
macro_rules! methods {
    ($($left:ident $right:ident $in_place:ident $function:ident;)*) => {
        #[pymethods]
        impl PyArray {
            #[classattr]
            const __hash__: Option<Py<PyAny>> = None;

            /// The type of its elements, as NumPy's object for it.
            #[getter]
            fn dtype<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.array().dtype().give(py)
            }

            /// The extent of each axis. In a function that is traced for named sizes, some are `Size`s.
            #[getter]
            fn shape<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.array().shape().to_vec().give(py)
            }

            /// How many axes it has.
            #[getter]
            fn ndim(&self) -> usize {
                self.array().ndim()
            }

            /// How many elements it has.
            #[getter]
            fn size<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                guard(|| self.array().size().give(py))
            }

            /// The name of its device, such as "cpu" or "opencl:0".
            #[getter]
            fn device(&self) -> String {
                self.array().device().to_string()
            }

            #[getter]
            fn _is_traced(&self) -> bool {
                self.array().is_traced()
            }

            /// Its elements on the host, uncopied and read-only where they are there already.
            fn _host(&self, py: Python) -> Result<Host> {
                let array = self.array();
                let wrap = if array.device().shares_host_memory() { Host::read_only } else { Host::owned };
                brief(py, || Ok(wrap(array.to_tensor()?)))
            }

            /// Its one element, as a Python number.
            fn item<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.number(py)?.give(py)
            }

            fn __bool__(&self, py: Python) -> Result<bool> {
                Ok(self.item(py)?.is_truthy()?)
            }

            fn __float__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                Ok(py.get_type::<PyFloat>().call1((self.item(py)?,))?)
            }

            fn __int__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                match self.number(py)? {
                    Number::Float(value) if !value.is_finite() => Err(Failure::new("RangeError", format!("{value} is no integer"))),
                    number => Ok(py.get_type::<PyInt>().call1((number.give(py)?,))?),
                }
            }

            fn __index__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                let x = self.array();
                if x.dtype().is_float() || x.dtype() == DType::Bool || x.ndim() > 0 {
                    return Err(Failure::new("ArgumentTypeError", format!("{x:?} is not one integer")));
                }
                self.item(py)
            }

            fn __len__(&self) -> Result<usize> {
                let x = self.array();
                Ok(x.shape().first().ok_or_else(|| Failure::new("ArgumentTypeError", "an array with no axes has no length"))?.get()?)
            }

            fn __richcmp__<'py>(&self, other: &Object<'py>, comparison: CompareOp) -> Result<Object<'py>> {
                let function = match comparison {
                    CompareOp::Lt => Binary::Less,
                    CompareOp::Le => Binary::LessEqual,
                    CompareOp::Eq => Binary::Equal,
                    CompareOp::Ne => Binary::NotEqual,
                    CompareOp::Gt => Binary::Greater,
                    CompareOp::Ge => Binary::GreaterEqual,
                };
                self.left(function, other)
            }

            fn __abs__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.unary(py, Unary::Abs)
            }

            fn __invert__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.unary(py, Unary::BitwiseInvert)
            }

            fn __neg__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.unary(py, Unary::Negative)
            }

            fn __pos__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
                self.unary(py, Unary::Positive)
            }

            $(
                fn $left<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
                    self.left(Binary::$function, other)
                }

                fn $right<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
                    self.right(Binary::$function, other)
                }

                fn $in_place(&self, other: &Object) -> Result<()> {
                    self.in_place(Binary::$function, other)
                }
            )*

            fn __matmul__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
                self.combine(other, |x, other| Self::product(&x, other, false))
            }

            fn __rmatmul__<'py>(&self, other: &Object<'py>) -> Result<Object<'py>> {
                self.combine(other, |x, other| Self::product(&x, other, true))
            }

            fn __imatmul__(&self, other: &Object) -> Result<()> {
                self.update(other, |x, other| Self::product(x, other, false))
            }

            fn __getitem__<'py>(&self, key: &Object<'py>) -> Result<Object<'py>> {
                let x = self.array();
                let index = index::entries(key, x.device())?;
                brief(key.py(), move || Ok(x.get(&index)?))?.give(key.py())
            }

            fn __setitem__(&self, key: &Object, value: &Object) -> Result<()> {
                self.assign(key, value, Array::set)
            }

            fn __delitem__(&self, _key: &Object) -> Result<()> {
                Err(Failure::new("ArgumentTypeError", "an array's elements cannot be deleted"))
            }

            /// As `self[key] += value`, but a position that is named twice is added to twice.
            fn add_at(&self, key: &Object, value: &Object) -> Result<()> {
                self.assign(key, value, Array::add_at)
            }

            fn __pow__<'py>(&self, other: &Object<'py>, modulus: &Object) -> Result<Object<'py>> {
                self.left(power(modulus)?, other)
            }

            fn __rpow__<'py>(&self, other: &Object<'py>, modulus: &Object) -> Result<Object<'py>> {
                self.right(power(modulus)?, other)
            }

            fn __ipow__(&self, other: &Object, _modulus: &Object) -> Result<()> {
                self.in_place(Binary::Pow, other)
            }
        }
    };
}

methods! {
    __add__ __radd__ __iadd__ Add;
    __sub__ __rsub__ __isub__ Subtract;
    __mul__ __rmul__ __imul__ Multiply;
    __truediv__ __rtruediv__ __itruediv__ Divide;
    __floordiv__ __rfloordiv__ __ifloordiv__ FloorDivide;
    __mod__ __rmod__ __imod__ Remainder;
    __and__ __rand__ __iand__ BitwiseAnd;
    __or__ __ror__ __ior__ BitwiseOr;
    __xor__ __rxor__ __ixor__ BitwiseXor;
    __lshift__ __rlshift__ __ilshift__ BitwiseLeftShift;
    __rshift__ __rrshift__ __irshift__ BitwiseRightShift;
}
