//! How models are loaded.

use crate::blocking;
use crate::error::{Failure, Result};
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use tensmith::Isolation;

/// As the command's: OpenCL runs in a worker, since its drivers may end the process that they are in.
pub fn defaults() -> tensmith::Options {
    tensmith::Options::new().isolation(Isolation::OpenCl).warnings(blocking::warn)
}

pub fn seconds(what: &str, seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Failure::usage(format!("the {what} is {seconds}; expected a number of seconds above zero")))
}

#[pyclass(frozen, module = "tensmith._native")]
pub struct Options(pub tensmith::Options);

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (
        *, device=None, precision=None, dims=None, threads=None, records=None, timeout=None, isolate=None, secret_file=None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        device: Option<String>,
        precision: Option<String>,
        dims: Option<BTreeMap<String, usize>>,
        threads: Option<usize>,
        records: Option<PathBuf>,
        timeout: Option<f64>,
        isolate: Option<bool>,
        secret_file: Option<PathBuf>,
    ) -> Result<Self> {
        let mut options = defaults();
        if let Some(device) = device {
            options = options.device(device);
        }
        if let Some(precision) = precision {
            options = options.precision(precision.parse()?);
        }
        for (name, size) in dims.unwrap_or_default() {
            options = options.dim(name, size);
        }
        if let Some(threads) = threads {
            options = options.threads(threads);
        }
        if let Some(records) = records {
            options = options.records(records);
        }
        if let Some(timeout) = timeout {
            if isolate == Some(false) {
                return Err(Failure::usage("a timeout needs a worker process, so it cannot go with isolate=False"));
            }
            options = options.timeout(seconds("timeout", timeout)?);
        }
        if let Some(isolate) = isolate {
            options = options.isolation(if isolate { Isolation::All } else { Isolation::Off });
        }
        if let Some(path) = secret_file {
            options = options.secret_file(path);
        }
        Ok(Self(options))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Options>()
}
