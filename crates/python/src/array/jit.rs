//! Traced functions. `tensmith._jit` keeps them by signature, and deals with trees.

use super::Object;
use super::convert::{Give, Intact, Take};
use crate::blocking::{brief, long};
use crate::error::{Failure, Result, guard};
use pyo3::prelude::*;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use tensmith::array::{self, Size, Spec};
use tensmith::{Array, Device};

/// The types and the device of a call's arrays.
#[pyclass(frozen, eq, hash, module = "tensmith._native")]
#[derive(PartialEq)]
struct Signature(Vec<Spec>, Device);

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

#[pymethods]
impl Signature {
    /// `shapes` has, by an array's position, the extents that stand in for its own.
    #[new]
    fn new(arrays: &Object, shapes: Vec<(usize, Object)>, device: &Object) -> Result<Self> {
        let mut specs: Vec<_> = Intact::list(arrays)?.iter().map(Spec::of).collect();
        for (position, shape) in shapes {
            specs[position] = Spec::new(&Vec::<Size>::from_python(&shape)?, specs[position].dtype())?;
        }
        Ok(Self(specs, Device::from_python(device)?))
    }
}

#[pyclass(frozen, module = "tensmith._native")]
pub struct Traced(pub array::Traced);

#[pymethods]
impl Traced {
    /// `function` takes a tuple of arrays, and gives a list.
    #[new]
    fn new(signature: &Signature, function: &Object) -> Result<Self> {
        let run = |parameters: &[Array]| Intact::list(&function.call1((parameters.to_vec().give(function.py())?,))?);
        guard(|| array::Traced::new::<Failure>(&signature.0, &signature.1, run).map(Self))
    }

    #[getter]
    fn is_reusable(&self) -> bool {
        self.0.is_reusable()
    }

    fn call<'py>(&self, arguments: &Object<'py>) -> Result<Object<'py>> {
        let (py, arguments) = (arguments.py(), Intact::list(arguments)?);
        brief(py, move || Ok(self.0.call(&arguments)?))?.give(py)
    }

    fn export(
        &self,
        py: Python,
        path: PathBuf,
        targets: Vec<String>,
        inputs: Vec<String>,
        outputs: Vec<String>,
    ) -> Result<Vec<String>> {
        fn words(list: &[String]) -> Vec<&str> {
            list.iter().map(String::as_str).collect()
        }
        let traced = self.0.clone();
        long(py, move || {
            Ok(traced.to_source(&words(&inputs), &words(&outputs))?.build(&words(&targets), path)?.targets)
        })
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Signature>()?;
    module.add_class::<Traced>()
}
