//! A compiled model. Reports cross to Python as JSON, under the names that the command prints.

use crate::blocking::{self, Pace};
use crate::dtype;
use crate::error::Result;
use crate::host::{self, Host, Named};
use crate::options::{Options, seconds};
use crate::source::{self, Origin};
use pyo3::prelude::*;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tensmith::readable::micros;
use tensmith::{BenchOptions, Port, TimedLaunch};
use tensmith_remote::lock;

#[pyclass(frozen, module = "tensmith._native")]
struct Model {
    model: Arc<Mutex<tensmith::Model>>,
    pace: Pace,
    #[pyo3(get)]
    description: String,
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, origin: Origin, options: &Options) -> Result<Self> {
        let options = options.0.clone();
        let model = blocking::long(py, move || Ok(source::open(&origin, &options)?.compile()?))?;
        let description = json!({
            "inputs": ports(model.inputs())?,
            "outputs": ports(model.outputs())?,
            "device": model.device(),
            "precision": model.precision().to_string(),
        });
        Ok(Self { model: Arc::new(model.into()), pace: Pace::default(), description: description.to_string() })
    }

    fn run(&self, py: Python, inputs: Named) -> Result<Vec<(String, Host)>> {
        let (inputs, model) = (host::tensors(inputs), self.model.clone());
        let bytes = inputs.iter().map(|(_, tensor)| tensor.bytes().len()).sum();
        self.pace.run(py, bytes, move || Ok(host::hosts(lock(&model).run(&inputs)?)))
    }

    fn bench(
        &self,
        py: Python,
        inputs: Named,
        runs: Option<usize>,
        duration: f64,
        profile: bool,
        trace: Option<PathBuf>,
    ) -> Result<(String, Vec<(String, Host)>)> {
        let mut options =
            BenchOptions::new().duration(seconds("duration", duration)?).profile(profile || trace.is_some());
        if let Some(runs) = runs {
            options = options.runs(runs);
        }
        let (given, model) = (host::tensors(inputs), self.model.clone());
        self.pace.forget();
        blocking::long(py, move || {
            let mut model = lock(&model);
            let inputs = model.make_up_inputs(&given)?;
            let benchmark = model.bench(&inputs, &options)?;
            let (stats, launches) = (model.load_stats(), model.launches());
            let profile = benchmark.profile.as_ref();
            profile.zip(trace).map(|(profile, path)| profile.write_trace(path)).transpose()?;
            let timed = |TimedLaunch { launch, time, operations, bytes, .. }: &TimedLaunch| {
                let (name, nodes, schedule) = (&launch.name, &launch.nodes, &launch.schedule);
                json!({
                    "name": name,
                    "nodes": nodes,
                    "schedule": schedule,
                    "median_us": micros(*time),
                    "operations": operations,
                    "bytes": bytes,
                })
            };
            let report = json!({
                "device": model.device().id,
                "runs": benchmark.runs,
                "median_us": micros(benchmark.median),
                "min_us": micros(benchmark.min),
                "max_us": micros(benchmark.max),
                "kernels": launches.len(),
                "kernels_tuned": launches.iter().filter(|launch| launch.tuned).count(),
                "kernels_built": stats.kernels_built,
                "kernels_cached": stats.kernels_cached,
                "compile_ms": stats.time.as_micros() as f64 / 1e3,
                "upload_us": profile.map(|profile| micros(profile.upload)),
                "download_us": profile.map(|profile| micros(profile.download)),
                "profile": profile.iter().flat_map(|profile| &profile.launches).map(timed).collect::<Value>(),
            });
            Ok((report.to_string(), host::hosts(benchmark.outputs)))
        })
    }

    fn inspect(&self, py: Python, inputs: Named, kernels: Option<PathBuf>, html: Option<PathBuf>) -> Result<String> {
        let (given, model) = (host::tensors(inputs), self.model.clone());
        self.pace.forget();
        blocking::long(py, move || {
            let mut model = lock(&model);
            let inputs = model.make_up_inputs(&given)?;
            source::deliver(&model.inspect(&inputs)?, kernels, html)
        })
    }
}

fn ports(ports: &[Port]) -> Result<Value> {
    ports.iter().map(|port| Ok(json!([port.name, dtype::name(port.dtype)?, port.shape]))).collect()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Model>()
}
