//! Gradients. `tensmith._grad` deals with trees and with the choice of arguments.

use super::convert::{Give, Intact, Take};
use super::{Object, table};
use crate::blocking::brief;
use crate::error::{Result, guard};
use pyo3::prelude::*;
use tensmith::{Array, array};

table!(gradients {
    stop(x: Intact) => x.0.stop_gradient()?;
});

/// `function` takes a tuple of arrays, and gives a value and a list of further results. This gives the gradients, and
/// the further results. Only these are computed, so the value is free unless it is among them.
#[pyfunction]
fn differentiate<'py>(arguments: &Object<'py>, function: &Object<'py>) -> Result<Object<'py>> {
    let (py, arguments) = (arguments.py(), Vec::<Array>::from_python(arguments)?);
    let run = |parameters: &[Array]| -> Result<_> {
        let results = function.call1((parameters.to_vec().give(py)?,))?;
        Ok((Array::from_python(&results.get_item(0)?)?, Intact::list(&results.get_item(1)?)?))
    };
    let found = guard(|| array::differentiate(&arguments, run))?;
    let results = vec![found.gradients, found.auxiliary];
    brief(py, || Ok(array::evaluate(results.iter().flatten())?))?;
    results.give(py)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(differentiate, module)?)?;
    gradients(module)
}
