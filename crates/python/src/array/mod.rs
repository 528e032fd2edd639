//! Arrays: the class, and the functions of the namespace.

mod compute;
pub mod convert;
mod device;
mod dlpack;
mod functions;
mod grad;
mod index;
mod jit;
mod kernels;
mod methods;
mod network;
mod random;
mod size;

use crate::blocking::{self, brief};
use crate::error::{Failure, Result};
use convert::{Give, operand_beside};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tensmith::array::{Binary, Index, Number, Operand, Unary};
use tensmith::{Array, DType};

pub type Object<'py> = Bound<'py, PyAny>;

/// Binds functions of positional arguments, whose bodies run without the GIL, into a module of that name.
macro_rules! table {
    ($table:ident { $($name:ident($($argument:ident: $kind:ty),*) => $body:expr;)* }) => {
        fn $table(parent: &Bound<PyModule>) -> PyResult<()> {
            let module = PyModule::new(parent.py(), stringify!($table))?;
            $({
                #[pyfunction]
                #[allow(clippy::too_many_arguments)]
                fn $name<'py>(py: Python<'py>, $($argument: &Object<'py>),*) -> Result<Object<'py>> {
                    $(let $argument = <$kind>::from_python($argument)?;)*
                    brief(py, move || Ok($body))?.give(py)
                }
                module.add_function(wrap_pyfunction!($name, &module)?)?;
            })*
            parent.add(stringify!($table), module)
        }
    };
}
pub(crate) use table;

/// A lazy array on a device. `asarray` and the other creation functions make one.
///
/// An operation checks its arguments at once, and is computed when its result is first read, fused with those around
/// it. Assignment and the in-place operators change only the array that they are applied to: no other is a view of it.
#[pyclass(frozen, weakref, name = "Array", module = "tensmith")]
pub struct PyArray(Mutex<Array>);

impl From<Array> for PyArray {
    fn from(array: Array) -> Self {
        Self(array.into())
    }
}

type Assign = fn(&mut Array, &[Index], Operand) -> tensmith::Result<()>;

impl PyArray {
    /// Its present value.
    pub fn array(&self) -> Array {
        self.hold().clone()
    }

    /// Keeps other threads from its value, as a kernel that writes it must. They wait without the GIL.
    pub fn hold(&self) -> MutexGuard<'_, Array> {
        let wait = |py: Python| self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        self.0.try_lock().unwrap_or_else(|_| Python::attach(wait))
    }

    /// Gives it another value, as assignment does, and gives back the old one.
    pub fn replace(&self, array: Array) -> Array {
        std::mem::replace(&mut self.hold(), array)
    }

    fn unary<'py>(&self, py: Python<'py>, function: Unary) -> Result<Object<'py>> {
        let x = self.array();
        brief(py, move || Ok(function.apply(&x)?))?.give(py)
    }

    /// It gives `NotImplemented` for what could not be an array, so that the other side has its turn.
    fn combine<'py>(
        &self,
        other: &Object<'py>,
        how: impl FnOnce(Array, Operand) -> Result<Array> + Send,
    ) -> Result<Object<'py>> {
        let (py, x) = (other.py(), self.array());
        match operand_beside(other, Some(x.device()))? {
            Some(other) => brief(py, move || how(x, other))?.give(py),
            None => Ok(py.NotImplemented().into_bound(py)),
        }
    }

    fn left<'py>(&self, function: Binary, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |x, other| Ok(function.apply(x, other)?))
    }

    fn right<'py>(&self, function: Binary, other: &Object<'py>) -> Result<Object<'py>> {
        self.combine(other, |x, other| Ok(function.apply(other, x)?))
    }

    fn in_place(&self, function: Binary, other: &Object) -> Result<()> {
        self.update(other, |x, other| Ok(function.apply(x, other)?))
    }

    /// As in NumPy, the result keeps the array's shape, and its dtype if that is of the same kind.
    fn update(&self, other: &Object, how: impl FnOnce(&Array, Operand) -> Result<Array> + Send) -> Result<()> {
        let (py, x) = (other.py(), self.array());
        let other = operand_beside(other, Some(x.device()))?.ok_or_else(|| convert::not_an_array(other))?;
        brief(py, move || {
            let result = how(&x, other)?;
            let kind = |dtype: DType| (dtype.is_float(), dtype == DType::Bool);
            let class = match () {
                _ if result.shape() != x.shape() => "InputError",
                _ if kind(result.dtype()) != kind(x.dtype()) => "ArgumentTypeError",
                _ => {
                    self.replace(result.astype(x.dtype())?);
                    return Ok(());
                }
            };
            Err(Failure::new(class, format!("an operator cannot put {result:?} in the place of {x:?}")))
        })
    }

    fn product(x: &Array, other: Operand, is_reversed: bool) -> Result<Array> {
        let other = convert::as_array(other, x.device())?;
        Ok(if is_reversed { other.matmul(x) } else { x.matmul(&other) }?)
    }

    /// Gives it the value that `how` makes of the elements at `key`.
    fn assign(&self, key: &Object, value: &Object, how: Assign) -> Result<()> {
        let (py, mut x) = (key.py(), self.array());
        let index = index::entries(key, x.device())?;
        let value = operand_beside(value, Some(x.device()))?.ok_or_else(|| convert::not_an_array(value))?;
        brief(py, move || {
            how(&mut x, &index, value)?;
            self.replace(x);
            Ok(())
        })
    }

    fn number(&self, py: Python) -> Result<Number> {
        brief(py, || Ok(self.array().item()?))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    tensmith::array::run_slow_work_with(blocking::take_over);
    module.add_class::<PyArray>()?;
    module.add_class::<size::PySize>()?;
    compute::register(module)?;
    device::register(module)?;
    dlpack::register(module)?;
    functions::register(module)?;
    grad::register(module)?;
    jit::register(module)?;
    kernels::register(module)?;
    network::register(module)?;
    random::register(module)
}
