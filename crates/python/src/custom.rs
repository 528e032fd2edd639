//! Custom operators. `tensmith._custom` runs the rules for shapes, and this the one for gradients.

use crate::array::Object;
use crate::array::convert::{Give, Operands, Take};
use crate::blocking::brief;
use crate::error::{Failure, Result, guard};
use pyo3::prelude::*;
use std::sync::{Arc, Mutex};
use tensmith::array::{CustomBody, Number, Size};
use tensmith::{Array, DType};
use tensmith_remote::lock;

#[pyclass(frozen, module = "tensmith._native")]
struct Custom(tensmith::Custom);

fn words(list: &[String]) -> Vec<&str> {
    list.iter().map(String::as_str).collect()
}

/// Calls a rule with one tuple of all that it is given.
fn ask(rule: &Py<PyAny>, arrays: Vec<Array>) -> Result<Vec<Option<Array>>> {
    Python::attach(|py| Vec::from_python(&rule.bind(py).call1((arrays.give(py)?,))?))
}

#[pymethods]
impl Custom {
    /// `body` is the text, its file and its first line.
    #[new]
    fn new(
        name: &str,
        inputs: Vec<String>,
        outputs: Vec<String>,
        body: (String, String, usize),
        checked: bool,
        zeroed: bool,
    ) -> Result<Self> {
        let body = CustomBody::at(&body.0, &body.1, body.2);
        // SAFETY: the duty passes to whoever wrote the body, as with any native code that Python is given to run.
        let make = || unsafe { tensmith::Custom::new(name, &words(&inputs), &words(&outputs), body) };
        guard(|| Ok(Self(make()?.checked(checked).zeroed(zeroed))))
    }

    fn with_parameters(&self, parameters: Vec<(String, Object)>) -> Result<Self> {
        let set = |custom: tensmith::Custom, (name, value): &(String, Object)| {
            Ok::<_, Failure>(custom.parameter(name, Number::from_python(value)?)?)
        };
        parameters.iter().try_fold(self.0.clone(), set).map(Self)
    }

    /// The values as arrays on one device.
    #[staticmethod]
    fn arrays<'py>(values: &Object<'py>) -> Result<Object<'py>> {
        let operands = Operands::from_python(values)?;
        brief(values.py(), || Ok(operands.arrays()?))?.give(values.py())
    }

    fn call<'py>(
        &self,
        inputs: &Object<'py>,
        results: Vec<(Object<'py>, Object<'py>)>,
        grid: &Object<'py>,
        gradient: Option<Py<PyAny>>,
    ) -> Result<Object<'py>> {
        let result =
            |(shape, dtype): &(Object, Object)| Ok((Vec::<Size>::from_python(shape)?, DType::from_python(dtype)?));
        let (results, grid) =
            (results.iter().map(result).collect::<Result<Vec<_>>>()?, Vec::<Size>::from_python(grid)?);
        let mut custom = self.0.clone().shapes(move |_| Ok(results.clone())).grid(move |_| Ok(grid.clone()));
        // What the rule raises reaches the caller as it is.
        let raised = Arc::new(Mutex::new(None));
        if let Some(rule) = gradient {
            let raised = raised.clone();
            // No lock is held while a rule is traced, so taking the GIL back cannot deadlock.
            custom = custom.gradient(move |inputs, outputs, gradients| {
                ask(&rule, [inputs, outputs, gradients].concat()).map_err(|failure| {
                    *lock(&raised) = Some(failure);
                    "its gradient rule failed".into()
                })
            });
        }
        let (py, inputs) = (inputs.py(), Vec::<Array>::from_python(inputs)?);
        let outputs = brief(py, || Ok(custom.call(&inputs)?));
        let cause = |failure| match failure {
            Failure::Ours { .. } => lock(&raised).take().unwrap_or(failure),
            interrupt => interrupt,
        };
        outputs.map_err(cause)?.give(py)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Custom>()
}
