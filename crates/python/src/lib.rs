//! The native half of the Python package. Each module binds one feature, and `python/tensmith` gives it its public face.

mod array;
mod blocking;
mod custom;
mod dtype;
mod error;
mod host;
mod model;
mod options;
mod process;
mod program;
mod source;

use pyo3::prelude::*;

#[pymodule]
#[pyo3(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    array::register(module)?;
    custom::register(module)?;
    error::register(module)?;
    host::register(module)?;
    model::register(module)?;
    options::register(module)?;
    process::register(module)?;
    program::register(module)?;
    source::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
