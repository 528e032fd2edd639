use crate::compare::{self, Case, Comparison};
use crate::device::Choice;
use crate::engine::{self, Engine, Recipe};
use crate::inspect::Inspection;
use crate::{DeviceInfo, Error, LoadStats, Model, Options, Port, Progress, Result, Tensors, inputs, isolation, target};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tensmith_graph::Graph;
use tensmith_onnx::Traced;

/// A model that has been read but not compiled. It needs no device, so mistakes can be found before the slow part.
pub struct Source {
    graph: Graph,
    traced: Vec<Traced>,
    /// Absolute, so that it can be read again after the program has changed its folder.
    path: Option<PathBuf>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    device: Choice,
    options: Options,
    import_time: Duration,
}

impl Source {
    /// Reads an ONNX file, and any external data beside it.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let source = Self::import(options, |dims| tensmith_onnx::import_traced(path.as_ref(), dims))?;
        Ok(Self { path: std::path::absolute(path).ok(), ..source })
    }

    /// Reads an ONNX model from memory. It cannot have external data.
    ///
    /// There is no file to read again, so a [`Model`] on a GPU or in a worker keeps a copy of the weights on the host.
    pub fn from_bytes(onnx: &[u8], options: &Options) -> Result<Self> {
        Self::import(options, |dims| tensmith_onnx::import_bytes_traced(onnx, dims))
    }

    pub(crate) fn from_graph(graph: Graph, options: &Options) -> Result<Self> {
        Self::import(options, |_| Ok((graph, Vec::new())))
    }

    fn import(
        options: &Options,
        read: impl FnOnce(&[(String, usize)]) -> Result<(Graph, Vec<Traced>), tensmith_onnx::Error>,
    ) -> Result<Self> {
        let start = Instant::now();
        let device = Choice::of(options)?;
        options.report(Progress::Importing);
        let (graph, traced) = read(&options.pinned_dims()).map_err(Error::onnx)?;
        let inputs = Port::list(&graph.signature.inputs, &graph.signature.dims);
        let outputs = Port::list(&graph.signature.outputs, &graph.signature.dims);
        Ok(Self {
            graph,
            traced,
            path: None,
            inputs,
            outputs,
            device,
            options: options.clone(),
            import_time: start.elapsed(),
        })
    }

    /// What the model takes.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What the model gives.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Checks names, dtypes and shapes as [`Model::run`] will, and describes the outputs that these inputs give.
    pub fn check(&self, inputs: &Tensors) -> Result<Vec<Port>> {
        inputs::outputs_for(&self.graph.signature, inputs)
    }

    /// Adds to `given` a seeded, made-up tensor for each input that it lacks.
    ///
    /// Floats lie in `0..1`, 8-bit integers span their range, and wider integers are 0 or 1, which suits indices and
    /// masks. A free dimension that no given input has is 1. Before making a large one, it asks whether the device
    /// could hold it.
    pub fn make_up_inputs(&self, given: &Tensors) -> Result<Tensors> {
        inputs::make_up(&self.graph.signature, given, || target::find(None, self.device, &self.options))
    }

    /// Opens the device, then generates and builds the kernels.
    pub fn compile(self) -> Result<Model> {
        let Self { graph, path, inputs, outputs, device, options, import_time, .. } = self;
        let start = Instant::now();
        let signature = graph.signature.clone();
        let recipe = |graph: &Graph| match path {
            Some(path) => Recipe::file(path, options.pinned_dims(), graph),
            None => Recipe::Kept(graph.clone()),
        };
        let (engine, device) = start_engine(device, graph, recipe, &options)?;
        let kernels = engine.stats();
        let time = import_time + start.elapsed();
        let stats = LoadStats { time, kernels_built: kernels.built, kernels_cached: kernels.cached };
        Ok(Model { engine, signature, inputs, outputs, device, stats, timeout: options.timeout })
    }

    /// Runs the model on the device and on the reference interpreter. If their outputs differ, it finds the first of the
    /// model's nodes that does, with about log2(nodes) further compiles.
    ///
    /// A float may be off by `tolerance` times its tensor's largest finite value. The default is 1e-3, or 2e-2 where
    /// the precision or the model has `f16`. Integers must be equal, or off by one if they were cut from floats.
    pub fn compare(&self, inputs: &Tensors, tolerance: Option<f64>) -> Result<Comparison> {
        let Self { graph, traced, device, options, .. } = self;
        let tolerance = compare::tolerance(tolerance, graph, options)?;
        self.check(inputs)?;
        let inputs = &inputs::in_order(&graph.signature, inputs)?;
        let (mut engine, device) = start_engine(*device, graph.clone(), |graph| Recipe::Kept(graph.clone()), options)?;
        compare::compare(&Case { graph, traced, inputs, options }, &mut engine, device, tolerance)
    }

    /// Generates the kernels without building them, and reports what the compiler decided.
    ///
    /// `target` is a device, a profile such as `sm_90`, `aarch64` or `mali-g52`, or the path of a JSON file of
    /// [`Devices`](crate::Devices), among which [`Options::device`] picks. With none, it is the options' device.
    pub fn inspect(self, target: Option<&str>) -> Result<Inspection> {
        let Some(target) = target::find(target, self.device, &self.options)? else {
            return Ok(Inspection::of_graph(&self.graph));
        };
        let (plan, report) = engine::generate(self.graph, &target, &self.options)?;
        Ok(Inspection::of_plan(plan, report))
    }
}

fn start_engine(
    device: Choice,
    graph: Graph,
    recipe: impl FnOnce(&Graph) -> Recipe,
    options: &Options,
) -> Result<(Engine, DeviceInfo)> {
    let Choice::Device(spec) = device else {
        if options.timeout.is_some() {
            options.warn("the reference interpreter runs in this process, so the timeout does not bound it");
        }
        return Ok((Engine::reference(graph), DeviceInfo::reference()));
    };
    let opened = isolation::open(spec, options)?;
    let info = DeviceInfo::new(opened.device.info().clone());
    Ok((Engine::new(opened, graph, recipe, options)?, info))
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Source").field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
