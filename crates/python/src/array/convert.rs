//! Python's values as the library's, and back.

use super::size::PySize;
use super::{Object, PyArray, device};
use crate::dtype;
use crate::error::{Failure, Result, is_refusal};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tensmith::array::{Axes, Number, Operand, Size};
use tensmith::{Array, DType, Device};

/// An argument.
pub trait Take: Sized {
    fn from_python(value: &Object) -> Result<Self>;
}

/// A result.
pub trait Give {
    fn give(self, py: Python<'_>) -> Result<Object<'_>>;
}

pub fn not_an_array(value: &Object) -> Failure {
    Failure::wrong_type("an array or a number", value)
}

fn plain_number(value: &Object) -> Result<Option<Number>> {
    Ok(if let Ok(value) = value.cast::<PyFloat>() {
        Some(Number::Float(value.value()))
    } else if let Ok(value) = value.cast::<PyBool>() {
        Some(Number::Bool(value.is_true()))
    } else if value.is_instance_of::<PyInt>() {
        let whole = value.extract::<i64>().map(i128::from).or_else(|_| value.extract::<i128>()).map(Number::Int);
        let number = whole.or_else(|_| value.extract().map(Number::Float));
        Some(number.map_err(|_| Failure::new("RangeError", "an integer is too large for any dtype"))?)
    } else {
        None
    })
}

/// Another library's array, or a list, goes to `device`. What is none of these things gives `None`.
pub fn operand_beside(value: &Object, device: Option<&Device>) -> Result<Option<Operand>> {
    if let Ok(array) = value.cast::<PyArray>() {
        return Ok(Some(array.get().array().into()));
    } else if let Some(number) = plain_number(value)? {
        return Ok(Some(number.into()));
    } else if let Ok(size) = value.cast::<PySize>() {
        return Ok(Some(size.get().0.clone().into()));
    }
    let converted =
        value.py().import("tensmith._creation")?.call_method1("adopt", (value, device.map(Device::to_string)))?;
    Ok(converted.cast::<PyArray>().ok().map(|array| array.get().array().into()))
}

impl Take for Operand {
    fn from_python(value: &Object) -> Result<Self> {
        operand_beside(value, None)?.ok_or_else(|| not_an_array(value))
    }
}

/// Arguments that must meet on one device: that of the first which is an array already.
pub struct Operands(pub Vec<Operand>);

impl Take for Operands {
    fn from_python(values: &Object) -> Result<Self> {
        let values = items(values).ok_or_else(|| Failure::wrong_type("a list or a tuple of arrays", values))?;
        let first = values.iter().find_map(|value| value.cast::<PyArray>().ok()).map(|array| array.get().array());
        let take = |value| operand_beside(value, first.as_ref().map(Array::device))?.ok_or_else(|| not_an_array(value));
        values.iter().map(take).collect::<Result<_>>().map(Self)
    }
}

impl Operands {
    /// Each number gets the dtype that it has on its own.
    pub fn arrays(self) -> tensmith::Result<Vec<Array>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let device = self.device()?;
        self.0.into_iter().map(|operand| as_array(operand, &device)).collect()
    }

    pub fn exactly<const N: usize>(self) -> Result<[Array; N]> {
        exactly(self.arrays()?)
    }

    /// The first of them, as an array beside the others.
    pub fn first(mut self) -> tensmith::Result<Array> {
        let device = self.device()?;
        as_array(self.0.swap_remove(0), &device)
    }

    fn device(&self) -> tensmith::Result<Device> {
        let device = self.0.iter().find_map(|operand| match operand {
            Operand::Array(array) => Some(array.device().clone()),
            _ => None,
        });
        device.map_or_else(device::default, Ok)
    }
}

pub fn exactly<T, const N: usize>(items: Vec<T>) -> Result<[T; N]> {
    items.try_into().map_err(|_| Failure::new("InternalError", format!("expected {N} operands")))
}

/// A number gets the dtype that it has on its own, and so does an array that stands for one in a jitted function.
pub fn as_array(operand: Operand, device: &Device) -> tensmith::Result<Array> {
    let dtype = Operand::result_type(std::slice::from_ref(&operand))?;
    match operand {
        Operand::Array(array) if array.dtype() == dtype => Ok(array),
        Operand::Array(array) => array.astype(dtype),
        _ => Array::full(&[0; 0], operand, dtype, device),
    }
}

/// An array that, if it stands for a number, goes on doing so.
pub struct Intact(pub Array);

impl Intact {
    pub fn list(values: &Object) -> Result<Vec<Array>> {
        Ok(Vec::<Self>::from_python(values)?.into_iter().map(|intact| intact.0).collect())
    }
}

impl Take for Intact {
    fn from_python(value: &Object) -> Result<Self> {
        value.cast::<PyArray>().map_or_else(|_| Array::from_python(value), |array| Ok(array.get().array())).map(Self)
    }
}

impl Take for Array {
    fn from_python(value: &Object) -> Result<Self> {
        let operand = Operand::from_python(value)?;
        let device = match &operand {
            Operand::Array(array) => array.device().clone(),
            _ => Device::from_python(value.py().None().bind(value.py()))?,
        };
        Ok(as_array(operand, &device)?)
    }
}

impl Take for Number {
    fn from_python(value: &Object) -> Result<Self> {
        let item = || match value.call_method0(intern!(value.py(), "item")) {
            Err(error) if is_refusal(&error, value.py()) => Err(Failure::wrong_type("a number", value)),
            item => Ok(item?),
        };
        match plain_number(value)? {
            Some(number) => Ok(number),
            None => {
                constant(plain_number(&item()?)?.ok_or_else(|| Failure::wrong_type("a real number", value))?, value)
            }
        }
    }
}

impl Take for f64 {
    fn from_python(value: &Object) -> Result<Self> {
        constant(value.extract()?, value)
    }
}

/// The number that was read from `value`, unless that would silently lose a gradient.
fn constant<T>(number: T, value: &Object) -> Result<T> {
    let array = value.cast::<PyArray>().map(|array| array.get().array());
    if array.is_ok_and(|array| array.is_traced() && array.dtype().is_float()) {
        let cause = "this argument is a plain number and has no gradient, but it got an array that is being \
                     differentiated; pass float() of it to take it as a constant";
        return Err(Failure::new("UsageError", cause));
    }
    Ok(number)
}

impl Take for Size {
    fn from_python(value: &Object) -> Result<Self> {
        value.cast::<PySize>().map_or_else(|_| i64::from_python(value).map(Self::from), |size| Ok(size.get().0.clone()))
    }
}

impl Take for Axes {
    fn from_python(value: &Object) -> Result<Self> {
        Option::<Vec<isize>>::from_python(value).map(Self::from)
    }
}

/// NumPy's objects for the dtypes that it has built in, in the order of `dtype::NAMES`.
fn numpy_dtypes(py: Python<'_>) -> PyResult<&[Py<PyAny>]> {
    static DTYPES: PyOnceLock<Vec<Py<PyAny>>> = PyOnceLock::new();
    let make = || {
        let numpy = py.import("numpy")?;
        dtype::NAMES[..dtype::BUILT_IN]
            .iter()
            .map(|(_, name)| Ok(numpy.call_method1("dtype", (name,))?.unbind()))
            .collect()
    };
    DTYPES.get_or_try_init(py, make).map(Vec::as_slice)
}

impl Take for DType {
    fn from_python(value: &Object) -> Result<Self> {
        match numpy_dtypes(value.py())?.iter().position(|known| known.is(value)) {
            Some(position) => Ok(dtype::NAMES[position].0),
            None => {
                dtype::named(&value.py().import("tensmith._dtypes")?.call_method1("name_of", (value,))?.to_string())
            }
        }
    }
}

impl Give for DType {
    fn give(self, py: Python<'_>) -> Result<Object<'_>> {
        match dtype::NAMES.iter().zip(numpy_dtypes(py)?).find(|((known, _), _)| *known == self) {
            Some((_, object)) => Ok(object.bind(py).clone()),
            None => Ok(py.import("tensmith._host")?.call_method1("numpy_dtype", (dtype::name(self)?,))?),
        }
    }
}

macro_rules! plain {
    ($($rust:ty),*) => {$(
        impl Take for $rust {
            fn from_python(value: &Object) -> Result<Self> {
                Ok(value.extract()?)
            }
        }
    )*};
}
plain!(i64, isize, u64, String);

impl Take for usize {
    fn from_python(value: &Object) -> Result<Self> {
        let count = i64::from_python(value)?;
        count.try_into().map_err(|_| Failure::new("RangeError", format!("expected zero or more, but got {count}")))
    }
}

impl Take for bool {
    fn from_python(value: &Object) -> Result<Self> {
        Ok(value.is_truthy()?)
    }
}

impl<T: Take> Take for Option<T> {
    fn from_python(value: &Object) -> Result<Self> {
        (!value.is_none()).then(|| T::from_python(value)).transpose()
    }
}

pub fn items<'py>(value: &Object<'py>) -> Option<Vec<Object<'py>>> {
    let tuple = value.cast::<PyTuple>().map(|tuple| tuple.iter().collect());
    tuple.or_else(|_| value.cast::<PyList>().map(|list| list.iter().collect())).ok()
}

/// Anything but a list or a tuple is a list of one, as for a shape or for axes.
impl<T: Take> Take for Vec<T> {
    fn from_python(value: &Object) -> Result<Self> {
        items(value)
            .map_or_else(|| Ok(vec![T::from_python(value)?]), |items| items.iter().map(T::from_python).collect())
    }
}

impl Give for Array {
    fn give(self, py: Python<'_>) -> Result<Object<'_>> {
        Ok(PyArray::from(self).into_bound_py_any(py)?)
    }
}

impl Give for Size {
    fn give(self, py: Python<'_>) -> Result<Object<'_>> {
        Ok(match self.get() {
            Ok(size) => size.into_bound_py_any(py),
            Err(_) if self.is_symbolic() => PySize(self).into_bound_py_any(py),
            Err(_) => py.get_type::<PyInt>().call1((self.to_string(),)),
        }?)
    }
}

impl Give for Number {
    fn give(self, py: Python<'_>) -> Result<Object<'_>> {
        Ok(match self {
            Self::Bool(value) => value.into_bound_py_any(py),
            Self::Float(value) => value.into_bound_py_any(py),
            Self::Int(value) => {
                i64::try_from(value).map_or_else(|_| value.into_bound_py_any(py), |it| it.into_bound_py_any(py))
            }
            _ => return Err(Failure::new("InternalError", format!("Python has no number like {self}"))),
        }?)
    }
}

/// As a tuple.
impl<T: Give> Give for Vec<T> {
    fn give(self, py: Python<'_>) -> Result<Object<'_>> {
        let items: Vec<_> = self.into_iter().map(|item| item.give(py)).collect::<Result<_>>()?;
        Ok(PyTuple::new(py, items)?.into_any())
    }
}
