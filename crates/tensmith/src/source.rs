use crate::device::Choice;
use crate::inspect::{self, Inspection};
use crate::interpreter::Interpreter;
use crate::{
    DeviceInfo, Error, ErrorKind, LoadStats, Model, Options, Port, Precision, Progress, Result, Tensors, inputs, target,
};
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};
use tensmith_codegen::Report;
use tensmith_graph::Graph;
use tensmith_plan::{Plan, Target};
use tensmith_runtime::Executable;

/// A model that has been read but not compiled. It needs no device, so mistakes can be found before the slow part.
pub struct Source {
    graph: Graph,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    device: Choice,
    options: Options,
    import_time: Duration,
}

impl Source {
    /// Reads an ONNX file, and any external data beside it.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::import(options, |dims| tensmith_onnx::import(path.as_ref(), dims))
    }

    /// Reads an ONNX model from memory. It cannot have external data.
    pub fn from_bytes(onnx: &[u8], options: &Options) -> Result<Self> {
        Self::import(options, |dims| tensmith_onnx::import_bytes(onnx, dims))
    }

    fn import(
        options: &Options,
        read: impl FnOnce(&[(String, usize)]) -> Result<Graph, tensmith_onnx::Error>,
    ) -> Result<Self> {
        let start = Instant::now();
        let device = Choice::of(options)?;
        options.report(Progress::Importing);
        let dims: Vec<_> = options.dims.clone().into_iter().collect();
        let graph = read(&dims).map_err(Error::onnx)?;
        let inputs = Port::list(&graph.signature.inputs, &graph.signature.dims);
        let outputs = Port::list(&graph.signature.outputs, &graph.signature.dims);
        Ok(Self { graph, inputs, outputs, device, options: options.clone(), import_time: start.elapsed() })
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
    /// masks. A free dimension that no given input has is 1.
    pub fn make_up_inputs(&self, given: &Tensors) -> Result<Tensors> {
        inputs::make_up(&self.graph.signature, given)
    }

    /// Opens the device, then generates and builds the kernels.
    pub fn compile(self) -> Result<Model> {
        let Self { graph, inputs, outputs, device, options, import_time } = self;
        let start = Instant::now();
        let signature = graph.signature.clone();
        let (executable, device, launches): (Box<dyn Executable>, _, _) = match device {
            Choice::Reference => (Box::new(Interpreter::new(graph)), DeviceInfo::reference(), Vec::new()),
            Choice::Device(spec) => {
                let device = tensmith_runtime::open(spec, &options.runtime()).map_err(Error::runtime)?;
                let (plan, report) = generate(graph, &device.info().target, &options)?;
                let launches = inspect::launches(&plan, &report);
                let progress = |done, total| options.report(Progress::Building { done, total });
                progress(0, plan.kernels.len());
                let executable = device.load(plan, &progress).map_err(Error::runtime)?;
                (executable, DeviceInfo::new(device.info().clone()), launches)
            }
        };
        let kernels = executable.stats();
        let time = import_time + start.elapsed();
        let stats = LoadStats { time, kernels_built: kernels.built, kernels_cached: kernels.cached };
        Ok(Model { executable, signature, inputs, outputs, device, launches, stats })
    }

    /// Generates the kernels without building them, and reports what the compiler decided.
    ///
    /// `target` is a device, a profile such as `sm_90`, `aarch64` or `mali-g52`, or the path of a JSON file of
    /// [`Devices`](crate::Devices), among which [`Options::device`] picks. With none, it is the options' device.
    pub fn inspect(self, target: Option<&str>) -> Result<Inspection> {
        let Some(target) = target::find(target, self.device, &self.options)? else {
            return Ok(Inspection::of_graph(&self.graph));
        };
        let (plan, report) = generate(self.graph, &target, &self.options)?;
        Ok(Inspection::of_plan(plan, report))
    }
}

fn generate(graph: Graph, target: &Target, options: &Options) -> Result<(Plan, Report)> {
    options.report(Progress::Generating);
    let precision = match options.precision {
        Precision::F32 => tensmith_codegen::Precision::F32,
        Precision::F16 => tensmith_codegen::Precision::F16,
    };
    tensmith_codegen::compile(tensmith_graph::simplify(graph), target, precision).map_err(|error| {
        Error::new(ErrorKind::Compile, error).context(format_args!("cannot compile for {}", target.name))
    })
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Source").field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
