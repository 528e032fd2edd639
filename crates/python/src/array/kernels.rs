//! The kernels behind an array or a traced function: their source, their schedules, and tuning.

use super::convert::{Give, Intact, Take};
use super::jit::Traced;
use super::{Object, PyArray};
use crate::blocking::long;
use crate::error::Result;
use crate::source::run_tuner;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use tensmith::{Array, array};

enum Subject {
    Array(Array),
    Traced(array::Traced),
}

impl Take for Subject {
    fn from_python(value: &Object) -> Result<Self> {
        match value.cast::<Traced>() {
            Ok(traced) => Ok(Self::Traced(traced.get().0.clone())),
            Err(_) => Ok(Self::Array(value.cast::<PyArray>().map_err(PyErr::from)?.get().array())),
        }
    }
}

/// The report as JSON, and the source.
#[pyfunction]
fn inspect_kernels(subject: &Object, target: Option<String>) -> Result<(String, String)> {
    let (py, subject) = (subject.py(), Subject::from_python(subject)?);
    long(py, move || {
        let inspection = match subject {
            Subject::Array(array) => array.inspect(target.as_deref()),
            Subject::Traced(traced) => traced.inspect(target.as_deref()),
        }?;
        Ok((json!(inspection).to_string(), inspection.source()))
    })
}

type Values = BTreeMap<String, BTreeSet<usize>>;

#[pyfunction]
fn knobs(subject: &Object) -> Result<Vec<(String, Values)>> {
    let (py, subject) = (subject.py(), Subject::from_python(subject)?);
    long(py, move || {
        let knobs = match subject {
            Subject::Array(array) => array.knobs(),
            Subject::Traced(traced) => traced.knobs(),
        }?;
        Ok(knobs.into_iter().map(|knobs| (knobs.kernel, knobs.values)).collect())
    })
}

#[pyfunction]
fn with_schedule<'py>(subject: &Object<'py>, knobs: BTreeMap<String, usize>) -> Result<Object<'py>> {
    let (py, knobs) = (subject.py(), knobs.iter().map(|(name, &value)| (name.as_str(), value)).collect::<Vec<_>>());
    match Subject::from_python(subject)? {
        Subject::Array(array) => array.with_schedule(&knobs)?.give(py),
        Subject::Traced(traced) => Ok(Traced(traced.with_schedule(&knobs)).into_bound_py_any(py)?),
    }
}

#[pyfunction]
fn tune_kernels(subject: &Object, arguments: &Object, budget: f64) -> Result<String> {
    let (py, subject, arguments) = (subject.py(), Subject::from_python(subject)?, Intact::list(arguments)?);
    run_tuner(py, budget, move |how| match subject {
        Subject::Array(array) => array.tune(&how),
        Subject::Traced(traced) => traced.tune(&arguments, &how),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(inspect_kernels, module)?)?;
    module.add_function(wrap_pyfunction!(knobs, module)?)?;
    module.add_function(wrap_pyfunction!(with_schedule, module)?)?;
    module.add_function(wrap_pyfunction!(tune_kernels, module)?)
}
