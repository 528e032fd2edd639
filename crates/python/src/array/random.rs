//! The generator behind `tensmith.random`.

use super::Object;
use super::convert::{Give, Take};
use crate::blocking::brief;
use crate::error::Result;
use pyo3::prelude::*;
use std::sync::Mutex;
use tensmith::array::{self, Size};
use tensmith::{Array, DType};
use tensmith_remote::lock;

#[pyclass(frozen, module = "tensmith._native")]
struct Random(Mutex<array::Random>);

impl Random {
    fn draw<'py>(
        &self,
        shape: &Object<'py>,
        dtype: &Object,
        how: impl FnOnce(&mut array::Random, &[Size], DType) -> tensmith::Result<Array> + Send,
    ) -> Result<Object<'py>> {
        let (py, shape, dtype) = (shape.py(), Vec::from_python(shape)?, DType::from_python(dtype)?);
        brief(py, || Ok(how(&mut lock(&self.0), &shape, dtype)?))?.give(py)
    }
}

#[pymethods]
impl Random {
    #[new]
    fn new(seed: &Object, position: u64) -> Result<Self> {
        let mut random = array::Random::from_seed(&Array::from_python(seed)?)?;
        random.seek(position);
        Ok(Self(random.into()))
    }

    fn position(&self, py: Python) -> u64 {
        py.detach(|| lock(&self.0).position())
    }

    fn uniform<'py>(&self, shape: &Object<'py>, dtype: &Object) -> Result<Object<'py>> {
        self.draw(shape, dtype, |random, shape, dtype| random.uniform(shape, dtype))
    }

    fn normal<'py>(&self, shape: &Object<'py>, dtype: &Object) -> Result<Object<'py>> {
        self.draw(shape, dtype, |random, shape, dtype| random.normal(shape, dtype))
    }

    fn integers<'py>(&self, low: i128, high: i128, shape: &Object<'py>, dtype: &Object) -> Result<Object<'py>> {
        self.draw(shape, dtype, |random, shape, dtype| random.integers(low, high, shape, dtype))
    }

    fn permutation<'py>(&self, length: &Object<'py>) -> Result<Object<'py>> {
        let (py, length) = (length.py(), Size::from_python(length)?);
        brief(py, || Ok(lock(&self.0).permutation(length)?))?.give(py)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Random>()
}
