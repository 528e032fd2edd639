use crate::compare::{self, Case, Comparison};
use crate::deferred::{Deferred, Forms, Refusal};
use crate::device::Choice;
use crate::engine::{self, Engine, Recipe};
use crate::inspect::Inspection;
use crate::isolation::Opened;
use crate::tune::{self, TuneOptions, Tuning};
use crate::{Built, DeviceInfo, Error, ErrorKind, LoadStats, Model, Options, Port, Progress, Result, Tensors};
use crate::{artifact, build, inputs, records, target};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tensmith_artifact::Artifact;
use tensmith_graph::Graph;
use tensmith_onnx::{Location, Traced};
use tensmith_plan::{Signature, Target};
use tensmith_remote::fleet;

/// A larger model that came from memory is not kept for the sake of inputs that fail its graph's requirements.
const KEPT_BYTES: usize = 64 << 20;

/// A model that has been read but not compiled. It needs no device, so mistakes can be found before the slow part.
pub struct Source {
    content: Content,
    signature: Signature,
    /// Absolute, so that it can be read again after the program has changed its folder.
    path: Option<PathBuf>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    device: Choice,
    options: Options,
    import_time: Duration,
}

enum Content {
    /// With a way to serve the inputs that fail its requirements.
    Graph(Graph, Vec<Traced>, Option<Deferred>),
    /// With what the file declares.
    Deferred(Deferred, Signature, Refusal),
    Artifact(Artifact),
}

impl Content {
    fn onnx(
        read: Result<(Graph, Vec<Traced>), tensmith_onnx::Error>,
        location: impl FnOnce() -> Location,
        is_cheap_to_keep: bool,
    ) -> Result<Self> {
        match read {
            Ok((graph, traced)) => {
                let deferred = Deferred::beside(&graph.signature, || is_cheap_to_keep.then(location));
                Ok(Self::Graph(graph, traced, deferred))
            }
            Err(error) => match error.waiting().map(|waiting| waiting.declared.clone()) {
                Some(declared) => Ok(Self::Deferred(Deferred::new(location()), declared, Refusal::new(&error))),
                None => Err(Error::onnx(error)),
            },
        }
    }

    fn artifact(read: tensmith_artifact::Result<Artifact>) -> Result<Self> {
        read.map(Self::Artifact).map_err(|error| Error::artifact(ErrorKind::Model, error))
    }
}

impl Source {
    /// Reads an ONNX file and any external data beside it, or a `.tsm` artifact.
    ///
    /// An artifact is executable code, so open only one that you trust. It is mapped, and must not be written to while
    /// in use. It may be deleted, or have another file renamed over it.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        let source = Self::import(options, |dims| match artifact::is_artifact(path)? {
            true => artifact::refuse_impostor(path).and_then(|()| Content::artifact(Artifact::open(path))),
            false => {
                let location = || Location::File(std::path::absolute(path).unwrap_or(path.into()));
                Content::onnx(tensmith_onnx::import_traced(path, dims), location, true)
            }
        })?;
        Ok(Self { path: std::path::absolute(path).ok(), ..source })
    }

    /// Reads an artifact, or an ONNX model with no external data, from memory.
    ///
    /// There is no file to read again, so a [`Model`] on a GPU or in a worker keeps a copy of the weights on the host.
    pub fn from_bytes(model: &[u8], options: &Options) -> Result<Self> {
        Self::import(options, |dims| match tensmith_artifact::has_magic(model) {
            true => Content::artifact(Artifact::from_bytes(model)),
            false => {
                let read = tensmith_onnx::import_bytes_traced(model, dims);
                Content::onnx(read, || Location::Memory(model.into()), model.len() <= KEPT_BYTES)
            }
        })
    }

    pub(crate) fn from_graph(graph: Graph, options: &Options) -> Result<Self> {
        Self::from_traced(graph, Vec::new(), options)
    }

    pub(crate) fn from_traced(graph: Graph, traced: Vec<Traced>, options: &Options) -> Result<Self> {
        Self::import(options, |_| Ok(Content::Graph(graph, traced, None)))
    }

    /// Does `work` on the model as it is for these inputs.
    fn settled<T>(&self, inputs: &Tensors, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        match &self.content {
            Content::Deferred(deferred, ..) => work(&deferred.source(inputs, &self.options)?.0),
            Content::Graph(.., Some(deferred)) if inputs::unmet(&self.signature, inputs).is_some() => {
                work(&deferred.source(inputs, &self.options)?.0)
            }
            _ => work(self),
        }
    }

    fn file_name(&self) -> Option<String> {
        Some(self.path.as_ref()?.file_name()?.to_string_lossy().into())
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.signature
    }

    fn import(options: &Options, read: impl FnOnce(&[(String, usize)]) -> Result<Content>) -> Result<Self> {
        let start = Instant::now();
        let device = Choice::of(options)?;
        options.report(Progress::Importing);
        let content = read(&options.pinned_dims())?;
        let signature = match &content {
            Content::Graph(graph, ..) => graph.signature.clone(),
            Content::Deferred(_, declared, _) => declared.clone(),
            Content::Artifact(artifact) => {
                records::note_unused(options);
                artifact::signature(artifact, options)?
            }
        };
        Ok(Self {
            content,
            path: None,
            inputs: Port::list(&signature.inputs, &signature.dims),
            outputs: Port::list(&signature.outputs, &signature.dims),
            signature,
            device,
            options: options.for_new_model(),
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
        self.settled(inputs, |source| inputs::outputs_for(&source.signature, inputs))
    }

    /// Adds to `given` a seeded, made-up tensor for each input that it lacks.
    ///
    /// Floats lie in `0..1`, 8-bit integers span their range, and wider integers are 0 or 1, which suits indices and
    /// masks. A free dimension that no given input has is 1. Before making a large one, it asks whether the device
    /// could hold it.
    pub fn make_up_inputs(&self, given: &Tensors) -> Result<Tensors> {
        self.settled(given, |Self { signature, device, options, .. }| {
            let sizes = inputs::given_sizes(signature, given);
            inputs::make_up(signature, given, &sizes, || target::find(None, device, options))
        })
    }

    /// Opens the device, then generates and builds the kernels.
    ///
    /// With no C compiler, the CPU's place is taken by the reference interpreter, with a [warning](Options::warnings).
    ///
    /// Of an artifact, it loads the best target that fits. There, `auto` is the fastest device that one does fit.
    pub fn compile(self) -> Result<Model> {
        self.compile_on(None)
    }

    /// `open` is the device, if it has been opened. Inside it, `None` is the reference interpreter.
    pub(crate) fn compile_on(self, open: Option<Option<Opened>>) -> Result<Model> {
        let file_name = self.file_name();
        let Self { content, signature, path, inputs, outputs, device, options, import_time } = self;
        let start = Instant::now();
        let timeout = options.timeout.or(matches!(device, Choice::Remote(_)).then_some(fleet::DEFAULT_TIMEOUT));
        let recipe = |graph: &Graph| match path {
            Some(path) => Recipe::file(path, options.pinned_dims(), graph),
            None => Recipe::Kept(graph.clone()),
        };
        let (open, mut forms) = (|| open.map_or_else(|| device.open_to_run(&options), Ok), None);
        let ((engine, device), precision) = match content {
            Content::Graph(graph, _, deferred) => {
                let opened = open()?;
                forms = deferred.map(|deferred| Forms::new(deferred, opened.clone(), options.clone()));
                (start_engine(opened, None, graph, recipe, &options)?, options.precision)
            }
            Content::Deferred(deferred, ..) => {
                let opened = open()?;
                let info = opened.as_ref().map(|opened| DeviceInfo::new(opened.device.info().clone()));
                forms = Some(Forms::new(deferred, opened, options.clone()));
                ((Engine::reference(Graph::default()), info.unwrap_or_else(DeviceInfo::reference)), options.precision)
            }
            Content::Artifact(artifact) => {
                let (opened, precision) =
                    (artifact::open_device(&artifact, &device, &options)?, artifact::precision(&artifact)?);
                let info = DeviceInfo::new(opened.device.info().clone());
                ((Engine::shipped(artifact, opened, &options)?, info), precision)
            }
        };
        let kernels = engine.stats();
        let time = import_time + start.elapsed();
        let stats = LoadStats { time, kernels_built: kernels.built, kernels_cached: kernels.cached };
        Ok(Model { engine, signature, inputs, outputs, device, precision, stats, timeout, file_name, forms })
    }

    /// Searches for each kernel's fastest schedule on the device, and adds what it finds to the
    /// [records](Options::records). It goes on from the trials that are there. Inputs that are not `given` are made up.
    ///
    /// Candidates always run in a [worker](crate::Isolation), or on an agent. A `tracker://` device means every machine
    /// that is free under its key.
    pub fn tune(&self, given: &Tensors, how: &TuneOptions) -> Result<Tuning> {
        self.settled(given, |source| {
            let Content::Graph(graph, ..) = &source.content else { return Err(artifact::has_no_graph("be tuned")) };
            tune::tune(graph, given, &self.device, &self.options, how)
        })
    }

    /// Compiles for each of `targets`, and writes one `.tsm` artifact, which needs no compiler to run.
    ///
    /// A target is as for [`Source::inspect`], and needs no device. With none, it is the options' device. The same
    /// model, options, tuning records and compilers give the same bytes. A build that fails or is killed leaves `path`
    /// as it was.
    ///
    /// ```no_run
    /// use tensmith::{Options, Source};
    ///
    /// Source::open("model.onnx", &Options::new())?.build(&["aarch64", "mali-g52"], "model.tsm")?;
    /// # Ok::<(), tensmith::Error>(())
    /// ```
    pub fn build(self, targets: &[&str], path: impl AsRef<Path>) -> Result<Built> {
        let graph = match self.content {
            Content::Graph(graph, ..) => graph,
            Content::Deferred(.., refusal) => return Err(refusal.error()),
            Content::Artifact(_) => return Err(artifact::has_no_graph("be built again")),
        };
        let (path, real) = (path.as_ref(), |path: &Path| path.canonicalize().ok());
        if real(path).is_some_and(|path| self.path.as_deref().and_then(real) == Some(path)) {
            let cause = format!("{} is the model itself; expected another file, such as model.tsm", path.display());
            return Err(Error::new(ErrorKind::Usage, cause));
        }
        build::build(graph, targets, &self.device, path, &self.options)
    }

    /// Runs the model on the device and on the reference interpreter. If their outputs differ, it finds the first of the
    /// model's nodes that does, with about log2(nodes) further compiles.
    ///
    /// A float may be off by `tolerance` times its tensor's largest finite value. The default is 1e-3, or 2e-2 where
    /// the precision or the model has `f16`. Integers must be equal, or off by one if they were cut from floats.
    pub fn compare(&self, inputs: &Tensors, tolerance: Option<f64>) -> Result<Comparison> {
        self.compare_for(None, inputs, tolerance)
    }

    /// As [`Source::compare`], with the kernels that `target` would get: a phone's can be tried on any OpenCL device that
    /// they fit. A target is as for [`Source::inspect`], and the device `auto` is then one of its kind.
    pub fn compare_for(&self, target: Option<&str>, inputs: &Tensors, tolerance: Option<f64>) -> Result<Comparison> {
        self.settled(inputs, |source| source.compare_settled(target, inputs, tolerance))
    }

    fn compare_settled(&self, target: Option<&str>, inputs: &Tensors, tolerance: Option<f64>) -> Result<Comparison> {
        let Self { content: Content::Graph(graph, traced, _), device, options, .. } = self else {
            return Err(artifact::has_no_graph("be checked against the reference"));
        };
        let tolerance = compare::tolerance(tolerance, graph, options)?;
        self.check(inputs)?;
        let inputs = &inputs::in_order(&graph.signature, inputs)?;
        let find = |name| {
            target::find(Some(name), device, options)?.ok_or_else(|| {
                Error::new(ErrorKind::Usage, "the reference interpreter has no kernels to check")
                    .with_help("leave the target (--target) out, or name another, such as mali-g52")
            })
        };
        let target = target.map(find).transpose()?;
        let device = target.as_ref().map_or_else(|| device.clone(), |target| device.for_target(target));
        let recipe = |graph: &Graph| Recipe::Kept(graph.clone());
        let (mut engine, device) = start_engine(device.open(options)?, target, graph.clone(), recipe, options)?;
        compare::compare(&Case { graph, traced, inputs, options }, &mut engine, device, tolerance)
    }

    /// Generates the kernels without building them, and reports what the compiler decided.
    ///
    /// `target` is a device, a profile such as `sm_90`, `aarch64` or `mali-g52`, TVM's spelling of one, or a JSON file of
    /// [`Devices`](crate::Devices), among which [`Options::device`] picks. With none, it is the options' device.
    ///
    /// Of an artifact, it shows what would be loaded there, or its first target if neither a target nor a device is named.
    pub fn inspect(self, target: Option<&str>) -> Result<Inspection> {
        let file_name = self.file_name();
        let mut inspection = self.describe(target)?;
        inspection.file_name = file_name;
        Ok(inspection)
    }

    fn describe(self, target: Option<&str>) -> Result<Inspection> {
        let graph = match self.content {
            Content::Graph(graph, ..) => graph,
            Content::Deferred(.., refusal) => return Err(refusal.error()),
            Content::Artifact(artifact) => return artifact::inspect(&artifact, target, &self.device, &self.options),
        };
        let Some(target) = target::find(target, &self.device, &self.options)? else {
            return Ok(Inspection::of_graph(&graph));
        };
        let (plan, report) = engine::generate(graph, &target, None, &self.options)?;
        Ok(Inspection::of_plan(&plan, report, Vec::new()))
    }
}

fn start_engine(
    opened: Option<Opened>,
    target: Option<Target>,
    graph: Graph,
    recipe: impl FnOnce(&Graph) -> Recipe,
    options: &Options,
) -> Result<(Engine, DeviceInfo)> {
    let Some(opened) = opened else {
        if let Some(Target { name, .. }) = target {
            let cause = format!("the reference interpreter runs no kernels, so it cannot try those for {name}");
            return Err(Error::new(ErrorKind::Usage, cause).with_help("name a device of that kind, such as opencl"));
        }
        if options.timeout.is_some() {
            options.warn("the reference interpreter runs in this process, so the timeout does not bound it");
        }
        return Ok((Engine::reference(graph), DeviceInfo::reference()));
    };
    let info = DeviceInfo::new(opened.device.info().clone());
    Ok((Engine::new(opened, target, graph, recipe, options)?, info))
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Source").field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
