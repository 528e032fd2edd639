//! Tensors in host memory, which NumPy reads and fills through the buffer protocol.

use crate::dtype;
use crate::error::{Failure, Result, guard};
use pyo3::buffer::PyBuffer;
use pyo3::ffi;
use pyo3::prelude::*;
use std::ffi::c_int;
use tensmith::{Tensor, Tensors};

/// Copies larger than this let other threads run.
const LARGE_BYTES: usize = 1 << 20;

/// Named tensors, as they cross to and from Python.
pub type Named<'py> = Vec<(String, Bound<'py, Host>)>;

/// A tensor in host memory. Its buffer is its bytes.
#[pyclass(frozen, module = "tensmith._native")]
pub struct Host {
    pub tensor: Tensor,
    /// The address to write to, where no other tensor shares the bytes.
    writable: Option<usize>,
}

impl Host {
    /// For NumPy to keep and change. It is copied if anything else holds it.
    pub fn owned(mut tensor: Tensor) -> Self {
        Self { writable: Some(tensor.bytes_mut().as_mut_ptr().expose_provenance()), tensor }
    }

    pub fn read_only(tensor: Tensor) -> Self {
        Self { tensor, writable: None }
    }
}

#[pymethods]
impl Host {
    /// Copies row-major elements.
    #[new]
    fn new(py: Python, bytes: PyBuffer<u8>, dtype: &str, shape: Vec<usize>) -> Result<Self> {
        let dtype = dtype::named(dtype)?;
        if !bytes.is_c_contiguous() {
            return Err(Failure::usage("the bytes are not contiguous"));
        }
        let slice = match bytes.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous and is held until this returns. Its bytes are only copied.
            len => unsafe { std::slice::from_raw_parts(bytes.buf_ptr().cast::<u8>(), len) },
        };
        let copy = || guard(|| Ok(Self::read_only(Tensor::from_bytes(dtype, &shape, slice)?)));
        if slice.len() > LARGE_BYTES { py.detach(copy) } else { copy() }
    }

    #[getter]
    fn dtype(&self) -> Result<&'static str> {
        dtype::name(self.tensor.dtype())
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Self { tensor, writable } = this.get();
        let start = writable.map_or(tensor.bytes().as_ptr().cast_mut(), std::ptr::with_exposed_provenance_mut);
        let (len, read_only) = (tensor.bytes().len() as isize, writable.is_none().into());
        // SAFETY: Python passes a view to fill. It holds `this`, which holds the bytes and never moves them.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start.cast(), len, read_only, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

pub fn tensors(named: Named) -> Tensors {
    named.into_iter().map(|(name, host)| (name, host.get().tensor.clone())).collect()
}

pub fn hosts(tensors: Tensors) -> Vec<(String, Host)> {
    tensors.into_iter().map(|(name, tensor)| (name, Host::owned(tensor))).collect()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Host>()
}
