//! The commands that take a model without keeping it, and those that take none. Reports cross to Python as JSON.

use crate::blocking::{self, Task};
use crate::error::Result;
use crate::host::{self, Named};
use crate::options::{Options, seconds};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tensmith::Source;
use tensmith::compare::Difference;
use tensmith::inspect::Inspection;
use tensmith::readable::micros;
use tensmith::tune::{TuneOptions, TunedKernel, Tuning};

#[derive(FromPyObject)]
pub enum Origin {
    Bytes(PyBackedBytes),
    File(PathBuf),
}

pub fn open(origin: &Origin, options: &tensmith::Options) -> tensmith::Result<Source> {
    match origin {
        Origin::Bytes(bytes) => Source::from_bytes(bytes, options),
        Origin::File(path) => Source::open(path, options),
    }
}

#[pyfunction]
fn build(py: Python, origin: Origin, options: &Options, targets: Vec<String>, path: PathBuf) -> Result<Vec<String>> {
    let options = options.0.clone();
    blocking::long(py, move || {
        let targets: Vec<_> = targets.iter().map(String::as_str).collect();
        Ok(open(&origin, &options)?.build(&targets, path)?.targets)
    })
}

#[pyfunction]
fn inspect(
    py: Python,
    origin: Origin,
    options: &Options,
    target: Option<String>,
    kernels: Option<PathBuf>,
    html: Option<PathBuf>,
) -> Result<String> {
    let options = options.0.clone();
    blocking::long(py, move || deliver(&open(&origin, &options)?.inspect(target.as_deref())?, kernels, html))
}

/// Writes the files that were asked for, and gives the report.
pub fn deliver(inspection: &Inspection, kernels: Option<PathBuf>, html: Option<PathBuf>) -> Result<String> {
    kernels.map(|folder| inspection.write_kernels(folder)).transpose()?;
    html.map(|path| inspection.write_html(path)).transpose()?;
    Ok(json!(inspection).to_string())
}

#[pyfunction]
fn check(
    py: Python,
    origin: Origin,
    options: &Options,
    inputs: Named,
    target: Option<String>,
    tolerance: Option<f64>,
) -> Result<String> {
    let (options, given) = (options.0.clone(), host::tensors(inputs));
    // JSON has no infinity, so the distance goes as text.
    let difference = |Difference { tensor, allowed, wrong, worst, .. }: &Difference| {
        let (index, by) = (worst.as_ref().map(|worst| &worst.index), worst.as_ref().map_or(0.0, |worst| worst.by));
        json!({ "tensor": tensor, "allowed": allowed, "wrong": wrong, "index": index, "by": by.to_string() })
    };
    blocking::long(py, move || {
        let source = open(&origin, &options)?;
        let comparison = source.compare_for(target.as_deref(), &source.make_up_inputs(&given)?, tolerance)?;
        let culprit = comparison.culprit.map(|culprit| {
            json!({
                "operator": culprit.operator,
                "name": culprit.name,
                "difference": difference(&culprit.difference),
                "overflow": culprit.overflow.map(|overflow| overflow.tensor),
            })
        });
        let outputs: Value = comparison.outputs.iter().map(difference).collect();
        let (device, tolerance) = (comparison.device.id, comparison.tolerance);
        Ok(json!({ "device": device, "tolerance": tolerance, "outputs": outputs, "culprit": culprit }).to_string())
    })
}

#[pyfunction]
fn tune(
    py: Python,
    origin: Origin,
    options: &Options,
    inputs: Named,
    budget: f64,
    sizes: BTreeMap<String, usize>,
) -> Result<String> {
    let (options, given) = (options.0.clone(), host::tensors(inputs));
    run_tuner(py, budget, move |how| {
        open(&origin, &options)?.tune(&given, &sizes.into_iter().fold(how, |how, (name, size)| how.size(name, size)))
    })
}

/// Gives the report.
pub fn run_tuner(
    py: Python,
    budget: f64,
    tune: impl FnOnce(TuneOptions) -> tensmith::Result<Tuning> + Send + 'static,
) -> Result<String> {
    let stop = Arc::new(AtomicBool::new(false));
    let how = TuneOptions::new().budget(seconds("budget", budget)?).stop(stop.clone());
    let task = Task::start(move || Ok(tune(how)?))?;
    let tuning = task.wait(py).inspect_err(|_| {
        // What was found is checked and kept first. A second Ctrl-C ends this wait too.
        stop.store(true, Relaxed);
        _ = task.wait(py);
    })??;
    let kernel = |TunedKernel { label, launches, before, after, tried, space, schedule, .. }: &TunedKernel| {
        json!({
            "label": label,
            "launches": launches,
            "before_us": micros(*before),
            "after_us": micros(*after),
            "tried": tried,
            "space": space,
            "schedule": schedule,
        })
    };
    let report = json!({
        "device": tuning.device.id,
        "records": tuning.records.to_string_lossy(),
        "elapsed_ms": micros(tuning.elapsed) / 1e3,
        "before_us": micros(tuning.before),
        "after_us": micros(tuning.after),
        "trials": tuning.trials,
        "rejected": tuning.rejected,
        "resumed": tuning.resumed,
        "exhausted": tuning.is_exhausted,
        "kernels": tuning.kernels.iter().map(kernel).collect::<Value>(),
    });
    Ok(report.to_string())
}

#[pyfunction]
fn devices(py: Python, options: &Options) -> Result<String> {
    let options = options.0.clone();
    blocking::long(py, move || Ok(json!(tensmith::devices_with(&options)?.devices).to_string()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(build, module)?)?;
    module.add_function(wrap_pyfunction!(inspect, module)?)?;
    module.add_function(wrap_pyfunction!(check, module)?)?;
    module.add_function(wrap_pyfunction!(tune, module)?)?;
    module.add_function(wrap_pyfunction!(devices, module)?)
}
