//! Tensor expressions. An index is an array like any other, so the operators and functions need nothing more.

use super::convert::{Give, Take};
use super::{Object, PyArray, table};
use crate::blocking::brief;
use crate::error::Result;
use pyo3::prelude::*;
use tensmith::array::{self, Size};
use tensmith::{Array, Device};

table!(expressions {
    axis(extent: Size) => array::axis(extent)?;
    tabulate(x: Array, axes: Vec<Array>, device: Option<Device>) =>
        x.tabulate(&Vec::from_iter(&axes), || device.map_or_else(super::device::default, Ok))?;
    sum(x: Array, axes: Vec<Array>) => x.sum_over(&Vec::from_iter(&axes))?;
    prod(x: Array, axes: Vec<Array>) => x.prod_over(&Vec::from_iter(&axes))?;
    min(x: Array, axes: Vec<Array>) => x.min_over(&Vec::from_iter(&axes))?;
    max(x: Array, axes: Vec<Array>) => x.max_over(&Vec::from_iter(&axes))?;
    mean(x: Array, axes: Vec<Array>) => x.mean_over(&Vec::from_iter(&axes))?;
});

/// Whether it is an index or an element of a `compute`.
#[pyfunction]
fn is_expression(value: &Object) -> bool {
    value.cast::<PyArray>().is_ok_and(|array| array.get().array().is_expression())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(is_expression, module)?)?;
    expressions(module)
}
